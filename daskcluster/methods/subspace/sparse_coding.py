"""Write each row as a sparse combination of the others, in memory linear in their number.

Each pass multiplies some rows' residuals by all rows, adds the worst violators to their supports,
and solves on those exactly. Row j of the result is the column C_j of the papers.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.subspace.lasso import pick_largest, solve_lassos

_ADDED = 32
_MOST_PASSES = 16
LARGEST_CHUNK = 256


class Coding(NamedTuple):
    """Minimise tau |c|_1 + (1 - tau) |c|^2 / 2 + lam |x - Xc|^2 / 2; or pick greedily."""

    gamma: float  # lam, as a multiple of the least that gives a row any coefficient
    tau: float = 1.0
    n_greedy: int = 0


@stored_as("Codes")
class Codes(NamedTuple):
    matrix: sparse.csr_array
    closest: np.ndarray  # each row's largest |x_i . x_j|
    objective: float  # summed over the rows, and divided by tau
    n_unfinished: int  # rows that were neither optimal nor full after the last pass


def largest_in_rows(
    values: np.ndarray, n_picks: int, floors: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the columns of each row's largest |values| above its floor, padded with -1."""
    picks = np.empty((len(values), n_picks), np.intp)
    floors = np.full(len(values), floors, values.dtype)
    pick_largest(np.ascontiguousarray(values), floors, picks, np.empty(n_picks, values.dtype))
    return picks


def largest_entries(matrix: Any, n_kept: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns (padded with -1) and sizes of each row's largest entries."""
    if not sparse.issparse(matrix):
        columns = largest_in_rows(matrix, n_kept)
        return columns, np.abs(np.take_along_axis(matrix, columns, axis=1)) * (columns >= 0)
    counts = np.diff(matrix.indptr)
    listed = np.zeros((len(counts), max(counts.max(), 1)), matrix.dtype)
    listed[np.arange(listed.shape[1]) < counts[:, None]] = matrix.data
    places, sizes = largest_entries(listed, n_kept)
    entries = np.where(places < 0, -1, matrix.indptr[:-1, None] + places)
    return np.append(matrix.indices, -1)[entries], sizes


def as_sparse(picks: np.ndarray, values: np.ndarray, n_columns: int) -> sparse.csr_array:
    rows, places = np.nonzero((picks >= 0) & (values != 0))
    entries = values[rows, places].astype(np.float32), (rows, picks[rows, places])
    return sparse.csr_array(entries, shape=(len(picks), n_columns))


def _code_chunk(rows: np.ndarray, own: np.ndarray, coding: Coding) -> Codes:
    # An elastic net spreads over all close rows, so in dense data only a cap keeps it sparse.
    most_kept = 160 if len(rows) <= 10_000 else 64
    picks = np.full((len(own), most_kept), -1)
    codes = np.zeros((len(own), most_kept))
    residuals = rows[own]
    live = np.arange(len(own))
    penalties = closest = np.zeros(len(own))
    for n_done in range(coding.n_greedy or _MOST_PASSES + 1):
        slopes = residuals[live] @ rows.T
        # Padding points at the row itself, which may never take part either.
        held = np.column_stack([own[live], np.where(picks[live] < 0, own[live, None], picks[live])])
        np.put_along_axis(slopes, held, 0, axis=1)
        floors = penalties[live] * 1.001 + 1e-5
        added = largest_in_rows(slopes, 1 if coding.n_greedy else _ADDED, floors)
        if n_done == 0:
            closest = np.abs(slopes[live, added[:, 0]]).astype(np.float64)
            penalties = closest / coding.gamma * (not coding.n_greedy)
        live = live[added[:, 0] >= 0]
        added = added[added[:, 0] >= 0]
        if len(live) == 0 or (n_done == _MOST_PASSES and not coding.n_greedy):
            break

        n_held = np.count_nonzero(picks[live] >= 0, axis=1).max()
        tried = np.hstack([picks[live, :n_held], added[:, (added >= 0).any(axis=0)]])
        atoms = rows[tried]
        found = np.zeros(tried.shape)
        atoms[tried < 0] = 0
        found[:, :n_held] = codes[live, :n_held]
        grams = atoms @ atoms.swapaxes(1, 2)
        diagonal = np.arange(tried.shape[1])
        grams[:, diagonal, diagonal] += penalties[live, None] * (1 / coding.tau - 1) + 2e-6
        solve_lassos(grams, (atoms @ rows[own[live], :, None])[..., 0], penalties[live], found)

        order = np.argsort(-np.abs(found), axis=1, kind="stable")
        np.put_along_axis(found, order[:, most_kept:], 0, axis=1)
        residuals[live] = rows[own[live]] - (found[:, None].astype(np.float32) @ atoms)[:, 0]
        tried, found = (np.take_along_axis(a, order[:, :most_kept], axis=1) for a in (tried, found))
        picks[live] = -1
        codes[live] = 0
        picks[live, : tried.shape[1]] = np.where(found != 0, tried, -1)
        codes[live, : tried.shape[1]] = found
        live = live[picks[live, -1] < 0]
    objective = (residuals**2).sum(axis=1) / 2
    if not coding.n_greedy:
        objective = objective / np.where(penalties > 0, penalties, np.inf)
        objective += (np.abs(codes) + (1 / coding.tau - 1) / 2 * codes**2).sum(axis=1)
    n_unfinished = 0 if coding.n_greedy else len(live)
    return Codes(as_sparse(picks, codes, len(rows)), closest, float(objective.sum()), n_unfinished)


def join_codes(parts: list[Codes]) -> Codes:
    matrices, closest, objectives, counts = zip(*parts, strict=True)
    matrix = sparse.vstack(matrices, format="csr")
    return Codes(matrix, np.concatenate(closest), sum(objectives), sum(counts))


def code_rows(rows: np.ndarray, start: int, stop: int, coding: Coding) -> Codes:
    """Code `rows[start:stop]` by all the other rows, which are float32 and of unit length."""
    step = LARGEST_CHUNK if max(len(rows), 128 * rows.shape[1]) <= 2**14 else LARGEST_CHUNK // 2
    chunks = (np.arange(first, min(first + step, stop)) for first in range(start, stop, step))
    return join_codes([_code_chunk(rows, own, coding) for own in chunks])
