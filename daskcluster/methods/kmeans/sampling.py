"""A weighted sample that stands for all rows, small far groups included.

Half of a row's chance comes from its weight, and half from its squared distance to a few rough
centres. Samples of every size are nested, so one pass draws them all, and none depends on which
other sizes were asked for.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import working_type
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.cpu.sparse_kernels import products
from daskcluster.compute.draws import Purpose, generator, row_uniforms, stream
from daskcluster.compute.rows import is_sparse, sort_keys
from daskcluster.compute.slices import joined, take_rows
from daskcluster.compute.stored_types import stored_as
from daskcluster.methods.kmeans.seeding import kmeans_plus_plus

_ROUGH_CENTERS = 32
_LEAST_SUPPORT = 4
_SLICE_VALUES = 2**18


@stored_as("_Drawn")
class _Drawn(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray
    chances: np.ndarray  # these sum to about 1 over all rows
    thresholds: np.ndarray  # a row is in every sample larger than its threshold
    numbers: np.ndarray


@stored_as("Sample")
class Sample(NamedTuple):
    n_rows: int  # in the data that it stands for
    drawn: _Drawn

    def take(self, size: int) -> Block:
        """Return about `size` rows, weighted to stand for all; or all, if there are no more."""
        rows, weights, chances, thresholds, _ = self.drawn
        if size < self.n_rows:
            picks = np.flatnonzero(thresholds < size)
            weights = weights[picks] / np.minimum(1, size * chances[picks])
            return Block(rows if len(picks) == len(rows) else take_rows(rows, picks), weights)
        return _merge_duplicates(rows, weights)


def _sort_distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the order of the rows by value, and which in that order differ from the one before."""
    if is_sparse(rows):  # any order serves that follows from the values alone
        direction = np.random.default_rng(0).random((1, rows.shape[1]))
        order = np.argsort(products(rows, direction)[:, 0], kind="stable")
        changes: Any = rows[order[1:]] != rows[order[:-1]]
        return order, np.append(True, np.diff(changes.indptr) > 0)
    keys = sort_keys(rows)
    order = np.argsort(keys, kind="stable")
    is_new = np.ones(len(rows), bool)
    for places in np.array_split(np.arange(1, len(rows)), rows.size // _SLICE_VALUES + 1):
        is_new[places] = keys[order[places]] != keys[order[places - 1]]
    return order, is_new


def _merge_duplicates(rows: np.ndarray, weights: np.ndarray) -> Block:
    """Sort and merge rows, so that neither their order nor repeats for weights change a fit."""
    order, is_new = _sort_distinct(rows)
    return Block(take_rows(rows, order[is_new]), np.bincount(is_new.cumsum() - 1, weights[order]))


def _draw(
    block: Block,
    frame: ReferenceFrame,
    rough: np.ndarray | None,
    rates: tuple[float, float],
    size: float,
    key: int,
    dtype: np.dtype,
) -> list[_Drawn]:
    weights = block.full_weights()
    chances = weights * rates[0]
    if rough is not None:
        squares = block.nearest_and_squares(rough, frame)[1]
        with np.errstate(over="ignore"):
            chances += weights * squares * rates[1]
    with np.errstate(divide="ignore"):
        thresholds = row_uniforms(block, key) / chances
    picks = np.flatnonzero(thresholds < size)
    rows = block.rows if len(picks) == len(block.rows) else block.rows[picks]
    columns = weights[picks], chances[picks], thresholds[picks], block.row_numbers(picks)
    return [_Drawn(rows.astype(dtype, copy=False), *columns)]


def _rough_centers(pilot: np.ndarray, frame: ReferenceFrame, seed: int) -> tuple[np.ndarray, float]:
    """Return a few centres for the pilot rows, and the mean squared distance to them."""
    block = Block(pilot)
    centers = kmeans_plus_plus(block, _ROUGH_CENTERS, generator(seed, Purpose.ROUGH_CENTERS))
    # A centre on a stray row would make that row's small group look near, and so hide it.
    support = np.bincount(block.nearest(centers, frame), minlength=len(centers))
    centers = centers[support >= min(_LEAST_SUPPORT, int(support.max()))]
    squares = block.nearest_and_squares(centers, frame)[1]
    # Strays are left out of the mean too, or one far group would take every other's chance.
    typical = np.sort(squares)[: max(1, len(squares) - _LEAST_SUPPORT)].mean()
    return centers, max(float(typical), 1e-12 / frame.scale**2)


def sample_type(prepared: Prepared) -> np.dtype:
    """Return the input's, if that moves a typical scaled row by under 1e-5 of their spread."""
    dtype = working_type(prepared.samples.data.dtype)
    error = np.abs(prepared.frame.origin).max() * np.finfo(dtype).eps * prepared.frame.scale
    return dtype if prepared.pilot.dtype == dtype or error < 1e-5 else np.dtype(np.float64)


def draw_sample(prepared: Prepared, sizes: list[int]) -> Sample:
    """Draw, in one pass, the rows that `Sample.take` needs for each of these sizes."""
    pilot = prepared.pilot
    frame = prepared.frame
    n_rows = prepared.summary.n_rows
    weight = prepared.summary.weight
    rough = None
    rates = (1 / weight, 0.0)
    if min(sizes) < n_rows:
        rough, mean_square = _rough_centers(pilot, frame, prepared.seed)
        rates = 0.5 / weight, 0.5 / weight / mean_square
    draw = partial(
        _draw,
        frame=frame,
        rough=rough,
        rates=rates,
        size=max(sizes) if max(sizes) < n_rows else np.inf,
        key=stream(prepared.seed, Purpose.SAMPLE),
        dtype=sample_type(prepared),
    )
    parts = prepared.dataset.reduce("draw-sample", draw, combine=list.__add__)
    parts.sort(key=lambda part: part.numbers[0] if len(part.numbers) else 0)
    return Sample(n_rows, _Drawn(*map(joined, zip(*parts, strict=True))))
