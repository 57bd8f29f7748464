PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := setup.py $(wildcard iree_core/hal/native/*.[ch] iree_core/hal/native/*.py)

.PHONY: demo test lint wheel clean

demo: $(VENV)/demo.stamp
	$(BIN)/python tools/demo.py

test: $(VENV)/dev.stamp
	$(BIN)/python -m pytest -q -n auto $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/dev.stamp
	$(BIN)/python -m build

clean:
	rm -rf $(VENV) $(VENV)-* build dist *.egg-info iree_core/hal/_native.*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/demo.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[compare]'
	touch $@

$(VENV)/dev.stamp: pyproject.toml $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@
