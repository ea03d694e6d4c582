"""Paths and URLs."""

import re
from os import PathLike, fspath
from pathlib import Path

from daskcluster.errors import InputError

AnyPath = str | PathLike[str]
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def is_url(path: AnyPath) -> bool:
    return "://" in fspath(path)


def public(text: AnyPath) -> str:
    """Return a path or a message without the password or the signature of any URL in it."""
    password = r"(?:[^/\s:]*:(?!\d+/)[^@\s]*@|[^/\s]*@)?"  # it may hold a slash; a port is none
    return re.sub(rf"(://){password}([^?\s]*)(?:\?[^\s'\"]*)?", r"\1\2", fspath(text))


def existing(path: AnyPath) -> str:
    """Return a URL as it is, or a path in full, so that it holds in any worker's directory."""
    if is_url(path):
        import fsspec

        protocol = fspath(path).partition("://")[0].rpartition("::")[2]
        try:
            fsspec.get_filesystem_class(protocol)
        except (ImportError, ValueError) as error:
            raise InputError(
                f"Cannot open {public(path)}: {str(error).rstrip('.')}. The s3 and http extras of "
                "daskcluster install what those URLs need."
            ) from None
        return fspath(path)
    if not Path(path).expanduser().exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")
    return str(Path(path).expanduser().absolute())


def suffix(path: AnyPath) -> str:
    """Return the lower-case ending that tells the format, looking past one for compression."""
    name = Path(public(path).lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSIONS else name).suffix


def table_format(path: AnyPath) -> str | None:
    """Return the kind of table that an output's name asks for, if any."""
    kind = Path(path).suffix.lower().lstrip(".")
    return kind if kind in ("parquet", "csv", "tsv") else None
