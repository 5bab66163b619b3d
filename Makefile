PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# uv installs in seconds what takes pip minutes. Without bytecode, every import is twice as slow.
INSTALL = $(BIN)/uv pip install --quiet --native-tls --compile-bytecode --python $(BIN)/python \
	--constraint deploy/constraints.txt

.PHONY: demo test faults lint docs reference constraints

demo: $(VENV)/.installed
	$(BIN)/prevops demo

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

# The fault harness at length. Another SEED gives other faults.
faults: $(VENV)/.installed-dev
	PREVOPS_FAULT_ROUNDS=200 PREVOPS_FAULT_SEED=$(or $(SEED),0) $(BIN)/pytest -s tests/faults

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

reference: $(VENV)/.installed-dev
	$(BIN)/python docs/reference/generate.py

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit("prevops needs Python 3.11 or later: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.installed: pyproject.toml deploy/constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml deploy/constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	@touch $@ $(VENV)/.installed

constraints: | $(BIN)/uv
	echo "# The versions that the tests pass with. To renew: make constraints" > deploy/constraints.txt
	$(BIN)/uv pip compile --quiet --native-tls --universal --python-version 3.11 --extra dev \
		--no-header --no-annotate pyproject.toml >> deploy/constraints.txt
