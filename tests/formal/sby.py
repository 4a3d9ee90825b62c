"""Runs SymbiYosys on a bench: an Amaranth component whose inputs are free, reset included."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

from amaranth.back import rtlil

# ABC's PDR finds the inductive invariant itself, so a bench need know nothing of a component's insides.
ABC = next(filter(None, map(shutil.which, ("yosys-abc", "berkeley-abc"))), None)
DEPTH = 24

_ENGINES = {"prove": "abc pdr", "cover": "smtbmc z3"}


def holds(bench, mode, folder):
    """Whether all assertions hold, or in the mode `cover`, whether all covers are reached."""
    (folder / "bench.il").write_text(rtlil.convert(bench, "bench"))
    # A failed proof's trace is of no use to a test, and replaying it takes longer than the proof.
    options = "aigsmt none" if mode == "prove" else f"depth {DEPTH}"
    (folder / "bench.sby").write_text(
        f"[options]\nmode {mode}\n{options}\n[engines]\n{_ENGINES[mode]}\n"
        "[script]\nread_rtlil bench.il\nprep -flatten -top bench\nmemory_map\n"
        "select -assert-min 2 t:$check\n[files]\nbench.il\n"
    )
    # SymbiYosys asks PDR for more lines of progress with -l, which only YosysHQ's fork of ABC knows.
    (abc := folder / "abc").write_text(f'#!/usr/bin/env bash\nexec "{ABC}" "${{@/ -v -l/ -v}}"\n')
    abc.chmod(0o755)
    scripts = Path(sysconfig.get_path("scripts"))
    command = [scripts / "yowasp-sby", "--yosys", "yowasp-yosys", "--smtbmc", "yowasp-yosys-smtbmc"]
    command += ["--witness", "yowasp-yosys-witness", "--abc", abc, "-f", "bench.sby"]
    env = {**os.environ, "PATH": os.pathsep.join([str(scripts), os.environ["PATH"]])}
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    print(done.stdout[-4000:], done.stderr)
    return {0: True, 2: False}[done.returncode]  # Any other status is an error, not a verdict.
