"""Live sources give what a file of the same samples gives, however those arrive."""

import socket
import struct
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import zmq

import iqflow
from iqflow.cli import main
from iqflow.sources import receiver, rtl_tcp
from iqflow.sources.receiver import ReceiverOptions
from tests.iqflow.sources.rtl_tcp_server import GREETING, serving
from tests.monitors import band, small_classifier

SAMPLES = band(12, (0.2, 0.1, 1, 2), (-0.1, 0.05, 8, 3))
CU8 = (SAMPLES // 64 + 128).clip(0, 255).astype(np.uint8).tobytes()
CF32 = (SAMPLES / 32768).astype(np.float32).tobytes()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("live") / "small.onnx").write_bytes(small_classifier())
    return path


def events_in_file(model, name, content, **options):
    (path := model.with_name(name)).write_bytes(content)
    events = iqflow.monitor(model, path, gain=0, **options)["bursts"]
    assert len(events) >= 2
    return events


def read_all(source):
    with closing(source):
        return b"".join(iter(lambda: source.read(1 << 16), b""))


def test_short_reads_a_stall_and_a_disconnection_lose_nothing(model, monkeypatch):
    monkeypatch.setattr(receiver, "_STALL_SECONDS", 0.6)
    # The first connection ends between a sample's I and its Q, and the next begins with a whole one.
    first = GREETING[:5], 0.05, GREETING[5:], CU8[:20_001], 1.5, CU8[20_001:50_001]
    with serving(first, (GREETING, CU8[50_000:])) as server:
        found = iqflow.monitor(model, server.url, sample_rate="2.4M", rf_gain=-1.5, samples=len(SAMPLES))
    assert found["bursts"] == events_in_file(model, "band.cu8", CU8, sample_rate="2.4M")
    assert (found["skipped_samples"], found["reconnections"], found["stalls"] > 0) == (0, 1, True)
    assert server.commands[:6] == [(2, 2_400_000), (3, 1), (4, 2**32 - 15)] * 2


def test_samples_from_before_the_tuning_are_passed_over(model):
    stale = np.random.default_rng(0).bytes(rtl_tcp._SETTLING_BYTES)
    with serving((GREETING, stale, CU8)) as server:
        found = iqflow.monitor(model, server.url, frequency="433.92M", sample_rate="1M", patience=1.5)
    expected = events_in_file(model, "band.cu8", CU8, sample_rate="1M")
    assert [row["rf_centre_hz"] for row in found["bursts"]] == [
        433.92e6 + row["centre_hz"] for row in expected
    ]
    assert (server.commands, found["settling_samples"]) == (
        [(2, 1_000_000), (1, 433_920_000)],
        len(stale) // 2,
    )


def test_classify_takes_a_receiver_too(model):
    with serving((GREETING, CU8)) as server:
        found = iqflow.classify(model, server.url, samples=320 * 32)
    assert (found["frames"], found["classified_frames"], found["skipped_samples"]) == (320, 320, 0)


def test_a_slow_reader_skips_whole_samples_and_counts_them(monkeypatch):
    monkeypatch.setattr(receiver, "_BACKLOG_BYTES", 10_000)
    with serving((GREETING, b"IQ" * 1_000_000)) as server:
        source = ReceiverOptions(samples=1_000_000).open(server.url, None, None)
        kept = source.read(2)
        source._thread.join(30)
        kept += read_all(source)
    assert kept == b"IQ" * (1_000_000 - source.counts["skipped_samples"])
    assert source.counts["skipped_samples"] > 500_000


@pytest.mark.parametrize(
    ("script", "words"), [((b"HTTP/1.1 400 Bad",), "no rtl_tcp server"), ((GREETING, 1.5), "no sample came")]
)
@pytest.mark.parametrize("command", ["monitor", "classify"])
def test_a_server_that_gives_no_samples_is_an_error(command, model, script, words, capsys):
    with serving(script) as server:
        assert main([command, str(model), server.url, "--patience", "0.3"]) == 2
    assert words in capsys.readouterr().err


