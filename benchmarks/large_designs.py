"""Bare cores that fill much of an ECP5-85F: their routed speed, and their size beside the plan's."""

from benchmarks.runs import RESOURCES, SHARED, VGG10_32, Run, markdown, resources

BACALHAU = SHARED / "data" / "models" / "bacalhaunet_w6a6.onnx"
# Each is a model's title, the model, a board and a rate.
GIGA = "`giga`", "giga", "ulx3s", None
FASTEST = [
    GIGA,
    ("`fast`", "fast", "ulx3s", "max"),
    ("BacalhauNet", BACALHAU, "ulx3s", "max"),
    ("VGG10-32", VGG10_32, "orangecrab-85f", "max"),
]
SMALLER = [("`giga`", "giga", "ulx3s", rate) for rate in ("2", "8", "16")] + [
    ("`default`", "default", "ulx3s", None),
    ("`air`", "air", "ulx3s", "1/16"),
    ("`fast`", "fast", "ulx3s", "1/2"),
]


def _built(out, title, model, board, rate):
    name = f"bare-{title.strip('`')}-{board}-{rate}".replace("/", "_")
    return Run.built(out / name, model, board=board, **({"rate": rate} if rate else {}))


def _routed(run):
    return run.step("synth", run.folder, "--core-only", "--seeds=1")


def _request(title, _model, board, rate):
    return [title, f"`--board {board}" + (f" --rate {rate}`" if rate else "`")]


def fastest(out):
    rows = []
    for design in FASTEST:
        run = _built(out, *design)
        sim, synth = run.sim(8), _routed(run)
        mhz, interval, latency = synth["fmax_mhz"], sim["interval_cycles"], sim["latency_cycles"]
        speed = f"{mhz:.1f}", round(run.build["frame_samples"] * mhz / interval), f"{latency / mhz:.2f}"
        rows.append([*_request(*design), *speed, interval, latency, *resources(synth)])
    headers = ["model", "request", "MHz", "MS/s", "latency, µs", "interval", "latency"]
    return markdown([*headers, *RESOURCES], rows)


def giga_in_a_radio(out):
    """The ECP5's is routed in the shell. The RFSoC's is synthesized, at its assumed clock."""
    rows = []
    for board, rate in ("ulx3s", "1/2"), ("rfsoc4x2", "16"):
        run = Run.built(out / f"giga-{board}", "giga", board=board, rate=rate)
        sim, synth = run.sim(8), run.synth()
        mhz = synth["clock_mhz"] or run.build["assumed_clock_mhz"]
        clock = f"{mhz:.1f} {'routed' if synth['clock_mhz'] else 'assumed'}"
        speed = round(run.build["frame_samples"] * mhz / sim["interval_cycles"])
        latency = f"{sim['latency_cycles'] / mhz:.2f}"
        rows.append([f"`--board {board} --rate {rate}`", clock, speed, latency, *resources(synth)])
    return markdown(["`giga`", "MHz", "MS/s", "latency, µs", *RESOURCES], rows)


def estimates(out):
    rows = []
    for design in SMALLER + FASTEST:
        run = _built(out, *design)
        planned, synth = run.build["estimated"], _routed(run)
        sizes = [
            cell for key in ("lut", "ff") for cell in (synth[key], f"{planned[key] / synth[key] - 1:+.1%}")
        ]
        share = f"{synth['lut'] / synth['device']['lut']:.0%}"
        rows.append([*_request(*design), share, *sizes, f"{synth['fmax_mhz']:.0f}"])
    headers = [
        "model",
        "request",
        "of the part",
        "LUTs",
        "plan's error",
        "FFs",
        "plan's error",
        "routed, MHz",
    ]
    return markdown(headers, sorted(rows, key=lambda row: row[3]))
