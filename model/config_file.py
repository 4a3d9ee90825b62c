"""Reads a recipe: a TOML file whose keys are laid over those of the default recipe."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from iqflow.common.errors import InputError
from iqflow.common.toml import check_table, read_toml, refusal
from iqflow.common.units import parse_latency, parse_rate
from iqflow.model.catalog import DEFAULT_RECIPE, shipped_model, shipped_names
from iqflow.model.config import Config, HardwareConfig, NetworkConfig, SignalsConfig, TrainingConfig
from iqflow.model.datasets.augment import AUGMENTATIONS, FOR_OWN_DATA
from iqflow.model.generator.impairments import LIMITS, Impairments
from iqflow.model.generator.tasks import AIR, AIR_13, TASKS
from iqflow.model.train_record import TRAIN_JSON, TRAINED_MODEL, read_record

# In format 1, the task and the model "air" are what is now "air13", and --data brings no outliers.
FORMAT = 2

_MANUAL = "docs/training.md"
# What a recipe that starts from a trained model has in place of the default's.
_FINE_TUNING = {"epochs": 12, "learning_rate": 0.002}
_KEEPING_DIGITS = {"rounding_epochs": 12, "rounding_learning_rate": 0.002, "qat_epochs": 0}
_OWN_OUTLIERS = 0.1
_KEYS_OF_FORMAT_2 = {
    "network": ("macs_per_sample", "power_of_two_weights", "luts", "board"),
    "signals": ("monitor", "outliers"),
    "training": ("keep_classes", "qat_follows_float"),
}
_RATE = 'a rate such as "1/16", "2.4MS/s" or "max"'
_LATENCY = 'a latency such as "400cycles" or "5us"'
_SNR_RANGE = "[lowest, highest], within ±100 dB"

_Setting = TypeVar("_Setting", int, float)
_Bits = Annotated[int, Meta(ge=2, le=8)]
_Width = Annotated[int, Meta(ge=1, le=4096)]
_Extent = Annotated[int, Meta(ge=1, le=1024)]
_Sparsity = Annotated[float, Meta(ge=0, le=0.99)]
_Proportion = Annotated[float, Meta(ge=0, le=1)]
_LearningRate = Annotated[float, Meta(ge=1e-9, le=1)]
_OptionalEpochs = Annotated[int, Meta(ge=0, le=100_000)]
_Snr = Annotated[float, Meta(ge=-100, le=100)]
_SnrRange = Annotated[tuple[_Snr, _Snr], Meta(description=_SNR_RANGE)]
_ModelName = Annotated[str, Meta(description="the name of a shipped model, or the folder of a training")]
if TYPE_CHECKING:
    _TaskName = str
    _AugmentationName = str
else:  # A type checker cannot follow choices that come from a table.
    _TaskName, _AugmentationName = Literal[*TASKS], Literal[*AUGMENTATIONS]


class _NetworkTable(Struct):
    """The schema of [network]. A per-layer key takes one number, or a list."""

    family: Literal["vgg", "resnet", "separable", "se"]
    channels: Annotated[tuple[_Width, ...], Meta(min_length=1)]
    kernels: _Extent | tuple[_Extent, ...]
    strides: _Extent | tuple[_Extent, ...]
    pools: _Extent | tuple[_Extent, ...]
    padding: Literal["causal", "same", "valid"]
    reduce: Literal["average", "flatten", "gru", "lstm"]
    dense: tuple[_Width, ...]
    input_bits: Annotated[int, Meta(ge=2, le=16)]
    weight_bits: _Bits | tuple[_Bits, ...]
    activation_bits: _Bits | tuple[_Bits, ...]
    sparsity: _Sparsity | tuple[_Sparsity, ...]
    macs_per_sample: Annotated[float, Meta(ge=0, le=1e9)] = 0
    power_of_two_weights: bool = False
    luts: Annotated[int, Meta(ge=0, le=10**9)] = 0
    board: str = ""


class _SignalsTable(Struct):
    """The schema of [signals]. Its two inner tables are checked once the task is known."""

    task: _TaskName
    length: Annotated[int, Meta(ge=8, le=65536)]
    snr_db: _SnrRange
    noisy_snr_db: _SnrRange
    noisy_share: _Proportion
    emphasis: Annotated[dict[str, Any], Meta(description="a table such as { QPSK = 2 }")]
    passes: Annotated[int, Meta(ge=1, le=64)]
    impairments: Annotated[dict[str, Any], Meta(description="a table such as { dc_offset = 0.1 }")]
    monitor: bool = False
    outliers: Annotated[float, Meta(ge=0, le=0.5)] = 0
    unknown_odds: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1


class _TrainingTable(Struct):
    """The schema of [training]."""

    epochs: Annotated[int, Meta(ge=1, le=100_000)]
    rounding_epochs: _OptionalEpochs
    qat_epochs: _OptionalEpochs
    epoch_frames: Annotated[int, Meta(ge=2, le=1_000_000)]
    batch: Annotated[int, Meta(ge=2, le=65536)]
    learning_rate: _LearningRate
    rounding_learning_rate: _LearningRate
    qat_learning_rate: _LearningRate
    augment: tuple[_AugmentationName, ...]
    distillation: _Proportion
    teacher: _ModelName
    start_from: _ModelName
    test_frames: Annotated[int, Meta(ge=1, le=1_000_000)]
    threads: Annotated[int, Meta(ge=1, le=256)]
    keep_classes: bool = False
    qat_follows_float: bool = False


class _HardwareTable(Struct):
    """The schema of [hardware]."""

    rate: Annotated[str | int | float | None, Meta(description=_RATE)] = None
    latency: Annotated[str | None, Meta(description=_LATENCY)] = None


class _RecipeFile(Struct):
    """The schema of a recipe, once the defaults have filled it in."""

    format: Any
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    network: _NetworkTable
    signals: _SignalsTable
    training: _TrainingTable
    hardware: _HardwareTable


def load_config(
    path: Path | None = None,
    *,
    own_data: bool = False,
    start_from: str | Config | None = None,
    keep_classes: bool = False,
    unstated_format: int = FORMAT,
) -> Config:
    """Returns the keys of `path`, laid over the default recipe or over that of the model to start from.

    `start_from` names that model, or is its recipe if it is in no folder. Hardware targets suit only their
    own network, so another one does not inherit them.
    """
    given, defaults = {} if path is None else read_toml(path, _MANUAL), read_toml(DEFAULT_RECIPE, _MANUAL)
    path, given = path or DEFAULT_RECIPE, {"format": unstated_format} | given
    if given["format"] == 1 and isinstance(table := given.get("training"), dict):
        table |= {key: AIR_13.name for key in ("start_from", "teacher") if table.get(key) == AIR.name}
    if unstated_format == 1 and start_from == AIR.name:
        start_from = AIR_13.name
    base = _config(DEFAULT_RECIPE, defaults, defaults)
    if isinstance(start_from, str):
        start_from = _find_trained(start_from, Path())
    elif start_from is None and isinstance(given.get("training"), dict):
        named = given["training"].get("start_from")
        start_from = _find_trained(named, path.parent) if named and isinstance(named, str) else None
    if start_from:
        base = recipe_of(start_from) if isinstance(start_from, str) else start_from
        defaults |= {key: as_table(base)[key] for key in ("network", "signals")}
        defaults["training"] |= _FINE_TUNING
        if base.network.has_lut_budget or base.network.power_of_two_weights:
            defaults["training"] |= _KEEPING_DIGITS
            given = {"hardware": as_table(base)["hardware"]} | given
    if keep_classes:
        defaults["training"]["keep_classes"] = True
    if own_data and not (keep_classes or _keeps_classes(given)):
        defaults["training"]["augment"] = FOR_OWN_DATA
        if given["format"] != 1 and not start_from:  # Fine-tuning is too brief to learn them anew.
            defaults["signals"]["outliers"] = _OWN_OUTLIERS
            defaults["training"]["qat_follows_float"] = True
    config = _config(path, given, defaults)
    if config.training.keep_classes and not (own_data and start_from):
        raise InputError(
            "--keep-classes adds a dataset's classes to a model's; give both --start-from and --data, "
            "or leave it out"
        )
    origin = "a module" if isinstance(start_from, Config) else start_from
    config = replace(config, training=replace(config.training, start_from=origin))
    if config.training.teacher and not config.training.distillation:
        raise InputError(f"{path} names a teacher that has no share of the loss; set training.distillation")
    same_shape = (config.network, config.signals.length) == (base.network, base.signals.length)
    if same_shape and not own_data and "hardware" not in given:
        return replace(config, hardware=base.hardware)
    return config


def _keeps_classes(given: Mapping[str, Any]) -> bool:
    return isinstance(table := given.get("training"), dict) and table.get("keep_classes") is True


def recipe_of(trained: str) -> Config:
    """Returns the recipe of a shipped model, or of the training in a folder."""
    if shipped := shipped_model(trained):
        path = shipped.with_suffix(".toml")
        given = read_toml(path, _MANUAL)
        if given.get("training", {}).get("start_from"):
            return load_config(path)
    else:
        path, given = Path(trained) / TRAIN_JSON, read_record(Path(trained)).config
    if isinstance(given.get("training"), dict):  # The models that it drew on may be gone.
        given["training"] |= {"start_from": "", "teacher": "", "keep_classes": False}
    return _config(path, given, read_toml(DEFAULT_RECIPE, _MANUAL))


def as_table(config: Config) -> dict[str, Any]:
    """Returns every key of `config`, laid out as in its file."""
    table = {"format": FORMAT, **asdict(config)}
    classes = TASKS[config.signals.task].classes
    table["signals"]["emphasis"] = dict(zip(classes, config.signals.emphasis, strict=True))
    for section, keys in _KEYS_OF_FORMAT_2.items():
        for key in keys:
            if not table[section][key]:  # So that the checkpoints of release 0.1.0 keep their names.
                del table[section][key]
    if not config.signals.outliers:
        del table["signals"]["unknown_odds"]
    table["network"] |= {"strides": config.network.strides or 1, "sparsity": config.network.sparsity or 0}
    table["training"] |= {key: table["training"][key] or "" for key in ("start_from", "teacher")}
    table["hardware"] = {key: value for key, value in table["hardware"].items() if value is not None}
    return table


def identity_of(config: Config) -> dict[str, Any]:
    """Returns the table by which checkpoints and studies know a recipe: that of format 1, if it has one."""
    table = as_table(config)
    table["signals"].pop("unknown_odds", None)  # They change no weight.
    if config.signals.task != AIR.name:
        table["format"] = 1
        for section, key in ("signals", "task"), ("training", "start_from"), ("training", "teacher"):
            if table[section][key] == AIR_13.name:
                table[section][key] = AIR.name
    return table


def _find_trained(name: str, beside: Path) -> str:
    """Returns the absolute path of a training's folder, or else the name of a shipped model."""
    path = beside / name
    folder = path.parent if path.name == TRAINED_MODEL and path.is_file() else path
    if (folder / TRAIN_JSON).is_file():
        return str(folder.resolve())
    if shipped_model(name):
        return name
    raise InputError(
        f"there is no trained model {name!r}; give a folder that `iqflow train` wrote, "
        f"or one of: {', '.join(shipped_names())}"
    )