def test_a_closed_port_is_an_error_at_once(model):
    with socket.socket() as unused, pytest.raises(iqflow.InputError, match="cannot reach rtl_tcp://127"):
        iqflow.monitor(
            model, unused.bind(("127.0.0.1", 0)) or f"rtl_tcp://127.0.0.1:{unused.getsockname()[1]}"
        )


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        ("rtl_tcp://", {}, "not a host and a port"),
        ("rtl_tcp://127.0.0.1:99999", {}, "not a host and a port"),
        ("rtl_tcp://user@127.0.0.1:1", {}, "not a host and a port"),
        ("zmq://127.0.0.1", {}, "not a host and a port"),
        ("zmq://127.0.0.1:1;127.0.0.1:2", {}, "not a host and a port"),
        ("tcp://127.0.0.1:1", {}, "zmq://HOST:PORT"),
        ("soapy://", {}, "names no driver"),
        ("zmq://127.0.0.1:1", {"rf_gain": 3}, "takes no commands"),
        ("rtl_tcp://127.0.0.1:1", {"frequency": "5G"}, "4.2 GHz"),
        ("rtl_tcp://127.0.0.1:1", {"patience": float("nan")}, "above zero"),
        ("band.cu8", {"frequency": "1M"}, "for a live receiver"),
    ],
)
def test_a_bad_source_is_refused_before_any_connection(source, options, words):
    with pytest.raises(iqflow.InputError, match=words):
        ReceiverOptions(**options).open(source, None, None)


def tagged(index, items):
    """Returns a message with one tag, whose value is a tuple of a count and a vector of two floats."""
    value = b"\x0c" + struct.pack(">IBQ", 2, 0x0B, 7) + b"\x0a" + struct.pack(">BIBx2f", 8, 2, 1, 0, 0)
    return struct.pack("<HBQQQ", 0x5FF0, 1, index, 1, index) + b"\x02\x00\x03key" + value + b"\x01" + items


@pytest.mark.parametrize("tags", [False, True])
def test_a_push_sink_feeds_the_monitor(model, tags):
    with zmq.Context() as context, context.socket(zmq.PUSH) as sink:
        port = sink.bind_to_random_port("tcp://127.0.0.1")
        pieces = [(start // 8, CF32[start : start + 8000]) for start in range(0, len(CF32), 8000)]
        messages = [tagged(index + 5 * (index > 0), items) if tags else items for index, items in pieces]
        (sending := threading.Thread(target=lambda: list(map(sink.send, messages)), daemon=True)).start()
        found = iqflow.monitor(model, f"zmq-pull://127.0.0.1:{port}", samples=len(SAMPLES))
        sending.join()
    assert (found["bursts"], found["skipped_samples"]) == (events_in_file(model, "band.cf32", CF32), 5 * tags)


def test_a_soapy_device_is_set_read_and_opened_again(monkeypatch):
    calls, reads = [], iter([3, -1, -4, -2, 2])

    class Device:
        def __init__(self, arguments):
            calls.append(arguments)

        def __getattr__(self, name):
            return lambda *arguments: calls.append((name, *arguments)) or (name == "setupStream" and "stream")

        def readStream(self, stream, buffers, most, timeoutUs):  # noqa: N802, N803
            buffers[0][:3] = 1j
            return SimpleNamespace(ret=next(reads))

    constants = {"RX": 1, "CF32": "CF32", "TIMEOUT": -1, "OVERFLOW": -4}
    soapy = SimpleNamespace(
        Device=Device, errToStr=str, **{f"SOAPY_SDR_{k}": v for k, v in constants.items()}
    )
    monkeypatch.setitem(sys.modules, "SoapySDR", soapy)
    source = ReceiverOptions("100M", 20, samples=5).open("soapy://driver=mock", None, "1M")
    assert np.frombuffer(read_all(source), np.complex64).tolist() == [1j] * 5
    assert (source.counts["overflows"], source.counts["reconnections"], calls.count("driver=mock")) == (
        1,
        1,
        2,
    )
    assert {("setFrequency", 1, 0, 1e8), ("setSampleRate", 1, 0, 1e6), ("setGain", 1, 0, 20)} <= set(calls)
