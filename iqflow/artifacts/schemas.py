"""The schema of each result file. Its writer constructs it, and every reader gets it from `decode`.

Field names are the files' keys, which users' scripts rely on. So a field is never renamed or removed, and a
new one has a default, with which older files still open. Unknown keys are ignored. The schema of
train.json is beside its writer, in `iqflow.model.train_record`.
"""

import json
from collections.abc import Mapping
from enum import Enum
from typing import Annotated, Any, ClassVar, Self, TypeVar

import msgspec
import numpy as np
from msgspec import Meta, Struct

from iqflow.boards.flow.timing import CellLimit
from iqflow.common.bounds import Count, Cycle, Megahertz, Positive, Share
from iqflow.hw.datasheet import Datasheet, FifoSheet, StageSheet
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.plan.folding import Fold
from iqflow.hw.plan.resources import Resources
from iqflow.hw.registers import Feature
from iqflow.quant.agreement import Agreement
from iqflow.quant.program import Program
from iqflow.sim.compare import Mismatch
from iqflow.sim.measure import StageFigures
from iqflow.sim.monitor.compare import StreamCheck
from iqflow.sim.netlist.verify import NetlistVerdict
from iqflow.sim.timeline import Timeline, spells_of

FORMAT = 1

# What `decode` raises for a file that is damaged.
DECODE_ERRORS = (msgspec.MsgspecError, ValueError, RecursionError)

SnrKey = Annotated[str, Meta(pattern=r"\A(-?[0-9]{1,6}(\.[0-9]+)?(e-[0-9]+)?)\Z")]  # In dB.
ModuleName = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_]+\Z")]


class Absence(Enum):
    """The reason why a build folder has no current result of some step."""

    NOT_RUN = "not run"
    OUTDATED = "older than this design"
    UNREADABLE = "unreadable"


class OtherFormatError(ValueError):
    """A file states a format that this iqflow does not read."""


class Schema(Struct, frozen=True, kw_only=True):
    """The base of all that is stored or returned as JSON."""

    def to_dict(self) -> dict[str, Any]:
        """Returns the JSON object, in Python's own types."""
        content: dict[str, Any] = msgspec.to_builtins(self, enc_hook=_from_numpy)
        return content


class ResultFile(Schema, frozen=True, kw_only=True):
    """The base of whole files. `FILE` is the file's name in its folder."""

    FILE: ClassVar[str]

    format: int = FORMAT


class Measurement(ResultFile, frozen=True, kw_only=True):
    """The base of results that hold for one Verilog file only, whose digest `BuildFolder.save` fills in."""

    verilog_sha256: str = ""

    def fits(self, program: Program, sheet: Datasheet) -> bool:
        """Returns whether the result could be that of a core with these stages and classes."""
        return True


AnyStruct = TypeVar("AnyStruct", bound=Struct)


class _Versioned(Struct):
    """The one key that a file of any format has."""

    format: int


def decode(content: bytes, schema: type[AnyStruct]) -> AnyStruct:
    """Returns a file's content with its format, types and ranges checked, or raises one of DECODE_ERRORS."""
    # Unlike msgspec's parser, Python's reads the lone surrogates of a file name that was not UTF-8.
    stored = json.loads(content)
    if (stated := msgspec.convert(stored, _Versioned).format) != FORMAT:
        raise OtherFormatError(f"format {stated!r:.20}, but this iqflow reads {FORMAT}")
    return msgspec.convert(stored, schema)


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be stored in a result file")


class Usage(Schema, frozen=True):
    """FPGA resources as they are stored: all four are required."""

    lut: Count
    ff: Count
    dsp: Count
    bram: Count

    @classmethod
    def of(cls, resources: Resources, **others: Any) -> Self:
        """Returns `resources` as stored. `others` are a subclass's further fields."""
        return cls(resources.lut, resources.ff, resources.dsp, resources.bram, **others)

    @property
    def resources(self) -> Resources:
        """Returns the four amounts as a value that can be added and compared."""
        return Resources(self.lut, self.ff, self.dsp, self.bram)


class NamedUsage(Usage, frozen=True):
    """The resources of one stage, or of one device's module."""

    name: str


