"""The whole of training: float, fake quantization, folding, QAT, scoring and export. Any epoch can resume."""

import copy
import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import nn

from iqflow.common.errors import InputError
from iqflow.common.files import PathLike, json_bytes, write_together
from iqflow.common.progress import log
from iqflow.model.catalog import shipped_model, shipped_names
from iqflow.model.config import Config
from iqflow.model.config_file import as_table, load_config, recipe_of
from iqflow.model.export import to_qonnx
from iqflow.model.networks.architecture import lay_out
from iqflow.model.networks.bn_folding import fold_into
from iqflow.model.networks.float_network import FloatNetwork
from iqflow.model.networks.gated_network import GatedNetwork
from iqflow.model.networks.pretrained import Pretrained
from iqflow.model.networks.quant_network import quant_network
from iqflow.model.receiver.scanner import tuned_frames
from iqflow.model.train_record import (
    FLOAT_MODEL,
    TRAIN_JSON,
    TRAINED_MODEL,
    TrainingRecord,
    read_record,
    unfinished,
)
from iqflow.model.training import checkpoint
from iqflow.model.training.budgets import budget_of, digits_of
from iqflow.model.training.confidence import fitted_temperature, highest_unknown_logit
from iqflow.model.training.loop import Phase, TrainingLoop, fake_quant_phase, float_phase, qat_phase
from iqflow.model.training.lut_budget import LutBudget, Pricing
from iqflow.model.training.metrics import logits_of, score
from iqflow.model.training.modules import (
    Quantizer,
    TrainedModule,
    check_recipe,
    checked_copy,
    fingerprint_of,
    train_module,
)
from iqflow.model.training.rehearsal import RehearsedSource
from iqflow.model.training.sources import (
    FrameSource,
    GeneratedSource,
    RecordedSource,
    recorded,
    resumed_source,
)

_CALIBRATION_SAMPLES = 2**19
_INPUT_RMS = 1.0  # Every source scales its frames to this.


@dataclass(frozen=True)
class Provenance:
    """What a loaded module keeps of its training, so that it can be fine-tuned."""

    recipe: Config
    classes: tuple[str, ...]
    length: int


def train(
    out: Path,
    *,
    config: Path | None = None,
    data: Path | None = None,
    start_from: PathLike | nn.Module | None = None,
    device: str | None = None,
    keep_classes: bool = False,
    through_monitor: Callable[[FrameSource], FrameSource] | None = None,
    pricing: Callable[[Config], Pricing] | None = None,
    module: nn.Module | None = None,
    quantizer: Quantizer | None = None,
) -> dict[str, Any]:
    """Writes `model.onnx` and `train.json` into `out`, and returns the latter.

    It trains on generated frames, or on the labelled ones in `data`. The same call again resumes.
    `start_from` is a shipped model's name, a training's folder, or what `load_module` or `load_float` gave.
    With `keep_classes`, the classes of `data` join that model's. A `module` takes the place of the recipe's
    network.
    """
    if module is not None and not isinstance(module, nn.Module):
        raise InputError(f"cannot train a {type(module).__name__}; give a torch module")
    choose_device(device)  # A slip should not come to light only after the data is read.
    origin: str | Config | None
    if start_from is None or isinstance(start_from, str | os.PathLike):
        origin, initial = None if start_from is None else os.fspath(start_from), None
    else:
        origin, initial = _weights_of(start_from)
    read = partial(
        load_config,
        None if config is None else Path(config),
        own_data=data is not None,
        start_from=origin,
        keep_classes=keep_classes,
    )
    readings, may_resume = [recipe := read()], any(Path(out).glob("*.pt"))
    if may_resume:
        with suppress(InputError):  # The run may have begun before format 2, with a recipe that states none.
            readings.append(read(unstated_format=1))

    def received(source: FrameSource) -> FrameSource:
        if not recipe.signals.monitor:
            return source
        if through_monitor is None:  # Its golden model is beyond this package's imports.
            raise InputError("the recipe has signals.monitor = true; train it with `iqflow.train`")
        return through_monitor(source)

    def has_checkpoint(source: GeneratedSource | RecordedSource) -> bool:
        return (
            Path(out) / _checkpoint_name(source.config, source, _initial(source.config, initial))
        ).is_file()

    run = partial(
        train_recipe, device=device, initial=initial, pricing=pricing, module=module, quantizer=quantizer
    )
    if data is None:
        generated = [GeneratedSource(each) for each in readings]
        chosen = next(filter(has_checkpoint, generated if may_resume else []), generated[0])
        return run(out, chosen.config, received(chosen))

    source: FrameSource
    if recipe.training.keep_classes and (model := _initial(recipe, initial)):
        own = recorded(Path(data), recipe, length=recipe.signals.length, cut=tuned_frames)
        source = RehearsedSource(model.classes, received(GeneratedSource(recipe)), received(own), recipe.seed)
    else:
        own = resumed_source(Path(data), readings, has_checkpoint if may_resume else None)
        source, recipe = received(own), own.config
    return run(out, recipe, source, data_name=Path(data).name)


