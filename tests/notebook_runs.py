"""Executes notebooks in a scratch folder. scripts/refresh-notebooks has it store their outputs."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def executed(path):
    client = NotebookClient(nbformat.read(path, 4), timeout=3600, startup_timeout=300, record_timing=False)
    with tempfile.TemporaryDirectory() as scratch:
        return client.execute(cwd=scratch)


def store_outputs(path):
    notebook = executed(path)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # Libraries' warnings name the folders that they are installed in.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for each in map(Path, sys.argv[1:] or NOTEBOOKS):
        store_outputs(each)
