"""`dc.GaussianMixture`."""

from typing import Any

import numpy as np

from daskcluster.base.estimator import WeightedEstimator
from daskcluster.base.storing import write_new
from daskcluster.engine.progress import shown_in_notebooks
from daskcluster.io.origin import check_apart
from daskcluster.io.paths import AnyPath
from daskcluster.methods.mixture import shapes
from daskcluster.methods.mixture.method import GaussianMixtureMethod


class GaussianMixture(GaussianMixtureMethod, WeightedEstimator):
    """Clusters of unequal size, spread and tilt, with soft memberships, by exact EM.

    Parameters
    ----------
    n_components : int
    covariance_type : "full", "diag", "tied" or "spherical"
        Each component has any covariance, or a diagonal one; all share one; or each has a variance.
    reg_covar : "auto" or float
        Added to every variance. "auto" adds at most a millionth of the feature's own, and keeps
        a component from getting narrower than the feature's rounding.
    n_init : int
        Restarts on samples. The likeliest goes on to all rows.
    max_iter, tol : int, float
        Stop after so many steps on all rows, or once the mean log likelihood gains less.
    means_init, weights_init, precisions_init : arrays or None
        As in scikit-learn, and in the units of `means_`. They start plain EM on all rows, and
        the components keep their numbers. The last two need the first.
    nan, standardize, pca, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    weights_, means_, covariances_, precisions_ : as in scikit-learn; after `standardize` and `pca`
    cluster_centers_ : the means in the input's units
    lower_bound_, bic_, aic_ : the final mean log likelihood of the fitted rows, and their criteria
    labels_, cluster_sizes_, n_iter_, converged_, n_omitted_, seed_ : as for `KMeans`
    """

    means_: np.ndarray
    covariances_: np.ndarray

    @property
    def precisions_(self) -> np.ndarray:
        return shapes.inverse(self.covariance_type, self.covariances_)

    def _table(self, X: Any, of_all: bool, reading: dict[str, Any]) -> Any:
        result = self.result_
        samples = result.open_new(X, **reading)
        samples.rows.check_order("memberships and densities")
        return result.table(samples, self.table_columns(result.fitted, of_all))

    @shown_in_notebooks
    def predict_proba(self, X: Any, **reading: Any) -> Any:
        """Return (n_rows, n_components) memberships; lazily, unless the rows are in memory."""
        return self._table(X, True, reading)[:, 1:]

    @shown_in_notebooks
    def score_samples(self, X: Any, **reading: Any) -> Any:
        """Return each row's log density, or NaN if it is left out; lazily, like `predict_proba`."""
        return self._table(X, False, reading)[:, 2]

    def _likelihood(self, X: Any) -> tuple[float, int]:
        densities = self.score_samples(X)
        totals = np.asarray(np.stack([np.nansum(densities), np.sum(~np.isnan(densities))]))
        return float(totals[0]), int(totals[1])

    def score(self, X: Any, y: None = None) -> float:
        """Return the rows' mean log density."""
        likelihood, n_rows = self._likelihood(X)
        return likelihood / n_rows

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion; lower is better."""
        return self._criteria(X)["bic_"]

    def aic(self, X: Any) -> float:
        """Return Akaike's information criterion; lower is better."""
        return self._criteria(X)["aic_"]

    def _criteria(self, X: Any) -> dict[str, float]:
        likelihood, n_rows = self._likelihood(X)
        k, d = self.means_.shape
        return shapes.criteria(self.covariance_type, k, d, likelihood, n_rows)

    @shown_in_notebooks
    def write_memberships(
        self,
        X: Any,
        path: AnyPath,
        *,
        overwrite: bool = False,
        checkpoint: AnyPath | None = None,
        **reading: Any,
    ) -> None:
        """Like `write_labels`, to a store or a table, with every component's probability."""
        check_apart(path, X)
        result = self.result_
        columns = self.table_columns(result.fitted, of_all=True)
        write_new(result, result.open_new(X, **reading), path, overwrite, checkpoint, columns)
