"""What surrounds a command's work: its workers, and progress on standard error."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from daskcluster.engine.progress import logger, watched_by
from daskcluster.errors import InputError
from daskcluster.io.paths import existing


@contextmanager
def _log_lines() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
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
    print(f"daskcluster: warning: {message}", file=sys.stderr)


@contextmanager
def running(
    source: str,
    workers: int | None = None,
    scheduler: str | None = None,
    memory_limit: str | None = None,
    quiet: bool = False,
) -> Iterator[None]:
    existing(source)  # a mistyped path should not wait for the workers
    if workers and scheduler:
        raise InputError("--workers starts a cluster and --scheduler joins one; give only one.")
    if memory_limit and not workers:
        raise InputError("--memory-limit applies to each of --workers; give that too.")
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = _show_warning
        if not quiet:
            if sys.stderr.isatty():
                stack.enter_context(_progress_bar())
            stack.enter_context(_log_lines())  # after the bar, which redirects standard error
        if workers:
            from daskcluster.engine.cluster import local_workers

            stack.enter_context(local_workers(workers, memory_limit or "auto"))
        elif scheduler:
            from daskcluster.engine.cluster import existing_cluster

            stack.enter_context(existing_cluster(scheduler))
        yield
