"""The panels of the report below its headlines, each a chart, a table or the reason why it is missing."""

from collections.abc import Iterator
from dataclasses import astuple, replace

from iqflow.artifacts.schemas import Absence, Accuracy, Simulation, Synthesis, Trace
from iqflow.hw.plan.cost.traffic import Ceilings
from iqflow.hw.plan.resources import NAMES
from iqflow.model.train_record import TrainingScores
from iqflow.page.accuracy_charts import class_chart, confusion_chart, constellation_chart, snr_chart
from iqflow.page.cost_charts import resources_chart, roofline_chart
from iqflow.page.findings import Findings
from iqflow.page.headlines import missing_score
from iqflow.page.panels import Panel, PanelTable, Placeholder, placeholder
from iqflow.page.pipeline_chart import StageBox, pipeline_chart
from iqflow.page.roofline import layer_markers
from iqflow.page.timing_charts import activity_chart, fifo_chart, latency_chart, timeline_chart
from iqflow.quant.ops import Conv, Op, Pool, Window


def sections(findings: Findings) -> dict[str, list[Panel]]:
    """Returns the panels under each heading of a core's report."""
    return {
        "Pipeline": [_pipeline(findings)],
        "Timing": [*_timeline(findings), *_latency_and_fifos(findings)],
        "Cost": [
            _predictions(findings),
            resources_panel(findings),
            *_cost_of_loading(findings),
            *synthesized_parts(
                findings, "Resources by stage", "Synthesized. A FIFO counts with the stage that writes it."
            ),
            _roofline(findings),
        ],
        "Accuracy": [_by_snr(findings), _confusion(findings), _constellations(findings)],
    }


def classifier_sections(findings: Findings) -> list[Panel]:
    """Returns those of a core's panels that hold for the classifier within a monitor, titled as that."""
    panels = [
        _pipeline(findings),
        *_timeline(findings),
        *_latency_and_fifos(findings),
        _by_snr(findings),
        _confusion(findings),
        _constellations(findings),
        _roofline(findings),
        *_cost_of_loading(findings),
    ]
    return [replace(each, title=f"Classifier: {each.title}") for each in panels]


def _no_simulation(findings: Findings) -> Placeholder:
    for result in findings.simulation, findings.trace:
        if isinstance(result, Absence):
            return placeholder(result, "sim DIR")
    return Placeholder("Not measured, as the core loses or adds words")


def _pipeline(findings: Findings) -> Panel:
    sheet, program = findings.sheet, findings.program
    boxes = [StageBox("input", [], [], [], str(program.input.codes), f"{sheet.input_bytes} bytes a transfer")]
    for stage, source in zip(sheet.stages, program.stages, strict=True):
        plural = "s" * (stage.multipliers > 1)
        parallelism = [f"device {stage.part}"] if sheet.parts else []
        if stage.multipliers:
            parallelism.append(f"{stage.multipliers:,} multiplier{plural}, fold {stage.fold}")
        ops = list(map(_operation, source.ops))
        reads = [each.stream for each in source.sources]
        boxes.append(StageBox(stage.name, reads, ops, stage.nodes, stage.output, ", ".join(parallelism)))
    caption = (
        "Each box is one hardware stage, with a FIFO behind it. Its operations run with no buffer between "
        "them; under them are the model's nodes that they replace. Outputs are positions × channels. "
        "A fold is PE × SIMD × taps per cycle, and then the output lanes."
    )
    return Panel("Stages, and what was fused", pipeline_chart(boxes), caption, is_wide=True)


def _operation(op: Op) -> str:
    match op:
        case Conv(window=Window(count=1)):
            return "dense"
        case Conv():
            return f"conv {op.window.kernel}"
        case Pool():
            return f"{op.reduction.value} pool {op.window.kernel}"
    return op.name


def _timeline(findings: Findings) -> Iterator[Panel]:
    title, names = "One frame through the stages", findings.sheet.stream_names[1:]
    if not (findings.timeline and findings.measured):
        yield Panel(title, _no_simulation(findings), is_wide=True)
        return
    caption = (
        "Simulated, with input as from a radio. A starved stage waits for input; a blocked one is "
        "under back-pressure. A column of several cycles shows their shares."
    )
    drawing = timeline_chart(names, findings.timeline.paced, findings.measured.latency)
    yield Panel(title, drawing, caption, is_wide=True)
    caption = "Simulated. With input always waiting, any faster stage ahead of the slowest is blocked."
    yield Panel(
        "How each stage spends a frame", activity_chart(names, findings.timeline), caption, is_wide=True
    )


