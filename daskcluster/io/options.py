"""How to read an input: the keywords of `open_samples`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from daskcluster.errors import InputError, check_choice, check_count

TABLE_OPTIONS = ("columns", "categorical", "id_column", "weights_name", "decimal", "thousands")
CSV_OPTIONS = (*TABLE_OPTIONS, "delimiter", "header_line", "skip_rows", "encoding")
CUBE_OPTIONS = ("variable", "sample_dims", "columns", "weights_name")
EXCEL_OPTIONS = (*TABLE_OPTIONS, "sheet", "header_line", "skip_rows")
_INTERNAL = ("fitted", "usual_ids", "joined_width")
_EVERYWHERE = ("na_values", "absent_chunks", "storage_options", *_INTERNAL)


def spelled(option: str, value: Any = "...") -> str:
    """Return an option as both Python and the command line write it, for a message."""
    flag = {"picture": "as"}.get(option, option).replace("_", "-")
    if value == "...":
        return f"{option}= (--{flag})"
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return (
        f"{option}={value!r} (--{flag} {text if text.replace('_', '').isalnum() else repr(text)})"
    )


def listed(names: Sequence[Any], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int | float) else tuple(value)


@dataclass(frozen=True)
class ReadOptions:
    """See `open_samples`. For new rows, a model adds its features' `Axes` and its id column."""

    variable: tuple[str, ...] = ()
    sample_dims: tuple[str | int, ...] = ()
    columns: tuple[Any, ...] = ()
    id_column: str | None = None
    weights_name: str | None = None
    na_values: tuple[Any, ...] = ()
    picture: str | None = None
    delimiter: str | None = None
    decimal: str = "."
    thousands: str | None = None
    header_line: int | None = None
    skip_rows: int = 0
    encoding: str = "utf-8"
    absent_chunks: str = "raise"
    storage_options: dict[str, Any] | None = None
    fitted: Any = None
    usual_ids: str | None = None
    # Checkpoints of format 1 hold a digest of the repr, so later options stay out of it.
    categorical: tuple[Any, ...] = field(default=(), repr=False)
    sheet: str | None = field(default=None, repr=False)
    joined_width: int = field(default=0, repr=False)  # for one of many files: features side by side

    def __post_init__(self) -> None:
        for name in ("variable", "sample_dims", "columns", "categorical", "na_values"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        check_choice("absent_chunks", self.absent_chunks, ("raise", "fill"))
        check_choice("decimal", self.decimal, (".", ","))
        check_choice("picture", self.picture or "colors", ("colors", "points"))
        check_count("header_line", self.header_line or 0, least=0)
        check_count("skip_rows", self.skip_rows, least=0)
        if self.thousands == self.decimal:
            raise InputError(f"decimal and thousands are both {self.decimal!r}; they must differ.")
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise InputError(f"delimiter is {self.delimiter!r}; give a single character.")

    def allow(self, kind: str, *names: str) -> None:
        """Refuse options that this kind of input would otherwise ignore."""
        for name in self._changed():
            if name == "weights_name" and name not in names:
                raise InputError(f"{kind} has no named weights. Pass them as an array.")
            if name not in (*names, *_EVERYWHERE):
                raise InputError(f"{spelled(name)} does not apply to {kind}; leave it out.")

    def _changed(self) -> list[str]:
        return [each.name for each in fields(self) if getattr(self, each.name) != each.default]

    def given(self) -> dict[str, Any]:
        """Return the user's keywords as JSON can hold them, without any credentials."""
        names = [name for name in self._changed() if name not in ("storage_options", *_INTERNAL)]
        values = {name.replace("weights_name", "weights"): getattr(self, name) for name in names}
        return {k: list(map(str, v)) if isinstance(v, tuple) else v for k, v in values.items()}

    @property
    def missing_numbers(self) -> list[float]:
        """The `na_values` that are numbers, or text that spells one."""
        numbers = []
        for value in self.na_values:
            try:
                numbers.append(float(str(value).replace(self.decimal, ".")))
            except ValueError:
                continue
        return numbers
