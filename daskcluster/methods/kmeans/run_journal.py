"""Keep k-means runs in the journal as they iterate, and take them up again."""

import time
from collections.abc import Sequence
from typing import Any

from daskcluster.engine.journal import current_journal
from daskcluster.methods.kmeans.lloyd import Partition, Run

_UNIT = "runs"
_LEAST_WORK = 40  # between two saves, as a multiple of what one takes


def _name(key: Any) -> str:
    return "{}-{}".format(*key)


class RunJournal:
    """Used as a context, which saves the last whole pass however it ends."""

    def __init__(self) -> None:
        self._journal = current_journal()
        # Runs of other values of k stay, for a later sweep that includes them again.
        self._states = (self._journal and self._journal.get(_UNIT)) or {}
        self._unsaved = False
        self._due = 0.0

    def __contains__(self, key: Any) -> bool:
        return _name(key) in self._states

    def recall(self, key: Any) -> tuple[Run, Partition | None]:
        """Return a run, and its final partition if that has been measured."""
        fields, partition = self._states[_name(key)]
        return Run(**fields), partition

    def note(self, runs: Sequence[Run], partitions: Sequence[Partition | None] = ()) -> None:
        if self._journal is None:
            return
        states = {
            _name(run.key): (
                vars(run) | {"history": run.history.copy(), "rounds": run.rounds.copy()},
                partition,
            )
            for run, partition in zip(runs, partitions or [None] * len(runs), strict=True)
        }
        self._unsaved = True
        self._states.update(states)  # in one step, which a signal cannot cut in two
        if time.monotonic() >= self._due:
            self._save()

    def _save(self) -> None:
        if self._journal is not None and self._unsaved:
            start = time.monotonic()
            self._journal.put(_UNIT, self._states)
            self._unsaved = False
            self._due = start + _LEAST_WORK * (time.monotonic() - start)

    def __enter__(self) -> RunJournal:
        return self

    def __exit__(self, *_: Any) -> None:
        self._save()
