import re

import nbformat
import pytest

import iqflow
from tests.notebook_runs import NOTEBOOKS, executed

QUICK = "05_classify_a_real_capture"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def pictures(notebook):
    shown = [output.get("data", {}) for cell in code_cells(notebook) for output in cell.outputs]
    return sum(("image/png" in data) + data.get("text/html", "").count("<img") for data in shown)


@pytest.mark.parametrize(
    "path",
    [pytest.param(path, id=path.stem, marks=[pytest.mark.full] * (path.stem != QUICK)) for path in NOTEBOOKS],
)
def test_it_runs_and_draws_what_is_stored(path):
    assert pictures(executed(path)) == pictures(nbformat.read(path, 4)) > 0


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_stored_as_run_and_keeps_to_the_public_names(path):
    cells = code_cells(nbformat.read(path, 4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not re.search(r"[ \"'(]/(home|root|tmp|work|Users)/|site-packages", path.read_text())
    code = "\n".join(cell.source for cell in cells)
    assert "from iqflow" not in code
    assert set(re.findall(r"\biqflow\.(\w+)", code)) <= set(iqflow.__all__)
