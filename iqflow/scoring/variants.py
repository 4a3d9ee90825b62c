"""Loads a classifier's float, QAT and integer variants, each as a function from frames to classes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from iqflow.artifacts.build_dir import BUILD, MODEL, TRAIN, BuildFolder
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.common.progress import log
from iqflow.flow.load import find_model, load_model
from iqflow.model.iq import Float32s, Indices
from iqflow.model.train_record import FLOAT_MODEL, read_record
from iqflow.model.training.metrics import logits_of, predict
from iqflow.quant.classes import class_names
from iqflow.quant.codes import Ints
from iqflow.quant.golden import run_logits
from iqflow.quant.graph import Graph
from iqflow.quant.host.running import HostPart
from iqflow.quant.importer.files import load_model as load_file
from iqflow.quant.program import Program, stated_rms
from iqflow.quant.ptq import measure
from iqflow.quant.ptq.source import SourceModel
from iqflow.quant.ptq.unrounded import unrounded

FLOAT, QAT, INTEGER = "float", "qat", "integer"

Predictor = Callable[[Float32s], Indices]


@dataclass(frozen=True, eq=False)
class ModelVariants:
    """Holds those variants of one model that are at hand."""

    program: Program
    predictors: Mapping[str, Predictor]  # They take frames (N, 2, length) in the model's units.
    float_origin: str | None  # What stands as the float variant, in words.
    built: BuildFolder | None  # The build that `program` is from, if it is from one.

    @classmethod
    def open(
        cls,
        model: PathLike,
        classes: Sequence[str] | None,
        float_model: PathLike | None,
        length: int | None = None,
    ) -> "ModelVariants":
        """Loads a training or build folder, a QONNX file or a shipped model, and any `float_model`."""
        is_folder = (Path(model) / MODEL).is_file()
        path = Path(model) / MODEL if is_folder else find_model(model)
        is_training = path.name == MODEL and path.with_name(TRAIN).is_file()
        built = _build_in(path.parent, is_training=is_training) if is_folder else None
        if built and built.host:
            return cls._of_split(built, classes, float_model)
        if built and classes is None:
            program = built.program
        else:  # Under other names, the scores are not the build's, but the level still is.
            rms, built = stated_rms(built.program.metadata) if built else None, None
            program = load_model(path, classes=classes, input_rms=rms, length=length).program
        _require_iq(program)
        network = SourceModel.read(path, length)
        predictors = {
            QAT: partial(_graph_winners, network.graph),
            INTEGER: partial(_integer_winners, program),
        }
        kept = path.with_name(FLOAT_MODEL)
        is_module = is_training and _is_of_module(path.parent)
        trained = _trained(path.parent, program) if is_training and not is_module else {}
        float_model = kept if float_model is None and is_module and kept.is_file() else float_model
        if float_model is not None:
            twin = partial(_graph_winners, _float_graph(Path(float_model), program, length))
            return cls(program, {**predictors, **trained, FLOAT: twin}, Path(float_model).name, built)
        if trained:
            return cls(program, {**predictors, **trained}, "the float twin that training kept", built)
        if (graph := unrounded(network.proto)) is None:
            return cls(program, predictors, None, built)
        origin = "the model's own weights with no rounding, as no float twin is at hand"
        return cls(program, {**predictors, FLOAT: partial(_graph_winners, graph)}, origin, built)

    @classmethod
    def _of_split(
        cls, built: BuildFolder, classes: Sequence[str] | None, float_model: PathLike | None
    ) -> "ModelVariants":
        """Returns the variants of a core between the host's ends. The build keeps no scores of those."""
        whole, graph = built.whole_model(), SourceModel.read(built.path / MODEL).graph
        core, program = whole.core, whole.program
        if classes is not None:
            program = replace(program, classes=class_names(classes, None, len(program.classes)))
        _require_iq(program)

        def in_floats(codes: Ints) -> Ints:
            scale, zero_point = core.input.scales_and_zero_points
            return np.asarray(
                np.rint(measure.logits_of(graph, (codes - zero_point) * scale) / core.output_scale)
            )

        def winners(logits: Callable[[Ints], Ints], frames: Float32s) -> Indices:
            return np.asarray(whole.finish(logits(program.input.quantize(frames))).argmax(axis=1))

        predictors = {QAT: partial(winners, in_floats), INTEGER: partial(winners, partial(run_logits, core))}
        if float_model is None:
            return cls(program, predictors, None, None)
        twin = HostPart(onnx.load_from_string(load_file(Path(float_model)).content), "float model")
        return cls(
            program,
            {**predictors, FLOAT: lambda frames: twin(frames).argmax(1)},
            Path(float_model).name,
            None,
        )


def _is_of_module(folder: Path) -> bool:
    try:
        return read_record(folder).module is not None
    except InputError:
        return False


def _build_in(folder: Path, *, is_training: bool) -> BuildFolder | None:
    if not (folder / BUILD).is_file():
        return None
    try:
        return BuildFolder.open(folder)
    except InputError:
        if is_training:  # A newer training has replaced the model that was built.
            return None
        raise


def _require_iq(program: Program) -> None:
    if program.input.channels != 2:
        raise InputError(
            f"the model takes {program.input.channels} × {program.input.length} values, not I and Q, so it "
            "cannot be scored on signals; get its answers with `iqflow classify --json`"
        )


def _trained(folder: Path, program: Program) -> dict[str, Predictor]:
    """Returns a training's PyTorch and Brevitas modules, unless they are gone or are another model's."""
    from iqflow.model.training.run import load_float, load_module  # Brevitas takes seconds to import.

    try:
        twin, module = partial(predict, load_float(folder)), load_module(folder)
    except InputError as error:
        log.warning("the float twin cannot be loaded: %s", error)
        return {}
    probe = np.random.default_rng(0).standard_normal((4, 2, program.input.length), np.float32)
    logits = run_logits(program, program.input.quantize(probe)) * program.output_scale
    try:
        own = logits_of(module, probe)
    except RuntimeError:
        own = probe[:0]
    if own.shape != logits.shape or np.abs(own - logits).max() > 1e-3 * np.abs(own).max():
        log.warning("%s is not the model that was trained there, so it has no float twin", folder / MODEL)
        return {}
    return {FLOAT: twin, QAT: partial(predict, module)}


def _float_graph(path: Path, program: Program, length: int | None) -> Graph:
    graph = SourceModel.read(path, length).graph
    own = graph.nodes[0].channels, graph.nodes[0].length, graph.output.channels
    wanted = program.input.channels, program.input.length, len(program.classes)
    if own != wanted:
        raise InputError(
            "{} takes {} × {} values to {} classes, but the model {} × {} to {}; "
            "give the float model that it was made from".format(path, *own, *wanted)
        )
    return graph


def _graph_winners(graph: Graph, frames: Float32s) -> Indices:
    return np.asarray(measure.logits_of(graph, frames.swapaxes(1, 2).astype(np.float64)).argmax(axis=1))


def _integer_winners(program: Program, frames: Float32s) -> Indices:
    return np.asarray(run_logits(program, program.input.quantize(frames)).argmax(axis=1))
