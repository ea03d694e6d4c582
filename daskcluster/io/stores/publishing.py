"""Write an output so that it appears whole or not at all, and by one job at a time.

The work is done in a hidden folder beside the output. A disk then renames it into place. An
object store cannot, so the draft is marked ready and copied, with the root metadata removed first
and written last; the next job completes a copy that was cut short.
"""

import hashlib
import json
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal, Protocol

from daskcluster.errors import InputError
from daskcluster.io.output_path import OutputPath, sync_to_disk
from daskcluster.io.paths import AnyPath, check_ending
from daskcluster.io.stores import claims

Kind = Literal["file", "store", "converted data"]
METADATA = "zarr.json"
_READY = "ready"
_REPLACED = "replaced"
_COPIES_AT_ONCE = 128


class Resumable(Protocol):
    """A job that leaves its draft for a later try, and remembers what it has delivered."""

    @property
    def token(self) -> str:
        """Equal only for jobs whose outputs are equal."""

    def note_delivery(self, target: OutputPath, stamp: str | None) -> None: ...


def _drafts_of(target: OutputPath) -> OutputPath:
    return target.parent / f".{target.name}.partial"


def _is_file(place: OutputPath) -> bool:
    return place.filesystem.isfile(place.path)


def _kind_of(target: OutputPath) -> Kind | None:
    """Return None for a folder that we did not write."""
    if _is_file(target):
        return "file"
    try:
        attrs = json.loads((target / METADATA).read() or "")["attributes"]
    except OSError, ValueError, KeyError, TypeError:
        return None
    if "daskcluster_version" not in attrs:
        return None
    return "converted data" if "daskcluster_samples" in attrs else "store"


def stamp(output: OutputPath) -> str | None:
    """Return a digest that tells this output from any other, or None if there is none."""
    file = output if _is_file(output) else output / METADATA
    if not _is_file(file):
        return None
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def not_ours(path: AnyPath) -> FileExistsError:
    return FileExistsError(
        f"{path} exists and daskcluster did not write it, so it is never replaced. "
        "Choose another output."
    )


def _refuse_existing(path: AnyPath, target: OutputPath, overwrite: bool, kind: Kind) -> None:
    for _ in range(5):  # another job may be replacing it between one look and the next
        if not target.exists():
            return
        found = _kind_of(target)
        if found == "converted data" and kind != found:
            raise FileExistsError(
                f"{path} holds converted data, which only convert replaces. Choose another output."
            )
        if found is not None and (found == "file") == (kind == "file"):
            break
    else:
        raise not_ours(path)
    if not overwrite:
        raise FileExistsError(
            f"{path} exists. Choose another output, or pass overwrite=True (--overwrite)."
        )


def check_writable(path: AnyPath, folder: OutputPath) -> None:
    probe = folder / f"{uuid.uuid4().hex}.probe"
    try:
        if folder.is_local:
            probe.make_folder()
        else:
            probe.write(b"")
    except OSError as error:
        reason = str(error.strerror or error).rstrip(".")
        raise InputError(f"Cannot write {path}: {reason}. Choose another place.") from None
    probe.remove()
    folder.remove_if_empty()


def settled(path: AnyPath) -> OutputPath:
    """Return an output's place, after completing a replacement that a killed job began."""
    target = OutputPath.of(path)
    if {_READY, _REPLACED} & set(_drafts_of(target).names()):
        with claims.claimed(_drafts_of(target), str(path)) as confirm:
            _recover(target, confirm)
    return target


def check_output(path: AnyPath, overwrite: bool, kind: Kind = "store") -> OutputPath:
    """Refuse an output that cannot be written or must not be replaced."""
    target = settled(path)
    _refuse_existing(path, target, overwrite, kind)
    if kind != "file":
        check_ending(path, "a Zarr store", ".zarr")
    check_writable(path, _drafts_of(target))
    return target


def check_room(target: OutputPath, n_bytes: int, what: str) -> None:
    from dask.utils import format_bytes

    if not target.is_local:
        return
    drafts = _drafts_of(target)
    drafted = drafts.filesystem.du(drafts.path) if drafts.exists() else 0
    if n_bytes > (free := shutil.disk_usage(target.parent.path).free) + drafted:
        raise InputError(
            f"{what} takes {format_bytes(n_bytes)}, but {target.parent} has {format_bytes(free)} "
            "free. Write it elsewhere; clustering large data needs no stored kernel."
        )


def _copy_store(draft: OutputPath, target: OutputPath, confirm: Callable[[], None]) -> None:
    """Order the steps so that no reader can open a mixture, or an array that lacks chunks."""
    filesystem = target.filesystem
    names = draft.files()
    old_metadata = [name for name in target.files() if name.endswith(METADATA)]
    for name in sorted(old_metadata, key=len):
        (target / name).remove()
    target.remove()
    chunks = [name for name in names if not name.endswith(METADATA)]
    batches = [chunks[i : i + _COPIES_AT_ONCE] for i in range(0, len(chunks), _COPIES_AT_ONCE)]
    for batch in [*batches, sorted(set(names) - {*chunks, METADATA}), [METADATA]]:
        confirm()
        filesystem.copy(*([(side / name).path for name in batch] for side in (draft, target)))


def _recover(target: OutputPath, confirm: Callable[[], None]) -> None:
    ready = _drafts_of(target) / _READY
    replaced = _drafts_of(target) / _REPLACED
    if name := ready.read():
        _copy_store(ready.parent / name.decode(), target, confirm)
        ready.remove()
        (ready.parent / name.decode()).remove()
    if replaced.exists():
        if target.exists():
            replaced.remove()
        else:
            Path(replaced.path).rename(target.path)


def _publish(draft: OutputPath, target: OutputPath, confirm: Callable[[], None]) -> None:
    confirm()
    if target.is_local:
        if Path(target.path).is_dir():
            Path(target.path).rename((draft.parent / _REPLACED).path)
        Path(draft.path).replace(target.path)
    elif _is_file(draft):
        target.filesystem.mv(draft.path, target.path)
    else:
        (draft.parent / _READY).write(draft.name.encode())


@contextmanager
def staged(
    path: AnyPath, overwrite: bool, kind: Kind, job: Resumable | None = None
) -> Iterator[OutputPath]:
    """Lend a hidden place to fill, which then becomes the output. It may hold `job`'s draft."""
    target = check_output(path, overwrite, kind)
    drafts = _drafts_of(target)
    draft = drafts / (uuid.uuid4().hex if job is None else job.token)
    with claims.claimed(drafts, str(path)) as confirm:
        _recover(target, confirm)
        _refuse_existing(path, target, overwrite, kind)  # another job may have come first
        for name in drafts.names():
            if name != draft.name and not name.endswith((claims.ENDING, ".probe")):
                (drafts / name).remove()
        try:
            yield draft
            _refuse_existing(path, target, overwrite, kind)
            if job is not None:
                job.note_delivery(target, stamp(draft))
        except BaseException:
            if job is None or kind == "file":
                draft.remove()
            raise
        _publish(draft, target, confirm)
        _recover(target, confirm)


@contextmanager
def new_file(path: AnyPath, overwrite: bool, job: Resumable | None = None) -> Iterator[IO[Any]]:
    """Lend a binary file, which takes its place at `path` once it is filled."""
    with staged(path, overwrite, "file", job) as draft:
        with draft.open("wb") as file:
            yield file
        if draft.is_local:
            sync_to_disk(draft.path)
