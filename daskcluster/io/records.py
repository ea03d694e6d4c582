"""Results as bytes, without pickle: an .npz file of a JSON tree and the arrays that it names."""

import io
import json
import math
import zipfile
from typing import Any

import numpy as np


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
        return {type(value).__name__: _as_tree(value._asdict(), data)}
    if isinstance(value, dict):
        return {"dict": {name: _as_tree(item, data) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return {type(value).__name__: [_as_tree(item, data) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _from_tree(tree: Any, data: np.ndarray, types: dict[str, Any]) -> Any:
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind == "array":
        dtype, shape, start = content
        return np.frombuffer(data, dtype, math.prod(shape), start).reshape(shape)
    if kind == "sparse":
        from scipy.sparse import csr_array

        return csr_array(*_from_tree(content, data, types))
    if kind == "dict":
        return {name: _from_tree(item, data, types) for name, item in content.items()}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(
            _from_tree(item, data, types) for item in content
        )
    return types[kind](**_from_tree(content, data, types))


def encode(value: Any) -> bytes:
    """Take numbers, text, arrays, and lists, dicts and our own named tuples of them."""
    data, file = bytearray(), io.BytesIO()
    tree = json.dumps(_as_tree(value, data)).encode()
    np.savez(file, tree=np.frombuffer(tree, np.uint8), data=np.frombuffer(data, np.uint8))
    return file.getvalue()


def decode(record: bytes) -> Any:
    # A record can name only our own named tuples, so it cannot make anything else run.
    types = {
        t.__name__: t for t in tuple.__subclasses__() if t.__module__.startswith("daskcluster.")
    }
    try:
        with np.load(io.BytesIO(record), allow_pickle=False) as file:  # zip has checksums
            return _from_tree(json.loads(file["tree"].tobytes()), file["data"], types)
    except (zipfile.BadZipFile, EOFError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise DamagedRecord(str(error)) from None
