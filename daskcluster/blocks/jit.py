"""The numba options that every kernel shares."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np

# Kernels are serial and release the GIL, because Dask supplies the parallelism. They allocate
# nothing, so reference counting is off: it costs more than the work on a short row.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}

# Numba's cache notices changes only in a kernel's own file, not in the helpers that it calls.
_SOURCES = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home directory is writable
        return numba.njit(**_OPTIONS)(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only kernels call, into their bodies."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, so that one compiled signature serves every caller."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