class PredictedCycles(Schema, frozen=True):
    """The interval and latency that the planner predicts."""

    interval_cycles: Positive
    latency_cycles: Cycle


class FixedDesign(Schema, frozen=True):
    """The planner's figures for the same request with the weights built in."""

    estimated: Usage
    predicted: PredictedCycles


class Loadable(Schema, frozen=True, kw_only=True):
    """What `iqflow weights` needs to know of a loadable core, and what being loadable costs."""

    layout: Annotated[int, Meta(ge=0, lt=1 << 32)]  # The register of that name.
    words: Count
    folds: list[tuple[Fold, ...]]  # Each stage's.
    shifts_only: bool
    input_format: str | None  # These three are the build's options, which a new model needs too.
    length: Positive | None
    unknown: float | None
    fixed: FixedDesign | None  # None if the model has none, as when its weights are all zero.


class Build(ResultFile, frozen=True, kw_only=True):
    """build.json: the core's interface, its datasheet and the planner's estimates."""

    FILE = "build.json"

    board: str
    board_spec: dict[str, Any] | None = None  # The table of a board file.
    assumed_clock_mhz: Megahertz
    frame_samples: Positive
    input_channels: Positive
    classes: list[str]
    input_scale: float
    input_zero_point: float
    input_signed: bool
    input_code_bytes: Annotated[int, Meta(ge=1, le=2)] = 1
    input_per_channel: tuple[tuple[float, float], ...] | None  # Scales and zero points, if they differ.
    input_rms: float | None = None  # The level that the model was trained at, if it or the user said.
    output_scale: float
    macs_per_frame: Count
    fused: bool
    overlapped: bool = False  # Which baseline an unfused design is: the overlapped one, or the serial.
    parts: list[str]  # The module for each device, if there are several.
    host: list[str] = []  # The files of the model's ends, if those were left to the host.
    estimated: Usage
    traffic_bytes: float
    buffer_bits: Count
    notes: list[str]
    agreement: Agreement | None
    top: ModuleName
    input_bytes: Annotated[int, Meta(ge=4, le=1 << 16, multiple_of=4)]
    multipliers: Count
    predicted: PredictedCycles
    stages: list[StageSheet]
    fifos: list[FifoSheet]
    sha256: dict[str, str]  # Of each file that the build wrote, by its name.
    monitor: MonitorSheet | None = None  # With it, the other keys are those of the monitor's classifier.
    address_bits: Annotated[int, Meta(ge=0, le=32)] = 0  # Of the AXI4-Lite port, if there is one.
    loadable: Loadable | None = None

    @property
    def features(self) -> Feature:
        """Returns what decides the registers, if there are any."""
        return Feature.of(loadable=bool(self.loadable), monitor=bool(self.monitor))

    @property
    def sheet(self) -> Datasheet:
        """Returns the part that testbenches need."""
        interval, latency = self.predicted.interval_cycles, self.predicted.latency_cycles
        return Datasheet(
            self.top,
            self.input_bytes,
            interval,
            latency,
            tuple(self.stages),
            tuple(self.fifos),
            self.address_bits,
        )


class Accuracy(Measurement, frozen=True, kw_only=True):
    """accuracy.json: the golden model's score. All but `accuracy_by_snr` is over the range `snr_db`."""

    FILE = "accuracy.json"

    source: str
    accuracy: Share
    frames: Count
    snr_db: tuple[float, float] | None  # None for frames of unknown SNR.
    accuracy_by_snr: dict[SnrKey, Share]
    confusion: list[list[Count]]  # Frames, by their true class and then the predicted one.
    unseen: bool | None = True  # None if iqflow cannot know what the model was trained on.
    input_rms: float | None = None  # The level that the frames were scaled to, if they were.
    input_rms_guessed: bool = False

    @property
    def extent(self) -> str:
        """Returns a phrase for the frames that were scored."""
        span = " at {:.3g} to {:.3g} dB".format(*self.snr_db) if self.snr_db else ""
        return f"{self.frames:,} {'unseen frames' if self.unseen else 'frames'}{span}"

    def fits(self, program: Program, sheet: Datasheet) -> bool:
        """Returns whether the confusion matrix has a row and a column for each class."""
        classes = len(program.classes)
        return [len(row) for row in self.confusion] == [classes] * classes


