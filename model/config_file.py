"""Reads a TOML config over the default recipe, and refuses by name whatever it cannot use."""

import codecs
import difflib
import json
import re
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from math import nan
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from iqflow.common.errors import InputError
from iqflow.common.files import read_bytes
from iqflow.model.augmentation import AUGMENTATIONS, FOR_OWN_DATA
from iqflow.model.catalog import DEFAULT_RECIPE, shipped_model, shipped_names
from iqflow.model.config import Config, Hardware, Network, Signals, Training
from iqflow.model.impairments import LIMITS, Impairments
from iqflow.model.tasks import TASKS

FORMAT = 1

_BITS = (2, 8)
_POSITIVE = r"(?=[\d.]*[1-9])\d+(\.\d+)?"
_RATE = rf"max|[1-9]\d*/[1-9]\d*|{_POSITIVE}( ?[kMG]?S/s)?"
_LATENCY = rf"[1-9]\d* ?cycles|{_POSITIVE} ?[num]?s"
# What a recipe that starts from a trained model has in place of the default's.
_FINE_TUNING = {"epochs": 12, "learning_rate": 0.002}

Choice = TypeVar("Choice", bound=str)
Item = TypeVar("Item")


def load_config(path: Path | None = None, *, own_data: bool = False, start_from: str | None = None) -> Config:
    """The keys of `path`, laid over the default recipe or over that of the model to start from.

    Hardware targets suit only their own network, so another one does not inherit them.
    """
    given, defaults = {} if path is None else _parse(path), _parse(DEFAULT_RECIPE)
    path = path or DEFAULT_RECIPE
    base = _config(_Table(DEFAULT_RECIPE, "", defaults, defaults))
    if start_from is None:
        start_from = _Table(path, "", given, defaults).section("training").model("start_from")
    else:
        start_from = _find_trained(start_from, Path())
    if start_from:
        base = recipe_of(start_from)
        inherited = json.loads(json.dumps(as_table(base)))
        defaults |= {key: inherited[key] for key in ("network", "signals")}
        defaults["training"] |= _FINE_TUNING
    if own_data:
        defaults["training"]["augment"] = list(FOR_OWN_DATA)
    config = _config(_Table(path, "", given, defaults))
    config = replace(config, training=replace(config.training, start_from=start_from))
    if config.training.teacher and not config.training.distillation:
        raise InputError(f"{path} names a teacher that has no share of the loss; set training.distillation")
    same_shape = (config.network, config.signals.length) == (base.network, base.signals.length)
    if same_shape and not own_data and "hardware" not in given:
        return replace(config, hardware=base.hardware)
    return config


def recipe_of(trained: str) -> Config:
    """The recipe of a shipped model, or of the training in a folder."""
    shipped = shipped_model(trained)
    path = shipped.with_suffix(".toml") if shipped else Path(trained) / "train.json"
    try:
        given = _parse(path) if shipped else dict(json.loads(read_bytes(path))["config"])
        # The models that it drew on are no longer needed, and may be gone.
        drew_on = {key: given.get("training", {}).pop(key, "") for key in ("start_from", "teacher")}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} does not describe a finished training; run `iqflow train` again") from error
    inherits = shipped and drew_on["start_from"]
    return load_config(path) if inherits else _config(_Table(path, "", given, _parse(DEFAULT_RECIPE)))


def as_table(config: Config) -> dict[str, Any]:
    """Every key of `config`, laid out as in its file."""
    table = {"format": FORMAT, **asdict(config)}
    classes = TASKS[config.signals.task].classes
    table["signals"]["emphasis"] = dict(zip(classes, config.signals.emphasis, strict=True))
    table["network"] |= {"strides": config.network.strides or 1, "sparsity": config.network.sparsity or 0}
    table["training"] |= {key: table["training"][key] or "" for key in ("start_from", "teacher")}
    table["hardware"] = {key: value for key, value in table["hardware"].items() if value is not None}
    return table


def _find_trained(name: str, folder: Path) -> str:
    """A folder of that name comes before a shipped model, and is given as an absolute path."""
    if (folder / name / "train.json").is_file():
        return str((folder / name).resolve())
    if shipped_model(name):
        return name
    raise InputError(
        f"there is no trained model {name!r}; give a folder that `iqflow train` wrote, "
        f"or one of: {', '.join(shipped_names())}"
    )


