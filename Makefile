# Everything is installed into .venv, at the versions in constraints.txt.

PYTHON ?= python3
# One more than the cores, since tests also wait.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt
PINS := pyproject.toml constraints.txt $(BIN)/uv

# Without cached bytecode, each process that a test starts would spend seconds on its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench constraints chaos

run: .venv/for-run
ifdef JOB
	@$(BIN)/watchbill run "$(JOB)"
else
	@examples/first-run/run.sh $(BIN)
endif

test: .venv/for-test
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

chaos: .venv/for-test
	$(BIN)/python -m tests.chaos --kills $(or $(KILLS),1000) --seed $(or $(SEED),1)

lint: .venv/for-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/for-bench
	$(BIN)/python -m benchmarks
	.ci/install-temporal
	$(BIN)/python -m benchmarks.fleet

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group test --group lint --group bench \
		--universal --python-version 3.11 --no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Watchbill needs Python 3.11 or later. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)")'
	@echo 'Creating .venv'
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/for-run: $(PINS)
	@echo 'Installing Watchbill'
	@$(INSTALL) --compile-bytecode --editable '.[local,documents]'
	@touch $@

.venv/for-test: $(PINS)
	$(INSTALL) --editable '.[local,documents,postgres]' --group test
	@touch $@

.venv/for-lint: $(PINS)
	$(INSTALL) --editable . --all-extras --requirements pyproject.toml --group lint
	@touch $@

.venv/for-bench: $(PINS)
	$(INSTALL) --editable '.[postgres,temporal]' --group test --group bench
	@touch $@
