"""A monitor's frames that meet a load are counted, and name nothing."""

from dataclasses import replace
from functools import partial

import pytest

import iqflow
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.monitoring.weights import load_into
from iqflow.quant.golden import run_logits
from iqflow.quant.monitor import golden
from iqflow.sim.monitor.harness import MonitorTraffic
from iqflow.sim.monitor.verify import MonitorBench
from tests.monitors import band, small_classifier


@pytest.mark.full
def test_every_verdict_during_a_load_is_void(tmp_path, monkeypatch):
    (tmp_path / "small.onnx").write_bytes(small_classifier())
    iqflow.build(tmp_path / "small.onnx", tmp_path, monitor=True, signals=2, loadable=True)
    built = load_into(BuildFolder.open(tmp_path), tmp_path / "small.onnx")
    sheet = built.build.monitor
    monkeypatch.setattr(golden, "votes_of", lambda _, spec: tuple(spec.void_votes))
    bench = MonitorBench(built.monitor_verilog, sheet, partial(run_logits, built.program), built.writes[:-1])
    found, run, _ = bench.check([band(8, (0.2, 0.1, 1, 5))], MonitorTraffic(rate=sheet.samples_per_clock))
    assert (found.mismatches, run.events[0].confidence) == (0, 255 // 3)
    assert replace(sheet.spec, noise_class=1).void_votes == [0, 255, 0]