def train_recipe(
    out: Path,
    recipe: Config,
    source: FrameSource,
    *,
    device: str | None = None,
    data_name: str | None = None,
    initial: Pretrained | None = None,
    pricing: Callable[[Config], Pricing] | None = None,
    module: nn.Module | None = None,
    quantizer: Quantizer | None = None,
) -> dict[str, Any]:
    """Trains as `train` does, from a recipe and frames at hand. `initial` stands for its start_from."""
    out, place, settings = Path(out), choose_device(device), recipe.training
    if settings.start_from and Path(settings.start_from) == out.resolve():
        raise InputError(f"{out} holds the model to start from, which would be replaced; give another folder")
    with _isolated_torch(recipe):
        if place.type != "cpu":
            log.info("training on %s", place)
        if module is None and not recipe.network.has_gates:
            loop, trained = _train_plain(out, recipe, source, place, _initial(recipe, initial), pricing)
        else:
            loop, trained = _train_module(out, recipe, source, place, module, quantizer)
        log.info("scoring on unseen frames")
        # On the CPU, whose float32 sums are exact where a GPU's need not be.
        headline, sweep = score(trained.quantized, source.test()), score(trained.quantized, source.sweep())
        float_accuracy = score(trained.float_twin, source.test()).accuracy if trained.float_twin else None
        model = trained.export(_metadata(recipe, source, trained.quantized))

    times = loop.times()
    record = TrainingRecord(
        accuracy=headline.accuracy,
        test_frames=len(headline.labels),
        accuracy_by_class=headline.by_class(source.classes),
        accuracy_by_snr=sweep.by_snr(),
        float_accuracy=float_accuracy,
        zero_weights=_zero_weights(trained.quantized),
        data=data_name,
        classes=source.classes,
        frame_samples=source.length,
        device=str(place),
        checkpoint=loop.path.name,
        config=as_table(recipe),
        seconds=times["seconds"],
        cpu_seconds=times["cpu_seconds"],
        module=type(module).__name__
        if module is not None
        else "GatedNetwork" * recipe.network.has_gates or None,
    )
    content = json_bytes(msgspec.to_builtins(record))
    twin = {FLOAT_MODEL: trained.float_onnx} if trained.float_onnx else {}
    write_together(out, {TRAINED_MODEL: model, **twin, TRAIN_JSON: content})
    return dict(json.loads(content))


