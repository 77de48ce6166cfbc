PYTHON ?= python3
BIN := .venv/bin
COMMA := ,
# The release that the tests run on. `make demo TORCH=torch` takes the newest instead.
TORCH ?= torch==2.13.0

# torchvision, which timm needs, does not import beside a CPU-only torch. Its tests get their own.
VISION ?= torch==2.14.1 torchvision==0.29.1
VISION_TESTS := tests/extract/test_torchvision.py

.PHONY: demo test

demo: .venv/installed
	$(BIN)/pipeline demo

test: .venv/installed-dev .venv-vision/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2 --ignore $(VISION_TESTS)
	.venv-vision/bin/pytest $(VISION_TESTS)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet '$(TORCH)'
	$(BIN)/pip install --quiet --editable .
	touch $@

# mmaction2 needs decord, which is built for x86-64 only. Elsewhere its parity tests skip.
.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev,hf,ray,s3$(if $(filter x86_64,$(shell uname -m)),$(COMMA)mmaction)]'
	touch $@

.venv-vision/installed: pyproject.toml
	$(PYTHON) -m venv .venv-vision
	.venv-vision/bin/pip install --quiet --no-compile $(VISION) --editable '.[timm]' pytest hypothesis
	touch $@
