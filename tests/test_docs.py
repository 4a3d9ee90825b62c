"""The commands in the fenced blocks of the README and the manual. Synopses and output go in `text` blocks."""

import ast
import inspect
import re
import shlex
from itertools import groupby, takewhile
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

import iqflow
from iqflow.boards.catalog import shipped_boards
from iqflow.cli import main, make_parser
from iqflow.model.catalog import shipped_names
from tests.compat.stored import stored_build

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE_IDS = [page.name for page in PAGES]

SHELLS = ("", "sh", "bash", "shell", "console")
INPUTS = (
    "model",
    "folder",
    "file",
    "source",
    "data",
    "input",
    "config",
    "board",
    "float_model",
    "start_from",
    "weights",
)
QUICK = ("classify", "data_info", "doctor", "explain", "export", "list_boards", "report")
NEED_A_BOARD = ("program", "listen", "emulate")  # The last waits for a host for ever.
SHORTENED = {"search": ["--trials", "1", "--epochs", "1"]}  # It takes as long as it is given.


def blocks(text, languages):
    return [
        each.content for each in MarkdownIt().parse(text) if each.type == "fence" and each.info in languages
    ]


def commands_in(text):
    """The arguments of each call of iqflow, also within pipelines."""
    for block in blocks(text, SHELLS):
        lines = block.replace("\\\n", " ").splitlines()
        for line in [line[2:] for line in lines if line.startswith("$ ")] or lines:
            if re.search(r"iqflow |\./run\b", line):
                yield from _calls(line)


def _calls(line):
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    for _, part in groupby(words, lambda word: word in ("|", "&&", ";", "&")):
        unredirected = takewhile(lambda word: word not in (">", ">>", "<"), part)
        match [word for word in unredirected if not re.match(r"[A-Z_]+=", word)]:
            case ["./run", *arguments]:
                yield ["run", *arguments]
            case ["iqflow" | ".venv/bin/iqflow", *arguments] | [_, "-m", "iqflow", *arguments]:
                yield arguments


def parsed(command):
    """None for a command that only shows help or the version."""
    try:
        return vars(make_parser().parse_args(command))
    except SystemExit as stop:
        if stop.code:
            pytest.fail(f"iqflow {shlex.join(command)} does not parse")
    return None


def ports_of(arguments):
    return {arguments.get(name, "golden") for name in ("on", "port")}


def can_run(arguments):
    if arguments["function"] in NEED_A_BOARD or ports_of(arguments) - {"golden", "rtl", "shell"}:
        return False
    named = [arguments[name] for name in INPUTS if name in arguments]
    return all(Path(each).exists() or each in (*shipped_names(), *shipped_boards()) for each in named)


def is_quick(arguments):
    return arguments["function"] in QUICK and ports_of(arguments) == {"golden"}


def lay_out_what_pages_take_for_granted(text):
    """The folder that `iqflow run` leaves, some capture, and the page's own recipe."""
    stored_build(Path("out"))
    tone = 127.5 + 60 * np.exp(0.3j * np.arange(4096)).view(float)
    Path("capture.cu8").write_bytes(tone.astype(np.uint8).tobytes())
    recipes = [block for block in blocks(text, ["toml"]) if re.search(r"\[(network|training)]", block)]
    for recipe in sorted(recipes, key=lambda block: "format =" not in block)[:1]:  # A whole one, if any.
        for name in re.findall(r"--config (\w+\.toml)", text):
            Path(name).write_text(recipe)


def test_commands_are_found_however_they_are_shown():
    text = """
```sh
rtl_sdr - | iqflow classify out - --json > "a b.json"  # iqflow comment
IQFLOW_CACHE=c ./run --board \\
  ulx3s && .venv/bin/iqflow doctor
pip install iqflow --upgrade
```
```console
$ iqflow --version
iqflow 0.1.0
```
```text
iqflow sim DIR [--frames N]
```"""
    found = [" ".join(command) for command in commands_in(text)]
    assert found == ["classify out - --json", "run --board ulx3s", "doctor", "--version"]


@pytest.mark.parametrize("page", PAGES, ids=PAGE_IDS)
def test_every_command_parses(page):
    for arguments in filter(None, map(parsed, commands_in(page.read_text()))):
        function = getattr(iqflow, arguments.pop("function"))
        inspect.signature(function).bind(**dict.fromkeys(arguments.keys() - {"json", "verbose"}, ""))


@pytest.mark.parametrize("page", PAGES, ids=PAGE_IDS)
def test_what_python_examples_import_exists(page):
    for block in blocks(page.read_text(), ["python"]):
        imports = [node for node in ast.parse(block).body if isinstance(node, ast.Import | ast.ImportFrom)]
        exec(compile(ast.Module(imports, []), page.name, "exec"), {})
        assert set(re.findall(r"(?<![\w.])iqflow\.(\w+)\(", block)) <= set(iqflow.__all__)


@pytest.mark.parametrize("tier", ["quick", pytest.param("full", marks=pytest.mark.full)])
@pytest.mark.parametrize("page", PAGES, ids=PAGE_IDS)
def test_its_commands_run_in_order(page, tier, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lay_out_what_pages_take_for_granted(text := page.read_text())
    ran = []
    for command in commands_in(text):
        if (arguments := parsed(command)) and can_run(arguments) and (tier == "full" or is_quick(arguments)):
            assert main([*command, *SHORTENED.get(arguments["function"], [])]) == 0, shlex.join(command)
            ran.append(command)
    if not ran:
        pytest.skip(f"it shows no {tier} command that needs neither a board nor the reader's own files")
