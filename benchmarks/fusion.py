"""What fusion buys: simulates each network fused and as the unfused baseline, at 1/16 sample per clock.

python -m benchmarks.fusion [MODEL ...]
"""

import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

import iqflow

MODELS = ("default", Path(__file__).parents[2] / "shared" / "vgg10_32_w4a4.onnx")
FIGURES = {
    "multipliers": "multipliers",
    "traffic, bytes per frame": "traffic_bytes",
    "buffer bits": "buffer_bits",
    "interval, cycles": "interval_cycles",
    "latency, cycles": "latency_cycles",
}


def measure(model, fuse):
    with tempfile.TemporaryDirectory() as folder:
        built = iqflow.build(model, folder, board="none", rate="1/16", fuse=fuse)
        measured = iqflow.simulate(folder, frames=8)
    if measured["mismatches"] or any(measured[key] != cycles for key, cycles in built["predicted"].items()):
        sys.exit(f"{model} is not as predicted, {built['predicted']}:\n{measured}")
    return built | measured


def main():
    rows = []
    for model in sys.argv[1:] or MODELS:
        fused, unfused = measure(model, fuse=True), measure(model, fuse=False)
        for label, key in FIGURES.items():
            both = (f"{each[key]:,.0f}" for each in (fused, unfused))
            rows.append([Path(model).stem, label, *both, f"{unfused[key] / fused[key]:.1f}"])
    print(tabulate(rows, ["network", "figure", "fused", "unfused", "ratio"], "github", disable_numparse=True))


if __name__ == "__main__":
    main()
