"""A checksum of all values and their places, which does not depend on the chunking."""

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.cpu.sparse_kernels import Entries
from daskcluster.compute.draws import scramble
from daskcluster.compute.rows import is_sparse
from daskcluster.compute.simd.jit import compiled, frozen

_SLICE_WORDS = 2**17


@compiled
def _hash_rows(words: np.ndarray, factors: np.ndarray, numbers: np.ndarray, start: int) -> int:
    checksum = np.uint64(0)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in range(words.shape[1]):
            mixed += np.uint64(words[row, word]) * np.uint64(factors[word])
        checksum ^= scramble(mixed, numbers[row] if len(numbers) else start + row)
    return checksum  # type: ignore[return-value]


@compiled
def _hash_entries(entries: Entries, factors: np.ndarray, numbers: np.ndarray) -> int:
    """Zeros add nothing, so this is the checksum of the dense rows."""
    checksum = np.uint64(0)
    for row, number in enumerate(numbers):
        mixed = np.uint64(0)
        for at in range(entries.starts[row], entries.starts[row + 1]):
            for word in range(factors.shape[1]):
                factor = np.uint64(factors[entries.columns[at], word])
                mixed += np.uint64(entries.values[at, word]) * factor
        checksum ^= scramble(mixed, number)
    return checksum  # type: ignore[return-value]


def _checksum(values: np.ndarray, dtype: np.dtype, block: Block, salt: int) -> int:
    numbers = block.row_numbers(np.arange(0 if block.kept is None else len(block.rows)))
    n_words = values.shape[1] * dtype.itemsize // 4
    factors = np.random.SeedSequence(salt).generate_state(n_words) | np.uint32(1)
    if is_sparse(values):
        entries = Entries.of(values)
        words = frozen(entries.values.astype(dtype, copy=False)[:, None]).view(np.uint32)
        numbers = block.row_numbers(np.arange(len(values)))
        factors = factors.reshape(values.shape[1], -1)
        return _hash_entries(entries._replace(values=words), factors, numbers)
    # Rows that must be narrowed first go in slices, which stay in the cache.
    checksum = 0
    step = max(len(values) if values.dtype == dtype else _SLICE_WORDS // n_words, 1)
    for first in range(0, len(values), step):
        words = frozen(values[first : first + step].astype(dtype, copy=False)).view(np.uint32)
        checksum ^= _hash_rows(words, factors, numbers[first : first + step], block.start + first)
    return checksum


def rows_checksum(block: Block, dtype: np.dtype) -> int:
    """Return 64 bits of the rows as `dtype`; those of different blocks combine by exclusive or."""
    return _checksum(block.rows, dtype, block, 0)


def weights_checksum(block: Block) -> int:
    return (
        0
        if block.weights is None
        else _checksum(block.weights[:, None], block.weights.dtype, block, 1)
    )
