PYTHON ?= python3
VENV ?= .venv

# cuda13 or cuda12 where there is an NVIDIA GPU, by the newest CUDA that its driver can run.
CUDA ?= $(shell nvidia-smi 2>/dev/null | sed -nE 's/.*CUDA[A-Z ]* Version: *(12|1[3-9]).*/\1/p' \
                | sed -E 's/1[3-9]/13/; s/^/cuda/')
INSTALL = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check \
          --constraint envs/constraints.txt
PINS = pyproject.toml envs/constraints.txt

.PHONY: run test docs test-rocm lint setup gpu-check gpu-wheels

run: setup
	@$(VENV)/bin/layermark run $(ARGS)

test: $(VENV)/.test
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

docs: $(VENV)/.test
	$(VENV)/bin/python -m tests.reference

DEBIAN ?= $(VENV)/debian
test-rocm: $(VENV)/.test
	$(VENV)/bin/python -m tests.miopen.debian $(DEBIAN) $(ARGS)

# With wheels from `make gpu-wheels`, the check needs no network and runs on $(PYTHON) itself.
WHEELS ?= wheels
HOST_PYTHON ?= 3.12.3
gpu-wheels:
	$(PYTHON) -m benchmarks.gpu_check.wheels download $(WHEELS) $(HOST_PYTHON)

ifneq ($(wildcard $(WHEELS)/*.whl),)
SITE = $(abspath $(VENV)/offline)
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check.wheels install $(WHEELS) '$(SITE)'
	PYTHONPATH='$(SITE)'$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m benchmarks.gpu_check $(ARGS)
else
gpu-check: $(VENV)/gpu/.ready$(CUDA)
	$(VENV)/gpu/bin/python -m benchmarks.gpu_check $(ARGS)
endif

# An environment of its own, since PyTorch pins another cuDNN and cuBLAS than we do.
# PyPI's build of PyTorch is for CUDA 13.
GPU_EXTRAS = test$(CUDA:%=,%)$(WITH_TORCH_$(CUDA))
WITH_TORCH_cuda13 = ,torch
$(VENV)/gpu/.ready$(CUDA): $(PINS)
	$(PYTHON) -m venv $(@D)
	grep -v -e ^nvidia-cublas -e ^nvidia-cudnn-cu envs/constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/constraints.txt \
	  --editable '.[$(GPU_EXTRAS)]'
	touch $@

lint: $(VENV)/.test
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/snakemake --lint

setup: $(VENV)/.run$(CUDA)

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	  "Layermark needs Python 3.11 or newer: name one, as in make run PYTHON=python3.12")'
	@$(PYTHON) -m venv $(VENV)

$(VENV)/.run$(CUDA): $(PINS) | $(VENV)/bin/pip
	@echo "Installing Layermark$(CUDA:%= and its % libraries) into $(VENV), which takes a minute or two."
	@$(INSTALL) --editable '.[onnxruntime$(CUDA:%=,%)]'
	@touch $@

$(VENV)/.test: $(VENV)/.run$(CUDA)
	$(INSTALL) --editable '.[test]'
	touch $@
