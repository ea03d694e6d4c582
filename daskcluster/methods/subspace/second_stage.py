"""The Z-step of DESSC and SRR: write each row's code as a combination of the others' codes.

DESSC minimises |C - CZ|^2 + ridge |Z|^2 + eta sum |Z_ij| D_ij with a zero diagonal, where D_ij is
the squared distance between two codes. SRR has 2 ridge |Z|_* for the last two terms.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from daskcluster.methods.subspace.lasso import express_by_neighbours, gather_grams
from daskcluster.methods.subspace.sparse_coding import LARGEST_CHUNK, as_sparse, largest_entries

_NEIGHBOURS = 32
_TOLERANCE = 1e-5


class Relation(NamedTuple):
    ridge: float
    eta: float
    nuclear: bool  # SRR

    def _shrink(self, grams: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(grams)
        kept = 1 - self.ridge / np.maximum(values, self.ridge)
        return (vectors * kept[..., None, :]) @ vectors.swapaxes(-1, -2)

    def _express(self, grams: np.ndarray, owns: np.ndarray) -> np.ndarray:
        codes = np.zeros((len(owns), grams.shape[1]), np.float32)
        slopes = np.empty(grams.shape[1], np.float32)
        express_by_neighbours(grams, owns, self.ridge, self.eta, _TOLERANCE, codes, slopes)
        return codes

    def solve_dense(self, codes: np.ndarray) -> np.ndarray:
        """Rows of `codes` and of the result are the columns of the papers' C and Z."""
        gram = (codes @ codes.T).astype(np.float32)
        if self.nuclear:
            return self._shrink(gram)
        return self._express(gram[None], np.arange(len(gram)))

    def solve_firsts(self, grams: np.ndarray) -> np.ndarray:
        """Return the first row of Z for each of several small Gram matrices."""
        if self.nuclear:
            return self._shrink(grams)[:, 0]
        return self._express(grams, np.zeros(len(grams), np.intp))

    def penalty(self, codes: np.ndarray, relations: np.ndarray) -> float:
        """Return R(C, Z)."""
        codes = codes.astype(np.float64)
        relations = relations.astype(np.float64)
        misfit = ((codes - relations @ codes) ** 2).sum()
        if self.nuclear:  # the Z-step's solution is positive semidefinite
            return float(misfit + 2 * self.ridge * relations.trace())
        gram = codes @ codes.T
        distances = np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram
        spread = (np.abs(relations) * distances).sum()
        return float(misfit + self.ridge * (relations**2).sum() + self.eta * spread)


def relate_rows(
    codes: sparse.csr_array, start: int, stop: int, relation: Relation
) -> sparse.csr_array:
    """Solve for rows `start:stop`, each among the rows whose codes overlap most with its own."""
    users = codes.T.tocsr()
    dense = np.zeros(codes.shape[1], np.float32)
    parts = []
    for first in range(start, stop, LARGEST_CHUNK):
        own = np.arange(first, min(first + LARGEST_CHUNK, stop))
        neighbours, _ = largest_entries(codes[own] @ users, _NEIGHBOURS + 1)
        picks = np.column_stack([own, np.where(neighbours == own[:, None], -1, neighbours)])
        grams = np.zeros((*picks.shape, picks.shape[1]), np.float32)
        gather_grams(codes.indptr, codes.indices, codes.data, picks, dense, grams)
        parts.append(as_sparse(picks, relation.solve_firsts(grams), codes.shape[0]))
    return sparse.vstack(parts, format="csr")
