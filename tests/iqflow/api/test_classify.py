import csv
import json
import tracemalloc

import numpy as np
import pytest
import sigmf

import iqflow
from iqflow.model.modulations import family_of
from iqflow.model.receiver import scanner
from tests.model.transmissions import moved, noise, on_air, remote_control, saved, saved_retuned, two_tones

# Class, start, oversampling and centre. Each burst is 6,144 samples long before it is oversampled.
SCENE = [("BPSK", 10_000, 8, 0.2), ("GFSK", 80_000, 4, -0.3), ("QAM16", 120_000, 1, 0.05)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    rng = np.random.default_rng(0)
    samples = noise(rng, 150_000, 0.05)
    for name, start, oversampling, centre in SCENE:
        burst = on_air(rng, name, 6144, oversampling=oversampling, centre=centre)
        samples[start : start + len(burst)] += burst
    return saved(tmp_path_factory.mktemp("scene") / "g001_433.92M_250k.cf32", samples)


def test_the_timeline_has_each_burst_in_its_place(cli, scene):
    found = cli("classify", "default", scene, "--json")
    assert (found["dominant"], found["family"]) == ("BPSK", "PSK")
    assert found["silent_samples"] == pytest.approx(150_000 - 13 * 6144, abs=100)
    for burst, (name, start, oversampling, centre) in zip(found["bursts"], SCENE, strict=True):
        assert (burst["class"], burst["confidence"] > 0.6) == (name, True)
        assert (burst["start"], burst["samples"]) == pytest.approx((start, 6144 * oversampling), abs=50)
        assert burst["start_seconds"] == burst["start"] / 250e3
        assert burst["centre_hz"] == pytest.approx(centre * 250e3, abs=0.2 * burst["bandwidth_hz"])


def test_the_table_and_the_three_files_agree(cli, scene, tmp_path):
    beside = scene.with_name("found.sigmf-meta")
    for out in tmp_path / "t.csv", tmp_path / "t.json", tmp_path / "t.sigmf-meta", beside:
        shown = cli("classify", "default", scene, "-o", out)
    names, bursts = [row[0] for row in SCENE], json.loads((tmp_path / "t.json").read_text())["bursts"]
    assert [line.split()[0] for line in shown.splitlines()[-3:]] == names
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [{key: str(value) for key, value in burst.items()} for burst in bursts]
    sigmf.validate.validate(json.loads((tmp_path / "t.sigmf-meta").read_text()))
    annotated = sigmf.fromfile(str(beside))
    annotated.validate()
    assert np.array_equal(annotated.read_samples(), np.fromfile(scene, np.complex64))
    for note, burst in zip(annotated.get_annotations(), bursts, strict=True):
        assert (note["core:sample_start"], note["core:label"]) == (burst["start"], burst["class"])
        assert note["core:freq_lower_edge"] < 433.92e6 + burst["centre_hz"] < note["core:freq_upper_edge"]


def test_a_retuned_recording_keeps_its_captures_and_no_burst_spans_one(cli, tmp_path):
    rng = np.random.default_rng(0)
    samples = np.pad(on_air(rng, "BPSK", 6144, oversampling=4, centre=0.2), 12_000)
    frequencies = {0: 433.92e6, 6000: 433.92e6, 24_000: 868.3e6}
    path = saved_retuned(tmp_path, samples + noise(rng, len(samples), 0.05), frequencies)
    for name in "t.sigmf-meta", "t.csv":
        found = cli("classify", "default", path, "-o", tmp_path / name, "--json")
    first, second = found["bursts"]
    assert first["start"] + first["samples"] <= 24_000 <= second["start"]
    assert {each["start"]: each["tuned_hz"] for each in found["captures"]} == frequencies
    written = sigmf.fromfile(str(tmp_path / "t.sigmf-meta"))
    written.validate()
    assert {it["core:sample_start"]: it["core:frequency"] for it in written.get_captures()} == frequencies
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    for note, row, carrier in zip(written.get_annotations(), rows, [433.97e6, 868.35e6], strict=True):
        edges = note["core:freq_lower_edge"], note["core:freq_upper_edge"]
        assert carrier - 10e3 < edges[0] < carrier < edges[1] < carrier + 10e3
        assert (float(row["rf_lower_hz"]), float(row["rf_upper_hz"])) == pytest.approx(edges, abs=0.2)


def test_a_guessed_level_is_said_and_can_be_given(small_model, scene, caplog):
    given = iqflow.classify(small_model, scene, input_rms=0.5)
    assert (given["input_rms"], given["input_rms_guessed"], caplog.messages) == (0.5, False, [])
    assert iqflow.classify(small_model, scene)["input_rms_guessed"]
    assert "--input-rms" in caplog.text


def test_a_closed_standard_input_is_refused(cli, small_model, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "standard input, which is closed" in cli("classify", small_model, "-", status=2)


def test_a_class_name_stays_text_in_csv(cli, small_model, scene, tmp_path):
    cli("classify", small_model, scene, "--classes", "=1+1,=2,=3", "-o", tmp_path / "t.csv")
    assert {row["class"][:2] for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())} == {
        "'="
    }


@pytest.mark.parametrize("shift", ["-75k", "-0.075MHz", "-75000", "-0.3"])
def test_it_tunes_as_told(cli, scene, shift):
    found = cli("classify", "default", scene, f"--shift={shift}", "--decimate", 4, "--json")
    assert found["dominant"] == "GFSK"
    assert {(burst["shift"], burst["decimation"]) for burst in found["bursts"]} == {(-0.3, 4)}


def test_signals_that_follow_without_a_gap_are_told_apart(tmp_path):
    rng = np.random.default_rng(1)
    samples = np.concatenate([on_air(rng, name, 10 * 1024) for name in ("BPSK", "WBFM", "WBFM")])
    found = iqflow.classify("default", saved(tmp_path / "x.cf32", samples + noise(rng, len(samples), 0.1)))
    assert [(burst["class"], burst["start"]) for burst in found["bursts"]] == [("BPSK", 0), ("WBFM", 10_240)]


@pytest.mark.parametrize("model", ["default", "air"])
def test_noise_is_silence(cli, tmp_path, model):
    path = saved(tmp_path / "x.cf32", noise(np.random.default_rng(0), 100_000) + 0.5)
    found = cli("classify", model, path, "--json")
    assert (found["dominant"], found["family"], found["bursts"]) == (None, None, [])


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--shift", "200k"], "outside the recording's ±125,000 Hz"),
        (["--shift", "nan"], "not a frequency"),
        (["--input-rms", "nan"], "RMS magnitude of the training frames"),
        (["--decimate", "0"], "from 1 to"),
        (["--sample-rate", "0"], "positive"),
        (["-o", "bursts.xlsx"], ".csv or .json"),
        (["--decimate", "2", "--logits"], "--logits takes frames as they are"),
    ],
)
def test_bad_flags_are_refused(cli, small_model, scene, flags, named):
    assert named in cli("classify", small_model, scene, *flags, status=2)


