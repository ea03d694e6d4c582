"""IKMMC's fixed-label problem as a semi-infinite program, as Li and Xue (2016) solve it.

Each step adds the worst-case kernel for the current dual vector to a set, and maximises the least
objective over that set. The formulas are rebuilt from the paper's prose.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from daskcluster.methods.kernel.spectra import double_centred
from daskcluster.methods.max_margin.dual import Problem, Solution, certify
from daskcluster.methods.max_margin.proxy import dense_proxy

MOST_KERNELS = 60


def _maximise_least(
    problem: Problem, kernels: list[np.ndarray], constants: list[float], tol: float
) -> tuple[np.ndarray, float]:
    """Maximise d subject to d <= S(beta, K) for each centred kernel, by a primal-dual method.

    The absolute value in S makes two quadratic constraints of each. Everything is in units of C.
    Returns beta and an upper bound on d.
    """
    y = problem.y
    C = problem.C
    n_rows = len(y)
    targets = y - problem.offset
    linear = np.tile([targets - problem.slack, targets + problem.slack], (len(kernels), 1))
    offsets = np.repeat(constants, 2) / C
    low, high = (edge / C for edge in problem.box)
    x = y / 2
    d = 0.0
    slacks = np.full(len(linear), float(n_rows))
    prices = np.full(len(linear), 1 / len(linear))
    low_prices, high_prices = np.ones((2, n_rows))
    for _ in range(100):
        products = np.repeat([C * (kernel @ x) for kernel in kernels], 2, axis=0)
        slopes = products - linear
        values = (linear - products / 2) @ x + offsets
        violation = d - values + slacks
        gap = prices @ slacks + low_prices @ (x - low) + high_prices @ (high - x)
        # For any prices that sum to one, the linearised mixture bounds the optimum from above.
        ascent = -prices @ slopes / prices.sum()
        most_gain = np.maximum(ascent * (low - x), ascent * (high - x)).sum()
        bound = prices @ values / prices.sum() + most_gain
        if bound - values.min() <= tol * abs(bound):
            break
        target = 0.15 * gap / (len(prices) + 2 * n_rows)
        weights = prices / slacks
        rows = np.column_stack([slopes, np.ones(len(prices))])
        matrix = (rows.T * weights) @ rows
        for kernel, price in zip(kernels, prices.reshape(-1, 2).sum(axis=1), strict=True):
            matrix[:-1, :-1] += C * price * kernel
        matrix[range(n_rows), range(n_rows)] += low_prices / (x - low) + high_prices / (high - x)
        pull = np.append(target / (x - low) - target / (high - x), 1.0)
        pull -= (target / slacks + weights * violation) @ rows
        move = cho_solve(cho_factor(matrix, overwrite_a=True, check_finite=False), pull)

        slack_move = -violation - rows @ move
        pairs = [
            (slacks, slack_move, prices),
            (x - low, move[:-1], low_prices),
            (high - x, -move[:-1], high_prices),
        ]
        price_moves = [(target - price * change) / room - price for room, change, price in pairs]
        shrinking = [-change / room for room, change, _ in pairs]
        shrinking += [
            -change / price for change, (*_, price) in zip(price_moves, pairs, strict=True)
        ]
        length = 0.98 / max(0.98, *(rates.max() for rates in shrinking))
        x = x + length * move[:-1]
        d = d + length * move[-1]
        slacks = slacks + length * slack_move
        for (*_, price), change in zip(pairs, price_moves, strict=True):
            price += length * change
    return C * x, float(C * bound)


def solve_sip(base: np.ndarray, rho: float, problem: Problem, tol: float) -> Solution:
    """Solve until the bounds on J are within `tol` of each other, or `MOST_KERNELS` are held."""
    beta = np.zeros(len(base))
    kernels: list[np.ndarray] = []
    constants: list[float] = []
    bounds: list[tuple[float, float]] = []
    best = None
    upper = np.inf
    least_penalty = None
    for _ in range(MOST_KERNELS):
        v = beta - beta.mean()
        proxy = dense_proxy(base, v, rho)
        penalty = rho * ((proxy - base) ** 2).sum()
        product = proxy @ v
        least_penalty = penalty if least_penalty is None else least_penalty  # J leaves this out
        solution = certify(problem, beta, product, v @ product / 2 - penalty + least_penalty)
        best = solution if best is None or solution.objective > best.objective else best
        if kernels:
            bounds.append((best.objective, upper))
            if upper - best.objective <= tol * abs(upper):
                break
        kernels.append(double_centred(proxy))
        constants.append(penalty - least_penalty)
        beta, bound = _maximise_least(problem, kernels, constants, tol / 10)
        upper = min(upper, bound)
    assert best is not None
    return best._replace(bounds=np.array(bounds), gap=(upper - best.objective) / abs(upper))
