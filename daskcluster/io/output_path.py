"""A file or folder that we write, on a disk or in an object store."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from daskcluster.errors import InputError
from daskcluster.io.paths import AnyPath, existing, is_url, public
from daskcluster.io.remote import UNCACHED


def sync_to_disk(path: AnyPath) -> None:
    """Make a file outlast its node, which may still hold it only in memory."""
    with Path(path).open("r+b") as file:
        os.fsync(file.fileno())


@dataclass(frozen=True)
class OutputPath:
    filesystem: Any
    path: str

    @classmethod
    def of(cls, path: AnyPath) -> OutputPath:
        if not is_url(path):
            return cls(LocalFileSystem(), Path(path).expanduser().resolve().as_posix())
        url = os.fspath(path)
        if url.startswith("http") or public(url) != url or {"*", "["} & set(url):
            raise InputError(
                f"Cannot write to {public(url)}. Give a path, or a plain URL such as "
                "s3://bucket/run.zarr, with credentials in the environment."
            )
        filesystem, inner = fsspec.url_to_fs(existing(url), **UNCACHED)
        return cls(filesystem, inner.rstrip("/"))

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, LocalFileSystem)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> OutputPath:
        return OutputPath(self.filesystem, self.path.rpartition("/")[0] or "/")

    def __truediv__(self, name: str) -> OutputPath:
        return OutputPath(self.filesystem, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        return self.path if self.is_local else self.filesystem.unstrip_protocol(self.path)

    def exists(self) -> bool:
        return self.filesystem.exists(self.path)

    def names(self) -> list[str]:
        """Return what a folder holds; nothing if there is no such folder."""
        try:
            paths = self.filesystem.ls(self.path, detail=False)
        except FileNotFoundError, NotADirectoryError:
            return []
        return [path.rpartition("/")[2] for path in paths if path != self.path]

    def files(self) -> list[str]:
        """Return every file under a folder, relative to it."""
        return [path[len(self.path) + 1 :] for path in self.filesystem.find(self.path)]

    def read(self) -> bytes | None:
        try:
            return self.filesystem.cat_file(self.path)
        except FileNotFoundError, NotADirectoryError:
            return None

    def open(self, mode: str) -> Any:
        return self.filesystem.open(self.path, mode)

    def make_folder(self) -> None:
        if not self.is_local:  # object stores need none, and would make a mistyped bucket
            return
        make = partial(Path(self.path).mkdir, parents=True, exist_ok=True)
        for _ in range(20):
            with suppress(FileNotFoundError, FileExistsError):  # another job is tidying it away
                return make()
        make()

    def write(self, content: bytes) -> None:
        """Replace a file in one step, as object stores always do."""
        if not self.is_local:
            self.filesystem.pipe_file(self.path, content)
            return
        self.parent.make_folder()
        draft = Path(f"{self.path}.{uuid.uuid4().hex[:8]}.partial")
        try:
            draft.write_bytes(content)
            sync_to_disk(draft)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self.filesystem.rm(self.path, recursive=True)

    def remove_if_empty(self) -> None:
        if self.is_local:
            with suppress(OSError):
                Path(self.path).rmdir()
