# Each target installs its own dependencies into $(VENV). `make` lists the targets.
PYTHON ?= python3.15
VENV ?= .venv
ARGS ?=
# Server tests spend most of their time waiting, so there are more workers than cores.
TEST_WORKERS ?= 4
UNIT_TEST_WORKERS ?= 2
# For the benchmark baselines that have no Python 3.15 wheels.
BASELINE_PYTHON ?= 3.14

# Without cached bytecode, every process that a test or a benchmark starts would recompile its imports.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PACKAGES := api cli consumers evaluation models producers stream web
# Symbolic links to the packages under their installed names, as mypy and import-linter require.
LINKED := $(VENV)/linked
IN_LINKED := cd $(LINKED) && ../bin
NODE_MODULES := $(if $(shell command -v npm),$(patsubst %/package.json,%/node_modules,$(wildcard examples/package.json)))

.PHONY: help demo setup test test-unit lint format bench up down pins
.DELETE_ON_ERROR:

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1 /p' Makefile | while read target description; do printf 'make %-9s %s\n' $$target "$$description"; done

demo: $(VENV)/.project ## run the demo on synthetic data; needs no server
	@$(BIN)/thawrec demo $(ARGS)

setup: $(VENV)/.pins-dev $(VENV)/.project $(NODE_MODULES) ## install the project and its test dependencies

test: setup ## run all tests; ARGS are passed to pytest, such as ARGS=--durations=25
	$(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist worksteal $(ARGS)

test-unit: setup ## run the tests that need neither Kafka nor Redis
	$(BIN)/pytest --unit --numprocesses $(UNIT_TEST_WORKERS) --dist worksteal $(ARGS)

lint: $(VENV)/.pins-dev ## check style, types and import layers
	@mkdir -p $(LINKED)/thawrec && ln -sf $(foreach package,$(PACKAGES),"$(CURDIR)/$(package)") $(LINKED)/thawrec
	@failed=0; \
	$(BIN)/ruff check --output-format concise . || failed=1; \
	$(BIN)/ruff format --check --output-format concise . || failed=1; \
	($(IN_LINKED)/mypy --config-file "$(CURDIR)/pyproject.toml" --package thawrec) || failed=1; \
	($(IN_LINKED)/lint-imports "$(CURDIR)/pyproject.toml" --no-cache --no-logo) || failed=1; \
	exit $$failed

format: $(VENV)/.pins-dev ## sort imports and format the code
	$(BIN)/ruff check --fix-only --quiet . && $(BIN)/ruff format .

bench: $(VENV)/.pins-bench $(VENV)/.project $(VENV)/baselines/.installed ## run the benchmarks; ARGS=--help lists them
	$(BIN)/python -m benchmarks $(ARGS)

up: ## start Apache Kafka on 127.0.0.1:9092 and Redis on 127.0.0.1:6379
	@$(PYTHON) -m scripts.stack up $(ARGS)

down: ## stop what `make up` started, and keep its data
	@$(PYTHON) -m scripts.stack down $(ARGS)

pins: | $(BIN)/python ## regenerate requirements/*.txt; ARGS=--upgrade selects the latest versions
	$(PIP) install uv
	$(COMPILE) pyproject.toml --python-version 3.15 --output-file requirements/run.txt
	$(COMPILE) pyproject.toml --python-version 3.15 --output-file requirements/dev.txt --constraints requirements/run.txt --group dev --all-extras
	$(COMPILE) pyproject.toml --python-version 3.15 --output-file requirements/bench.txt --constraints requirements/dev.txt --group bench
	$(COMPILE) requirements/baselines.in --output-file requirements/baselines.txt --python-version $(BASELINE_PYTHON)

COMPILE = $(BIN)/uv pip compile --quiet --universal --no-annotate --custom-compile-command 'make pins' $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 15) and sys.exit("thawrec needs Python 3.15 or later: make PYTHON=/path/to/python3.15")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/.pins-%: requirements/%.txt | $(BIN)/python
	@echo "Installing $< into $(VENV)"
	@$(PIP) install --no-deps --requirement $<
	@touch $@

$(VENV)/.project: pyproject.toml $(VENV)/.pins-run
	@$(PIP) install --no-deps --editable .
	@touch $@

# uv uses an interpreter of that version from PATH, or downloads one.
$(VENV)/baselines/.installed: requirements/baselines.txt | $(VENV)/.pins-bench
	$(BIN)/uv venv --quiet --clear --no-project --python $(BASELINE_PYTHON) $(@D)
	$(BIN)/uv pip sync --quiet --compile-bytecode --python $(@D)/bin/python $<
	@touch $@

%/node_modules: %/package.json
	cd $* && npm install --silent --no-package-lock --no-audit --no-fund
	@touch $@