def _train_plain(
    out: Path,
    recipe: Config,
    source: FrameSource,
    place: torch.device,
    initial: Pretrained | None,
    pricing: Callable[[Config], Pricing] | None,
) -> tuple[TrainingLoop, TrainedModule]:
    """Trains a network without gates, which has a Brevitas form of its own."""
    settings = recipe.training
    layers = lay_out(recipe.network, length=source.length, classes=len(source.classes))
    blocks = [layer.block for layer in layers.weighted]
    sparsity = [recipe.network.sparsity[block] if recipe.network.sparsity else 0 for block in blocks]
    budget = budget_of(recipe, layers, source, pricing)
    trained, quantized = FloatNetwork(layers), quant_network(layers, recipe.network)
    if initial:
        initial.fill(trained, source.classes)
        if isinstance(source, GeneratedSource | RehearsedSource):
            trained.recalibrate_statistics(_calibration_frames(source, 0))
    teacher = _teacher(settings.teacher, source).to(place) if settings.teacher else None
    loop = TrainingLoop(out / _checkpoint_name(recipe, source, initial), recipe, source)

    def complete(phase: Phase) -> None:
        loop.complete(replace(phase, budget=budget))

    def export(metadata: Mapping[str, str]) -> bytes:
        model = to_qonnx(quantized, (1, 2, source.length), metadata)
        if isinstance(budget, LutBudget) and (prices := budget.pricing(model)).luts > 1.03 * prices.budget:
            log.warning("the model takes about %d LUTs, of a budget of %d", prices.luts, prices.budget)
        return model

    complete(float_phase(trained.to(place), settings, sparsity, teacher))
    fake_quantized = copy.deepcopy(trained)  # The float twin stays as it is.
    if settings.rounding_epochs:
        fake_quantized.enable_fake_quant(
            [recipe.network.weight_bits[block] for block in blocks],
            [recipe.network.activation_bits[block] for block in blocks[:-1]],
            digits_of(trained, recipe, budget) if "QAT" not in loop.state.networks else (),
        )
        complete(fake_quant_phase(fake_quantized.to(place), settings, sparsity, teacher or trained))
    if "QAT" not in loop.state.networks:
        fold_into(quantized, fake_quantized.cpu(), _calibration_frames(source, settings.epochs))
    followed = trained if settings.qat_follows_float else teacher or trained
    complete(qat_phase(quantized.to(place), settings, sparsity, followed))
    return loop, TrainedModule(quantized.cpu(), export, trained.cpu())


def _train_module(
    out: Path,
    recipe: Config,
    source: FrameSource,
    place: torch.device,
    module: nn.Module | None,
    quantizer: Quantizer | None,
) -> tuple[TrainingLoop, TrainedModule]:
    """Trains a copy of `module`, or else the recipe's network with gates."""
    what = "a network with gates" if module is None else "a module of your own"
    check_recipe(recipe, what)
    if quantizer is None:  # The compiler is beyond this package's imports.
        raise InputError(f"{what} needs the compiler; train it with `iqflow.train`")
    name = _checkpoint_name(recipe, source, None, "" if module is None else fingerprint_of(module))
    if module is None:
        layers = lay_out(recipe.network, length=source.length, classes=len(source.classes))
        module = GatedNetwork(layers, recipe.network)
    network, teacher = checked_copy(module, source, quantizer), recipe.training.teacher
    loop = TrainingLoop(out / name, recipe, source)
    taught_by = _teacher(teacher, source).to(place) if teacher else None
    return loop, train_module(network, recipe, source, loop, place, quantizer, taught_by)


def load_module(folder: Path) -> nn.Sequential:
    """Returns the Brevitas module that `folder`/model.onnx was exported from, in eval mode."""
    return _load(Path(folder))[1]


def load_float(folder: Path) -> FloatNetwork:
    """Returns a training's float twin: the network as it was before folding, in eval mode."""
    return _load(Path(folder))[0]


