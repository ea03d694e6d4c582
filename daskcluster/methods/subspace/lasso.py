"""Small lasso problems, many at a time: minimise c'Gc / 2 - b'c + sum_i penalty_i |c_i|."""

import numpy as np

from daskcluster.compute.simd.jit import compiled, helper, summing_helper


@summing_helper
def _dot(left: np.ndarray, right: np.ndarray, length: int) -> float:
    total = 0.0
    for i in range(length):
        total += left[i] * right[i]
    return total


@helper
def _subtract_multiple(values: np.ndarray, row: np.ndarray, multiple: float, length: int) -> None:
    for i in range(length):
        values[i] -= row[i] * multiple


@helper
def _extend_factor(gram: np.ndarray, active: np.ndarray, size: int, factor: np.ndarray) -> None:
    """Add row `size` to the Cholesky factor of the Gram matrix of the active atoms."""
    for j in range(size + 1):
        rest = gram[active[size], active[j]] - _dot(factor[size], factor[j], j)
        factor[size, j] = rest / factor[j, j] if j < size else np.sqrt(max(rest, 1e-9))


@helper
def _drop_from_factor(factor: np.ndarray, place: int, size: int) -> None:
    """Take out one row of `size + 1`, and rotate the rest back into a triangle (Givens)."""
    for i in range(place, size):
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for j in range(place, size):
        length = np.sqrt(factor[j, j] ** 2 + factor[j, j + 1] ** 2)
        cosine = factor[j, j] / length
        sine = factor[j, j + 1] / length
        for row in factor[j:size]:
            row[j], row[j + 1] = (
                cosine * row[j] + sine * row[j + 1],
                cosine * row[j + 1] - sine * row[j],
            )


@helper
def _solve_factored(factor: np.ndarray, size: int, values: np.ndarray) -> None:
    for i in range(size):
        values[i] = (values[i] - _dot(factor[i], values, i)) / factor[i, i]
    for i in range(size - 1, -1, -1):
        values[i] /= factor[i, i]
        _subtract_multiple(values, factor[i], values[i], i)


@helper
def _solve_by_active_set(
    gram: np.ndarray,
    targets: np.ndarray,
    penalty: float,
    codes: np.ndarray,
    active: np.ndarray,
    work: np.ndarray,
) -> None:
    """Add the worst violator, solve on the active atoms, and step back when a sign would flip."""
    factor = work[3:]
    signs = work[0]
    aim = work[1]
    slopes = work[2]
    size = 0
    for atom in range(len(codes)):
        if codes[atom] != 0:
            active[size] = atom
            signs[atom] = np.sign(codes[atom])
            _extend_factor(gram, active, size, factor)
            size += 1
    for _ in range(10 * len(codes)):
        for i in range(size):
            aim[i] = targets[active[i]] - penalty * signs[active[i]]
        _solve_factored(factor, size, aim)
        length = 1.0
        blocking = -1
        for i in range(size):
            now = codes[active[i]]
            if aim[i] * signs[active[i]] < 0 and now / (now - aim[i]) < length:
                length = now / (now - aim[i])
                blocking = i
        for i in range(size):
            codes[active[i]] += length * (aim[i] - codes[active[i]])
        if blocking >= 0:
            codes[active[blocking]] = 0
            size -= 1
            for i in range(blocking, size):
                active[i] = active[i + 1]
            _drop_from_factor(factor, blocking, size)
            continue

        for atom in range(len(codes)):
            slopes[atom] = targets[atom]
        for i in range(size):
            _subtract_multiple(slopes, gram[active[i]], codes[active[i]], len(codes))
        worst = -1
        excess = penalty + 1e-6
        for atom in range(len(codes)):
            if codes[atom] == 0 and abs(slopes[atom]) > excess:
                worst = atom
                excess = abs(slopes[atom])
        if worst < 0:
            return
        active[size] = worst
        signs[worst] = np.sign(slopes[worst])
        _extend_factor(gram, active, size, factor)
        size += 1


