"""Let one job at a time write an output, on any store that lists what was just written.

A job leaves a claim, and goes ahead if it then finds no other. It renews the claim while it
works, so that of a dead job can be told by its silence. No clocks are compared, and no file
locks are needed, which object stores and many cluster file systems lack.
"""

import os
import random
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from daskcluster.engine.progress import logger
from daskcluster.io.output_path import OutputPath

ENDING = ".claim"
_RENEWAL_SECONDS = 3.0
_SILENCE_SECONDS = 30.0


def _machine() -> str:
    # Containers can share a host name without seeing each other's processes.
    namespace = Path("/proc/self/ns/pid").resolve().name
    return f"{zlib.crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}"


def _has_ended(name: str) -> bool:
    machine, process, _ = name.split("-")
    return machine == _machine() and not psutil.pid_exists(int(process))


def _renew(claim: OutputPath) -> None:
    claim.filesystem.pipe_file(claim.path, uuid.uuid4().hex.encode())


def _wait_for_turn(claim: OutputPath, output: str) -> None:
    folder = claim.parent
    told = False
    first_seen: dict[tuple[str, bytes | None], float] = {}
    while True:
        folder.make_folder()
        try:
            _renew(claim)
        except FileNotFoundError:
            if folder.is_local:  # the job before has just tidied the folder away
                continue
            raise
        others = [name for name in folder.names() if name.endswith(ENDING) and name != claim.name]
        if not others:
            return
        claim.remove()
        for name in others:
            since = first_seen.setdefault((name, (folder / name).read()), time.monotonic())
            if _has_ended(name) or time.monotonic() - since > _SILENCE_SECONDS:
                (folder / name).remove()
            elif not told:
                told = True
                logger.info("waiting for another job that writes %s", output)
        time.sleep(random.SystemRandom().uniform(0.02, 0.3))


@contextmanager
def claimed(folder: OutputPath, output: str) -> Iterator[Callable[[], None]]:
    """Wait to be the only claimant. Lends a function that raises if the claim has lapsed."""
    claim = folder / f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}{ENDING}"
    done = threading.Event()

    def keep_renewing() -> None:
        while not done.wait(_RENEWAL_SECONDS):
            with suppress(OSError):  # the next try may work, and `confirm` notices if none does
                if claim.exists():
                    _renew(claim)

    def confirm() -> None:
        if not claim.exists():
            raise OSError(f"This job stalled, and another took over {output}. Check that one.")

    renewer = threading.Thread(target=keep_renewing, daemon=True)
    try:
        _wait_for_turn(claim, output)
        renewer.start()
        yield confirm
    finally:
        done.set()
        if renewer.is_alive():
            renewer.join()
        claim.remove()
        folder.remove_if_empty()
