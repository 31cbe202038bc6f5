PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV := .venv
DATA ?= ../shared/data
WORK ?= build/work
BIN := $(VENV)/bin
# The build of torch: cpu, cu126 or cu132. The last needs driver 580 and compute capability 7.5.
TORCH ?= $(shell nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2> /dev/null | \
	awk -F ', ' '$$1 + 0 > 0 { n++; old += $$1 + 0 < 580 || $$2 + 0 < 7.5 } END { print !n ? "cpu" : old ? "cu126" : "cu132" }')
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)
# ANTsPy has no build for a later Python, so what needs it has an environment of its own.
ANTS_PYTHON ?= python3.13
ANTS_BIN := .venv-ants/bin
# Two processes of one thread use two cores better than one of two.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install install-ants demo test test-slow test-ants test-gpu test-system lint models figures benchmark

install: $(VENV)/.installed

# pyenv would otherwise offer only the Python of .python-version.
install-ants:
	PYENV_VERSION=3.13 $(MAKE) install VENV=.venv-ants PYTHON=$(ANTS_PYTHON)

$(VENV)/.installed: setup.cfg constraints.txt .python-version
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 13) or sys.exit( \
		"braingrade needs Python 3.13 or later, not %d.%d. Name another: make PYTHON=python3.14" % sys.version_info[:2])'
	$(BIN)/python -c 'import pip, sys; assert sys.version_info >= (3, 13)' 2> /dev/null \
		|| $(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --constraint constraints.txt --no-deps --retries 1 --timeout 20 --index-url $(TORCH_INDEX) torch \
		|| $(if $(filter cpu cu132,$(TORCH)),echo "That index gave no torch. Taking PyPI's: on Linux cu132 and 3 GB.",false)
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/braingrade-demo demo/simulated
	$(BIN)/braingrade demo/simulated demo/derivatives participant
	$(BIN)/braingrade demo/simulated demo/derivatives group

test: lint
	$(PYTEST)

test-slow: install
	$(PYTEST) -m 'slow and not ants'

test-ants: install-ants
	$(ANTS_BIN)/pytest -m ants

test-gpu: install
	$(BIN)/pytest -m gpu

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

figures: install install-ants
	$(BIN)/python -m benchmarks.segmenter_accuracy $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.segmenter_response $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.lifespan_evidence $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.grading_accuracy $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.held_out_changes $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.other_scanner $(DATA) $(WORK)
	$(ANTS_BIN)/python -m benchmarks.stability $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.quality_gate $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_errors $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_change $(DATA) $(WORK)

benchmark: install install-ants
	$(ANTS_BIN)/python -m benchmarks.speed $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.scaling $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.features $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.group_speed $(DATA) $(WORK)
	$(BIN)/python -m benchmarks.device --device cpu
