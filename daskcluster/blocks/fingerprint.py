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


def fingerprint(block: Block) -> int:
    """Return 64 bits; those of different blocks combine by exclusive or."""
    checksum = 0
    numbers = block.row_numbers(np.arange(0 if block.kept is None else len(block.rows)))
    weights = [] if block.weights is None else [block.weights[:, None]]
    for salt, values in enumerate([block.rows, *weights]):
        words = frozen(values).view(np.uint32)
        factors = np.random.SeedSequence(salt).generate_state(words.shape[1]) | np.uint32(1)
        checksum ^= _hash_rows(words, factors, numbers, block.start)
    return checksum
