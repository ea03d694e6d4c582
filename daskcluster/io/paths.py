"""Paths and URLs."""

import re
from os import PathLike, fspath
from pathlib import Path

AnyPath = str | PathLike[str]
_COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")


def is_url(path: AnyPath) -> bool:
    return "://" in fspath(path)


def public(path: AnyPath) -> str:
    """Return a path for a message, without the password or the signature of a URL."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", fspath(path)) if is_url(path) else fspath(path)


def existing(path: AnyPath) -> str:
    """Return a URL as it is, or a path in full, so that it holds in any worker's directory."""
    if is_url(path):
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