def choose_device(name: str | None = None) -> torch.device:
    """Returns the device of that name, or else the first GPU that PyTorch sees, or else the CPU."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = present[0] if name is None else re.sub(r"^cuda$", "cuda:0", name)
    if wanted not in present:
        raise InputError(
            f"PyTorch sees no device {name!r} here; give {' or '.join(present)}, or leave it out"
        )
    return torch.device(wanted)


def _load(folder: Path) -> tuple[FloatNetwork, nn.Sequential]:
    record, recipe = read_record(folder), recipe_of(str(folder.resolve()))
    if record.module:
        raise InputError(f"{folder} holds a {record.module}, which is kept only as ONNX; use {TRAINED_MODEL}")
    try:
        with torch.random.fork_rng(devices=[]):
            layers = lay_out(recipe.network, length=record.frame_samples, classes=len(record.classes))
            trained, quantized = FloatNetwork(layers), quant_network(layers, recipe.network)
        saved = checkpoint.load(folder / record.checkpoint).networks
        trained.load_state_dict(saved["float"])
        quantized.load_state_dict(saved["QAT"])
    except (ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise unfinished(folder, error) from error
    for module in trained, quantized:  # `to_qonnx` reads the level, and `train` the provenance.
        vars(module).update(
            input_rms=_INPUT_RMS, provenance=Provenance(recipe, record.classes, record.frame_samples)
        )
    return trained.eval(), quantized.eval()


def _weights_of(module: object) -> tuple[Config, Pretrained]:
    """Returns the recipe of a loaded module, and its weights as they are now."""
    known = getattr(module, "provenance", None)
    if not isinstance(module, nn.Module) or not isinstance(known, Provenance):
        raise InputError(
            f"cannot start from this {type(module).__name__}, which is none of the recipes' networks; "
            "give a training's folder, the module that `load_module` makes of one, or one of: "
            f"{', '.join(shipped_names())}. Give a network of your own as `module=`"
        )
    if isinstance(module, FloatNetwork):
        layers = [(weight.cpu(), bias.cpu()) for weight, bias in module.folded()]
        content = b"".join(tensor.numpy().tobytes() for layer in layers for tensor in layer)
        return known.recipe, Pretrained("the module", content, known.classes, layers)
    content = to_qonnx(module, (1, 2, known.length), {"classes": json.dumps(known.classes)})
    return known.recipe, Pretrained.parse("the module", content, "the module")


def _initial(recipe: Config, given: Pretrained | None) -> Pretrained | None:
    return given or (Pretrained.open(recipe.training.start_from) if recipe.training.start_from else None)


def _calibration_frames(source: FrameSource, epoch: int) -> torch.Tensor:
    return torch.from_numpy(source.epoch(epoch).frames[: _CALIBRATION_SAMPLES // source.length + 1])


def _teacher(name: str, source: FrameSource) -> nn.Module:
    """Returns a training's float twin, or a shipped model's weights in a float network."""
    pretrained, recipe = Pretrained.open(name), recipe_of(name)
    if pretrained.classes != source.classes:
        raise InputError(
            f"the teacher {name} knows {', '.join(pretrained.classes)}, not {', '.join(source.classes)}; "
            "train a teacher on the same classes first"
        )
    teacher = FloatNetwork(lay_out(recipe.network, length=source.length, classes=len(source.classes)))
    pretrained.fill(teacher, source.classes)  # It also refuses frames that the teacher cannot take.
    return teacher if shipped_model(name) else load_float(Path(name))


def _checkpoint_name(
    recipe: Config, source: FrameSource, initial: Pretrained | None, module: str = ""
) -> str:
    """Returns a name that also depends on what a recipe only names: the frames, and other models."""
    teacher = Pretrained.open(recipe.training.teacher) if recipe.training.teacher else None
    digests = (hashlib.sha256(model.content).hexdigest() for model in (initial, teacher) if model)
    return checkpoint.file_name(recipe, source.fingerprint + "".join(digests) + module)


@contextmanager
def _isolated_torch(recipe: Config) -> Iterator[None]:
    """Sets the recipe's seed and thread count, and gives the caller's back afterwards."""
    threads = torch.get_num_threads()
    torch.set_num_threads(recipe.training.threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(recipe.seed)
            yield
    finally:
        torch.set_num_threads(threads)


@torch.no_grad()
def _zero_weights(quantized: nn.Module) -> float:
    """Returns the share of all weights that round to zero."""
    layers = [
        each for each in quantized.modules() if hasattr(each, "quant_weight") or hasattr(each, "rounded")
    ]
    found = [_rounded_weight(layer).flatten() for layer in layers]
    return float((torch.cat(found) == 0).double().mean()) if found else 0.0


def _rounded_weight(layer: Any) -> torch.Tensor:
    weight = layer.quant_weight() if hasattr(layer, "quant_weight") else layer.rounded()[0]
    return torch.as_tensor(getattr(weight, "value", weight))


def _metadata(recipe: Config, source: FrameSource, quantized: nn.Module) -> dict[str, str]:
    held_out = next(source.test())
    logits = logits_of(quantized, held_out.frames)
    temperature = fitted_temperature(logits, held_out.labels)
    unknown_logit = round(temperature * math.log(recipe.signals.unknown_odds), 2)
    # A few recordings show less of a class than the generator does, so another may well look strange.
    if isinstance(source, RecordedSource):
        unknown_logit = min(unknown_logit, highest_unknown_logit(logits))
    return {
        "classes": json.dumps(source.classes),
        "input_rms": repr(_INPUT_RMS),
        "temperature": repr(temperature),
        **({"unknown_logit": repr(unknown_logit)} if recipe.signals.outliers else {}),
        **as_table(recipe)["hardware"],
        **source.metadata,
    }
