PYTHON ?= python3
DATA ?= ../shared/data
WORK ?= build/work
BIN := .venv/bin

.PHONY: install demo test test-slow test-system lint models figures benchmark

install: .venv/.installed

.venv/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/braingrade-demo demo/simulated
	$(BIN)/braingrade demo/simulated demo/derivatives participant
	$(BIN)/braingrade demo/simulated demo/derivatives group

test: lint
	$(BIN)/pytest

test-slow: install
	$(BIN)/pytest -m slow

test-system: install
	$(BIN)/pytest -m system

boutiques.json: bids_app/parser.py bids_app/boutiques.py braingrade/__init__.py | install
	$(BIN)/python -m bids_app.boutiques > $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

models: install
	$(BIN)/python -m recipes.segmenter $(DATA) $(WORK)
	$(BIN)/python -m recipes.lifespan $(DATA) $(WORK)
	$(BIN)/python -m recipes.oasis1grading $(DATA) $(WORK)
	$(BIN)/python -m recipes.oasis1patchnet $(DATA) $(WORK)

figures: install
	$(BIN)/python -m benchmarks.segmenter_accuracy $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.segmenter_response $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.lifespan_evidence $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.grading_accuracy $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.other_scanner $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.stability $(DATA) $(WORK)

benchmark: install
	$(BIN)/python -m benchmarks.speed $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.scaling $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.device --device cpu
