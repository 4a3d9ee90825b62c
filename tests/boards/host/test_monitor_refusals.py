"""What the commands say when a folder and a board's bitstream do not belong together."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

import iqflow
from iqflow.artifacts.build_dir import BuildFolder
from iqflow.boards.catalog import find_board
from iqflow.boards.monitor.spec import monitor_digest
from iqflow.boards.protocol import FLAG, REPLY, Packet, PacketKind
from iqflow.boards.shell.spec import program_digest
from iqflow.common.errors import InputError
from iqflow.flow.connection import monitor_shell_for
from iqflow.flow.load import load_model
from iqflow.hw.monitor_sheet import MonitorSheet
from iqflow.hw.plan.resources import Resources
from iqflow.monitoring.classifier import monitor_spec
from tests.boards.surroundings import far_end
from tests.monitors import band, small_classifier


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A monitor's folder without its Verilog, which takes long to generate and which no host reads."""
    folder = tmp_path_factory.mktemp("monitor")
    (folder / "model.onnx").write_bytes(small_classifier())
    (folder / "build.json").touch()
    band(1).astype("<i2").tofile(folder / "band.cs16")
    program = load_model(folder / "model.onnx").program
    sheet = MonitorSheet("iqflow_monitor", "1/2", monitor_spec(program), (), Resources(), 0)
    return BuildFolder(
        folder,
        SimpleNamespace(monitor=sheet, host=[], board="ulx3s", board_spec=None, loadable=None),
        program,
        "",
    )


@pytest.fixture(autouse=True)
def _opened(built, monkeypatch):
    monkeypatch.setattr(BuildFolder, "open", lambda _: built)


def board_with(built, **changes):
    """Returns a port whose board answers only IDENTIFY, as the folder's would but for `changes`."""
    identity = replace(monitor_shell_for(built, find_board("ulx3s")).identity, **changes)

    def answer(sent):
        requests = filter(None, map(Packet.decode, sent.split(bytes([FLAG]))))
        return b"".join(
            Packet(PacketKind.IDENTIFY | REPLY, each.tag, identity.pack()).encode() for each in requests
        )

    return far_end(answer)


def test_each_wrong_bitstream_is_named(built):
    sheet = built.build.monitor
    fewer, slower = replace(sheet, spec=replace(sheet.spec, signals=4)), replace(sheet, rate="1/4")
    cases = [
        ({"program": monitor_digest(built.program, fewer)}, "for other --signals"),
        ({"program": monitor_digest(built.program, slower)}, "another --rate"),
        ({"program": bytes(8), "model": bytes(8)}, "has another model loaded"),
        ({"program": program_digest(built.program), "frame_bytes": 64}, "but no monitor"),
        ({"radio_bits": 0}, "has no radio input"),
    ]
    for changes, cause in cases:
        with board_with(built, **changes) as port, pytest.raises(InputError, match=cause):
            iqflow.monitor(built.path, "radio", on=port)


def test_the_commands_for_frames_point_to_monitor(built):
    with board_with(built) as port, pytest.raises(InputError, match="use `iqflow monitor DIR SOURCE"):
        iqflow.classify(built.path, built.path / "band.cs16", on=port, logits=True)
    with pytest.raises(InputError, match=r"run `iqflow monitor \S+ radio --on shell`"):
        iqflow.listen(built.path, "shell")


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (".", {}, "give the board's port with --on"),
        (".", {"on": "shell", "gain": 6}, "--format and --gain are for a recording"),
        (".", {"on": "gold"}, "choose golden, rtl, shell, or a port"),
        (".", {"baud": 9600}, "are for a serial port"),
        ("model.onnx", {"on": "shell"}, "needs its build folder"),
    ],
)
def test_options_that_do_not_go_together(built, model, options, cause):
    with pytest.raises(InputError, match=cause):
        iqflow.monitor(built.path / model, "radio", **options)


def test_the_radio_has_twelve_bits_as_far_as_there_are_pins(built):
    def bits(board, radio=None):
        return monitor_shell_for(built, find_board(board), radio).identity.radio_bits

    assert (bits("ulx3s"), bits("ulx3s", 16), bits("orangecrab")) == (12, 16, 8)
    for board, radio, cause in ("ulx3s", 0, "give 8 to 16"), ("orangecrab", 12, "at most 8 bits"):
        with pytest.raises(InputError, match=cause):
            bits(board, radio)
