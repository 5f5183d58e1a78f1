"""The README's code, the docstrings' examples and the notebooks all run."""

import doctest
import os
import re
from importlib import import_module
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import pczoo

ROOT = Path(__file__).parent.parent


def test_the_readme_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)), names
    )
    assert names["result"].best("label_nll") == "PC-sLDA"


@pytest.mark.parametrize("module", ["embedding", "heldout", "zoo"])
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(f"pczoo.{module}"))
    assert attempted > failed == 0


def test_the_api_page_names_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in [*pczoo.__all__, *pczoo.plots.__all__] if f"`{name}" not in page] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=400, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any(output["output_type"] == "execute_result" for output in outputs)
    assert not [output["text"] for output in outputs if "Warning" in output.get("text", "")]
    if folder := os.environ.get("PCZOO_KEEP_NOTEBOOKS"):
        nbformat.write(notebook, Path(folder) / path.name)
