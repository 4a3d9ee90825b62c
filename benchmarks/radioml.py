"""Trains on a RadioML file with the default recipe, scores by SNR, and proves the RTL on that file's frames.

python -m benchmarks.radioml [FILE [FOLDER]]
"""

import sys
from pathlib import Path

from iqflow.cli import main

DATA = Path(__file__).parents[2] / "shared" / "data" / "datasets" / "rml2016_04c_8class.npz"


def measure(data=str(DATA), folder="out/radioml"):
    for command in (
        ["train", "--data", data, "-o", folder],
        ["eval", folder, "--data", data],
        ["build", f"{folder}/model.onnx", "--rate", "1/16", "-o", folder],
        ["sim", folder, "--input", data, "--frames", "1000"],
    ):
        print(f"\n$ iqflow {' '.join(command)}", flush=True)
        if status := main(command):
            sys.exit(status)


if __name__ == "__main__":
    measure(*sys.argv[1:])
