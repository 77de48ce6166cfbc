PYTHON ?= python3
BIN := .venv/bin
# The release that `make test` runs on. `make demo TORCH=torch` takes the newest instead.
TORCH ?= torch==2.13.0
NEWEST_PYTHON ?= python3.14

.PHONY: demo test test-newest

demo: .venv/installed
	$(BIN)/pipeline demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2

# What a new user gets today: nothing is pinned. Only this environment has torchvision and timm.
test-newest:
	$(NEWEST_PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install --quiet --no-compile --editable '.[dev,hf,ray,timm]'
	.venv-newest/bin/pytest -n 2

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

# mmaction2 needs decord, which is built for x86-64 only. Elsewhere its parity tests skip.
# It also overwrites the headless OpenCV with one that needs libGL, so that is installed again.
.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,hf,ray]'
ifeq ($(shell uname -m),x86_64)
	$(BIN)/pip install --quiet --editable '.[mmaction]'
	$(BIN)/pip install --quiet --force-reinstall --no-deps opencv-python-headless
endif
	touch $@
