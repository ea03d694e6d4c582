"""Results as bytes, without pickle: an .npz file of a JSON tree and the arrays that it names."""

import io
import json
import math
import zipfile
from typing import Any

import numpy as np

from daskcluster.compute.stored_types import STORED_TYPES


class DamagedRecord(ValueError):
    pass


def _as_tree(value: Any, data: bytearray) -> Any:
    """Containers become one-entry objects that name their kind. Arrays go to `data`."""
    if isinstance(value, np.ndarray):
        data.extend(bytes(-len(data) % 16))
        start = len(data)
        data.extend(value.tobytes())
        return {"array": [value.dtype.str, value.shape, start]}
    if hasattr(value, "tocsr"):
        matrix = value.tocsr()
        parts = (matrix.data, matrix.indices, matrix.indptr), matrix.shape
        return {"sparse": _as_tree(parts, data)}
    if hasattr(value, "_asdict"):
        names = {kind: name for name, kind in STORED_TYPES.items()}
        if type(value) not in names:
            raise TypeError(f"Mark {type(value).__name__} with stored_as, to keep it in records.")
        return {names[type(value)]: _as_tree(value._asdict(), data)}
    if isinstance(value, dict):
        return {"dict": {name: _as_tree(item, data) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_as_tree(item, data) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _from_tree(tree: Any, data: np.ndarray) -> Any:
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "array":
        dtype, shape, start = content
        return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
    if kind == "sparse":
        from scipy.sparse import csr_array

        return csr_array(*_from_tree(content, data))
    if kind == "dict":
        return {name: _from_tree(item, data) for name, item in content.items()}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_from_tree(item, data) for item in content)
    return STORED_TYPES[kind](**_from_tree(content, data))


def encode(value: Any) -> bytes:
    """Take numbers, text, arrays, and lists, dicts and marked named tuples of them."""
    data = bytearray()
    file = io.BytesIO()
    tree = json.dumps(_as_tree(value, data)).encode()
    np.savez(file, tree=np.frombuffer(tree, np.uint8), data=np.frombuffer(data, np.uint8))
    return file.getvalue()


def decode(record: bytes) -> Any:
    # A record can name only the types that are marked, so it cannot make anything else run.
    try:
        with np.load(io.BytesIO(record), allow_pickle=False) as file:  # zip has checksums
            return _from_tree(json.loads(file["tree"].tobytes()), file["data"])
    except (zipfile.BadZipFile, EOFError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise DamagedRecord(str(error)) from None
