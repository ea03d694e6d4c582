"""Run one node's workers, as a line on standard input says, until that input closes."""

import asyncio
import json
import logging
import signal
import sys

import dask
from distributed import Nanny

from daskcluster.cli.launch.local import each_worker, silence_dask, worker_settings
from daskcluster.cli.launch.request import Request


async def _serve(address: str, request: Request) -> None:
    capacity = request.on_this_node()
    options = each_worker(capacity) | {"interface": request.interface, "death_timeout": 60}
    nannies = [
        Nanny(address, silence_logs=logging.CRITICAL, **options) for _ in range(capacity.n_workers)
    ]
    await asyncio.gather(*nannies)
    await asyncio.to_thread(sys.stdin.read)
    await asyncio.gather(*(nanny.close(timeout=2) for nanny in nannies))


def main() -> None:
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)  # the client saves, and then stops us
    silence_dask()
    address, settings, request = json.loads(sys.stdin.readline())
    with dask.config.set(settings), worker_settings():
        asyncio.run(_serve(address, Request(**request)))


if __name__ == "__main__":
    main()
