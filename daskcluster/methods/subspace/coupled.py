"""Dense self-expression by linearised ADMM: robust SSC, and the joint form of DESSC and SRR.

Rows of C and Z here are the papers' columns. The objective is
|C|_1 + ridge |C|^2 / 2 + lam loss(X - CX) + w R(C, Z).
"""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.subspace.second_stage import Relation

_ROBUST_START_STEPS = 80
_MOST_BATCHES = 10


@stored_as("Fit")
class Fit(NamedTuple):
    """What every method gives: coefficients, and those that the graph is made of."""

    codes: Any
    relations: Any
    objectives: list[float]
    converged: bool = True


def _soft(values: np.ndarray, threshold: float) -> np.ndarray:
    return values - values.clip(-threshold, threshold)


class SelfExpression:
    """The C-step, whose dual variables last from round to round."""

    def __init__(
        self, rows: np.ndarray, lam: float, codes: np.ndarray | None, ridge: float = 0.0
    ) -> None:
        """Without starting codes the loss is the robust one, |.|_1."""
        self.rows = rows
        self.lam = lam
        self.robust = codes is None
        self.ridge = ridge
        self.mu = 50.0 if self.robust else 20.0
        self.nu: float = 10 * lam * rows.shape[1] ** 0.5 if self.robust else lam
        left, values, right = np.linalg.svd(rows, full_matrices=False)
        self._lift = (right.T * (self.nu * values / (self.nu * values**2 + self.mu))) @ left.T
        self._errors = np.zeros_like(rows)
        self._error_duals = np.zeros_like(rows)
        if codes is None:
            self.codes, self._duals = np.zeros((2, len(rows), len(rows)), np.float32)
            self.iterate(_ROBUST_START_STEPS)
        else:
            self.codes = codes
            self._duals = lam / self.mu * (rows - codes @ rows) @ rows.T

    def iterate(self, n_steps: int, coupling: np.ndarray | None = None) -> None:
        """Take steps on the objective with trace(C' coupling C) added."""
        rows = self.rows
        mu = self.mu
        damping = 0.0 if coupling is None else 2.1 * _top_eigenvalue(coupling)
        for _ in range(n_steps):
            anchor = self.codes - self._duals
            fitted = anchor + (rows - self._errors + self._error_duals - anchor @ rows) @ self._lift
            pull = mu * (fitted + self._duals)
            if coupling is not None:
                pull += damping * self.codes - 2 * coupling @ self.codes
            self.codes = _soft(pull, 1.0) / (mu + damping + self.ridge)
            np.fill_diagonal(self.codes, 0)
            self._duals += fitted - self.codes
            if self.robust:
                misfit = rows - fitted @ rows + self._error_duals
                self._errors = _soft(misfit, self.lam / self.nu)
                self._error_duals = misfit - self._errors

    def objective(self) -> float:
        misfit = (self.rows - self.codes @ self.rows).astype(np.float64)
        loss = np.abs(misfit).sum() if self.robust else (misfit**2).sum() / 2
        sizes = np.abs(self.codes) + self.ridge / 2 * self.codes**2
        return float(sizes.sum(dtype=np.float64) + self.lam * loss)


def _top_eigenvalue(matrix: np.ndarray) -> float:
    vector = np.random.default_rng(0).standard_normal(len(matrix), np.float32)
    for _ in range(20):
        vector = matrix @ (vector / (np.linalg.norm(vector) + 1e-30))
    return float(np.linalg.norm(vector))


def laplacian(weights: np.ndarray) -> np.ndarray:
    return np.diag(weights.sum(axis=1)) - weights


def alternate(
    state: SelfExpression, relation: Relation, weight: float, n_rounds: int, n_steps: int
) -> Fit:
    """Alternate Z-steps and C-steps, ending on a Z-step. The objective never rises."""

    def objective() -> float:
        return state.objective() + weight * relation.penalty(state.codes, relations)

    relations = relation.solve_dense(state.codes)
    objectives = [objective()]
    for _ in range(n_rounds):
        rest = np.eye(len(relations), dtype=np.float32) - relations
        links = np.abs(relations)
        coupling = weight * (rest.T @ rest + relation.eta * laplacian(links + links.T))
        before = state.codes
        for _ in range(_MOST_BATCHES):  # a short C-step can end higher than it began
            state.iterate(n_steps, coupling)
            if objective() <= objectives[-1]:
                break
        else:
            return Fit(before, relations, objectives)
        relations = relation.solve_dense(state.codes)
        objectives.append(objective())
    return Fit(state.codes, relations, objectives)
