"""Maximum margin clustering with kernels that may be indefinite."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.ties import by_first_row, first_least
from daskcluster.engine.tasks import run_one, run_restarts_of
from daskcluster.errors import (
    MOST_RESTARTS,
    InputError,
    check_amount,
    check_choice,
    check_count,
    warn_unconverged,
)
from daskcluster.io.paths import AnyPath
from daskcluster.io.samples import Samples
from daskcluster.methods.kernel.block import KernelBlock
from daskcluster.methods.kernel.method import KernelClusterer
from daskcluster.methods.kernel.spectra import double_centred
from daskcluster.methods.kernel_kmeans.solver import solve_restarts
from daskcluster.methods.max_margin import solver
from daskcluster.methods.max_margin.label_search import Spectrum
from daskcluster.methods.max_margin.proxy import TRANSFORMS
from daskcluster.methods.max_margin.sip import MOST_KERNELS
from daskcluster.methods.max_margin.solver import Candidate, Outcome

_MOST_SIP_ROWS = 2000


def _decompose(block: KernelBlock, n_clusters: int) -> Spectrum:
    return Spectrum.of(block.matrix(), n_clusters)


def _alternate(block: KernelBlock, *arguments: Any) -> Outcome:
    matrix = block.matrix()
    # Dissimilarities fix inner products only up to the choice of an origin.
    is_relative = any(kernel.kernel == "dissimilarity" for kernel in block.kernels)
    return solver.alternate(double_centred(matrix) if is_relative else matrix, *arguments)


@dataclass(eq=False, repr=False)
class MaxMarginClustering(KernelClusterer):
    """Find the labels that a support vector machine separates by the widest margin.

    Parameters
    ----------
    n_clusters : int
    method : "ikmmc", "clip", "flip" or "shift"
        IKMMC (Li and Xue 2016) learns a positive semidefinite proxy for the kernel. The others
        fix one by changing its negative eigenvalues.
    solver : "fast" or "sip"
        "sip" is the paper's semi-infinite program: the same optimum, far more slowly.
    init : "search", "kernel-kmeans" or "random"
        The starting labels. The paper's are random, which the label loop seldom leaves.
    c : float or "auto"
        Large values look for a gap, and small ones for compact clusters. "auto" searches both ways.
    C, rho : float or None
        The weights of the hinge loss and of the proxy's distance from the kernel. By default
        C = c / e1 and rho = 2.5 n C^2 / e1, where e1 is the centred kernel's top eigenvalue.
    balance : float or "auto"
        Bounds the mean score, and in the search |sum(y)| / n. "auto" is 0.3, unless clusters of
        more unequal size are much cleaner.
    n_init : int or None
        Starts of the search, spread over the workers; by default 100, or 30 for more than two.
    max_iter, tol : int, float
        The most rounds of the label loop, and the relative duality gap that ends each.
    kernel, sigma, degree, coef0, noise, n_landmarks, nan, standardize, random_state, checkpoint
        See `KernelClusterer`.

    Attributes
    ----------
    labels_, cluster_sizes_, n_omitted_, seed_ : as for `KMeans`
    landmark_rows_, landmark_labels_, kernels_ : as for `KernelKMeans`
    duality_gap_ : the relative gap of the last round, which certifies it for the final labels
    objective_history_ : the dual objective of each round
    dual_coef_, landmark_scores_ : (n_problems, n_landmarks), y * alpha and the scores
    sip_bounds_ : (n_steps, 2), the lower and upper bounds in the last solve, with "sip"
    c_, C_, rho_, n_iter_, converged_
    """

    n_clusters: int = 2
    _: KW_ONLY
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
    kernel: Any = "rbf"
    sigma: float | None = None
    degree: float = 3
    coef0: float | None = None
    noise: float = 0.0
    n_landmarks: int | None = None
    nan: str = "raise"
    standardize: bool | None = None
    random_state: Any = None
    checkpoint: AnyPath | None = None

    _stored_arrays: ClassVar = KernelClusterer._stored_arrays | {
        "objective_history_": ("objective_history", ("round",)),
        "dual_coef_": ("dual_coefficients", ("problem", "landmark")),
        "landmark_scores_": ("landmark_scores", ("problem", "landmark")),
        "sip_bounds_": ("sip_bounds", ("step", "bound")),
    }
    _stored_values: ClassVar = (
        *KernelClusterer._stored_values,
        *("duality_gap_", "c_", "C_", "rho_", "n_iter_", "converged_"),
    )

    def _check_settings(self, samples: Samples) -> None:
        super()._check_settings(samples)
        check_choice("method", self.method, ("ikmmc", *TRANSFORMS))
        check_choice("solver", self.solver, ("fast", "sip"))
        check_choice("init", self.init, ("search", "kernel-kmeans", "random"))
        check_count("max_iter", self.max_iter)
        check_count("n_init", 1 if self.n_init is None else self.n_init, most=MOST_RESTARTS)
        for name in ("c", "C", "rho", "tol", "balance"):
            if (value := getattr(self, name)) not in (None, "auto"):
                check_amount(name, value, positive=name != "balance")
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
        self, block: KernelBlock, spectrum: Spectrum, c: float | None, balance: float | None
    ) -> Candidate:
        k, seed = self.n_clusters, self.seed_
        if self.init == "search":
            n_init = self.n_init or (100 if k == 2 else 30)
            searched = run_restarts_of(
                "search-labels", solver.search_candidates, spectrum, (k, c, balance, seed), n_init
            )
            return solver.choose_labels(spectrum, k, searched)
        if self.init == "random":
            labels = generator(seed, Purpose.RESTART).permutation(np.arange(len(block.rows)) % k)
        else:
            results = run_restarts_of(
                "kernel-kmeans", solve_restarts, block, (k, seed), self.n_init or 10
            )
            labels = results[first_least([inertia for _, inertia, _ in results])][0]
        return Candidate(labels, np.nan, c or solver.GAP_C)

    def _solve_block(self, block: KernelBlock) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        k, n_rows = self.n_clusters, len(block.rows)
        if k == 1:
            self.c_ = self.C_ = self.rho_ = self.duality_gap_ = 0.0
            self.n_iter_, self.converged_ = 1, True
            return np.zeros(n_rows, int), np.zeros((n_rows, 1)), np.zeros(1)
        spectrum = run_one("decompose-kernel", _decompose, block, k)
        if len(spectrum.values) == 0:
            raise InputError(
                "The kernel tells no rows apart, so they form one cluster. Check that the rows "
                "differ, and that a precomputed matrix holds similarities."
            )
        c, balance = (
            None if value in (None, "auto") else float(value) for value in (self.c, self.balance)
        )
        start = self._start(block, spectrum, c, balance)
        if balance is None:
            balance = max(
                solver.BALANCE, 2 * np.abs(np.bincount(start.labels) / n_rows - 1 / k).max()
            )
        # Under a small C every score is near the mean, so "auto" keeps the large one for the loop.
        self.c_, self.C_ = start.c, self.C or (c or solver.GAP_C) / spectrum.values[0]
        self.rho_ = self.rho or 2.5 * n_rows * self.C_**2 / spectrum.values[0]
        loop = solver.Loop(
            self.method, self.solver, self.C_, self.rho_, balance, self.max_iter, self.tol
        )
        outcome = run_one("maximise-margin", _alternate, block, start.labels, k, loop)
        self._note_outcome(outcome)
        return outcome.labels, *spectrum.rule(outcome.labels, k, start.c)

    def _note_outcome(self, outcome: Outcome) -> None:
        # Problems are put in the order, and with the sign, of the final cluster numbers.
        order = by_first_row(outcome.labels, self.n_clusters)
        solutions = (
            [outcome.solutions[i] for i in order] if self.n_clusters > 2 else outcome.solutions
        )
        sign = -1 if self.n_clusters == 2 and order[0] == 1 else 1
        self.dual_coef_ = sign * np.array([solution.beta for solution in solutions])
        self.landmark_scores_ = sign * np.array([solution.scores for solution in solutions])
        self.duality_gap_ = max(solution.gap for solution in solutions)
        self.objective_history_ = np.array(outcome.objectives)
        self.n_iter_, self.converged_ = len(outcome.objectives), outcome.converged
        if self.solver == "sip":
            self.sip_bounds_ = solutions[-1].bounds
        if not outcome.converged:
            warn_unconverged(
                f"The label loop stopped after {self.n_iter_} round(s) with a duality gap of "
                f"{self.duality_gap_:.1g}, before it had converged. Raise max_iter, tol or rho.",
            )

    def _facts(self) -> dict[str, str]:
        ending = "converged" if self.converged_ else "not converged"
        own = {
            "Label rounds": f"{self.n_iter_} ({ending})",
            "Duality gap": f"{self.duality_gap_:.1e}",
        }
        return super()._facts() | own
