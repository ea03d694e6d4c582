"""What a job read. Every writer and checkpoint asks here."""

from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

from daskcluster.io.output_path import OutputPath
from daskcluster.io.paths import AnyPath, is_url, public
from daskcluster.io.remote import filesystem_of

_VERSION_FACTS = ("ETag", "etag", "mtime", "last_modified", "updated")  # by kind of storage


class Origin(NamedTuple):
    """The path that rows come from, and the `ReadOptions` that it was opened with."""

    path: str
    options: Any

    def listing(self) -> list[Any] | None:
        """Return what changes whenever its files do, without reading them; None if unknown."""
        if self.path.startswith("http"):
            return None
        filesystem, root = filesystem_of(self.path, self.options.storage_options)
        files = [
            (name.removeprefix(root), facts["size"], _version(facts))
            for name, facts in sorted(filesystem.find(root, detail=True).items())
        ]
        if any(version is None for *_, version in files):
            return None
        return [files, repr(replace(self.options, storage_options=None, fitted=None))]


def _version(facts: dict[str, Any]) -> str | None:
    return next((str(facts[name]) for name in _VERSION_FACTS if facts.get(name)), None)


def _full_name(path: AnyPath) -> str:
    path = str(path).rpartition("::")[2].removeprefix("file://")
    return public(path).rstrip("/") if is_url(path) else str(OutputPath.of(path))


def paths_read(*inputs: object) -> tuple[str, ...]:
    """Return the paths behind these paths and `Samples`, in full and without credentials."""
    paths = (getattr(source, "origin", source) for source in inputs)
    paths = (path.path if isinstance(path, Origin) else path for path in paths)
    return tuple(_full_name(path) for path in paths if isinstance(path, str | PathLike))


def check_apart(output: AnyPath, *inputs: object) -> None:
    """Refuse an output that is, holds or lies in one of the inputs."""
    ours = _full_name(output).split("/")
    for source in paths_read(*inputs):
        if all(a == b for a, b in zip(ours, source.split("/"), strict=False)):
            raise FileExistsError(
                f"{public(output)} overlaps the input {source}, which is never replaced or "
                "changed. Choose another output."
            )
