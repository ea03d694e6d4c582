"""Find each subspace method's coefficients: as one dense task, or by rows across the workers."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from daskcluster.engine.scheduler import active_scheduler
from daskcluster.engine.tasks import run_each, run_one
from daskcluster.methods.subspace import dense_codes
from daskcluster.methods.subspace.coupled import Fit, SelfExpression, alternate
from daskcluster.methods.subspace.second_stage import Relation, relate_rows
from daskcluster.methods.subspace.sparse_coding import (
    LARGEST_CHUNK,
    Codes,
    Coding,
    code_rows,
    join_codes,
)

SECOND_STAGE = ("dessc", "srr")
DENSE_ROWS = 2000  # up to here the Z-step considers all pairs
_TASK_ROWS = 2048


class Settings(NamedTuple):
    """A method with every setting resolved; see `SubspaceClustering`."""

    method: str
    robust: bool
    gamma: float
    tau: float
    n_nonzero: int
    alpha: float | None
    rho: float
    eta: float
    beta: float
    n_rounds: int
    n_steps: int
    max_iter: int

    @property
    def starts_sparse(self) -> bool:
        return not self.robust and self.method not in ("lsr", "lrr", "bdr")

    @property
    def is_dense(self) -> bool:
        return self.n_rounds > 0 or not self.starts_sparse

    def relation(self, codes: Any) -> tuple[Relation, float]:
        """Return the Z-step and its weight, both scaled to the size of the starting codes."""

        def per_row(values: np.ndarray) -> float:
            return max(float(values.sum(dtype=np.float64)) / codes.shape[0], 1e-12)

        values = codes.data if sparse.issparse(codes) else codes
        square = per_row(values**2)
        is_srr = self.method == "srr"
        relation = Relation(self.rho * square, 0.0 if is_srr else self.eta, is_srr)
        return relation, self.beta * per_row(abs(values)) / square


def _by_rows(name: str, function: Callable[..., Any], shared: Any, *args: Any) -> list[Any]:
    # Tasks end on the solver's own chunks, so that their number cannot change the rounding.
    n_rows = shared.shape[0]
    n_threads = active_scheduler().n_threads
    step = -(-min(_TASK_ROWS, -(-n_rows // n_threads)) // LARGEST_CHUNK) * LARGEST_CHUNK
    spans = pairwise([*range(0, n_rows, step), n_rows])
    return run_each(name, function, shared, {f"{a}-{b}": (a, b, *args) for a, b in spans})


def _solve_dense(rows: np.ndarray, settings: Settings, n_clusters: int, start: Codes | None) -> Fit:
    if settings.method == "lsr":
        ridge = settings.alpha or dense_codes.default_ridge(len(rows))
        return dense_codes.least_squares(rows, ridge)
    if settings.method == "lrr":
        return dense_codes.low_rank(rows, settings.alpha or 1.0, settings.max_iter)
    if settings.method == "bdr":
        alpha = settings.alpha or 50.0
        return dense_codes.block_diagonal(rows, n_clusters, alpha, 1.0, settings.max_iter)
    if start is None:
        state = SelfExpression(rows, settings.gamma / float(np.abs(rows).sum(axis=1).mean()), None)
    else:
        lam = settings.gamma / max(float(start.closest.mean()), 1e-6)
        state = SelfExpression(rows, lam, start.matrix.toarray(), ridge=1 / settings.tau - 1)
    if settings.method not in SECOND_STAGE:
        return Fit(state.codes, state.codes, [state.objective()])
    return alternate(state, *settings.relation(state.codes), settings.n_rounds, settings.n_steps)


def express(rows: np.ndarray, settings: Settings, n_clusters: int) -> Fit:
    """Write each unit float32 row by the others."""
    solve_dense = partial(run_one, "solve-subspaces", _solve_dense, rows, settings, n_clusters)
    if not settings.starts_sparse:
        return solve_dense(None)
    n_greedy = settings.n_nonzero if settings.method == "omp" else 0
    coding = Coding(settings.gamma, settings.tau, n_greedy)
    start = join_codes(_by_rows("code-rows", code_rows, rows, coding))
    has_two_stages = settings.method in SECOND_STAGE
    if settings.is_dense or (has_two_stages and len(rows) <= DENSE_ROWS):
        fit = solve_dense(start)
        return fit._replace(converged=fit.converged and not start.n_unfinished)
    relations = start.matrix
    if has_two_stages:
        relation, _ = settings.relation(start.matrix)
        parts = _by_rows("relate-rows", relate_rows, start.matrix, relation)
        relations = sparse.vstack(parts, format="csr")
    return Fit(start.matrix, relations, [start.objective], not start.n_unfinished)
