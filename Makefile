PYTHON ?= python3
BIN := .venv/bin
COMMA := ,
# The release that the tests run on. `make demo TORCH=torch` takes the newest instead.
TORCH ?= torch==2.13.0

.PHONY: demo test

demo: .venv/installed
	$(BIN)/pipeline demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

# mmaction2 needs decord, which is built for x86-64 only. Elsewhere its parity tests skip.
.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,ray,s3$(if $(filter x86_64,$(shell uname -m)),$(COMMA)mmaction)]'
	touch $@