class MonitorSimulation(Schema, frozen=True, kw_only=True):
    """A monitor's RTL against its golden model. The counts are of the run at the radio's pace."""

    input: str | None  # The recording's name, or None for a reference scene.
    samples: Count
    events: Count
    lost: Count
    mismatches: Count  # Words that differ, and one for each fault.
    streams: list[StreamCheck]
    faults: list[str]
    tready_low_cycles: Count
    class_latency_cycles: Count | None  # From a wide burst's first sample to its first verdict.
    score: dict[str, Count] | None  # Of a reference scene: signals, found, right, events and stray.


class Waterfall(Measurement, frozen=True, kw_only=True):
    """waterfall.json: the spectra that a simulated monitor saw, and the events that its Verilog gave."""

    FILE = "waterfall.json"

    samples: Positive
    sample_rate: Annotated[float, Meta(gt=0)] | None
    levels: str  # In base 64, each block's 1,024 bins from the lowest: half decibels below the strongest.
    events: list[dict[str, Any]]  # As `iqflow monitor` gives them.


class Simulation(Measurement, frozen=True, kw_only=True):
    """sim.json: the RTL against the golden model. The figures are None if the core loses or adds words."""

    FILE = "sim.json"

    input: str | None  # The capture's name, or None for generated frames.
    frames: Positive
    exact_frames: Count
    mismatches: Count  # The netlist's included.
    netlist: NetlistVerdict | None = None
    first_mismatch: Mismatch | None
    faults: list[str]  # Hangs and breaches of the stream protocol.
    interval_cycles: Positive | None
    latency_cycles: Cycle | None
    mac_utilization: Annotated[float, Meta(ge=0, le=2**53)] | None
    stages: tuple[StageFigures, ...] | None
    fifo_peaks: tuple[Count, ...] | None
    winners: dict[str, Count] = {}  # The frames of each class, by the RTL's logits and any host's tail.
    monitor: MonitorSimulation | None = None  # Its mismatches are included too.
    weights_sha256: str | None = None  # Of the model that was loaded first, if any was.

    @property
    def rtl_mismatches(self) -> int:
        """Returns the mismatches of the core's Verilog, without the netlist's or a monitor's."""
        return self.mismatches - sum(part.mismatches for part in (self.netlist, self.monitor) if part)

    def fits(self, program: Program, sheet: Datasheet) -> bool:
        """Returns whether the counts agree with each other, and the figures with the datasheet."""
        if not self.mismatches and self.exact_frames != self.frames:
            return False
        if None in (self.interval_cycles, self.latency_cycles, self.mac_utilization):
            return self.mismatches > 0
        return (
            [stage.name for stage in self.stages or ()] == [stage.name for stage in sheet.stages]
            and all(abs(stage.last_word_cycle) <= 2**53 for stage in self.stages or ())
            and len(self.fifo_peaks or ()) == len(sheet.fifos)
        )


class ExampleFrame(Schema, frozen=True):
    """A simulated frame of I and Q, which the report draws as a constellation."""

    winner: Count  # The class that the core gave it.
    frame: Count
    codes: Annotated[str, Meta(pattern=r"\A([0-9a-f]{4})+\Z")]  # The input bytes in hex: I, Q, I, Q, …


class Trace(Measurement, frozen=True, kw_only=True):
    """trace.json: each stage's activity in every cycle of one frame, and an example of each class."""

    FILE = "trace.json"

    timeline: Timeline | None
    samples: tuple[ExampleFrame, ...]

    def fits(self, program: Program, sheet: Datasheet) -> bool:
        """Returns whether each example is of a class, and each stage has a lane that can be drawn."""
        runs = (self.timeline.paced, self.timeline.flat_out) if self.timeline else ()
        return (
            all(example.winner < len(program.classes) for example in self.samples)
            and all(len(lanes) == len(sheet.stages) for lanes in runs)
            and all(abs(lane.start) < 2**40 and len(spells_of(lane)[1]) for lanes in runs for lane in lanes)
        )


