PYTHON ?= python3
VENV ?= .venv
PYTEST = $(VENV)/bin/python -m pytest -q -n 2 --dist worksteal

# Installs skip compiling to bytecode, so let the first import do it. Later ones are 3 times faster.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint

demo: $(VENV)/.demo
	$(VENV)/bin/python -m pczoo.demo demo-output

test: $(VENV)/.test
	$(PYTEST)

quick: $(VENV)/.test
	$(PYTEST) -m "not slow"

# mypy and import-linter read the package as it is installed, with models/ and inference/ inside.
lint: $(VENV)/.test
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -Rp pczoo benchmarks pyproject.toml build/lint
	cp -Rp models inference build/lint/pczoo
	cd build/lint && $(abspath $(VENV))/bin/mypy --cache-dir ../../.mypy_cache
	cd build/lint && $(abspath $(VENV))/bin/lint-imports --no-cache

# One stamp for each extra that has been installed.
$(VENV)/.demo $(VENV)/.test: $(VENV)/.%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
