# Each target sets up what it needs in .venv. `make test PYTHON=python3.15 VENV=.venv315` uses
# another Python, and ARGS go to pytest. On Windows, make.bat has `demo` and `test`.
VENV ?= .venv
BIN = $(VENV)/bin
# Two test workers fill two cores already, and idle BLAS threads spin.
PYTEST = OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n 2

.PHONY: demo test lint coverage api installs ports plain dev

demo: plain
	$(BIN)/python examples/demo.py

test: dev
	$(PYTEST) $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

coverage: dev
	$(PYTEST) --cov $(ARGS)

# The API reference, from the docstrings.
api: dev
	$(BIN)/pdoc -t docs/pdoc -o build/api tinynet tinynet.testing.strategies

# A wheel, an sdist and a git URL each train the README's net in a clean environment.
installs: plain
	.ci/installs $(BIN)/python

# The tests as on ARM Linux and on Windows, under emulation.
ports: plain
	HOST_PYTHON=$(BIN)/python .ci/emulate arm -m pytest -q $(ARGS)
	HOST_PYTHON=$(BIN)/python .ci/emulate windows -m pytest -q $(ARGS)

plain:
	@.ci/environment $(VENV)

dev:
	@.ci/environment $(VENV) dev
