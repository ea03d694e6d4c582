"""A job's finished work, kept in a folder so that the same job can carry on from it."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from os import PathLike, fspath
from typing import Any

import numpy as np

from daskcluster._version import __version__
from daskcluster.engine.journal import noted_in
from daskcluster.engine.progress import logger
from daskcluster.errors import InputError, warn
from daskcluster.io.axes import Axes
from daskcluster.io.origin import check_apart
from daskcluster.io.output_path import OutputPath
from daskcluster.io.paths import AnyPath
from daskcluster.io.stores import records
from daskcluster.io.stores.publishing import check_writable, settled, stamp

CHECKPOINT_VERSION = 1
_ENDING = ".npz"


def _as_json(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # like no seed at all: the checkpoint keeps the one that was drawn
    if callable(value):
        raise InputError(
            "A checkpoint cannot tell whether a kernel function has changed since it was made. "
            "Name a built-in kernel, or leave the checkpoint out."
        )
    array = np.ascontiguousarray(value, np.float64)
    return f"array {array.shape} {hashlib.sha256(array.data).hexdigest()[:16]}"


def digest(*values: Any) -> str:
    """Return a short name that is equal only for equal settings or arrays."""
    text = json.dumps(values, sort_keys=True, default=_as_json)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _receipt(folder: OutputPath, target: OutputPath) -> OutputPath:
    return folder / f"output-{digest(str(target))}.json"


def _read_json(place: OutputPath) -> dict[str, Any]:
    try:
        return json.loads(place.read() or "{}") if place.exists() else {}
    except ValueError:
        return {}


def delivery(checkpoint: AnyPath, output: AnyPath) -> dict[str, Any]:
    """Return the receipt for an output that stands as this checkpoint's job left it, or {}."""
    target = settled(output)
    receipt = _read_json(_receipt(OutputPath.of(checkpoint), target))
    return receipt if receipt and receipt["stamp"] == stamp(target) else {}


