"""The code in the README and the docs, the docstrings' examples and the notebooks all run."""

import doctest
import inspect
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import pczoo

ROOT = Path(__file__).parent.parent
CODE = re.compile(r"```python\n(.*?)```", re.S)
PAGES = [
    path
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if CODE.search(path.read_text())
]


@pytest.mark.slow
@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_the_code_in_each_page_runs(path, reviews, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reviews.assign(author=reviews.index // 4).to_csv("reviews.csv", index=False)
    reviews[["body"]].to_csv("new.csv", index=False)
    page = ModuleType(path.stem)
    monkeypatch.setitem(sys.modules, path.stem, page)
    exec("\n".join(CODE.findall(path.read_text())), vars(page))
    if path.stem == "README":
        assert page.result.best("label_nll") == "PC-sLDA"


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    [
        "answers.embedding",
        "answers.likelihood",
        "estimator.zoo",
        "data.readers.texts",
        "models.heads.base",
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(f"pczoo.{module}"))
    assert attempted > failed == 0


def test_help_describes_every_parameter():
    public = [getattr(module, name) for module in (pczoo, pczoo.plots) for name in module.__all__]
    classes = [each for each in public if isinstance(each, type)]
    methods = [
        m
        for each in classes
        for name, m in inspect.getmembers(each, inspect.isfunction)
        if name[0] != "_" and name not in ("model", "objective")
    ]
    functions = [each for each in public + methods if inspect.isfunction(each)]
    estimators = [each for each in classes if hasattr(each, "fit")]
    missing = {
        (each.__qualname__, name)
        for each in functions + estimators
        if each.__module__.startswith("pczoo") and not each.__name__.startswith("set_")
        for name in inspect.signature(each).parameters.keys() - {"self"}
        if not re.search(rf"\b{name}\b", each.__doc__.partition("Parameters\n")[2])
    }
    assert not missing


def test_shapes_are_enforced():
    with pytest.raises(TypeError, match="scores"):
        pczoo.models.Bernoulli().log_prob_of_scores(np.zeros((3, 1)), np.zeros((2, 1)))


def test_the_api_page_names_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in [*pczoo.__all__, *pczoo.plots.__all__] if f"`{name}" not in page] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.slow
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
