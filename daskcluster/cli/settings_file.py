"""Take a command's options from a TOML file. Those on the command line win."""

import csv
import io
import json
import tomllib
from pathlib import Path
from typing import Any

import click

from daskcluster.errors import InputError
from daskcluster.io.paths import is_url
from daskcluster.methods.kmeans import INITS

_PATHS = ("input", "run", "picture", "out", "table", "model", "checkpoint", "init", "truth")


def _by_key(command: click.Command) -> dict[str, click.Parameter]:
    """Key each option by its long name, and INPUT and RUN by theirs."""
    return {
        {"source": "input"}.get(name, name.removeprefix("--")): parameter
        for parameter in command.params
        if parameter.expose_value and (name := max(parameter.opts, key=len))
    }


def _as_typed(value: Any, parameter: click.Parameter) -> Any:
    """Return a value as the command line would give it, so that the same checks apply."""
    if isinstance(value, dict):
        value = [
            f"{k}={v if isinstance(v, str) else json.dumps(v, default=str)}"
            for k, v in value.items()
        ]
    if parameter.multiple or parameter.nargs == -1:
        return list(map(str, value)) if isinstance(value, list) else [str(value)]
    if isinstance(value, list):
        csv.writer(line := io.StringIO(), lineterminator="").writerow(value)
        return line.getvalue()
    return str(value)


def _beside(settings: Path, name: str, value: Any) -> Any:
    """Take a relative path from the file's folder, so that a job can start anywhere."""
    if isinstance(value, list):
        return [_beside(settings, name, each) for each in value]
    if not isinstance(value, str) or is_url(value) or (name == "init" and value in INITS):
        return value
    place = settings.parent / Path(value).expanduser()
    is_file = name in _PATHS or (name == "scheduler" and (":" not in value or place.exists()))
    return str(place) if is_file and (name != "init" or place.exists()) else value


def apply_settings(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    if path is None:
        return
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8 ({error}). Correct it.") from None
    commands = context.find_root().command.commands  # type: ignore[attr-defined]
    sections = {
        name: settings.pop(name) for name in commands if isinstance(settings.get(name), dict)
    }
    own = _by_key(context.command)
    chosen = {}
    anywhere = {key for command in commands.values() for key in _by_key(command)}
    for part, known in [(settings, anywhere), (sections.get(context.command.name, {}), set(own))]:
        for key, value in part.items():
            if (name := key.replace("_", "-")) not in known:
                raise InputError(
                    f"{path} sets {key!r}, which is no option of {context.command.name}. Use the "
                    "names that --help shows, without their dashes."
                )
            if name in own:
                chosen[str(own[name].name)] = _as_typed(_beside(path, name, value), own[name])
    context.default_map = chosen
