PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test test-cloud test-servers lint docs bench lock

demo: $(READY)
	rm -rf build/demo
	$(BIN)/python examples/demo.py build/demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --quiet

test-cloud: $(READY)
	$(BIN)/pytest --cloud --numprocesses auto --maxprocesses 4 --quiet

test-servers: $(READY)
	$(BIN)/pytest --servers --numprocesses auto --maxprocesses 4 --quiet
	$(BIN)/pytest --servers --cloud --numprocesses auto --maxprocesses 4 --quiet tests/connections

bench: $(READY)
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/wide.py
	$(BIN)/python bench/mending.py
	$(BIN)/python bench/recipes.py
	$(BIN)/python bench/console.py
	$(BIN)/python bench/latency.py
	$(BIN)/python bench/fetching.py
	$(BIN)/python bench/compare.py

docs: $(READY)
	$(BIN)/python tests/docs/reference.py > docs/reference.md

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q src
	touch $@

# Pins whatever .venv holds now.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
