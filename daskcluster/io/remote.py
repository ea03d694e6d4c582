"""Open an input at a path or a URL, the same way for every format."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import fsspec

from daskcluster.errors import InputError, import_extra
from daskcluster.io.paths import public

# Other jobs write there too, so a remembered listing could be wrong.
UNCACHED = {"use_listings_cache": False}
_PAUSES = (0.1, 0.3, 1.0, 3.0)  # seconds before each further try
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


async def _with_retries(request: Any, send: Any) -> Any:
    from aiohttp import ClientConnectionError

    for pause in (*_PAUSES, 0):
        try:
            response = await send(request)
            if response.status not in _PASSING_STATUSES:
                return response
            response.release()
            fault = f"status {response.status}"
        except ClientConnectionError as error:
            fault = str(error) or type(error).__name__
        await asyncio.sleep(pause)
    raise OSError(
        f"The server failed {len(_PAUSES) + 1} times for {public(str(request.url))} ({fault}). "
        "Run the job again once it is back."
    )


def storage_settings(path: str, storage_options: dict[str, Any] | None) -> dict[str, Any]:
    settings: dict[str, Any] = UNCACHED | (storage_options or {})
    if path.startswith(("http://", "https://")):  # the object stores' clients retry by themselves
        aiohttp = import_extra("aiohttp", "http", f"Reading {public(path)}")
        client = {"middlewares": (_with_retries,)} | settings.get("client_kwargs", {})
        # fsspec's own retries miss streamed files, and would multiply ours. Only it sees a body.
        in_bodies = {"retry_exceptions": (aiohttp.ClientPayloadError, TimeoutError)}
        return in_bodies | settings | {"client_kwargs": client}
    return settings


def filesystem_of(path: str, storage_options: dict[str, Any] | None) -> tuple[Any, str]:
    """Return a path's file system, and its name there."""
    return fsspec.url_to_fs(path, **storage_settings(path, storage_options))


def is_forbidden(error: BaseException | None) -> bool:
    return isinstance(error, PermissionError) or getattr(error, "status", None) in (401, 403)


def forbidden(path: str) -> InputError:
    return InputError(f"Access to {public(path)} is forbidden. Check the path and the credentials.")


@contextmanager
def causes_named(path: str) -> Iterator[None]:
    """fsspec reports any failure of a web server as a file that does not exist."""
    try:
        yield
    except FileNotFoundError as error:
        if is_forbidden(cause := error.__cause__):
            raise forbidden(path) from None
        if isinstance(cause, OSError) and not isinstance(cause, FileNotFoundError):
            raise cause from None
        raise FileNotFoundError(f"{public(path)} does not exist. Check the path.") from None


def open_file(path: str, storage_options: dict[str, Any] | None) -> IO[bytes]:
    """Open one file, unpacking it if its ending says so. Its name is never taken for a pattern."""
    filesystem, name = filesystem_of(path, storage_options)
    compression = fsspec.utils.infer_compression(public(path).lower())
    with causes_named(path):
        return filesystem.open(name, "rb", compression=compression)