def test_hertz_need_a_rate(cli, small_model, tmp_path):
    path = saved(tmp_path / "x.cf32", np.ones(1000))
    assert "--sample-rate" in cli("classify", small_model, path, "--shift", "5k", status=2)
    assert (
        cli("classify", small_model, path, "--shift", "5k", "--sample-rate", "1M", "--json")["sample_rate"]
        == 1e6
    )


def test_a_recording_is_not_written_over(cli, small_model, tmp_path):
    data, meta = saved(tmp_path / "x.sigmf-data", np.ones(1000)), tmp_path / "x.sigmf-meta"
    content = json.dumps({"global": {"core:datatype": "cf32_le", "core:version": "1.2.0"}})
    meta.write_text(content)
    for source in data, meta:
        assert "never changed" in cli("classify", small_model, source, "-o", meta, status=2)
    assert meta.read_text() == content


@pytest.mark.full
def test_the_rtl_gives_the_same_timeline(small_model, tmp_path):
    rng = np.random.default_rng(0)
    samples = np.concatenate([np.zeros(3000), on_air(rng, "BPSK", 500, centre=0.2), np.zeros(3000)])
    path = saved(tmp_path / "x.cf32", samples + noise(rng, len(samples), 0.1))
    golden = iqflow.classify(small_model, path)
    assert golden["bursts"]
    assert iqflow.classify(small_model, path, on="rtl") == golden | {"on": "rtl"}


def test_a_longer_recording_takes_no_more_memory(scene, tmp_path, monkeypatch):
    monkeypatch.setattr(scanner, "CHUNK", 150_000)
    peaks = []
    for repeats in 2, 2, 12:  # The first warms up.
        (tmp_path / "long.cf32").write_bytes(scene.read_bytes() * repeats)
        tracemalloc.start()
        assert len(iqflow.classify("tiny", tmp_path / "long.cf32")["bursts"]) >= 3 * repeats
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 300_000  # The recording grew by 12 MB.


@pytest.mark.parametrize(
    ("family", "transmit"),
    [
        ("ASK", lambda rng: remote_control(rng, 60, 90)),
        ("FSK", lambda rng: two_tones(rng, 200, 60, 0.03)),
        ("PSK", lambda rng: on_air(rng, "QPSK", 8192, oversampling=5)),
    ],
)
def test_air_knows_clipped_bursts_from_a_cheap_receiver(tmp_path, family, transmit):
    rng = np.random.default_rng(0)
    samples = np.concatenate([np.zeros(20_000), moved(transmit(rng), -0.17), np.zeros(20_000)])
    values = (150 * (samples + noise(rng, len(samples), 0.1))).view(float)
    (values + 130).clip(0, 255).astype(np.uint8).tofile(tmp_path / "x_250k.cu8")
    assert iqflow.classify("air", tmp_path / "x_250k.cu8")["family"] == family


@pytest.mark.full
def test_air_names_the_family_of_real_captures(shared):
    folder = shared("data/recordings")
    labels = json.loads((folder / "labels.json").read_text())
    right = [
        iqflow.classify("air", folder / name)["family"] == family_of(facts["modulation"])
        for name, facts in labels.items()
    ]
    assert np.mean(right) >= 0.85
