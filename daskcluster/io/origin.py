"""What a job read. Every writer and checkpoint asks here."""

from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from daskcluster.io.file_sets import as_paths, is_pattern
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
        files = []
        for path in getattr(self.path, "files", [self.path]):
            if path.startswith("http"):
                return None
            filesystem, root = filesystem_of(path, self.options.storage_options)
            files += [
                (name.removeprefix(root), facts["size"], _version(facts))
                for name, facts in sorted(filesystem.find(root, detail=True).items())
            ]
        if any(version is None for *_, version in files):
            return None
        options = replace(self.options, storage_options=None, fitted=None)
        return [files, repr(options), *filter(None, [options.categorical, options.sheet])]


def _version(facts: dict[str, Any]) -> str | None:
    return next((str(facts[name]) for name in _VERSION_FACTS if facts.get(name)), None)


def _full_name(path: AnyPath) -> str:
    path = str(path).rpartition("::")[2].removeprefix("file://")
    return public(path).rstrip("/") if is_url(path) else str(OutputPath.of(path))


def paths_read(*inputs: object) -> tuple[str, ...]:
    """Return the paths behind these paths and `Samples`, in full and without credentials."""
    origins = [getattr(source, "origin", source) for source in inputs]
    paths = [origin.path if isinstance(origin, Origin) else origin for origin in origins]
    paths += [file for path in paths for file in getattr(path, "files", ())]
    return tuple(_full_name(path) for given in paths for path in as_paths(given))


def check_apart(output: AnyPath, *inputs: object) -> None:
    """Refuse an output that is, holds or lies in an input, or that the pattern of one matches."""
    ours = _full_name(output).split("/")
    for source in paths_read(*inputs):
        theirs = source.split("/")
        if all(a == b for a, b in zip(ours, theirs, strict=False)):
            raise FileExistsError(
                f"{public(output)} overlaps the input {source}, which is never replaced or "
                "changed. Choose another output."
            )
        could_match = is_pattern(source) and len(ours) == len(theirs)
        if could_match and all(map(fnmatchcase, ours, theirs, strict=True)):
            raise FileExistsError(
                f"{public(output)} matches the input {source}, so the next job would read it. "
                "Choose another name or folder."
            )
