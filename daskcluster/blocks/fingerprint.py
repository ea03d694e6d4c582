"""A checksum of all values and their places, which does not depend on the chunking."""

import numpy as np

from daskcluster.blocks.block import Block
from daskcluster.blocks.draws import scramble
from daskcluster.blocks.jit import frozen, kernel


@kernel
def _hash_rows(words: np.ndarray, factors: np.ndarray, numbers: np.ndarray, start: int) -> int:
    checksum = np.uint64(0)
    for row in range(len(words)):
        mixed = np.uint64(0)
        for word in range(words.shape[1]):
            mixed += np.uint64(words[row, word]) * np.uint64(factors[word])
        checksum ^= scramble(mixed, numbers[row] if len(numbers) else start + row)
    return checksum  # type: ignore[return-value]


def _checksum(values: np.ndarray, block: Block, salt: int) -> int:
    numbers = block.row_numbers(np.arange(0 if block.kept is None else len(block.rows)))
    words = frozen(values).view(np.uint32)
    factors = np.random.SeedSequence(salt).generate_state(words.shape[1]) | np.uint32(1)
    return _hash_rows(words, factors, numbers, block.start)


def rows_checksum(block: Block, dtype: np.dtype) -> int:
    """Return 64 bits of the rows as `dtype`; those of different blocks combine by exclusive or."""
    return _checksum(block.rows.astype(dtype, copy=False), block, 0)


def weights_checksum(block: Block) -> int:
    return 0 if block.weights is None else _checksum(block.weights[:, None], block, 1)
