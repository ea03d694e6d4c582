"""Progress and warnings on standard error: one plain line each, and a bar on a terminal."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from daskcluster.engine.progress import logger, watched_by
from daskcluster.io.paths import public


class _WithoutCredentials(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return public(super().format(record))


@contextmanager
def _log_lines() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutCredentials("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _progress_bar() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        bar = progress.add_task("starting", total=None)

        def show(name: str, n_done: int, n_tasks: int) -> None:
            if n_done == 0:
                progress.reset(bar, description=name.replace("-", " "), total=n_tasks)
            progress.update(bar, completed=n_done)

        with watched_by(show):
            yield


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"daskcluster: warning: {public(str(message))}", file=sys.stderr)


@contextmanager
def progress_shown(quiet: bool) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = _show_warning
        if not quiet:
            if sys.stderr.isatty():
                stack.enter_context(_progress_bar())
            stack.enter_context(_log_lines())  # after the bar, which redirects standard error
        yield
