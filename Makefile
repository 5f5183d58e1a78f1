PYTHON ?= python3
VENV ?= .venv

# Installs skip compiling to bytecode, so let the first import do it. Later ones are 3 times faster.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint

demo: $(VENV)/.demo
	$(VENV)/bin/python -m pczoo.demo demo-output

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest -q -n 2 --dist worksteal

lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# One stamp for each extra that has been installed.
$(VENV)/.demo $(VENV)/.test: $(VENV)/.%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
