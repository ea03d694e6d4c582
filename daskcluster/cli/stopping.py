"""End a command promptly on a signal, once what it has finished is saved."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

CARRY_ON = 75  # EX_TEMPFAIL
_GRACE_SECONDS = 20


class _Stopped(BaseException):
    """Unwinds the work, which saves it on the way."""


def leave(message: str, status: int) -> NoReturn:
    """Exit with one line, without waiting for the tasks that threads are still running."""
    print(f"daskcluster: {message}", file=sys.stderr, flush=True)
    sys.stdout.flush()
    os._exit(status)


def _slurm_job() -> str | None:
    """One task of an array shares its job id with the whole array, so it goes by its place."""
    array, task = (os.environ.get(f"SLURM_ARRAY_{name}_ID") for name in ("JOB", "TASK"))
    return f"{array}_{task}" if array and task else os.environ.get("SLURM_JOB_ID")


def _end(number: int, resumable: bool, requeue: bool) -> NoReturn:
    cause = f"Stopped by {signal.Signals(number).name}."
    if not resumable:
        leave(f"{cause} With --checkpoint, a stopped job can carry on.", 128 + number)
    # SIGTERM may be scancel, which must stay cancelled; and preemption requeues by itself.
    if requeue and number != signal.SIGTERM and (job := _slurm_job()):
        print(f"daskcluster: {cause} Requeueing job {job}.", file=sys.stderr, flush=True)
        subprocess.run(["scontrol", "requeue", job], check=False)
    leave(f"{cause} The same command carries on from the checkpoint.", CARRY_ON)


@contextmanager
def stopped_by_signals(resumable: bool, requeue: bool) -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]
    received: list[int] = []

    def stop(number: int, _: Any) -> None:
        if not received:  # a second signal must not cut the saving short
            received.append(number)
            # In case something swallows the exception, or the workers will not close.
            threading.Timer(_GRACE_SECONDS, _end, (number, resumable, requeue)).start()
            raise _Stopped

    before = [signal.signal(number, stop) for number in numbers]
    try:
        yield
    finally:
        if received:
            _end(received[0], resumable, requeue)
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
