"""The named tuples that checkpoints may hold. Their stored names and fields are the format."""

from collections.abc import Callable

STORED_TYPES: dict[str, type] = {}


def stored_as[Kind: type](name: str) -> Callable[[Kind], Kind]:
    """Let checkpoints hold this class, under a name that outlasts any renaming of it."""

    def register(kind: Kind) -> Kind:
        if STORED_TYPES.setdefault(name, kind) is not kind:
            raise RuntimeError(f"{name} already stands for {STORED_TYPES[name]}.")
        return kind

    return register
