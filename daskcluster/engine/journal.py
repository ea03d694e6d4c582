"""Where finished units of work are noted, so that a later try need not repeat them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol


class Journal(Protocol):
    def get(self, unit: str) -> Any:
        """Return what was put under this name, or None."""

    def put(self, unit: str, result: Any) -> None: ...


_journal: ContextVar[Journal | None] = ContextVar("journal", default=None)


def current_journal() -> Journal | None:
    return _journal.get()


@contextmanager
def noted_in(journal: Journal | None) -> Iterator[None]:
    token = _journal.set(journal)
    try:
        yield
    finally:
        _journal.reset(token)


def once[Value](unit: str, work: Callable[[], Value]) -> Value:
    """Do the work, unless the journal has its result."""
    if (journal := current_journal()) is None:
        return work()
    if (result := journal.get(unit)) is None:
        journal.put(unit, result := work())
    return result
