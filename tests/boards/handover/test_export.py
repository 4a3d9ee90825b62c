"""The files that go with a core, in the tools that they are for."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import yaml

from iqflow.api.build import build
from iqflow.api.export import export
from iqflow.common.errors import InputError
from iqflow.common.tools import find_verilator
from tests.networks.builder import Net

BOARDS = {"ecp5": "ulx3s", "ice40": "icebreaker", "xc7": "arty-a7", "xcup": "zcu104", "portable": "none"}
CLASSES = ['a": [exit]', "$display `b */", "c\n#é"]

needs_icarus = pytest.mark.skipif(not shutil.which("iverilog"), reason="Icarus (iverilog) is not on PATH")


def run(*command, folder, env=None):
    return subprocess.run(
        command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )


def verilator(*arguments, folder):
    return run(find_verilator().program, *arguments, folder=folder, env=find_verilator().env)


def icarus(*sources, folder):
    compiled = run("iverilog", "-g2005", "-o", "tb", *sources, folder=folder)
    assert compiled.returncode == 0, compiled.stdout
    return run("vvp", "tb", folder=folder)


def fusesoc(target, top, folder):
    tools = find_verilator()
    env = {
        **tools.env,
        "PATH": os.pathsep.join([str(Path(sysconfig.get_path("scripts"))), tools.env["PATH"]]),
    }
    env |= {f"XDG_{kind}_HOME": str(folder / kind) for kind in ("CACHE", "CONFIG", "DATA")}
    command = "fusesoc", "--cores-root", ".", "run", "--target", target, f"iqflow:cores:{top}"
    return run(*command, folder=folder, env=env)


@pytest.fixture(scope="module")
def builds(tmp_path_factory):
    """Builds the core of a family, as module `<family>_core`. Each has weights of its own."""
    root = tmp_path_factory.mktemp("builds")

    def built(family):
        if not (root / family).exists():
            net = Net(2, 11, seed=list(BOARDS).index(family))  # The last transfer has pad bytes.
            x = net.block(net.quant(net.input, 8, 0.02, signed=True), 3, act_bits=8, bits=8)
            (model := root / f"{family}.onnx").write_bytes(net.export(net.dense(x, 3, bits=8)))
            options = {"rate": "1/32", "clock": 40, "classes": CLASSES, "name": f"{family}_core"}
            build(model, root / family, board=BOARDS[family], **options)
        return root / family

    return built


@pytest.fixture
def out(tmp_path):
    return tmp_path / "with a space"


def corrupt_a_weight(path):
    text, count = re.subn(
        r"(words_0\[5\] = \d+'h)([0-9a-f]+)",
        lambda found: f"{found[1]}{int(found[2], 16) ^ 0x40:x}",
        path.read_text(),
        count=1,
    )
    assert count == 1
    path.write_text(text)


@pytest.mark.parametrize("family", BOARDS)
def test_the_core_passes_lint_alone(family, builds, out):
    export(builds(family), out)
    linted = verilator("--lint-only", f"{family}_core.v", folder=out)
    assert linted.returncode == 0, linted.stdout


@needs_icarus
@pytest.mark.parametrize("family", BOARDS)
def test_the_testbench_passes_in_icarus(family, builds, out):
    export(builds(family), out, frames=8)
    done = icarus(f"{family}_core_tb.v", f"{family}_core.v", folder=out)
    assert (done.returncode, "PASS: 8 frames" in done.stdout) == (0, True), done.stdout


def stick(signal, level):
    def damage(folder):
        path = folder / "portable_core_tb.v"
        path.write_text(path.read_text().replace(signal, level))

    return damage


@needs_icarus
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: corrupt_a_weight(folder / "portable_core.v"), "MISMATCH: frame 0"),
        (lambda folder: (folder / "portable_core_expected.hex").unlink(), ".hex files"),
        (stick("tvalid(s_valid)", "tvalid(1'b0)"), "hung"),
        (stick("tready(m_ready)", "tready(1'b1)"), "stalled word"),
    ],
)
def test_the_testbench_fails_on_a_fault(damage, message, builds, out):
    export(builds("portable"), out)
    damage(out)
    done = icarus("portable_core_tb.v", "portable_core.v", folder=out)
    assert done.returncode != 0
    assert message in done.stdout
    assert "PASS" not in done.stdout


@pytest.mark.full
def test_two_cores_pass_in_one_design_in_verilator(builds, tmp_path):
    """One family, so that both bring the same vendor's wrappers."""
    export(builds("ecp5"), tmp_path)
    build(builds("xc7") / "model.onnx", tmp_path / "other", board="ulx3s", rate="1/16", name="other")
    export(tmp_path / "other", tmp_path)
    (tmp_path / "both.v").write_text(
        "`define IQFLOW_KEEP_RUNNING\n"
        "module both; ecp5_core_tb a(); other_tb b(); always #5 if (a.done && b.done) $finish; endmodule\n"
    )
    sources = "both.v", "ecp5_core_tb.v", "ecp5_core.v", "other_tb.v", "other.v"
    flags = "--binary", "--top-module", "both", "-MAKEFLAGS", "OPT_FAST=-O0 OPT_GLOBAL=-O0"
    compiled = verilator(*flags, *sources, folder=tmp_path)
    assert compiled.returncode == 0, compiled.stdout
    assert run("obj_dir/Vboth", folder=tmp_path).stdout.count("PASS: 4 frames") == 2

    # The vectors of another model are the cheapest wrong weights: they need no second compilation.
    shutil.copy(tmp_path / "ecp5_core_expected.hex", tmp_path / "other_expected.hex")
    output = run("obj_dir/Vboth", folder=tmp_path).stdout
    assert (output.count("PASS"), output.count("FAIL")) == (1, 1)


