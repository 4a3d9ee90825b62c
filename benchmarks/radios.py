"""What it costs to put iqflow into a radio: loadable weights, and a LiteX SoC around the monitor."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.runs import RESOURCES, Run, markdown, resources
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.boards.host.client import connect
from iqflow.common.tools import find_synthesis_tool
from iqflow.flow.connection import emulated
from iqflow.model.catalog import shipped_model
from tests.networks.retraining import EXTREMES, retrained

EXAMPLE = Path(__file__).parents[1] / "examples" / "litex" / "monitor_soc.py"
RECIPE = "seed = 1\n[training]\nepochs = 2\ntest_frames = 1100\n"
PATIENT = 600


def _iqflow(*arguments):
    subprocess.run([sys.executable, "-m", "iqflow", *map(str, arguments)], check=True, capture_output=True)


def _cores(out):
    (loadable := Run(out / "default-loadable")).step("build", "default", "--loadable", "-o", loadable.folder)
    return Run.built(out / "default-ulx3s", "default", board="ulx3s"), loadable


def loadable(out):
    rows = []
    for name, run in zip(("built in", "`--loadable`"), _cores(out), strict=True):
        sim, synth = run.sim(), run.synth()
        cycles = sim["interval_cycles"], sim["latency_cycles"]
        rows.append(
            [name, f"{synth['fmax_mhz']:.1f}", *cycles, *resources(synth), round(synth["cpu_seconds"])]
        )
    return markdown(["`default`'s weights", "MHz", "interval", "latency", *RESOURCES, "`synth`, CPU s"], rows)


def loading(out):
    """Each model is verified in RTL after its load. The time is the command's, on a booted board."""
    core, default = _cores(out)[1], shipped_model("default").read_bytes()
    (recipe := out / "retrained.toml").write_text(RECIPE)
    Run(out / "retrained").step("train", "--config", recipe, "-o", out / "retrained")
    models = {"trained anew, with another seed": out / "retrained" / "model.onnx"}
    changes = {"shuffled, with float scales": {}} | {
        f"all at the {name}": {"levels": EXTREMES[key], "drift": 0}
        for name, key in (("least", "least"), ("greatest", "greatest"), ("least or the greatest", "either"))
    }
    for number, (name, options) in enumerate(changes.items()):
        models[name] = out / f"changed{number}.onnx"
        models[name].write_bytes(retrained(default, **options))
    rows = []
    with emulated(BuildFolder.open(core.folder)) as board:
        with connect(board.port, timeout=PATIENT):
            pass
        for number, (name, model) in enumerate(models.items()):
            began = time.monotonic()
            _iqflow("weights", core.folder, model, "--on", board.port, "--timeout", PATIENT)
            seconds = time.monotonic() - began
            _iqflow("probe", core.folder, board.port, "--weights", model, "--timeout", PATIENT)
            sim = Run(out / f"loaded{number}").step("sim", core.folder, "--frames=20", "--weights", model)
            rows.append([name, f"{seconds:.1f}", f"{sim['exact_frames']} of {sim['frames']}"])
    return markdown(["weights", "model to running, s", "bit-exact frames"], rows)


def litex(out):
    """The example's SoC, through LiteX's own flow. That looks for the tools by their usual names."""
    (monitor := Run(out / "litex-monitor")).step(
        "build", "air-fast", "--monitor", "--registers", "-o", monitor.folder
    )
    if not (log := out / "litex.log").exists():
        (tools := out / "litex-tools").mkdir(exist_ok=True)
        for name in "yosys", "nextpnr-ecp5", "ecppack":
            (tools / name).write_text(f'#!/bin/sh\nexec "{find_synthesis_tool(name)}" "$@"\n')
            (tools / name).chmod(0o755)
        env = {**os.environ, "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        command = [sys.executable, EXAMPLE, monitor.folder, out / "litex-soc"]
        log.write_bytes(
            subprocess.run(
                command, env=env, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            ).stdout
        )
    text = log.read_text()
    clocks = dict(re.findall(r"Max frequency for clock +'\S*?(clkout|radio)\S*': (\S+) MHz", text))
    used = [
        int(re.findall(rf"{cell}: +(\d+)/", text)[-1])
        for cell in ("TRELLIS_COMB", "TRELLIS_FF", "MULT18X18D", "DP16KD")
    ]
    return markdown(["`sys`, MHz", "`lms_rx`, MHz", *RESOURCES], [[clocks["clkout"], clocks["radio"], *used]])
