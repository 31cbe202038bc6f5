PYTHON ?= python3
DATA ?= ../shared/data
WORK ?= build/work
BIN := .venv/bin
# The build of torch: cpu, cu126 or cu130. The last needs driver 580 and compute capability 7.5.
TORCH ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2> /dev/null | \
	awk -F ', ' '$$1 + 0 > 0 { n++; old += $$1 + 0 < 580 || $$2 + 0 < 7.5 } END { print !n ? "cpu" : old ? "cu126" : "cu130" }')
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)

.PHONY: install demo test test-slow test-system lint models figures benchmark

install: .venv/.installed

.venv/.installed: setup.cfg constraints.txt
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit( \
		"braingrade needs Python 3.11 to 3.13, not %d.%d. Name another: make PYTHON=python3.12" % sys.version_info[:2])'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --no-deps --retries 1 --timeout 20 --index-url $(TORCH_INDEX) torch
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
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
	$(BIN)/python -m benchmarks.held_out_changes $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.other_scanner $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.stability $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.quality_gate $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_errors $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_change $(DATA) $(WORK)

benchmark: install
	$(BIN)/python -m benchmarks.speed $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.scaling $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.features $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_speed $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.device --device cpu
