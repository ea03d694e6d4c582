"""Sparse rows, with as much of an array's manner as blocks need. Imported only for sparse input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse


class SparseRows(sparse.csr_array):
    """CSR with rising, distinct columns in each row. Its `size` counts the stored values."""

    @classmethod
    def of(cls, matrix: Any, dtype: np.dtype) -> SparseRows:
        """Take any kind of sparse matrix, which is never changed."""
        if isinstance(matrix, cls) and matrix.dtype == dtype:
            return matrix
        rows = cls(matrix.tocsr(), dtype=dtype)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        return rows

    @classmethod
    def joined(cls, parts: Sequence[Any]) -> SparseRows:
        # NumPy, which SciPy asks to lay the parts out, would look inside any that has a length.
        return cls(sparse.vstack([sparse.csr_array(part) for part in parts], "csr"))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """A run of rows is a view, as an array's is."""
        if not isinstance(key, slice) or key.step is not None:
            return super().__getitem__(key)
        first, stop, _ = key.indices(len(self))
        starts = self.indptr[first : max(first, stop) + 1]
        view = SparseRows((len(starts) - 1, self.shape[1]), dtype=self.dtype)
        view.data = self.data[starts[0] : starts[-1]]
        view.indices = self.indices[starts[0] : starts[-1]]
        view.indptr = starts - starts[0]
        return view

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    def with_values(self, values: np.ndarray) -> SparseRows:
        return SparseRows((values, self.indices, self.indptr), self.shape)

    def rows_where(self, marked_values: np.ndarray) -> np.ndarray:
        """Tell for each row whether any of its stored values is marked."""
        found = np.zeros(len(self), bool)
        found[self.indptr.searchsorted(np.flatnonzero(marked_values), "right") - 1] = True
        return found

    def with_nan_in(self, marked_rows: np.ndarray) -> SparseRows:
        places = np.flatnonzero(marked_rows)
        entries = np.full(len(places), np.nan), (places, np.zeros_like(places))
        return SparseRows(self + SparseRows(entries, self.shape)) if len(places) else self
