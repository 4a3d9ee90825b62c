"""Says what is in a recording."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from iqflow.artifacts.build_dir import BUILD, BuildFolder
from iqflow.common.errors import InputError
from iqflow.common.files import PathLike
from iqflow.common.progress import log
from iqflow.flow.connection import check_backend
from iqflow.flow.load import Model, load_model
from iqflow.flow.stimulus import CaptureCodes
from iqflow.inference.backends import open_backend
from iqflow.inference.bursts import TuningOverrides, classify_bursts
from iqflow.inference.frames import classify_frames
from iqflow.inference.live import LiveInput, classify_live
from iqflow.inference.suitability import EXCERPT, warn_if_unsuited
from iqflow.model.dc_offset import read_without_dc
from iqflow.model.receiver.annotations import check_destination, write_timeline
from iqflow.monitoring.weights import loaded
from iqflow.quant.confidence import Confidence
from iqflow.quant.host.running import WholeModel
from iqflow.sources.receiver import ReceiverOptions
from iqflow.text.result import Result


def classify(
    model: Model,
    file: PathLike,
    *,
    on: str = "golden",
    format: str | None = None,
    level: str = "auto",
    classes: Sequence[str] | None = None,
    input_format: str | None = None,
    bursts: bool = True,
    shift: str | float | None = None,
    decimate: int | None = None,
    sample_rate: str | float | None = None,
    out: PathLike | None = None,
    logits: bool = False,
    baud: int | None = None,
    timeout: float | None = None,
    input_rms: float | None = None,
    length: int | None = None,
    dc_removal: bool = True,
    unknown: float | None = None,
    weights: "Model | None" = None,
    frequency: str | float | None = None,
    rf_gain: float | None = None,
    samples: int | None = None,
    patience: float | None = None,
) -> Result:
    """Classifies the bursts in `file`, `on` the "golden" model, the simulated "rtl", or a board's port.

    `model` is what `build` takes, or a build folder. `format` (cu8, cs8, cs16, cf32, npy) overrides the
    file's extension, and `sample_rate` ("250k") its rate. Each burst is centred and decimated, unless
    `shift` says where the signal is ("-48k", or a fraction of the rate) or `decimate` by how much. `out`
    takes the timeline, as .csv, .json or .sigmf-meta.

    A signal that fits no class is "unknown", if the model has learnt that. `unknown` multiplies the odds of
    it: 0 is never, and 1 the default. A single frame is called unknown only if `unknown` is given.

    With `bursts` off, the file is cut into frames as it is. So are a pipe and a file of ready-made frames,
    and so it is with `logits`, which adds each frame's outputs in the model's units, and with the `level`
    "raw" (samples are in the model's own units) or "codes". The level "rms" scales each frame, and "auto"
    chooses. `input_rms` is the RMS magnitude that the model was trained at, which is otherwise read from the
    model, or guessed with a warning. A recording that is scaled loses its DC offset, unless `dc_removal` is
    off.

    The file "-" is a pipe on standard input, by default of cu8. A board gets as many of its frames as the
    link carries, and the rest are skipped. The port "shell" is a simulated board. `baud` is by default the
    build's, and `timeout` is how many seconds one frame may take, by default 5. `weights` is a model to load
    into a loadable build first. A live receiver is classified as a pipe is; see `monitor` for its URL,
    and for `frequency`, `rf_gain`, `samples` and `patience`.
    """
    receiver = ReceiverOptions(frequency, rf_gain, samples, patience).open(
        os.fspath(file), format, sample_rate
    )
    on, is_live = os.fspath(on), os.fspath(file) == "-" or receiver is not None
    check_backend("classify", on, baud, timeout)
    if is_live and logits:
        raise InputError("a pipe may never end, so its logits cannot be kept; record it to a file first")
    built = loaded(_build_folder(model, is_described=bool(classes or input_format or length)), weights)
    whole = (
        built.whole_model(with_head=level != "codes")
        if built
        else WholeModel.of(
            load_model(model, classes=classes, input_format=input_format, length=length).program
        )
    )
    program = whole.program
    source = (
        LiveInput(
            program, format=format, level=level, input_rms=input_rms, remove_dc=dc_removal, receiver=receiver
        )
        if is_live
        else CaptureCodes.open(
            Path(file), program, format=format, level=level, input_rms=input_rms, remove_dc=dc_removal
        )
    )
    own_rate = source.capture.sample_rate if isinstance(source, CaptureCodes) else None
    obstacle = _why_no_bursts(source, level=level, bursts=bursts, logits=logits)
    if obstacle and any(option is not None for option in (shift, decimate, out)):
        raise InputError(f"--shift, --decimate and --out are for a recording's bursts, but {obstacle}")
    overrides = TuningOverrides.parse(own_rate, sample_rate, shift, decimate)
    if out is not None:
        check_destination(Path(out), Path(file))
    confidence = Confidence.of(program, 0 if obstacle and unknown is None else unknown)
    with open_backend(on, whole.core, built, baud, timeout) as core:
        backend = replace(core, logits=lambda codes: whole.finish(core.logits(codes)))
        if isinstance(source, LiveInput):
            result = classify_live(source, backend, confidence)
        elif obstacle:
            if source.capture.is_one_signal and program.input.channels == 2 and source.level.mode == "rms":
                read = read_without_dc(source.capture, 0, min(source.capture.samples, EXCERPT))
                warn_if_unsuited(program, read, "without --no-bursts or --logits it is tuned first")
            result = classify_frames(source, backend, confidence, with_logits=logits)
        else:
            result = classify_bursts(source, backend, confidence, overrides)
            if out is not None:
                write_timeline(Path(out), result, source.capture)
    if backend.repeated_requests:
        result["repeated_requests"] = repeats = backend.repeated_requests()
        if repeats:
            log.info("%d requests had to be sent again", repeats)
    return result


def _build_folder(model: Model, *, is_described: bool) -> BuildFolder | None:
    if not isinstance(model, str | Path) or not (Path(model) / BUILD).exists():
        return None
    if is_described:
        raise InputError(
            f"the classes, length and input format of {model} were fixed when it was built; leave them out"
        )
    return BuildFolder.open(Path(model))


def _why_no_bursts(source: CaptureCodes | LiveInput, *, level: str, bursts: bool, logits: bool) -> str | None:
    """Returns why the source is classified frame by frame, with the way out, or None if it is not."""
    if isinstance(source, LiveInput):
        return "a pipe is classified frame by frame; record it to a file first"
    if source.program.input.channels != 2 or not source.capture.is_one_signal:
        return f"{source.capture.path} is read as separate frames; give one continuous IQ recording"
    if len(source) == 1 and source.capture.samples == source.program.input.length:
        return f"{source.capture.path} is just one frame; give a longer recording"
    flags = {"--no-bursts": not bursts, "--logits": logits, f"--level {level}": level in ("raw", "codes")}
    return next(
        (f"{flag} takes frames as they are; leave it out" for flag, is_set in flags.items() if is_set), None
    )