def _latency_and_fifos(findings: Findings) -> list[Panel]:
    titles, sim, names = ("Latency by stage", "FIFO peaks"), findings.simulation, findings.sheet.stream_names
    if not (isinstance(sim, Simulation) and sim.stages and sim.fifo_peaks and findings.measured):
        return [Panel(title, _no_simulation(findings)) for title in titles]
    last_words = [stage.last_word_cycle for stage in sim.stages]
    return [
        Panel(
            titles[0],
            latency_chart(names[1:], last_words, findings.measured.latency),
            "Simulated: how much later than those before it each stage writes a frame's last word.",
        ),
        Panel(
            titles[1],
            fifo_chart(names, findings.sheet.fifos, sim.fifo_peaks),
            "Simulated, with input as from a radio. Depths are rounded up as far as the memory is free.",
        ),
    ]


def _predictions(findings: Findings) -> Panel:
    predicted, measured, synthesis = findings.predicted, findings.measured, findings.synthesis
    unmeasured = findings.simulation.value if isinstance(findings.simulation, Absence) else "not measured"
    figures: list[tuple[str, float, float | str, str]] = [
        ("interval, cycles", predicted.interval, measured.interval if measured else unmeasured, ",.0f"),
        ("latency, cycles", predicted.latency, measured.latency if measured else unmeasured, ",.0f"),
        (
            "MAC utilization",
            predicted.mac_utilization,
            measured.mac_utilization if measured else unmeasured,
            ".1%",
        ),
    ]
    found = [synthesis.value] * 4 if isinstance(synthesis, Absence) else astuple(synthesis.resources)
    figures += zip(NAMES, astuple(findings.build.estimated.resources), found, [",.0f"] * 4, strict=True)
    fmax = synthesis.value if isinstance(synthesis, Absence) else synthesis.fmax_mhz or "not routed"
    figures.append(("clock, MHz", findings.build.assumed_clock_mhz, fmax, ".1f"))
    rows = [
        [
            name,
            format(before, form),
            after if isinstance(after, str) else format(after, form),
            _change(before, after),
        ]
        for name, before, after, form in figures
    ]
    caption = "Cycles are measured in simulation, the rest by synthesis. The predicted clock is only assumed."
    return Panel(
        "Predicted and measured", PanelTable(["", "predicted", "measured", "difference"], rows), caption
    )


def _change(predicted: float, measured: float | str) -> str:
    if isinstance(measured, str):
        return ""
    if abs(measured - predicted) < 1e-9:
        return "none"
    return (f"{measured / predicted - 1:+.1%}" if predicted else f"{measured:+,.0f}").replace("-", "−")


def resources_panel(findings: Findings) -> Panel:
    """Returns the shares of the board that the core or the whole monitor takes."""
    name = "monitor" if findings.build.monitor else "core"
    title, synthesis, capacity = "Resources against the board", findings.synthesis, findings.capacity
    if capacity is None:
        return Panel(title, Placeholder("Built for no board"))
    if isinstance(synthesis, Absence):
        drawing = resources_chart(findings.estimated, None, capacity, f"{name}, predicted")
        return Panel(title, drawing, f"For the {findings.board.part}. Synthesis: {synthesis.value}.")
    caption = f"On the {findings.board.part}, {'routed' if synthesis.fmax_mhz else 'synthesized only'}."
    if synthesis.clock_set_by:
        caption += f" The clock is set by {synthesis.clock_set_by}."
    if synthesis.clock_mhz:
        caption += f" The bitstream runs the {name} at {synthesis.clock_mhz:.4g} MHz."
    shell = synthesis.shell.resources if synthesis.shell else None
    return Panel(title, resources_chart(synthesis.resources, shell, capacity, name), caption)


