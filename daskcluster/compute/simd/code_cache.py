"""Keep compiled kernels on disk, safely for many processes on unlike CPUs that share a folder.

Numba's own cache numbers its files without a lock, fails on a damaged file or a full disk, and
notices changes only in a kernel's own source file. Here a file's name says all that its code
depends on, and whatever goes wrong costs only a compilation.
"""

import functools
import getpass
import hashlib
import os
import pickle
import re
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import compiler, serialize
from numba.core.caching import NullCache

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from daskcluster\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _build() -> str:
    versions = f"{sys.version} {numba.__version__} {numba.config.BOUNDSCHECK}".encode()
    return hashlib.sha256(versions).hexdigest()[:16]


@functools.cache
def _source(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


@functools.cache
def _sources_digest(file: Path) -> str:
    """Cover a file and all of ours that it imports, whose helpers are compiled into its kernels."""
    files = [file]
    for known in files:
        for module, names in _IMPORT.findall(_source(known).decode()):
            place = _PACKAGE.joinpath(*module.split("."))
            modules = [place / name for name in re.findall(r"\w+", names) if place.is_dir()]
            found = (module.with_suffix(".py") for module in modules or [place])
            files += [path for path in found if path not in files and _source(path)]
    return hashlib.sha256(b"".join(map(_source, files))).hexdigest()


def _private_temporary_folder() -> Path:
    folder = Path(tempfile.gettempdir()) / f"daskcluster-{getattr(os, 'getuid', getpass.getuser)()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if hasattr(os, "getuid") and (facts.st_uid != os.getuid() or facts.st_mode & 0o077):
        raise PermissionError("another user could put code there")
    return folder


def _is_writable(folder: Path) -> bool:
    return os.access(
        next(p for p in (folder, *folder.absolute().parents) if os.access(p, os.F_OK)), os.W_OK
    )


@functools.cache
def _folders() -> list[Path]:
    """Return where to look, in order. New code goes to the first that is writable."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        roots = [Path(chosen) / "daskcluster"]
    else:
        roots = [_PACKAGE / "__pycache__"]
        with suppress(RuntimeError):  # there is no home
            roots.append(
                Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "daskcluster"
            )
    if not any(map(_is_writable, roots)):
        with suppress(OSError):
            roots.append(_private_temporary_folder())
    return [root / f"kernels-{_build()}" for root in roots]


class CodeCache(NullCache):
    def __init__(self, function: Any) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"
        self._file = Path(function.__code__.co_filename)

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = f"{signature} {codegen.magic_tuple()} {_sources_digest(self._file)}".encode()
        return f"{self._name}-{hashlib.sha256(key).hexdigest()[:16]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / self._file_name(signature, context.codegen())).read_bytes()
                if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(stored[32:]))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled._reduce())
        for folder in _folders():
            draft = folder / f"{uuid.uuid4().hex}.partial"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                draft.replace(folder / self._file_name(signature, compiled.codegen))
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()
