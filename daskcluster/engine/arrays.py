"""A Dask array for results that take longer to join than to compute."""

from typing import Any

import dask.array as da
import numpy as np

from daskcluster.engine.scheduler import runs_on_threads


class FilledInPlace(da.Array):
    """Threads copy each chunk into the result. Dask would hold them all, and join them on one."""

    @classmethod
    def like(cls, array: da.Array) -> FilledInPlace:
        return cls(array.dask, array.name, array.chunks, meta=array._meta)

    def compute(self, **options: Any) -> Any:
        if options or not runs_on_threads():
            return super().compute(**options)
        result = np.empty(self.shape, self.dtype)
        da.store(self, result, lock=False)
        return result