def _cost_of_loading(findings: Findings) -> Iterator[Panel]:
    build = findings.build
    if build.loadable and (fixed := build.loadable.fixed):
        designs = {
            "weights built in": (fixed.estimated, fixed.predicted),
            "loadable": (build.estimated, build.predicted),
        }
        rows = [
            [name, *(f"{n:,}" for n in (*astuple(usage.resources), cycles.latency_cycles))]
            for name, (usage, cycles) in designs.items()
        ]
        caption = (
            "Both are predicted, for the same rate. The loadable core has room for any weights of the "
            f"declared widths, and keeps {build.loadable.words:,} words in RAM."
        )
        yield Panel(
            "What loadable weights cost", PanelTable(["", *NAMES, "latency"], rows), caption, is_wide=True
        )


def synthesized_parts(findings: Findings, title: str, caption: str) -> Iterator[Panel]:
    """Yields the table of what each stage or block takes, if the design was synthesized."""
    if isinstance(findings.synthesis, Synthesis):
        rows = [
            [each.name, *(f"{n:,}" for n in astuple(each.resources))] for each in findings.synthesis.stages
        ]
        yield Panel(title, PanelTable(["", *NAMES], rows), caption, is_wide=True)


def _roofline(findings: Findings) -> Panel:
    speed = findings.measured or findings.predicted
    layers = layer_markers(findings.program, findings.sheet, speed.interval, is_fused=findings.build.fused)
    if not layers:
        return Panel("Roofline", Placeholder("The model multiplies nothing"), is_wide=True)
    ceilings = Ceilings.of(findings.capacity, findings.board.family) if findings.capacity else None
    caption = f"At the {'simulated' if speed.is_measured else 'predicted'} interval. "
    if findings.build.fused:
        caption += (
            "Unfused is computed: each operation is a stage of its own, the stages overlap, and batch norm "
            "stays folded. Against that, fusion saves traffic between stages, and gains no throughput."
        )
    else:
        caption += (
            f"This build is the {'overlapped' if findings.build.overlapped else 'serial'} unfused baseline."
        )
    caption += " The roof has one MAC to a DSP; packed products and those made of LUTs can pass it."
    return Panel("Roofline", roofline_chart(layers, ceilings), caption, is_wide=True)


def _by_snr(findings: Findings) -> Panel:
    title = "Accuracy by SNR"
    score = findings.training if isinstance(findings.training, TrainingScores) else findings.accuracy
    if isinstance(score, Absence):
        return Panel(title, placeholder(missing_score(findings), "eval DIR"))
    points = {float(snr): share for snr, share in score.accuracy_by_snr.items()}
    if not points:
        return Panel(title, Placeholder("The data has no SNR labels"))
    frames = (
        "unseen frames" if isinstance(score, TrainingScores) or score.unseen else f"frames {score.source}"
    )
    return Panel(title, snr_chart(points, len(findings.program.classes)), f"As integers, on {frames}.")


def _confusion(findings: Findings) -> Panel:
    match findings.accuracy, findings.training:
        case Accuracy() as score, _:
            caption = f"Counts of {score.extent}, {score.source}."
            drawing = confusion_chart(findings.program.classes, score.confusion)
            return Panel("Confusion matrix", drawing, caption)
        case _, TrainingScores() as score if score.accuracy_by_class:
            caption = f"On {score.test_frames:,} frames held out from training. Confusion matrix: not run."
            return Panel("Accuracy by class", class_chart(score.accuracy_by_class), caption)
    return Panel("Confusion matrix", placeholder(missing_score(findings), "eval DIR"))


def _constellations(findings: Findings) -> Panel:
    title = "Sample constellations"
    trace, sim, program = findings.trace, findings.simulation, findings.program
    if not (isinstance(trace, Trace) and isinstance(sim, Simulation)):
        return Panel(title, _no_simulation(findings), is_wide=True)
    if not trace.samples:
        return Panel(title, Placeholder("The core answered no frame of I and Q"), is_wide=True)
    source = None if sim.monitor else sim.input  # A monitor's recording does not go to its classifier's run.
    caption = (
        "Q against I as the core received them, with no carrier or timing recovery. For each class that it "
        f"named in {source or 'the generated frames'}, the frame that won by the widest margin."
    )
    drawing = constellation_chart(trace.samples, program.classes, signed=program.input.signed)
    return Panel(title, drawing, caption, is_wide=True)
