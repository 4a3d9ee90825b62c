"""The stored samples, for tests that need a finished folder and have no time to make one."""

import json
import shutil
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
LOADABLE = SAMPLES.with_name("loadable")  # A loadable core, and another model for it.
FOLDERS = ".", "build", "study"


def stored_build(folder):
    """A copy of the folder in which every step has run, for an iCE40 board."""
    shutil.copytree(SAMPLES / "build", folder, dirs_exist_ok=True)
    (folder / "train.json").touch()  # A checkout's times are arbitrary.
    return folder


def stored_json(name):
    return json.loads((SAMPLES / name).read_text())
