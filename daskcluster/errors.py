"""Our errors and warning, and checks of plain settings."""

import sys
import warnings
from collections.abc import Collection
from importlib import import_module
from itertools import takewhile
from numbers import Integral, Real
from traceback import walk_stack
from typing import Any

MOST_RESTARTS = 10_000
MOST_KS = 1000


class InputError(ValueError):
    """The data or a setting cannot be used. The message gives the cause and the remedy."""


class ClusterError(OSError):
    """The scheduler or the workers failed. With a checkpoint, the same job can carry on."""


class InputWarning(UserWarning):
    """Part of the input was left out, or read in a way that the user should confirm."""


def warn(message: str, category: type[Warning] = InputWarning) -> None:
    """Warn, in the name of the user's own line."""
    modules = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(sys._getframe()))
    n_ours = len(list(takewhile(lambda name: name.partition(".")[0] == "daskcluster", modules)))
    warnings.warn(message, category, stacklevel=n_ours + 1)


def warn_unconverged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and seldom needed

    warn(message, ConvergenceWarning)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not (isinstance(value, str) and value in choices):
        raise InputError(f"{name} is {value!r}; choose from {', '.join(map(repr, choices))}.")


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number of at least {least}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} is {value:,}, but the limit is {most:,}. Give a smaller number.")


def check_amount(name: str, value: Any, positive: bool = False) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not 0 <= float(value) < 1e300 or (positive and value == 0):
        least = "above 0" if positive else "of at least 0"
        raise InputError(f"{name} is {value!r}; give a finite number {least}.")


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a library that is optional, or say how to get it."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}. Install daskcluster's {extra} extra."
        ) from None
