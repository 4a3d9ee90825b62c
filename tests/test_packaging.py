"""The package as users get it: from a wheel or a git URL, outside the checkout."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import iqflow
from tests.compat.stored import SAMPLES, stored_build

ROOT = Path(__file__).parents[1]
PACKAGES = ("iqflow", "model", "quant", "hw", "boards", "sim")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def source(tmp_path):
    source = tmp_path / "the source"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    return source


def wheel_of(source):
    call(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", source.parent, source)
    (wheel,) = source.parent.glob("*.whl")
    return wheel


def git_url_of(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in ["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "all"]:
        call(*git, *step)
    return f"git+{source.as_uri()}"


def environment_beside_ours(folder):
    """It borrows our torch and the rest. Python reads no .pth file there, so the checkout stays unseen."""
    venv.create(folder, symlinks=True)
    (own,) = folder.glob("lib/*/site-packages")
    borrowed = [entry for entry in sys.path if entry.endswith("-packages")]
    (own / "borrowed.pth").write_text("\n".join(borrowed))
    return folder / "bin"


def test_the_wheel_has_every_file_under_one_name(source):
    files = [path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()]
    packed = {name for name in zipfile.ZipFile(wheel_of(source)).namelist() if ".dist-info/" not in name}
    assert packed == {("" if path.parts[0] == "iqflow" else "iqflow/") + path.as_posix() for path in files}


def test_all_that_is_imported_is_a_declared_dependency():
    def canonical(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared, providers = set(map(canonical, project["dependencies"])), packages_distributions()
    optional = {
        "zeromq.py": {"zmq"},
        "litex_cores.py": {"litex", "migen"},
        "gnuradio_blocks.py": {"gnuradio", "pmt"},
    }
    imported = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            imported |= {alias.name for alias in node.names} if isinstance(node, ast.Import) else set()
            imported |= {node.module} if isinstance(node, ast.ImportFrom) else set()
        imported = {name for name in imported if name.partition(".")[0] not in optional.get(path.name, ())}
    outside = {name.partition(".")[0] for name in imported} - {"iqflow", *sys.stdlib_module_names}
    outside -= {"compression" if sys.version_info < (3, 14) else "backports"}  # Other versions' zstd.
    assert {
        name for name in outside if not declared & set(map(canonical, providers.get(name, [name])))
    } == set()


def test_another_process_and_folder_give_the_same_verilog(tmp_path):
    iqflow.build(SAMPLES / "build/model.onnx", tmp_path / "here")
    shutil.copy(SAMPLES / "build/model.onnx", tmp_path / "renamed.onnx")
    env = {**os.environ, "PYTHONHASHSEED": "1", "LC_ALL": "C", "TZ": "Asia/Tokyo"}
    call(sys.executable, "-m", "iqflow", "build", "renamed.onnx", "-o", "there", cwd=tmp_path, env=env)
    for name in "iqflow_top.v", "build.json", "stages.bin":
        assert (tmp_path / "there" / name).read_bytes() == (tmp_path / "here" / name).read_bytes()


@pytest.fixture(scope="module")
def checkouts_verilog(tmp_path_factory):
    iqflow.build("default", folder := tmp_path_factory.mktemp("checkout"))
    return (folder / "iqflow_top.v").read_bytes()


@pytest.mark.full
@pytest.mark.parametrize("origin", [wheel_of, git_url_of])
def test_an_installed_copy_runs_the_whole_flow(origin, source, checkouts_verilog, tmp_path):
    scripts, home = environment_beside_ours(tmp_path / "an environment"), tmp_path / "my work"
    env = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV"))
    }
    env["PATH"] = env["PATH"].replace(sysconfig.get_path("scripts"), str(scripts))
    home.mkdir()
    python, options = scripts / "python", {"cwd": home, "env": env}
    offline = "--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"
    call(python, "-m", "pip", "install", *offline, origin(source), **options)
    shutil.rmtree(source)

    where = call(python, "-c", "import iqflow.hw; print(iqflow.hw.__file__)", **options).stdout
    assert Path(where).is_relative_to(scripts.parent)
    result = json.loads(call(scripts / "iqflow", "run", "-o", "the output", "--json", **options).stdout)
    assert (result["sim"]["mismatches"], result["accuracy"] > 0.9) == (0, True)
    assert "Bit-exact" in (home / result["report"]).read_text()
    assert (home / "the output/iqflow_top.v").read_bytes() == checkouts_verilog


@pytest.mark.full
def test_verilator_is_installed_and_works_in_folders_with_spaces(tmp_path):
    if shutil.which("verilator"):
        pytest.skip("the Verilator on PATH would be used")
    (scratch := tmp_path / "a scratch folder").mkdir()
    env = {**os.environ, "IQFLOW_CACHE": str(tmp_path / "a cache"), "TMPDIR": str(scratch)}
    done = call(sys.executable, "-m", "iqflow", "sim", stored_build(tmp_path / "my work"), env=env)
    assert "100 of 100 frames bit-exact" in done.stdout
    shutil.rmtree(tmp_path / "a cache")
