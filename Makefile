PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# The extras are some 200 packages, which take pip minutes and uv seconds.
UV := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal
# These start programs, servers or a browser for nearly every test, or try hundreds of cases.
SLOW_TESTS := cli docs/test_manual.py faults operations web \
	analysis/fleet importers/storing/test_storing.py importers/test_streaming.py \
	$(addprefix recorder/,attach frameworks test_crashes.py test_faults.py test_system_calls.py) \
	$(addprefix recorder/workspace/,test_private_copy.py test_beyond_the_snapshots.py) records/test_growth.py \
	$(addprefix replay/experiments/,diagnose judge test_blame.py test_spending.py test_verify.py) \
	$(addprefix replay/fork/,test_caps.py test_edits.py test_secrets_in_files.py test_system_calls.py) \
	replay/containment replay/player/test_order.py

.PHONY: demo test check lint docs viewer benchmark viewer-benchmark accuracy suspect-accuracy context-accuracy against-accuracy blame-accuracy slip-accuracy secret-accuracy

demo: $(VENV)/.installed
	@$(BIN)/timemachine demo

test: $(VENV)/.installed-test-frameworks $(VENV)/.quick-start
	$(PYTEST) $(ARGS)

check: lint $(VENV)/.installed-test $(VENV)/.quick-start
	$(PYTEST) --quiet $(addprefix --ignore tests/,$(SLOW_TESTS)) $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/python docs/generate.py

viewer: $(VENV)/.installed viewer/node_modules/.installed
	$(BIN)/python -m context_time_machine.web.app | npm --prefix viewer run --silent types
	npm --prefix viewer run --silent lint
	npm --prefix viewer run --silent build

benchmark: $(VENV)/.installed
	$(BIN)/python benchmarks/every_figure.py $(ARGS)

viewer-benchmark: $(VENV)/.installed-test
	$(BIN)/python benchmarks/viewer_at_size.py $(ARGS)

accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/facts_and_divergence.py $(ARGS)

suspect-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/labelled_failures.py $(ARGS)

context-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/context_faults.py $(ARGS)

against-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/good_runs.py $(ARGS)

blame-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/planted_causes.py $(ARGS)

slip-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/planted_slips.py $(ARGS)

secret-accuracy: $(VENV)/.installed
	$(BIN)/python benchmarks/secret_masks.py

viewer/node_modules/.installed: viewer/package-lock.json
	npm --prefix viewer ci --silent
	@touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(PIP) --editable .
	@touch $@

$(VENV)/.quick-start: tests/support/quick_start.pth | $(BIN)/python
	cp $< $(VENV)/lib/python3*/site-packages
	@touch $@

$(BIN)/uv: | $(BIN)/python
	$(PIP) 'uv>=0.11'

$(VENV)/.installed-%: pyproject.toml | $(BIN)/uv
	$(UV) --editable '.[$*]'
	@touch $@ $(VENV)/.installed