class CriticalPath(Schema, frozen=True):
    """The slowest path of the core's clock, with the netlist's blocks and the stages that it passes."""

    blocks: list[str]
    first_net: str
    last_net: str
    logic_ns: float
    routing_ns: float
    stages: list[str]


class SeedClock(Schema, frozen=True):
    """The clock that one seed of nextpnr reached."""

    seed: Count
    fmax_mhz: Megahertz


class RadioTiming(Schema, frozen=True):
    """The radio front end's clock, and the latency from its pins: the sum of cycles of both clocks."""

    bits: Positive
    fmax_mhz: Megahertz
    latency_radio_cycles: Cycle
    latency_core_cycles: Cycle


class Synthesis(Measurement, frozen=True, kw_only=True):
    """synth.json: the core's resources and, as far as the tools went, its clock and bitstream."""

    FILE = "synth.json"

    board: str
    part: str
    lut: Count
    ff: Count
    dsp: Count
    bram: Count
    cells: dict[str, Count]  # The core's, as Yosys made them.
    stages: list[NamedUsage]
    shell: Usage | None
    device: Usage
    fmax_mhz: Megahertz | None  # As routed, and at most what its cells allow.
    routed_mhz: Megahertz | None = None  # Of the paths alone. Files that lack it ignore the cells' limits.
    cell_limit: CellLimit | None = None  # The lowest of those limits.
    critical_path: CriticalPath | None
    seed: Count | None
    seeds: list[SeedClock]
    clock_mhz: Megahertz | None  # At which the bitstream runs the core.
    bitstream: str | None
    bitstream_sha256: str | None
    baud: Positive | None
    radio: RadioTiming | None
    parts: list[NamedUsage]

    @property
    def resources(self) -> Resources:
        """Returns what the core takes, without the shell."""
        return Resources(self.lut, self.ff, self.dsp, self.bram)

    @property
    def clock_warning(self) -> str | None:
        """Returns a clause of warning for a clock that was found without its cells' own limits."""
        if not self.fmax_mhz or self.routed_mhz:
            return None
        what = "the bitstream may be clocked" if self.bitstream else "the routed clock may be"
        return (
            f"{what} above what the part's cells allow, as an earlier iqflow timed it without their limits; "
            "run `iqflow synth` on the folder again"
        )

    @property
    def clock_set_by(self) -> str | None:
        """Returns a phrase for what limits the clock, or None if the core was not routed."""
        if not (path := self.critical_path):
            return None
        if self.cell_limit and self.routed_mhz and self.cell_limit.mhz < self.routed_mhz:
            return f"the limit of a {self.cell_limit.cell} (the paths allow {self.routed_mhz:.1f} MHz)"
        delays = f"{path.logic_ns:.1f} ns of logic, {path.routing_ns:.1f} ns of routing"
        return f"{' → '.join(path.stages)} ({delays})"


class TunedCandidate(Usage, frozen=True):
    """A design that `tune` measured."""

    folds: str
    interval_cycles: Positive
    latency_cycles: Cycle
    fmax_mhz: Megahertz | None  # None if it was not routed.
    meets_request: bool
    chosen: bool


class TuneResult(Measurement, frozen=True, kw_only=True):
    """tune.json: the candidates, and how often the tools ran because the cache had no answer."""

    FILE = "tune.json"

    candidates: list[TunedCandidate]
    tool_runs: Count


class ExportManifest(ResultFile, frozen=True, kw_only=True):
    """TOP_export.json: the Verilog that an export is of, and the files that it wrote."""

    FILE = "{top}_export.json"

    verilog_sha256: str
    sha256: dict[str, str]


class RunSummary(Schema, frozen=True, kw_only=True):
    """The result of `run`. It holds each step's own result, or None for a step that did not run."""

    model: str
    accuracy: float
    train: Mapping[str, Any] | None
    build: Mapping[str, Any]
    sim: Mapping[str, Any]
    synth: Mapping[str, Any] | None
    report: str

    def to_dict(self) -> dict[str, Any]:
        """Returns the JSON object. The steps' results stay as they are, so each still prints as its text."""
        return msgspec.structs.asdict(self)
