"""Subspace clustering: rows that lie near one of several subspaces through the origin."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from daskcluster.base.estimator import RowFunction
from daskcluster.base.landmarks import LandmarkClusterer, draw_landmarks
from daskcluster.base.preparing import Prepared
from daskcluster.compute.conversion import working_type
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.metric import Metric
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_one, run_restarts_of
from daskcluster.errors import (
    InputError,
    check_amount,
    check_choice,
    check_count,
    refuse_any,
    warn_unconverged,
)
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples
from daskcluster.methods.spectral.graph_cut import DENSE_GRAPH_ROWS, best_cut, cut_restarts, embed
from daskcluster.methods.subspace.bases import Bases, fit_bases
from daskcluster.methods.subspace.graph import affinity, distinct_lines, whitened
from daskcluster.methods.subspace.self_expression import (
    DENSE_ROWS,
    METHODS,
    SECOND_STAGE,
    Settings,
    express,
)

_SPARSE_OPERATIONS, _MOST_SPARSE_ROWS = 2e11, 100_000  # rows^2 x features, in one pass
_SPARSE_LANDMARKS, _DENSE_LANDMARKS = 10_000, 3000
_N_CUTS = 4


def _prepare(rows: np.ndarray, whiten: Any, keep_features: bool) -> tuple[np.ndarray, ...]:
    firsts, lines = distinct_lines(rows)
    distinct = rows[firsts]
    return (
        firsts,
        lines,
        distinct.astype(np.float32) if keep_features else whitened(distinct, whiten),
    )


def _placed(matrix: Any, firsts: np.ndarray, n_rows: int) -> Any:
    """Widen a matrix among distinct rows to all landmarks; copies get empty rows and columns."""
    if len(firsts) == n_rows:
        return matrix
    spread = sparse.eye_array(n_rows, format="csr", dtype=np.float32)[firsts]
    return spread.T @ matrix @ spread


@dataclass(eq=False, repr=False)
class SubspaceClustering(LandmarkClusterer):
    """Write each row as a combination of the others, and cut the graph of the coefficients.

    Parameters
    ----------
    n_clusters : int
    method : "dessc", "srr", "ssc", "ensc", "omp", "lsr", "lrr" or "bdr"
    loss : "squared" or "robust"
        "robust" (absolute errors) suits sparse corruption such as shadows; for dessc, srr and ssc.
    gamma : float
        How closely sparse codes fit, as a multiple of the least that gives any coefficient.
    tau : float or None
        The lasso's share in the elastic net: by default 0.1 for dessc, 0.9 for ensc, otherwise 1.
    n_nonzero : int
        Coefficients in each row, for omp.
    alpha : float or None
        The weight in lsr (by default n / 300), lrr (1) and bdr (50).
    rho, eta, beta : float
        The second stage's ridge (by default 5 for dessc, 1 for srr), distance penalty and weight.
    n_rounds, n_steps : int
        Rounds that solve both stages jointly, and C-steps in each. 0 rounds is the two-stage form.
    max_iter : int
        The most steps of lrr and bdr.
    whiten : "auto", "cap" or float from 0 to 1
        Evens out the singular values first. "auto" is "cap" for squared-loss dessc, and else 0.
    n_neighbors : int
        Coefficients of each row that enter the graph.
    n_components : int or None
        Eigenvectors to cut it by; by default `n_clusters`. One more can help on large sets.
    n_landmarks : int or None
        The rows to solve on; by default all, or as many as the method solves in about a minute.
    nan, standardize, random_state, checkpoint : as for `KMeans`

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    landmark_rows_, landmark_labels_ : which rows were solved, and their labels
    coefficients_, relations_, affinity_ : square matrices among those rows; they are not saved
        Row i of the first writes landmark i by the others. The second is the second stage's Z.
    objective_history_, n_iter_, converged_ : the objective at each check, and how many there were
    bases_, ranks_ : each cluster's orthonormal rows, stacked, and how many it has
    """

    n_clusters: int = 2
    _: KW_ONLY
    method: str = "dessc"
    loss: str = "squared"
    gamma: float = 10.0
    tau: float | None = None
    n_nonzero: int = 5
    alpha: float | None = None
    rho: float | None = None
    eta: float = 0.02
    beta: float = 0.1
    n_rounds: int = 0
    n_steps: int = 8
    max_iter: int = 200
    whiten: float | str = "auto"
    n_neighbors: int = 7
    n_components: int | None = None
    n_landmarks: int | None = None
    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    _stored_arrays: ClassVar = LandmarkClusterer._stored_arrays | {
        "bases_": ("bases", ("direction", "feature")),
        "ranks_": ("ranks", ("cluster",)),
        "objective_history_": ("objective_history", ("round",)),
    }
    _stored_values: ClassVar = (*LandmarkClusterer._stored_values, "n_iter_", "converged_")
    _metric = Metric(cosine=True)

    def _model(self) -> Settings:
        robust = self.loss == "robust"
        tau = self.tau or {"dessc": 0.1, "ensc": 0.9}.get(self.method, 1.0)
        rho = self.rho or (1.0 if self.method == "srr" else 5.0)
        steps = self.n_rounds, self.n_steps, self.max_iter
        weights = self.alpha, rho, self.eta, self.beta
        return Settings(self.method, robust, self.gamma, tau, self.n_nonzero, *weights, *steps)

    def _check_settings(self, samples: Samples) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("loss", self.loss, ("squared", "robust"))
        for name in ("gamma", "tau", "alpha", "rho", "eta", "beta"):
            check_amount(
                name, 1 if getattr(self, name) is None else getattr(self, name), name != "eta"
            )
        for name in ("n_nonzero", "n_steps", "max_iter", "n_neighbors", "n_components", "n_rounds"):
            check_count(
                name,
                1 if getattr(self, name) is None else getattr(self, name),
                int(name != "n_rounds"),
            )
        if self.whiten not in ("auto", "cap"):
            check_amount('whiten, unless "auto" or "cap",', self.whiten)
        refusals = {
            "gamma must exceed 1, or no row gets a coefficient.": self.gamma <= 1,
            "tau and whiten are shares; give at most 1.": (self.tau or 0) > 1
            or (not isinstance(self.whiten, str) and self.whiten > 1),
            "n_nonzero is at most 64.": self.n_nonzero > 64,
            'loss="robust" goes only with dessc, srr and ssc, and without whiten or tau.': self.loss
            == "robust"
            and (
                self.method not in (*SECOND_STAGE, "ssc")
                or self.whiten not in ("auto", 0)
                or self.tau
            ),
            "n_rounds goes only with dessc and srr, which have two stages.": self.n_rounds
            and self.method not in SECOND_STAGE,
        }
        refuse_any(refusals)

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        if self._model().is_dense:
            return _DENSE_LANDMARKS
        if n_rows <= min(math.sqrt(_SPARSE_OPERATIONS / n_features), _MOST_SPARSE_ROWS):
            return n_rows
        return max(_SPARSE_LANDMARKS, 200 * self.n_clusters)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        dense_rows = (
            n_landmarks
            if self._model().is_dense
            else min(n_landmarks, max(DENSE_ROWS, DENSE_GRAPH_ROWS))
        )
        return 48.0 * dense_rows**2 + n_landmarks * (32.0 * n_features + 3000)

    def _solve(self, prepared: Prepared, n_landmarks: int) -> None:
        model, k = self._model(), self.n_clusters
        _, _, self.landmark_rows_, rows = draw_landmarks(prepared, n_landmarks)
        rows = rows.astype(working_type(prepared.samples.data.dtype), copy=False)
        whiten = self.whiten if self.whiten != "auto" else "cap" if self.method == "dessc" else 0
        firsts, lines, coded = run_one("prepare-rows", _prepare, rows, whiten, model.robust)
        if len(firsts) < k:
            raise InputError(
                f"The rows point along only {len(firsts)} line(s) through the origin (n_features="
                f"{rows.shape[1]}), fewer than n_clusters={k}. Ask for fewer, or use KMeans."
            )
        fit = express(coded, model, k)
        graph = affinity(fit.relations, self.n_neighbors)
        if self.method == "dessc":  # the codes' own links steady those that Z derives from them
            graph = graph + affinity(fit.codes, self.n_neighbors) / 2
        labels = self._cut(graph, rows[firsts])

        self.landmark_labels_ = labels[lines]
        matrices = (
            _placed(matrix, firsts, len(rows)) for matrix in (fit.codes, fit.relations, graph)
        )
        self.coefficients_, self.relations_, self.affinity_ = matrices
        self.objective_history_, self.converged_ = np.array(fit.objectives), bool(fit.converged)
        self.n_iter_ = len(fit.objectives)
        if not fit.converged:
            remedy = (
                "Raise max_iter" if self.method in ("lrr", "bdr") else "Lower gamma, or raise tau,"
            )
            message = f"{self.method} reached its iteration limit. {remedy} to let it converge."
            warn_unconverged(message)

    def _cut(self, graph: sparse.csr_array, rows: np.ndarray) -> np.ndarray:
        """Return the rows' labels, and set the bases. These also label rows that have no link."""
        k, linked = self.n_clusters, np.flatnonzero(np.diff(graph.indptr))
        labels = np.full(len(rows), -1, np.int32)
        if len(linked) < k:  # the rows are orthogonal, so any grouping is as good
            linked, labels[:] = np.arange(len(rows)), np.arange(len(rows)) % k
        else:
            settings = self.n_components or k, generator(self.seed_, Purpose.RESTART)
            embedding = run_one("embed-graph", embed, graph[linked][:, linked], *settings)
            cuts = run_restarts_of(
                "cut-graph", cut_restarts, embedding.vectors, (k, self.seed_), _N_CUTS
            )
            found = best_cut(cuts).labels
            labels[linked] = np.argsort(by_first_row(found, k))[found]
        bases = run_one("fit-bases", fit_bases, rows[linked], labels[linked], k)
        self.bases_, self.ranks_ = bases
        labels[labels < 0] = bases.label(rows[labels < 0])
        return labels

    def _labeller(self) -> RowFunction:
        return Bases(self.bases_, self.ranks_).label

    def _facts(self) -> dict[str, str]:
        ranks = (
            "{} to {}".format(*np.sort(self.ranks_)[[0, -1]])
            if np.ptp(self.ranks_)
            else self.ranks_[0]
        )
        solver = self.method + ("" if self.converged_ else " (not converged)")
        return super()._facts() | {"Solver": solver, "Basis ranks": str(ranks)}