class Checkpoint:
    """One kind of job's part of a checkpoint folder.

    job : "fit", "label" or "kernel"; one folder can serve one of each
    facts : all that decides the result and is known before the data is read
    """

    def __init__(self, path: AnyPath, job: str, facts: Mapping[str, Any]) -> None:
        self.path = path
        self._job = job
        self._folder = OutputPath.of(path)
        self._manifest = self._folder / f"{job}.json"
        self._facts = dict[str, Any]()
        self._writer = ThreadPoolExecutor(1)
        self._writing = Future[None]()
        self._writing.set_result(None)
        self._asked_for: set[str] = set()
        self.scope: dict[str, Any] = {}  # what shapes the output, but not the work that is kept
        self._earlier = _read_json(self._manifest)
        if not self._earlier and self._manifest.exists():
            warn(f"{self._manifest} is damaged. Only work that surely belongs to this job is used.")
        if self._earlier.get("checkpoint_version", 0) > CHECKPOINT_VERSION:
            raise InputError(f"A newer daskcluster made the checkpoint {path}. Upgrade to use it.")
        # 0.2 numbered clusters otherwise, and may have written some of their labels already.
        self.numbers_by_size = self._earlier.get("numbers_by_size", not self._earlier)
        # Earlier jobs drew uniform landmarks and coded them as they were, and must go on so.
        self.is_revised = self._earlier.get("is_revised", not self._earlier)
        self._match(facts)
        check_writable(path, self._folder)

    def _match(self, facts: Mapping[str, Any]) -> None:
        self._facts |= json.loads(json.dumps(facts, default=_as_json))
        earlier = self._earlier.get("facts", self._facts)
        for name in {**self._facts, **dict.fromkeys(set(earlier) - {"data", "seed"})}:
            if earlier.get(name) != (value := self._facts.get(name)):
                other = "data" if name in ("shape", "data") else "settings"
                raise InputError(
                    f"The checkpoint {self.path} is from other {other}: {name} was "
                    f"{earlier.get(name)!r} and is now {value!r}. Use another folder, or delete "
                    "that one to start afresh."
                )

    def random_state(self, given: Any) -> Any:
        """Return the seed that an earlier try drew, if one did."""
        return self._earlier.get("facts", {}).get("seed", given)

    def begin(self, **facts: Any) -> None:
        """Check the facts that took a look at the data, and open the records."""
        self._match(facts)
        # Records lie under the job's own name, so two jobs that start at once cannot mix theirs.
        self.records = self._folder / f"{self._job}-{digest(self._facts)}"
        names = self.records.names()
        self._units = {name.removesuffix(_ENDING) for name in names if name.endswith(_ENDING)}
        if not self._earlier:
            versions = {"checkpoint_version": CHECKPOINT_VERSION, "daskcluster": __version__}
            habits = {"numbers_by_size": True, "is_revised": True}
            manifest = versions | habits | {"facts": self._facts}
            self._manifest.write(json.dumps(manifest, indent=1).encode())
        else:
            logger.info("carrying on from the checkpoint %s", self.path)

    def get(self, unit: str) -> Any:
        if unit in self._asked_for:  # on resuming, both would get the later result
            raise RuntimeError(f"Two steps of one job are both named {unit}. Number them.")
        self._asked_for.add(unit)
        if unit not in self._units:
            return None
        place = self.records / (unit + _ENDING)
        try:
            return records.decode(place.read() or b"")
        except records.DamagedRecord:
            warn(f"{place} is damaged, so that part of the work is done again.")
            return None

    def put(self, unit: str, result: Any) -> None:
        """Write in the background, one record at a time, while the work goes on."""
        record = records.encode(result)
        place = self.records / (unit + _ENDING)
        self.flush()
        self._writing = self._writer.submit(place.write, record)

    def flush(self) -> None:
        try:
            self._writing.result()
        except OSError as error:
            raise OSError(
                f"Cannot write to the checkpoint {self.path}: {error.strerror or error}. Its "
                "earlier work is intact; run the job again once that is put right."
            ) from None

    def __getstate__(self) -> dict[str, Any]:
        """A fitted model keeps its checkpoint, for the outputs that it has still to write."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_writ")}

    @property
    def token(self) -> str:
        return digest(self._facts, self.scope)

    def note_names(self, *sides: Axes) -> None:
        """Outputs also hold the rows' ids and the features' names, which the work never sees."""
        from daskcluster.io.ids import checksum

        names = [(name, checksum(ids)) for s in sides for name, (_, ids, _) in s.coords.items()]
        if names:
            self.scope = self.scope | {"names": digest(names)}

    def note_delivery(self, target: OutputPath, stamp: str | None) -> None:
        receipt = {"stamp": stamp, "token": self.token, "scope": self.scope}
        _receipt(self._folder, target).write(json.dumps(receipt, default=_as_json).encode())

    def has_delivered(self, output: AnyPath) -> bool:
        if delivered := delivery(self.path, output).get("token") == self.token:
            logger.info("%s is already written", output)
        return delivered

    def kept_array(self, name: str, values: Any) -> Any:
        """Have the workers store a Dask array here, bar what they have; return it as stored."""
        from daskcluster.io.stores.zarr_writing import keep_array

        return keep_array(self.records / f"{name}-{self.token}", values, name)


@contextmanager
def checkpointed(
    path: AnyPath | None, job: str, facts: Mapping[str, Any], *inputs: Any
) -> Iterator[Checkpoint | None]:
    """Make the checkpoint at `path`, if any, the journal of the work inside."""
    checkpoint = None
    if path is not None:
        check_apart(f"{OutputPath.of(path)}/{job}.json", *inputs)
        checkpoint = Checkpoint(path, job, facts)
    with noted_in(checkpoint):
        try:
            yield checkpoint
        finally:
            if checkpoint is not None:
                checkpoint.flush()
