"""The max-margin problem for fixed labels, solved in its dual by accelerated proximal gradient.

With beta = y * alpha and v = beta - mean(beta), maximise over 0 <= alpha <= C

    J = (y - offset) . beta - slack * |sum(beta)| - h(v)

where the mean score must lie within `slack` of `offset`.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq

from daskcluster.compute.stored_types import stored_as

_MOST_STEPS = 20_000


class Problem(NamedTuple):
    y: np.ndarray  # +1 or -1
    C: float
    slack: float  # the balance bound over the number of rows
    offset: float = 0.0

    @property
    def box(self) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(self.C * self.y, 0), np.maximum(self.C * self.y, 0)

    def linear_part(self, beta: np.ndarray) -> float:
        return float((self.y - self.offset) @ beta - self.slack * abs(beta.sum()))


@stored_as("Solution")
class Solution(NamedTuple):
    beta: np.ndarray
    scores: np.ndarray
    objective: float  # J
    gap: float  # the duality gap, as a share of the primal objective
    bounds: np.ndarray  # from SIP: the lower and the upper bound on J after each step


def certify(problem: Problem, beta: np.ndarray, product: np.ndarray, h: float) -> Solution:
    """Return the scores and the duality gap, given `product` = K v."""
    y = problem.y
    centred = product - product.mean()
    n_positive = int(np.clip(np.count_nonzero(y > 0), 1, len(y) - 1))
    # The hinge loss is least for an intercept between these two, if the balance bound allows it.
    places = [n_positive - 1, n_positive]
    intercept = np.partition(y - centred, places)[places].mean()
    allowed = problem.offset - problem.slack, problem.offset + problem.slack
    scores = centred + np.clip(intercept, *allowed)
    square = beta @ centred
    hinges = problem.C * np.maximum(1 - y * scores, 0).sum()
    gap = (square + hinges - problem.linear_part(beta)) / max(square / 2 + hinges, 1e-300)
    return Solution(beta, scores, problem.linear_part(beta) - h, float(gap), np.empty((0, 2)))


def _project(u: np.ndarray, box: tuple[np.ndarray, np.ndarray], reach: float) -> np.ndarray:
    """Shift by at most `reach` and clip to the box, so as to bring the sum nearest zero."""

    def total(shift: float) -> float:
        return np.clip(u - shift, *box).sum()

    if total(reach) >= 0:
        shift = reach
    elif total(-reach) <= 0:
        shift = -reach
    else:
        shift = brentq(total, -reach, reach, xtol=1e-14 * reach)
    return np.clip(u - shift, *box)


def solve_dual(
    kernel: Any, problem: Problem, tol: float, start: np.ndarray | None = None
) -> Solution:
    """Solve to a relative duality gap of `tol`. `kernel` is a `ProxyKernel` or a `FixedKernel`."""
    box = problem.box
    targets = problem.y - problem.offset
    beta = ahead = np.zeros(len(targets)) if start is None else start.clip(*box)
    momentum = 1.0
    curvature = 0.1 / problem.C
    for _ in range(_MOST_STEPS):
        product, _ = kernel.apply(ahead - ahead.mean())
        slope = product - product.mean()
        while True:
            new = _project(ahead + (targets - slope) / curvature, box, problem.slack / curvature)
            step = new - ahead
            product, h = kernel.apply(new - new.mean())
            # Near the optimum h is too flat to compare, but its slope is not.
            if step @ (product - product.mean() - slope) <= curvature * (step @ step) * (1 + 1e-9):
                break
            curvature *= 2
        solution = certify(problem, new, product, h)
        if solution.gap <= tol or not (step.any() or (new - beta).any()):
            break
        if step @ (new - beta) < 0:  # the momentum points uphill
            momentum = 1.0
        faster = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = new + (momentum - 1) / faster * (new - beta)
        beta = new
        momentum = faster
        curvature *= 0.95
    return solution