def _config(path: Path, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Config:
    if given.get("format", FORMAT) not in (1, FORMAT):  # First, as a later format has other keys.
        raise refusal(path, "format", given["format"], f"1 or {FORMAT}, the ones that this iqflow reads")
    merged = {**defaults, "hardware": {}, **given}
    for section in "network", "signals", "training":
        if isinstance(merged[section], dict):
            merged[section] = defaults[section] | merged[section]
    recipe = check_table(merged, _RecipeFile, path)
    if given.get("format") == 1 and given.get("signals", {}).get("task") == AIR.name:
        recipe.signals.task = AIR_13.name
    if recipe.signals.task != defaults["signals"]["task"] and "emphasis" not in given["signals"]:
        recipe.signals.emphasis = {}  # The inherited one is on another task's classes.
    teacher = recipe.training.teacher
    training = msgspec.structs.asdict(recipe.training)
    training.update(start_from=None, teacher=_find_trained(teacher, path.parent) if teacher else None)
    return Config(
        seed=recipe.seed,
        network=_network(path, recipe.network, given.get("network", {})),
        signals=_signals(path, recipe.signals),
        training=TrainingConfig(**training),
        hardware=HardwareConfig(
            rate=_target(path, "hardware.rate", recipe.hardware.rate, parse_rate, _RATE),
            latency=_target(path, "hardware.latency", recipe.hardware.latency, parse_latency, _LATENCY),
        ),
    )


def _network(path: Path, table: _NetworkTable, given: Mapping[str, Any]) -> NetworkConfig:
    def per_layer(key: str, value: _Setting | tuple[_Setting, ...], count: int) -> tuple[_Setting, ...]:
        if not isinstance(value, tuple):
            return (value,) * count
        if key not in given:  # An inherited list is cut or continued to suit the new depth.
            return (value + value[-1:] * count)[:count]
        if len(value) != count:
            wanted = f"one number, or a list of {count}: one for each {counted[key]}"
            raise refusal(path, f"network.{key}", list(value), wanted)
        return value

    counted = dict.fromkeys(("kernels", "strides", "pools"), "block")
    counted |= dict.fromkeys(("weight_bits", "sparsity"), "layer, the output layer included")
    counted["activation_bits"] = "layer but the output layer"
    blocks, hidden = len(table.channels), len(table.channels) + len(table.dense)
    strides = per_layer("strides", table.strides, blocks)
    sparsity = per_layer("sparsity", table.sparsity, hidden + 1)
    return NetworkConfig(
        family=table.family,
        channels=table.channels,
        kernels=per_layer("kernels", table.kernels, blocks),
        strides=strides if max(strides) > 1 else (),
        pools=per_layer("pools", table.pools, blocks),
        padding=table.padding,
        reduce=table.reduce,
        dense=table.dense,
        input_bits=table.input_bits,
        weight_bits=per_layer("weight_bits", table.weight_bits, hidden + 1),
        activation_bits=per_layer("activation_bits", table.activation_bits, hidden),
        sparsity=sparsity if any(sparsity) else (),
        macs_per_sample=table.macs_per_sample,
        power_of_two_weights=table.power_of_two_weights,
        luts=table.luts,
        board=table.board,
    )


def _signals(path: Path, table: _SignalsTable) -> SignalsConfig:
    def numbers(key: str, given: object, schema: type[Struct]) -> tuple[float, ...]:
        return msgspec.structs.astuple(check_table(given, schema, path, within=("signals", key)))

    for key, (lowest, highest) in ("snr_db", table.snr_db), ("noisy_snr_db", table.noisy_snr_db):
        if lowest > highest:
            raise refusal(path, f"signals.{key}", [lowest, highest], _SNR_RANGE)
    classes = TASKS[table.task].classes
    emphasis = numbers("emphasis", table.emphasis, _numbers(tuple((name, 0.01, 100) for name in classes), 1))
    limits = tuple((name, 0, most) for name, most in LIMITS.items())
    faults = dict(zip(LIMITS, numbers("impairments", table.impairments, _numbers(limits, 0)), strict=True))
    checked: dict[str, Any] = {"emphasis": emphasis, "impairments": Impairments(**faults)}
    return SignalsConfig(**msgspec.structs.asdict(table) | checked)


@cache
def _numbers(limits: tuple[tuple[str, float, float], ...], default: float) -> type[Struct]:
    """Returns the schema of a table of optional numbers, from each one's key, least and most."""
    fields: Any = [
        (
            f"item{index}",
            Annotated[float, Meta(ge=low, le=high)],
            msgspec.field(default=float(default), name=key),
        )
        for index, (key, low, high) in enumerate(limits)
    ]
    return msgspec.defstruct("Numbers", fields)


def _target(path: Path, key: str, value: object, parse: Callable[[str], object], wanted: str) -> str | None:
    """Returns a rate or latency as it was written, since only a build knows the clock."""
    if value is None:
        return None
    try:
        parse(str(value))
    except InputError as error:
        raise refusal(path, key, value, wanted) from error
    return str(value)
