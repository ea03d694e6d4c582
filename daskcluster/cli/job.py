"""What surrounds a command's work: its workers, its signals, and how it tells the result."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

import click

from daskcluster.cli.progress import progress_shown
from daskcluster.cli.stopping import stopped_by_signals
from daskcluster.errors import InputError


def _for_json(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {name: _for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_for_json, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Job:
    """The options that say how a command runs, rather than what it computes."""

    def __init__(
        self,
        as_json: bool = False,
        quiet: bool = False,
        dry_run: bool = False,
        checkpoint: str | None = None,
        requeue: bool = False,
        **workers: Any,
    ) -> None:
        if requeue and not checkpoint:
            raise InputError("A requeued job would start afresh. Give --checkpoint too.")
        self.as_json = as_json
        self.quiet = quiet
        self.dry_run = dry_run
        self.checkpoint = checkpoint
        self._requeue = requeue
        self._workers = workers

    @contextmanager
    def running(self, source: Any, check_outputs: Any = lambda: None) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(stopped_by_signals(bool(self.checkpoint), self._requeue))
            from daskcluster.io.file_sets import gathered

            gathered(source)
            from daskcluster.cli.launch.request import Request
            from daskcluster.cli.launch.starting import started
            from daskcluster.engine.local_scheduler import planning_for

            stack.enter_context(progress_shown(self.quiet))
            request = Request(**self._workers).checked()
            # Mistakes should not wait for the workers. Under MPI only the client looks for them.
            if request.cluster == "mpi":
                stack.enter_context(started(request))
            check_outputs()
            if self.dry_run and not request.scheduler and request.cluster != "mpi":
                stack.enter_context(planning_for(request.capacity()))
            elif request.cluster != "mpi":
                stack.enter_context(started(request))
            yield

    def print_result(self, text: str | Mapping[str, str], **result: Any) -> None:
        """Print the result for people, or for scripts."""
        if self.as_json:
            click.echo(json.dumps(_for_json(result)))
        else:
            click.echo(text if isinstance(text, str) else "\n".join(map(": ".join, text.items())))

    def print_plan(self, plan: Any) -> None:
        self.print_result(plan.facts(), **plan.as_dict())
