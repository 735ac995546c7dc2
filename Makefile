VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif

.PHONY: demo test quick lint schemas docs site dist clean

demo: $(VENV)/.product
	$(BIN)/dragon-onnx convert examples/shapes/deploy.prototxt examples/shapes/shapes.caffemodel \
		-o shapes.onnx --dynamic data=0:batch

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto

quick: $(VENV)/.dev
	$(BIN)/python -m pytest -q -n auto -m "not slow"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

schemas: $(VENV)/.dev
	$(BIN)/python scripts/compile_schemas.py

docs: $(VENV)/.product
	$(BIN)/python scripts/list_layers.py > docs/reference/layers.md
	$(BIN)/python scripts/list_commands.py > docs/reference/commands.md
	$(BIN)/python scripts/list_api.py > docs/reference/api.md

site: $(VENV)/.site
	$(BIN)/python scripts/build_site.py

dist: $(VENV)/.dev
	$(BIN)/python -m build

$(VENV)/.product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/.dev: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@

$(VENV)/.site: $(VENV)/.product
	$(BIN)/python -m pip install -q -e '.[site]'
	touch $@

clean:
	rm -rf $(VENV) .frameworks build dist site *.egg-info shapes.onnx
