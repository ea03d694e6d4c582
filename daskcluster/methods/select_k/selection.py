"""`dc.select_k`: check its settings, and pass them to k-means or to mixtures."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.errors import (
    MOST_KS,
    InputError,
    check_amount,
    check_choice,
    check_count,
)
from daskcluster.io.options import listed
from daskcluster.io.paths import AnyPath
from daskcluster.io.readers import open_samples
from daskcluster.methods.kmeans import INITS
from daskcluster.methods.kmeans.method import (
    KMeansMethod,
)
from daskcluster.methods.mixture.method import GaussianMixtureMethod
from daskcluster.methods.select_k import CRITERIA, KEEPS, METHODS, MIXTURE_CRITERIA
from daskcluster.methods.select_k.choice import Choice
from daskcluster.methods.select_k.kmeans import choose_kmeans
from daskcluster.methods.select_k.mixtures import choose_mixture

_OF_KMEANS_ALONE = "auto", None, 0.0, "converged", "euclidean", None, "auto"  # their defaults


@shown_in_notebooks
def select_k(
    X: Any,
    k: Iterable[int] = range(2, 21),
    *,
    method: str = "kmeans",
    covariance_type: str = "full",
    criterion: str | None = None,
    view: float | str = "auto",
    view_distance: float | None = None,
    balance: float = 0.0,
    keep: str = "converged",
    metric: str = "euclidean",
    p: float | None = None,
    init: str = "auto",
    n_init: int = 3,
    max_iter: int = 300,
    tol: float = 1e-4,
    nan: str = "raise",
    standardize: bool | None = None,
    pca: float | None = None,
    sample_weight: Any = None,
    random_state: Any = None,
    checkpoint: AnyPath | None = None,
    **reading: Any,
) -> Choice:
    """Fit a model for each k, sharing every pass over the data, and choose among them.

    Parameters
    ----------
    X : anything that `open_samples` takes, with its options as further keywords
    k : the numbers of clusters to try. Include 1 to let data without structure choose it.
    method : "kmeans" or "mixture"
        A mixture takes `covariance_type`, and none of the options from `view` to `init`.
    criterion : "view_field", "calinski_harabasz", "davies_bouldin", "silhouette" or "inertia"
        For mixtures, "bic" or "aic". The first is the default. Ties go to the smaller k.
    view : "auto" or float
        Sets T, the distance beyond which clusters count as fully apart. "auto" looks from
        where the finest partition into real groups wins. A number is the paper's K:
        T is K times the smallest range of any feature that varies.
    view_distance : float
        T itself, instead of `view`.
    balance : float
        Subtract this times the standard deviation of the clusters' radii from G.
    keep : "converged" or "best-round"
        For each k keep the restart of least inertia, or the round of any restart with the
        highest G. The latter needs every round on all rows, so "auto" starts as "k-means++".
    checkpoint : path, URL or None
        As for `KMeans`. A sweep over other values of k reuses the ones that are done.

    The other parameters are those of `KMeans`.
    """
    ks = _check_settings(k, view, view_distance, balance, keep, init)
    check_choice("method", method, METHODS)
    criteria = CRITERIA if method == "kmeans" else MIXTURE_CRITERIA
    criterion = next(iter(criteria)) if criterion is None else criterion
    check_choice("criterion", criterion, criteria)
    shared: dict[str, Any] = {"n_init": n_init, "max_iter": max_iter, "tol": tol, "nan": nan}
    shared |= {"standardize": standardize, "pca": pca, "random_state": random_state}
    shared |= {"checkpoint": checkpoint}
    reading = {"weights": sample_weight} | reading
    if method == "mixture":
        if (view, view_distance, balance, keep, metric, p, init) != _OF_KMEANS_ALONE:
            raise InputError(
                "view, view_distance, balance, keep, metric, p and init are for k-means. With "
                'method="mixture", leave them out.'
            )
        mixture = GaussianMixtureMethod(ks[-1], covariance_type=covariance_type, **shared)
        return choose_mixture(mixture.bare(), open_samples(X, **reading), ks, criterion)
    if covariance_type != "full":
        raise InputError('covariance_type is for method="mixture". Pass that, or leave it out.')
    init = "k-means++" if keep == "best-round" and init == "auto" else init
    kmeans = KMeansMethod(ks[-1], metric=metric, p=p, init=init, **shared)
    settings = {"criterion": criterion, "view": view, "balance": balance, "keep": keep}
    return choose_kmeans(kmeans.bare(), open_samples(X, **reading), ks, view_distance, settings)


def _check_settings(
    k: Any, view: Any, view_distance: Any, balance: float, keep: str, init: Any
) -> list[int]:
    """Return the distinct values of k in rising order."""
    ks = list(islice(k, MOST_KS + 1)) if isinstance(k, Iterable) and not isinstance(k, str) else []
    if not ks:
        raise InputError(f"k is {k!r}; give the numbers of clusters to try, like range(2, 21).")
    if len(ks) > MOST_KS:
        raise InputError(f"k has over {MOST_KS:,} values. Try fewer, as in range(10, 5000, 50).")
    for value in ks:
        check_count("A value of k", value)
    check_choice("keep", keep, KEEPS)
    check_amount("balance", balance)
    if not (isinstance(init, str) and init in INITS):
        raise InputError(
            f"Choose init from {listed(INITS)}. Starting centres suit only one k: use KMeans."
        )
    if view != "auto":
        check_amount('view, unless "auto",', view)
    if view_distance is not None:
        check_amount("view_distance", view_distance)
        if view != "auto":
            raise InputError("view and view_distance both set how coarsely to look; give one.")
    return sorted({int(value) for value in ks})