def _parse(path: Path) -> dict[str, Any]:
    content = read_bytes(path)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Every key and value is ASCII, so a byte that does not decode can only matter in a comment.
    text = content.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    try:
        return tomllib.loads(re.sub(r"\r+\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}; see docs/training.md for an example") from error


def _config(top: "_Table") -> Config:
    if top.given.get("format", FORMAT) != FORMAT:
        top.refuse("format", f"{FORMAT}, the only config format that this version of iqflow reads")
    top.refuse_unknown()
    return Config(
        seed=top.integer("seed", 0, 2**63 - 1),
        network=_network(top.section("network")),
        signals=_signals(top.section("signals")),
        training=_training(top.section("training")),
        hardware=_hardware(top.section("hardware")),
    )


def _network(table: "_Table") -> Network:
    channels = table.integers("channels", 1, 4096)
    if not channels:
        table.refuse("channels", "a list of at least one channel count")
    dense = table.integers("dense", 1, 4096)
    hidden = len(channels) + len(dense)
    strides = table.per_layer("strides", len(channels), "block", 1, 1024)
    sparsity = table.shares("sparsity", hidden + 1, "layer, the output layer included", 0.99)
    return Network(
        family=table.choice("family", ("vgg", "resnet", "separable")),
        strides=strides if max(strides) > 1 else (),
        sparsity=sparsity if any(sparsity) else (),
        channels=channels,
        kernels=table.per_layer("kernels", len(channels), "block", 1, 1024),
        pools=table.per_layer("pools", len(channels), "block", 1, 1024),
        padding=table.choice("padding", ("causal", "same", "valid")),
        reduce=table.choice("reduce", ("average", "flatten")),
        dense=dense,
        input_bits=table.integer("input_bits", *_BITS),
        weight_bits=table.per_layer("weight_bits", hidden + 1, "layer, the output layer included", *_BITS),
        activation_bits=table.per_layer("activation_bits", hidden, "layer but the output layer", *_BITS),
    )


def _signals(table: "_Table") -> Signals:
    task = table.choice("task", tuple(TASKS))
    classes = TASKS[task].classes
    if task != table.defaults["task"]:  # Its emphasis is on another task's classes.
        table = replace(table, defaults={**table.defaults, "emphasis": {}})
    emphasis = table.inline("emphasis", dict.fromkeys(classes, 1), f"{{ {classes[1]} = 2 }}")
    faults = table.inline("impairments", dict.fromkeys(LIMITS, 0), "{ dc_offset = 0.1 }")
    return Signals(
        length=table.integer("length", 8, 65536),
        snr_db=table.decibels("snr_db"),
        noisy_snr_db=table.decibels("noisy_snr_db"),
        noisy_share=table.number("noisy_share", 0, 1),
        emphasis=tuple(emphasis.number(name, 0.01, 100) for name in classes),
        task=task,
        passes=table.integer("passes", 1, 64),
        impairments=Impairments(**{name: faults.number(name, 0, most) for name, most in LIMITS.items()}),
    )


def _training(table: "_Table") -> Training:
    return Training(
        epochs=table.integer("epochs", 1, 100_000),
        rounding_epochs=table.integer("rounding_epochs", 0, 100_000),
        rounding_learning_rate=table.number("rounding_learning_rate", 1e-9, 1),
        qat_epochs=table.integer("qat_epochs", 0, 100_000),
        epoch_frames=table.integer("epoch_frames", 2, 1_000_000),
        batch=table.integer("batch", 2, 65536),
        learning_rate=table.number("learning_rate", 1e-9, 1),
        qat_learning_rate=table.number("qat_learning_rate", 1e-9, 1),
        test_frames=table.integer("test_frames", 1, 1_000_000),
        threads=table.integer("threads", 1, 256),
        augment=table.choices("augment", tuple(AUGMENTATIONS)),
        teacher=table.model("teacher"),
        distillation=table.number("distillation", 0, 1),
    )


def _hardware(table: "_Table") -> Hardware:
    return Hardware(
        rate=table.optional_text("rate", _RATE, 'a rate such as "1/16", "2.4MS/s" or "max"'),
        latency=table.optional_text("latency", _LATENCY, 'a latency such as "400cycles" or "5us"'),
    )


@dataclass(frozen=True)
class _Table:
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

    def section(self, key: str) -> "_Table":
        if not isinstance(self[key], dict):
            self.refuse(key, f"a table, headed [{key}]")
        table = _Table(self.path, f"{key}.", self.given.get(key, {}), self.defaults[key])
        table.refuse_unknown()
        return table

    def inline(self, key: str, defaults: Mapping[str, Any], example: str) -> "_Table":
        """A table that is taken whole: from the config if it is there, else from the defaults."""
        if not isinstance(self[key], dict):
            self.refuse(key, f"a table such as {example}")
        table = _Table(self.path, f"{self.prefix}{key}.", self[key], defaults)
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

    def model(self, key: str) -> str | None:
        """A folder is looked for beside the config."""
        if not isinstance(self[key], str):
            self.refuse(key, "the name of a shipped model, or the folder of a training")
        return _find_trained(self[key], self.path.parent) if self[key] else None

    def optional_text(self, key: str, pattern: str, wanted: str) -> str | None:
        if key not in self.given:
            return None
        if not re.fullmatch(pattern, str(self[key])):
            self.refuse(key, wanted)
        return str(self[key])


def _hint(key: str, known: Collection[str]) -> str:
    recipe = _parse(DEFAULT_RECIPE)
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
