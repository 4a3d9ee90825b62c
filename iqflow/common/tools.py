"""Finding and running the outside programs: Verilator, Yosys and nextpnr."""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs
from filelock import FileLock

from iqflow.common.errors import ToolError
from iqflow.common.files import write_bytes
from iqflow.common.progress import log

OLDEST_VERILATOR = (5, 36)  # What cocotb 2 supports.
WATCH_SECONDS = 5
_FULL_BYTES = 1 << 20
_VERILATOR_SPEC = "verilator >=5.036,<6"


def cache_folder() -> Path:
    """Where tools and compiled simulators are kept. All of it can be deleted at any time."""
    folder = Path(os.environ.get("IQFLOW_CACHE") or platformdirs.user_cache_path("iqflow")).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ToolError(f"cannot use {folder}: {error.strerror}; set IQFLOW_CACHE to another") from error
    return folder


def run_tool(
    command: Sequence[str | Path],
    folder: Path,
    log_name: str,
    env: Mapping[str, str] | None = None,
    watch: Callable[[bytes], None] | None = None,
) -> None:
    """Runs `command` in `folder` with its output in a log there, whose end is quoted on failure.

    `watch` gets the log every `WATCH_SECONDS`, and ends the program by raising.
    """
    program = Path(command[0]).name
    with (folder / log_name).open("wb") as output:
        try:
            process = subprocess.Popen(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        except OSError as error:
            raise ToolError(f"cannot run {program}: {error.strerror}; check that it is installed") from error
    try:
        while process.returncode is None:
            try:
                process.wait(WATCH_SECONDS if watch else None)
            except subprocess.TimeoutExpired:
                assert watch
                watch((folder / log_name).read_bytes())
    finally:
        process.kill()
        process.wait()
    if status := process.returncode:
        lines = (folder / log_name).read_text(errors="replace").splitlines()
        telling = [line for line in lines if "error" in line.lower()][:8] or lines[-8:]
        if shutil.disk_usage(folder).free < _FULL_BYTES:  # Then the log may not say so.
            telling.append(f"the disk of {folder.parent} is full; free space there")
        raise ToolError("\n  ".join([f"{program} failed with status {status}:", *telling]))


def find_synthesis_tool(name: str) -> Path:
    """The native program if PATH has one, as it is faster, or else its YoWASP build."""
    scripts = sysconfig.get_path("scripts")
    found = (
        shutil.which(name) or shutil.which(f"yowasp-{name}", path=scripts) or shutil.which(f"yowasp-{name}")
    )
    if not found:
        raise ToolError(f"{name} was not found; put it on PATH or run `pip install yowasp-{name}`")
    return Path(found)


def find_libpython() -> str | None:
    """Python's shared library, which cocotb loads into the simulator."""
    from find_libpython import find_libpython

    return os.environ.get("LIBPYTHON_LOC") or find_libpython()


@dataclass(frozen=True)
class Verilator:
    program: Path
    version: str
    env: dict[str, str]  # In which make and the C++ compiler are found.


@cache
def find_verilator() -> Verilator:
    """A recent Verilator from PATH, or else conda-forge's, installed into the cache on first use."""
    if found := installed_verilator():
        return found
    prefix = cache_folder() / "verilator"
    with FileLock(f"{prefix}.lock"):
        if not (prefix / "installed").exists():
            _install_verilator(prefix)
    if not (found := installed_verilator()):
        raise ToolError(f"the Verilator in {prefix} does not run; delete that folder and try again")
    return found


def installed_verilator() -> Verilator | None:
    on_path = shutil.which("verilator")
    if on_path and (found := _usable(Path(on_path), dict(os.environ))):
        return found
    prefix = cache_folder() / "verilator"
    if not (prefix / "installed").exists():
        return None
    # Last on PATH, because the prefix holds a Python of its own.
    env = {**os.environ, "PATH": os.pathsep.join([os.environ.get("PATH", ""), str(prefix / "bin")])}
    env.pop("VERILATOR_ROOT", None)
    # Verilator's launcher hands this path to a shell unquoted, and a cache's may hold spaces.
    env["VERILATOR_BIN"] = shlex.quote(str(prefix / "bin" / "verilator_bin"))
    return _usable(prefix / "bin" / "verilator", env)


def _usable(program: Path, env: dict[str, str]) -> Verilator | None:
    try:
        banner = subprocess.run([program, "--version"], env=env, capture_output=True, text=True).stdout
    except OSError:
        return None
    version = re.match(r"Verilator (\d+)\.(\d+)", banner)
    if version and (int(version[1]), int(version[2])) >= OLDEST_VERILATOR:
        return Verilator(program, banner.strip(), env)
    return None


def _install_verilator(prefix: Path) -> None:
    by_hand = "put Verilator {}.{:03} or newer on PATH".format(*OLDEST_VERILATOR)
    if os.environ.get("IQFLOW_NO_INSTALL"):
        raise ToolError(f"no recent Verilator was found; {by_hand}, or unset IQFLOW_NO_INSTALL")
    log.warning(
        "installing Verilator from conda-forge into %s (250 MB, once; IQFLOW_NO_INSTALL=1 forbids this)",
        prefix,
    )
    from rattler import VirtualPackage, install, solve

    async def fetch() -> None:
        records = await solve(["conda-forge"], [_VERILATOR_SPEC], virtual_packages=VirtualPackage.detect())
        await install(records, prefix, show_progress=False)

    try:
        with ThreadPoolExecutor(1) as thread:  # Jupyter's own event loop occupies this one.
            thread.submit(asyncio.run, fetch()).result()
    except Exception as error:  # rattler's errors have no common base.
        raise ToolError(f"cannot install Verilator ({error}); check the network, or {by_hand}") from error
    for specs in prefix.glob("lib/gcc/*/*/specs"):  # There, too, the prefix stands unquoted.
        write_bytes(specs, specs.read_bytes().replace(bytes(prefix), bytes(prefix).replace(b" ", rb"\ ")))
    (prefix / "installed").touch()
