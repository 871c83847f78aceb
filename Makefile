PYTHON ?= python3
BIN := .venv/bin
PIP ?= $(BIN)/pip
MARKS = not slow

.PHONY: run test test-all test-floors lint pytest studies tables docs reference

run: .venv/installed
	@$(BIN)/tracemark run

test: lint docs pytest

test-all: MARKS =
test-all: test

# Each dependency but torch at the oldest version that pyproject.toml allows.
test-floors:
	$(PYTHON) -m venv --clear build/floors
	build/floors/bin/pip install --quiet --no-deps --constraint constraints.txt torch uv
	build/floors/bin/uv --system-certs pip install --quiet --python build/floors --resolution lowest-direct --editable '.[dev]'
	build/floors/bin/pytest -n 2 --dist worksteal -m "$(MARKS)"

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: .venv/installed
	$(BIN)/pytest -n 2 --dist worksteal -m "$(MARKS)"

studies: .venv/installed
	$(BIN)/python -m docs.studies.rerun $(NAMES)

tables: .venv/installed
	$(BIN)/python -m docs.studies.tables

docs: .venv/installed
	$(BIN)/python -m docs.tools.website

reference: .venv/installed
	$(BIN)/python -m docs.tools.reference

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
