"""Maximum margin clustering with kernels that may be indefinite."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.base.method import Fitted
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import run_one, run_restarts_of
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
    warn_unconverged,
)
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.method import KernelMethod, Solved
from daskcluster.methods.kernel.spectra import double_centred
from daskcluster.methods.kernel_kmeans.solver import best_restart
from daskcluster.methods.max_margin import INITS, KERNEL_REPAIRS, SOLVERS, solver
from daskcluster.methods.max_margin.label_search import Spectrum
from daskcluster.methods.max_margin.sip import MOST_KERNELS
from daskcluster.methods.max_margin.solver import Candidate, Outcome

_MOST_SIP_ROWS = 2000


def _unless_auto(value: Any) -> float | None:
    return None if value in (None, "auto") else float(value)


def _decompose(block: KernelBlock, n_clusters: int) -> Spectrum:
    return Spectrum.of(block.matrix(), n_clusters)


def _alternate(block: KernelBlock, *arguments: Any) -> Outcome:
    matrix = block.matrix()
    # Dissimilarities fix inner products only up to the choice of an origin.
    is_relative = any(kernel.kernel == "dissimilarity" for kernel in block.kernels)
    return solver.alternate(double_centred(matrix) if is_relative else matrix, *arguments)


@dataclass(eq=False, repr=False, kw_only=True)
class MaxMarginClusteringMethod(KernelMethod):
    """See `MaxMarginClustering`."""

    method: str = "ikmmc"
    solver: str = "fast"
    init: str = "search"
    c: float | str = "auto"
    C: float | None = None
    rho: float | None = None
    balance: float | str = "auto"
    n_init: int | None = None
    max_iter: int = 30
    tol: float = 1e-4

    name = "MaxMarginClustering"
    stored_arrays: ClassVar = KernelMethod.stored_arrays | {
        "objective_history_": ("objective_history", ("round",)),
        "dual_coef_": ("dual_coefficients", ("problem", "landmark")),
        "landmark_scores_": ("landmark_scores", ("problem", "landmark")),
        "sip_bounds_": ("sip_bounds", ("step", "bound")),
    }
    stored_values: ClassVar = (
        *KernelMethod.stored_values,
        *("duality_gap_", "c_", "C_", "rho_", "n_iter_", "converged_"),
    )

    def _check_settings(self, samples: Samples) -> None:
        super()._check_settings(samples)
        check_choice("method", self.method, KERNEL_REPAIRS)
        check_choice("solver", self.solver, SOLVERS)
        check_choice("init", self.init, INITS)
        check_count("max_iter", self.max_iter)
        check_count("n_init", 1 if self.n_init is None else self.n_init, most=MOST_RESTARTS)
        check_amount("tol", self.tol, positive=True)
        for name in ("C", "rho"):
            if (value := getattr(self, name)) is not None:
                check_amount(name, value, positive=True)
        for name in ("c", "balance"):
            if (value := getattr(self, name)) not in (None, "auto"):
                check_amount(name, value, positive=name == "c")
        if self.solver == "sip" and self.method != "ikmmc":
            raise InputError(
                f'solver="sip" learns a kernel, so it cannot serve method={self.method!r}.'
            )
        if self.solver == "sip" and min(self.n_landmarks or 0, samples.shape[0]) > _MOST_SIP_ROWS:
            raise InputError(
                f'solver="sip" takes at most {_MOST_SIP_ROWS:,} landmarks. Use "fast", or fewer.'
            )

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        return 1000 if self.solver == "sip" else super()._default_landmarks(n_rows, n_features)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        held = 8.0 * MOST_KERNELS * n_landmarks**2 * (self.solver == "sip")
        return held + super()._workspace(n_landmarks, n_features)

    def _start(
        self,
        block: KernelBlock,
        spectrum: Spectrum,
        c: float | None,
        balance: float | None,
        seed: int,
    ) -> Candidate:
        k = self.n_clusters
        if self.init == "search":
            n_init = self.n_init or (100 if k == 2 else 30)
            searched = run_restarts_of(
                "search-labels", solver.search_candidates, spectrum, (k, c, balance, seed), n_init
            )
            return solver.choose_labels(spectrum, k, searched)
        if self.init == "random":
            labels = generator(seed, Purpose.RESTART).permutation(np.arange(len(block.rows)) % k)
        else:
            labels, _, _ = best_restart(block, k, seed, self.n_init or 10)
        return Candidate(labels, np.nan, c or solver.GAP_C)

    def _solve_block(self, block: KernelBlock, seed: int) -> Solved:
        k = self.n_clusters
        n_rows = len(block.rows)
        if k == 1:
            zeros = dict.fromkeys(("c_", "C_", "rho_", "duality_gap_"), 0.0)
            fitted = zeros | {"n_iter_": 1, "converged_": True}
            return Solved(np.zeros(n_rows, int), np.zeros((n_rows, 1)), np.zeros(1), fitted)
        spectrum = run_one("decompose-kernel", _decompose, block, k)
        if len(spectrum.values) == 0:
            raise InputError(
                "The kernel tells no rows apart, so they form one cluster. Check that the rows "
                "differ, and that a precomputed matrix holds similarities."
            )
        c = _unless_auto(self.c)
        balance = _unless_auto(self.balance)
        start = self._start(block, spectrum, c, balance, seed)
        if balance is None:
            unevenness = np.abs(np.bincount(start.labels) / n_rows - 1 / k).max()
            balance = max(solver.BALANCE, 2 * unevenness)
        # Under a small C every score is near the mean, so "auto" keeps the large one for the loop.
        C = self.C or (c or solver.GAP_C) / spectrum.values[0]
        rho = self.rho or 2.5 * n_rows * C**2 / spectrum.values[0]
        loop = solver.Loop(self.method, self.solver, C, rho, balance, self.max_iter, self.tol)
        outcome = run_one("maximise-margin", _alternate, block, start.labels, k, loop)
        fitted = self._describe(outcome) | {"c_": start.c, "C_": C, "rho_": rho}
        coefficients, intercepts = spectrum.rule(outcome.labels, k, start.c)
        return Solved(outcome.labels, coefficients, intercepts, fitted)

    def _describe(self, outcome: Outcome) -> Fitted:
        # Problems are put in the order, and with the sign, of the final cluster numbers.
        order = by_first_row(outcome.labels, self.n_clusters)
        solutions = outcome.solutions
        if self.n_clusters > 2:
            solutions = [solutions[i] for i in order]
        sign = -1 if self.n_clusters == 2 and order[0] == 1 else 1
        gap = max(solution.gap for solution in solutions)
        if not outcome.converged:
            warn_unconverged(
                f"The label loop stopped after {len(outcome.objectives)} round(s) with a duality "
                f"gap of {gap:.1g}, before it had converged. Raise max_iter, tol or rho."
            )
        return {
            "dual_coef_": sign * np.array([solution.beta for solution in solutions]),
            "landmark_scores_": sign * np.array([solution.scores for solution in solutions]),
            "duality_gap_": gap,
            "objective_history_": np.array(outcome.objectives),
            "n_iter_": len(outcome.objectives),
            "converged_": outcome.converged,
        } | ({"sip_bounds_": solutions[-1].bounds} if self.solver == "sip" else {})

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        problems = {
            name: -fitted[name] if len(order) == 2 else fitted[name][order]
            for name in ("dual_coef_", "landmark_scores_")
        }
        return super().renumbered(fitted, order) | problems

    def facts(self, fitted: Fitted) -> dict[str, str]:
        ending = "converged" if fitted["converged_"] else "not converged"
        own = {
            "Label rounds": f"{fitted['n_iter_']} ({ending})",
            "Duality gap": f"{fitted['duality_gap_']:.1e}",
        }
        return super().facts(fitted) | own
