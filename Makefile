PYTHON ?= python3
BIN := .venv/bin
TESTS ?= --numprocesses 2 --dist loadfile
export WANDB_MODE ?= offline
export WANDB_ERROR_REPORTING ?= false

.PHONY: install demo test test-lowest lint docs

# Compiling every module ahead would double the time to install.
PIP = $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

install: .venv/installed

$(BIN)/advisor: pyproject.toml constraints.txt
	@echo "Setting up .venv; this takes a minute or two."
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed: $(BIN)/advisor
	@echo "Adding the development tools."
	$(PIP) --editable ".[dev]"
	touch $@

demo: $(BIN)/advisor
	$(BIN)/advisor demo

test: install
	$(BIN)/pytest $(TESTS)

# The tests on the lowest versions that pyproject.toml allows. EXCEPT=torch leaves a package unpinned.
test-lowest:
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python .ci/lowest.py $(EXCEPT) > .venv-lowest/constraints.txt
	.venv-lowest/bin/python -m pip install --quiet --constraint .venv-lowest/constraints.txt --prefer-binary --editable ".[test]"
	.venv-lowest/bin/pytest $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The manual as a site, in site/. A broken link or an unknown name in the API reference fails it.
docs: install
	$(BIN)/zensical build --strict
