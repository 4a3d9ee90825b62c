"""The blocks and the ZeroMQ source against conda-forge's GNU Radio.

It is installed into pytest's cache, unless IQFLOW_GNURADIO names an environment that has it.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import numpy as np
import pytest
import rattler

import iqflow
from iqflow.flow.load import load_model
from iqflow.integrations import GRC_BLOCKS
from iqflow.model.generator.scenes import reference_scene
from iqflow.sources.zeromq import ZeroMq

pytestmark = pytest.mark.full

FLOWGRAPHS = Path(__file__).with_name("flowgraphs.py")
EXAMPLE = Path(__file__).parents[3] / "examples/gnuradio/monitor.grc"
PACKAGES = (
    "gnuradio-core 3.10.11.*",
    "gnuradio-zeromq",
    "gnuradio-grc",
    "python {}.{}.*".format(*sys.version_info),
)


async def install(prefix):
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


@pytest.fixture(scope="module")
def gnuradio(request, tmp_path_factory):
    """Returns the folder of its programs, and an environment in which its Python finds our packages too."""
    prefix = Path(os.environ.get("IQFLOW_GNURADIO") or request.config.cache.mkdir("gnuradio"))
    if not (prefix / "bin/grcc").exists():
        asyncio.run(install(prefix))
    home = tmp_path_factory.mktemp("home")
    (home / "sitecustomize.py").write_text(
        f"import site\nsite.addsitedir({sysconfig.get_path('purelib')!r})\n"
    )
    blocks = os.pathsep.join(map(str, [GRC_BLOCKS, prefix / "share/gnuradio/grc/blocks"]))
    return prefix / "bin", {
        **os.environ,
        "HOME": str(home),
        "PYTHONPATH": str(home),
        "GRC_BLOCKS_PATH": blocks,
    }


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Returns a recording, and the events that `iqflow monitor` finds in it."""
    path = tmp_path_factory.mktemp("scene") / "band.cf32"
    (reference_scene(3)[0][: 60 * 4096] / 32768).astype(np.float32).tofile(path)
    events = iqflow.monitor("air-fast", path, sample_rate="2.4M", gain=0)["bursts"]
    assert len(events) > 3
    return path, events


def run(gnuradio, *arguments, **options):
    programs, env = gnuradio
    done = subprocess.run(
        [programs / "python", *arguments], env=env, capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_monitor_block_gives_the_commands_events(gnuradio, scene):
    path, events = scene
    found = json.loads(run(gnuradio, FLOWGRAPHS, "annotated", "monitor", path).splitlines()[-1])
    expected = [{key: value for key, value in row.items() if value is not None} for row in events]
    assert sorted(found["messages"], key=lambda row: row["start"]) == expected
    assert [value for _, value in found["tags"]] == found["messages"]
    assert found["is_untouched"]


def test_the_classifier_block_tags_each_frame_with_the_commands_class(gnuradio, scene):
    path, _ = scene
    found = json.loads(run(gnuradio, FLOWGRAPHS, "annotated", "classifier", path).splitlines()[-1])
    result = iqflow.classify("default", path, logits=True, dc_removal=False, level="rms")
    classes = load_model("default").program.classes
    expected = [[1024 * number, classes[np.argmax(row)]] for number, row in enumerate(result["logits"])]
    assert [[offset, value["class"]] for offset, value in found["tags"]] == expected
    assert (len(found["messages"]), found["is_untouched"]) == (len(expected), True)


def test_companion_compiles_the_example_and_it_prints_the_events(gnuradio, scene, tmp_path):
    path, events = scene
    run(gnuradio, gnuradio[0] / "grcc", "-o", tmp_path, EXAMPLE)
    printed = run(gnuradio, tmp_path / "monitor.py", "-f", path)
    assert sorted(map(int, re.findall(r"\(start \. (\d+)\)", printed))) == [row["start"] for row in events]


@pytest.mark.parametrize("with_tags", [False, True])
@pytest.mark.parametrize(("kind", "scheme"), [("push", "zmq-pull"), ("pub", "zmq")])
def test_its_zeromq_sinks_feed_the_monitor(gnuradio, scene, kind, scheme, with_tags, monkeypatch):
    (programs, env), (path, events) = gnuradio, scene
    command = [programs / "python", FLOWGRAPHS, "sending", kind, path, str(with_tags)]
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as sender:
        url, connect = sender.stdout.readline().strip().replace("tcp", scheme), ZeroMq.connect

        def connect_and_start(self):
            connect(self)  # A PUB sink drops what it sends before the subscription has reached it.
            threading.Timer(2, lambda: print(file=sender.stdin, flush=True)).start()

        monkeypatch.setattr(ZeroMq, "connect", connect_and_start)
        found = iqflow.monitor("air-fast", url, sample_rate="2.4M", samples=path.stat().st_size // 8)
    assert (found["bursts"], found["skipped_samples"]) == (events, 0)
