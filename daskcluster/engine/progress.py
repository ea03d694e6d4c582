"""Tell whoever listens how far the work is: a log line for each step, and a bar on request."""

import functools
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

logger = logging.getLogger("daskcluster")

# Called with the step's name, the tasks done, and the tasks in all.
Watcher = Callable[[str, int, int], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def current_watcher() -> Watcher | None:
    return _watcher.get()


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


class _NotebookBar:
    """A bar under the cell, which appears once the work has gone on for a second."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._begun = self._step_begun = time.monotonic()
        self._next_draw = self._begun + 1
        self._n_steps = 0

    def __call__(self, name: str, n_done: int, n_tasks: int) -> None:
        now = time.monotonic()
        if n_done == 0:
            self._step_begun = now
            self._n_steps += 1
        if now >= self._next_draw:
            self._next_draw = now + 0.25
            left = (now - self._step_begun) * (n_tasks - n_done) / max(n_done, 1)
            text = (
                f"step {self._n_steps}: {name.replace('-', ' ')}; {now - self._begun:.0f} s so far"
            )
            text += f", about {left:.0f} s left in this step" if n_done and left >= 1 else ""
            self._draw(f'<progress value="{n_done}" max="{n_tasks}"></progress> {text}')

    def _draw(self, html: str) -> None:
        from IPython.display import HTML, display

        if self._handle is None:
            self._handle = display(HTML(html), display_id=True)
        else:
            self._handle.update(HTML(html))

    def close(self) -> None:
        if self._handle is not None:
            self._draw("")


def shown_in_notebooks[**Arguments, Value](
    function: Callable[Arguments, Value],
) -> Callable[Arguments, Value]:
    """Show the function's progress when it runs in Jupyter and nobody else is watching."""

    @functools.wraps(function)
    def shown(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if current_watcher() is not None or not hasattr(shell, "kernel"):
            return function(*args, **kwargs)
        with closing(_NotebookBar()) as bar, watched_by(bar):
            return function(*args, **kwargs)

    return shown
