PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint pins

demo: .venv/demo-installed
	$(BIN)/nearwise demo

test: .venv/dev-installed
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint protos

# Needs uv. Keeps the versions already pinned where they still fit.
pins:
	uv pip compile --quiet --universal --all-extras --no-annotate --no-header \
		--python-version $(PYTHON_VERSION) pyproject.toml --output-file constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip would compile bytecode on one core, and for the libraries' own tests too.
.venv/demo-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --no-compile --editable '.[geo]'
	$(BIN)/python -m compileall -q -j 0 -x /tests/ .venv/lib
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[geo,postgres,dask,dev]'
	touch $@ .venv/demo-installed
