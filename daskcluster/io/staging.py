"""Write an output so that it appears whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from daskcluster.errors import InputError
from daskcluster.io.paths import AnyPath, is_url, public


def _is_our_store(path: Path) -> bool:
    import zarr

    try:
        return "daskcluster_version" in zarr.open_group(path, mode="r").attrs
    except (OSError, ValueError):
        return False


def _beside(target: Path, role: str) -> Path:
    return target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.{role}")


def check_apart(output: AnyPath, *inputs: object) -> None:
    """Refuse an output that is, holds or lies in one of the inputs."""
    target = Path(output).expanduser().resolve()
    for source in inputs:
        if isinstance(source, str | Path) and not is_url(source):
            origin = Path(source).expanduser().resolve()
            if origin.is_relative_to(target) or target.is_relative_to(origin):
                raise FileExistsError(
                    f"{output} overlaps the input {source}, which is never replaced or changed. "
                    "Choose another output."
                )


def check_output(path: AnyPath, overwrite: bool, is_file: bool = False) -> Path:
    """Refuse an output that cannot be written or must not be replaced; return its full path."""
    if is_url(path):
        raise InputError(f"{public(path)} is a URL; give a local path as the output.")
    target = Path(path).expanduser().resolve()
    if target.exists():
        if not (target.is_file() if is_file else _is_our_store(target)):
            raise FileExistsError(
                f"{path} exists and daskcluster did not write it, so it is never replaced. "
                "Choose another output."
            )
        if not overwrite:
            raise FileExistsError(
                f"{path} exists. Choose another output, or pass overwrite=True (--overwrite)."
            )
    try:
        probe = _beside(target, "probe")
        probe.mkdir(parents=True)
        probe.rmdir()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another output.") from None
    return target


def check_room(target: Path, n_bytes: int, what: str) -> None:
    from dask.utils import format_bytes

    if n_bytes > (free := shutil.disk_usage(target.parent).free):
        raise InputError(
            f"{what} takes {format_bytes(n_bytes)}, but {target.parent} has {format_bytes(free)} "
            "free. Write it elsewhere; clustering large data needs no stored kernel."
        )


@contextmanager
def staged(path: AnyPath, overwrite: bool, is_file: bool = False) -> Iterator[Path]:
    """Lend a hidden path beside the output, and rename it into place once it is filled."""
    target = check_output(path, overwrite, is_file)
    staging, replaced = _beside(target, "partial"), _beside(target, "replaced")
    try:
        yield staging
        check_output(path, overwrite, is_file)  # another job may have finished meanwhile
        if target.is_dir():
            target.rename(replaced)
        staging.replace(target)
    finally:
        if replaced.exists() and not target.exists():
            replaced.rename(target)
        for leftover in (staging, replaced):
            shutil.rmtree(leftover, ignore_errors=True)
        if staging.is_file():
            staging.unlink()
