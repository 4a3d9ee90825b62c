"""Checked values from one table of a config, which refuses by name whatever it cannot use."""

import difflib
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from iqflow.common.errors import InputError
from iqflow.common.toml import read_toml
from iqflow.model.catalog import DEFAULT_RECIPE

Choice = TypeVar("Choice", bound=str)
Item = TypeVar("Item")


def read_recipe(path: Path) -> dict[str, Any]:
    return read_toml(path, "docs/training.md")


@dataclass(frozen=True)
class Table:
    """One TOML table over its defaults, with a checked getter for each kind of value."""

    path: Path
    prefix: str
    given: Mapping[str, Any]
    defaults: Mapping[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.given.get(key, self.defaults[key])

    def refuse(self, key: str, wanted: str) -> NoReturn:
        raise InputError(f"{self.path}: {self.prefix}{key} is {self[key]!r}, but must be {wanted}")

    def refuse_unknown(self) -> None:
        for key in self.given:
            if key not in self.defaults:
                raise InputError(f"{self.path}: unknown key {self.prefix}{key}; {_hint(key, self.defaults)}")

    def section(self, key: str) -> "Table":
        if not isinstance(self[key], dict):
            self.refuse(key, f"a table, headed [{key}]")
        table = Table(self.path, f"{key}.", self.given.get(key, {}), self.defaults[key])
        table.refuse_unknown()
        return table

    def inline(self, key: str, defaults: Mapping[str, Any], example: str) -> "Table":
        """A table that is taken whole: from the config if it is there, else from the defaults."""
        if not isinstance(self[key], dict):
            self.refuse(key, f"a table such as {example}")
        table = Table(self.path, f"{self.prefix}{key}.", self[key], defaults)
        table.refuse_unknown()
        return table

    def integer(self, key: str, low: int, high: int) -> int:
        if not _is_integer(self[key], low, high):
            self.refuse(key, f"a whole number from {low} to {high}")
        return int(self[key])

    def number(self, key: str, low: float, high: float) -> float:
        if not _is_number(self[key], low, high):
            self.refuse(key, f"a number from {low:g} to {high:g}")
        return float(self[key])

    def integers(self, key: str, low: int, high: int) -> tuple[int, ...]:
        if not (isinstance(self[key], list) and all(_is_integer(item, low, high) for item in self[key])):
            self.refuse(key, f"a list of whole numbers from {low} to {high}")
        return tuple(self[key])

    def per_layer(self, key: str, count: int, layer: str, low: int, high: int) -> tuple[int, ...]:
        if not isinstance(self[key], list):
            return (self.integer(key, low, high),) * count
        return self._one_each(key, self.integers(key, low, high), count, layer)

    def shares(self, key: str, count: int, layer: str, high: float) -> tuple[float, ...]:
        if not isinstance(self[key], list):
            return (self.number(key, 0, high),) * count
        if not all(_is_number(item, 0, high) for item in self[key]):
            self.refuse(key, f"a list of numbers from 0 to {high}")
        return self._one_each(key, tuple(map(float, self[key])), count, layer)

    def _one_each(self, key: str, values: tuple[Item, ...], count: int, layer: str) -> tuple[Item, ...]:
        if key not in self.given:  # An inherited list is cut or continued to suit the new depth.
            return (values + values[-1:] * count)[:count]
        if len(values) != count:
            self.refuse(key, f"one number, or a list of {count}: one for each {layer}")
        return values

    def decibels(self, key: str) -> tuple[float, float]:
        low, high = self[key] if isinstance(self[key], list) and len(self[key]) == 2 else (nan, nan)
        if not (_is_number(low, -100, 100) and _is_number(high, low, 100)):
            self.refuse(key, "[lowest, highest], within ±100 dB")
        return float(low), float(high)

    def choice(self, key: str, choices: tuple[Choice, ...]) -> Choice:
        if self[key] not in choices:
            self.refuse(key, " or ".join(f'"{choice}"' for choice in choices))
        return choices[choices.index(self[key])]

    def choices(self, key: str, choices: tuple[str, ...]) -> tuple[str, ...]:
        if not (isinstance(self[key], list) and all(item in choices for item in self[key])):
            self.refuse(key, f"a list of any of {', '.join(map(json.dumps, choices))}")
        return tuple(self[key])

    def optional_text(self, key: str, pattern: str, wanted: str) -> str | None:
        if key not in self.given:
            return None
        if not re.fullmatch(pattern, str(self[key])):
            self.refuse(key, wanted)
        return str(self[key])


def _hint(key: str, known: Collection[str]) -> str:
    recipe = read_recipe(DEFAULT_RECIPE)
    if key in recipe and not isinstance(recipe[key], dict):
        return "it belongs at the top, before any [section]"
    for section, table in recipe.items():
        if isinstance(table, dict) and key in table:
            return f"it belongs under [{section}]"
    close = difflib.get_close_matches(key, known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(known)}"


def _is_number(value: Any, low: float, high: float) -> bool:
    return type(value) in (int, float) and low <= value <= high


def _is_integer(value: Any, low: int, high: int) -> bool:
    return type(value) is int and low <= value <= high