@pytest.mark.parametrize("target", ["lint", pytest.param("sim", marks=needs_icarus)])
def test_fusesoc_runs_the_targets(target, builds, tmp_path):
    export(builds("xc7"), tmp_path)
    done = fusesoc(target, "xc7_core", tmp_path)
    assert done.returncode == 0, done.stdout
    assert ("PASS: 4 frames" in done.stdout) == (target == "sim")


def test_class_names_stay_text(builds):
    out = Path(export(builds("xc7"))["folder"])
    assert out == builds("xc7") / "export"
    assert yaml.safe_load((out / "xc7_core.core").read_text())["description"].endswith(", ".join(CLASSES))
    assert json.loads((out / "xc7_core_interface.json").read_text())["classes"] == CLASSES


@pytest.mark.parametrize(
    ("family", "suffix", "line"),
    [
        ("ecp5", "lpf", 'FREQUENCY PORT "clk" 40.000 MHZ;'),
        ("ice40", "pcf", "set_frequency clk 40.000"),
        ("xcup", "xdc", "create_clock -name clk -period 25.000 [get_ports clk]"),
    ],
)
def test_each_family_gets_its_own_tool_s_files(family, suffix, line, builds, out):
    files = export(builds(family), out)["files"]
    assert sorted(files) == sorted(path.name for path in out.iterdir())
    assert line in (out / f"{family}_core.{suffix}").read_text().splitlines()
    assert (f"{family}_core_vivado.tcl" in files) == (family == "xcup")


_MOCK_VIVADO = """
proc unknown {args} { puts $args }
proc get_parts {quiet pattern} {
  lsearch -all -inline {xc7a100tcsg324-1 xc7a100tcsg324-2 xczu7ev-ffvc1156-1-e xczu7ev-ffvc1156-2-e} $pattern
}
proc read_verilog {files} { close [open [lindex $files 0]] }
proc read_xdc {flag mode files} { close [open [lindex $files 0]] }
proc get_property {args} { return 0.5 }
source [lindex [glob */*_vivado.tcl] 0]
"""


@pytest.mark.skipif(not shutil.which("tclsh"), reason="tclsh is not on PATH")
@pytest.mark.parametrize(
    ("family", "arguments", "expected"),
    [
        ("xc7", [], "-part xc7a100tcsg324-1 "),
        ("xcup", [], "-part xczu7ev-ffvc1156-2-e "),
        ("portable", ["xc7a100tcsg324-2"], "-part xc7a100tcsg324-2 "),
        ("portable", [], "name a part"),
    ],
)
def test_the_vivado_script_is_tcl_that_finds_its_part_and_files(family, arguments, expected, builds, out):
    export(builds(family), out)
    (out.parent / "mock.tcl").write_text(_MOCK_VIVADO)
    done = run("tclsh", "mock.tcl", *arguments, folder=out.parent)
    assert expected in done.stdout
    assert (done.returncode == 0) == expected.startswith("-part")


def test_bad_input(builds, tmp_path):
    with pytest.raises(InputError, match="not a build folder"):
        export(tmp_path)
    with pytest.raises(InputError, match="give 1 to"):
        export(builds("portable"), frames=0)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        export(builds("portable"), tmp_path / "file")
