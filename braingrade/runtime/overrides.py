"""Fill a frozen settings dataclass from a file, checking every value against its type."""

import dataclasses
import typing
from collections.abc import Mapping
from typing import Any, Literal

from braingrade.runtime.errors import SettingsError

_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def updated[T](settings: T, values: Mapping[str, Any]) -> T:
    hints = typing.get_type_hints(type(settings))
    for name in values.keys() - hints.keys():
        raise SettingsError(f"There is no setting {name!r}. There are: {', '.join(hints)}.")
    checked = {name: _checked(name, value, hints[name]) for name, value in values.items()}
    return dataclasses.replace(settings, **checked)  # type: ignore[type-var]


def require_at_least(settings: object, minima: Mapping[str, float]) -> None:
    for name, least in minima.items():
        if not getattr(settings, name) >= least:
            raise SettingsError(
                f"{name} must be at least {least:g}, not {getattr(settings, name)}."
            )


def _checked(name: str, value: Any, hint: Any) -> Any:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is tuple:
        if not isinstance(value, list | tuple) or not value:
            raise SettingsError(f"{name} must be a list that is not empty, not {value!r}.")
        return tuple(dict.fromkeys(_checked(name, item, arguments[0]) for item in value))
    if origin is Literal:
        if value not in arguments or type(value) is not type(arguments[0]):
            choices = ", ".join(map(str, arguments))
            raise SettingsError(f"{name} must be one of {choices}, not {value!r}.")
    elif type(value) is not hint and (type(value), hint) != (int, float):
        raise SettingsError(f"{name} must be {_KINDS[hint]}, not {value!r}.")
    return value
