"""The named tuples that checkpoints may hold. Their stored names and fields are the format."""

from collections.abc import Callable
from typing import TypeVar

_Type = TypeVar("_Type", bound=type)
STORED_TYPES: dict[str, type] = {}


def stored_as(name: str) -> Callable[[_Type], _Type]:
    """Let checkpoints hold this class, under a name that outlasts any renaming of it."""

    def register(kind: _Type) -> _Type:
        if STORED_TYPES.setdefault(name, kind) is not kind:
            raise RuntimeError(f"{name} already stands for {STORED_TYPES[name]}.")
        return kind

    return register