@compiled
def _solve_each(
    grams: np.ndarray,
    targets: np.ndarray,
    penalties: np.ndarray,
    codes: np.ndarray,
    active: np.ndarray,
    work: np.ndarray,
) -> None:
    for i in range(len(codes)):
        _solve_by_active_set(grams[i], targets[i], penalties[i], codes[i], active, work)


def solve_lassos(
    grams: np.ndarray, targets: np.ndarray, penalties: np.ndarray, codes: np.ndarray
) -> None:
    """Solve (n, w, w) problems exactly, one penalty each, from and into the (n, w) `codes`."""
    width = codes.shape[1]
    _solve_each(
        grams, targets, penalties, codes, np.empty(width, np.intp), np.empty((width + 3, width))
    )


@helper
def _descend(
    gram: np.ndarray,
    own: int,
    ridge: float,
    eta: float,
    tol: float,
    codes: np.ndarray,
    slopes: np.ndarray,
) -> None:
    for i in range(len(codes)):
        slopes[i] = gram[own, i]
    for _ in range(300):
        largest = 0.0
        for i in range(len(codes)):
            pull = slopes[i] + gram[i, i] * codes[i]
            penalty = eta / 2 * max(gram[i, i] + gram[own, own] - 2 * gram[own, i], 0)
            new = np.sign(pull) * max(abs(pull) - penalty, 0) / (gram[i, i] + ridge)
            change = np.float32(new - codes[i])
            if i != own and abs(change) > tol / 10:
                codes[i] += change
                largest = max(largest, abs(change))  # type: ignore[assignment]
                for j in range(len(codes)):
                    slopes[j] -= change * gram[i, j]
        if largest < tol:
            return


@compiled
def express_by_neighbours(
    grams: np.ndarray,
    owns: np.ndarray,
    ridge: float,
    eta: float,
    tol: float,
    codes: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Write atom `owns[i]` by the others, each paying `eta` times its squared distance from it.

    Coordinate descent suits this, since the ridge makes it well conditioned. `grams` is one
    float32 matrix for each row of the zeroed `codes`, or a single one for all.
    """
    for i in range(len(codes)):
        _descend(grams[i % len(grams)], owns[i], ridge, eta, tol, codes[i], slopes)


@compiled
def pick_largest(
    values: np.ndarray, floors: np.ndarray, picks: np.ndarray, sizes: np.ndarray
) -> None:
    """Fill each row of `picks` with the columns of its largest |values| over its floor, then -1."""
    n_picks = picks.shape[1]
    for row in range(len(values)):
        for place in range(n_picks):
            picks[row, place] = -1
            sizes[place] = floors[row]
        for start in range(0, values.shape[1], 64):
            part = values[row, start : start + 64]
            least = sizes[n_picks - 1]
            n_above = 0
            for i in range(len(part)):  # vectorises, and seldom finds anything
                n_above += abs(part[i]) > least
            for i in range(len(part) if n_above else 0):
                size = abs(part[i])
                place = n_picks - 1
                if size > sizes[place]:
                    while place > 0 and size > sizes[place - 1]:
                        picks[row, place] = picks[row, place - 1]
                        sizes[place] = sizes[place - 1]
                        place -= 1
                    picks[row, place] = start + i
                    sizes[place] = size


@compiled
def gather_grams(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    picks: np.ndarray,
    dense: np.ndarray,
    grams: np.ndarray,
) -> None:
    """Fill zeroed `grams` with the products among each row of `picks`, rows of a CSR matrix."""
    for row in range(len(picks)):
        for i, first in enumerate(picks[row]):
            if first < 0:
                continue
            for entry in range(starts[first], starts[first + 1]):
                dense[columns[entry]] = values[entry]
            for j, second in enumerate(picks[row, : i + 1]):
                product = np.float32(0)
                for entry in range(starts[second], starts[second + 1] if second >= 0 else 0):
                    product += dense[np.uint32(columns[entry])] * values[entry]
                grams[row, i, j] = grams[row, j, i] = product
            for entry in range(starts[first], starts[first + 1]):
                dense[columns[entry]] = 0
