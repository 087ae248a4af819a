"""Turning KEY=VALUE settings into the frozen dataclasses that each part owns."""

import difflib
import json
import math
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

from igre.errors import SettingsError

T = TypeVar("T")

_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}


def build(kind: type[T], values: Mapping[str, Any]) -> T:
    """A `kind` from those of `values` that are its fields. Values may be text, as typed."""
    hints = typing.get_type_hints(kind)
    return kind(**{key: _parse(key, values[key], hints[key]) for key in hints if key in values})


def check_keys(values: Mapping[str, Any], names: set[str]) -> None:
    """Refuse a key that is not among `names`."""
    known = sorted(names)
    for key in values:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
            raise SettingsError(f"This generator and head have no setting {key!r}. {hint}")


def typed(value: Any) -> Any:
    """A setting as typed on the command line, as the number or switch that it spells."""
    for number in (int, float):
        with suppress(ValueError):
            return number(value) if isinstance(value, str) else value
    with suppress(ValueError):
        return json.loads(value)
    return value


def _parse(key: str, value: Any, hint: Any) -> Any:
    options = typing.get_args(hint) or (hint,)
    text = str(value).strip().lower()
    if typing.get_origin(hint) is typing.Literal:
        if text in options:
            return text
        expected = " or ".join(options)
    elif hint is bool:
        if text in _SWITCHES:
            return _SWITCHES[text]
        expected = "true or false"
    elif type(None) in options and text in ("auto", "none"):
        return None
    elif type(number := typed(text)) in (int, options[0]) and 0 < number < math.inf:
        return options[0](number)
    else:
        expected = "a whole number above 0" if options[0] is int else "a number above 0"
    raise SettingsError(f"The setting {key} must be {expected}, not {value!r}.")
