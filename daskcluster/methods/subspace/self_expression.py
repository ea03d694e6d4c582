"""Find each subspace method's coefficients: as one dense task, or by rows across the workers."""

from collections.abc import Callable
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
    def is_dense(self) -> bool:
        return self.robust or self.n_rounds > 0 or self.method in ("lsr", "lrr", "bdr")

    def relation(self, codes: Any) -> tuple[Relation, float]:
        """Return the Z-step and its weight, both scaled to the size of the starting codes."""
        values = codes.data if sparse.issparse(codes) else codes
        square, size = (
            max(float(v.sum(dtype=np.float64)) / codes.shape[0], 1e-12)
            for v in (values**2, abs(values))
        )
        is_srr = self.method == "srr"
        return Relation(
            self.rho * square, 0.0 if is_srr else self.eta, is_srr
        ), self.beta * size / square


def _by_rows(name: str, function: Callable[..., Any], shared: Any, *args: Any) -> list[Any]:
    # Tasks end on the solver's own chunks, so that their number cannot change the rounding.
    n_rows = shared.shape[0]
    n_threads = active_scheduler().n_threads
    step = -(-min(_TASK_ROWS, -(-n_rows // n_threads)) // LARGEST_CHUNK) * LARGEST_CHUNK
    spans = pairwise([*range(0, n_rows, step), n_rows])
    return run_each(name, function, shared, {f"{a}-{b}": (a, b, *args) for a, b in spans})


def _solve_dense(rows: np.ndarray, settings: Settings, n_clusters: int, start: Codes | None) -> Fit:
    if settings.method == "lsr":
        return dense_codes.least_squares(rows, settings.alpha or len(rows) / 300)
    if settings.method == "lrr":
        return dense_codes.low_rank(rows, settings.alpha or 1.0, settings.max_iter)
    if settings.method == "bdr":
        return dense_codes.block_diagonal(
            rows, n_clusters, settings.alpha or 50.0, 1.0, settings.max_iter
        )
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
    start = None
    if not settings.robust and settings.method not in ("lsr", "lrr", "bdr"):
        coding = Coding(
            settings.gamma, settings.tau, settings.n_nonzero * (settings.method == "omp")
        )
        start = join_codes(_by_rows("code-rows", code_rows, rows, coding))
    if (
        start is None
        or settings.is_dense
        or (settings.method in SECOND_STAGE and len(rows) <= DENSE_ROWS)
    ):
        fit = run_one("solve-subspaces", _solve_dense, rows, settings, n_clusters, start)
        return fit._replace(converged=fit.converged and (start is None or not start.n_unfinished))
    relations = start.matrix
    if settings.method in SECOND_STAGE:
        parts = _by_rows(
            "relate-rows", relate_rows, start.matrix, settings.relation(start.matrix)[0]
        )
        relations = sparse.vstack(parts, format="csr")
    return Fit(start.matrix, relations, [start.objective], not start.n_unfinished)
