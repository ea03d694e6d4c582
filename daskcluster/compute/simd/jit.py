"""The numba options that every kernel shares."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

from daskcluster.compute.simd.code_cache import CodeCache

# Kernels are serial and release the GIL, because Dask supplies the parallelism. They allocate
# nothing, so reference counting is off: it costs more than the work on a short row.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_OPTIONS["no_cfunc_wrapper"] = True  # nothing calls them from C, and it takes time to compile


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    dispatcher._cache = CodeCache(function)
    return dispatcher


def helper(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only kernels call, into their bodies."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS, **options)(function)


def summing_helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `helper`, but free to add in any order, so that a sum vectorises."""
    return helper(function, fastmath={"reassoc", "contract"})


def chosen_by_types(choose: Callable[..., Callable[..., Any]]) -> Callable[..., Any]:
    """Make a helper out of whichever function `choose` returns for its arguments' numba types."""
    overload(choose, jit_options=_OPTIONS, strict=False)(choose)
    return choose


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, so that one compiled signature serves every caller."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
