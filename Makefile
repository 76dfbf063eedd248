# Each target makes the environment that it needs. Only Python 3.11 or newer is required.
PYTHON ?= python3
DEV := .venv/bin
QUICK := .venv-quick/bin
BASE := .venv-demo/bin
LOWEST := .venv-lowest/bin
# tritonclient caps ml-dtypes, so Triton has an environment of its own. It runs only on Linux.
TRITON := .venv-triton/bin
export SAVEDFLOW_TEST_TRITON ?= $(abspath $(TRITON))
# All but torch, whose exporter needs newer libraries than the oldest TensorFlow allows.
EXTRAS := tensorflow,tf-keras,s3,gcs,azure,dask,images,onnx
# Only the standard library differs between systems, and leaving out the rest is much quicker.
FOR_PLATFORM := -p savedflow --config-file= --no-site-packages --ignore-missing-imports \
	--cache-dir /dev/null --platform
PIN := $(DEV)/uv pip compile -q pyproject.toml --universal --python-version 3.11 --no-header \
	--no-annotate
DEV_EXTRAS := $(EXTRAS),torch
export MODEL
# Where pip is given a CPU build of PyTorch, uv takes it too, in place of several GB of CUDA.
ifdef PIP_FIND_LINKS
export UV_FIND_LINKS ?= $(PIP_FIND_LINKS)
endif
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test test-lowest test-triton lint docs bench constraints

demo: $(BASE)/.installed
	@$(BASE)/python examples/demo.py

quick: $(QUICK)/.installed
	$(call linters,$(QUICK))
	PATH="$(abspath $(QUICK)):$$PATH" python -m pytest -q -n 2 -m 'not slow' \
		--ignore-glob='*_tf.py' --ignore-glob='*_torch.py' \
		--ignore-glob='*_s3.py' --ignore-glob='*_slow.py' $(ARGS)

test: $(DEV)/.installed
	PATH="$(abspath $(DEV)):$$PATH" python -m pytest -q -n 2 $(if $(CI),--durations=40) $(ARGS)

test-lowest: $(LOWEST)/.installed
	PATH="$(abspath $(LOWEST)):$$PATH" python -m pytest -q -p no:cacheprovider tests/test_versions_tf.py $(ARGS)

test-triton: $(QUICK)/.installed $(TRITON)/.installed
	PATH="$(abspath $(QUICK)):$$PATH" python -m pytest -q tests/releases/servers/test_triton_slow.py $(ARGS)

lint: $(DEV)/.installed
	$(call linters,$(DEV))

docs: $(DEV)/.installed
	$(DEV)/mkdocs build --strict

bench: $(DEV)/.installed
	$(DEV)/uv pip install -q --python $(DEV)/python --compile-bytecode -c constraints.txt --group bench
	PATH="$(abspath $(DEV)):$$PATH" python benchmarks/run.py $(ARGS)

constraints: $(DEV)/.installed
	$(PIN) --all-extras --group dev --group bench > constraints.txt
	$(PYTHON) scripts/lowest_versions.py | \
		$(PIN) --extra $(EXTRAS) --group test-base -c - > constraints-lowest.txt
	$(DEV)/uv pip compile -q --group triton --python-version 3.11 --no-header --no-annotate \
		--python-platform x86_64-manylinux_2_35 > constraints-triton.txt

# $(call linters,bin folder)
define linters
	$(1)/ruff check .
	$(1)/ruff format --check .
	$(1)/mypy
	$(1)/mypy $(FOR_PLATFORM) win32
	$(1)/mypy $(FOR_PLATFORM) darwin
	$(1)/lint-imports
endef

# $(call install,bin folder,what): uv is many times faster than pip at this.
define install
	$(PYTHON) -m venv $(dir $(1))
	$(1)/python -m pip install -q --disable-pip-version-check uv
	$(1)/uv pip install -q --python $(1)/python $(2)
	@touch $@
endef

$(DEV)/.installed: pyproject.toml constraints.txt
	$(call install,$(DEV),-c constraints.txt -e '.[$(DEV_EXTRAS)]' --group dev)

$(QUICK)/.installed: pyproject.toml constraints.txt
	$(call install,$(QUICK),-c constraints.txt -e '.[onnx]' --group test-base --group lint)

$(BASE)/.installed: pyproject.toml constraints.txt
	$(call install,$(BASE),-c constraints.txt --compile-bytecode -e .)

$(TRITON)/.installed: pyproject.toml constraints-triton.txt
	$(call install,$(TRITON),-c constraints-triton.txt --group triton)

# Both files constrain it, so that pins which have fallen behind pyproject.toml fail to install.
$(LOWEST)/.installed: pyproject.toml constraints-lowest.txt
	mkdir -p $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/../lowest.txt
	$(call install,$(LOWEST),-c $(LOWEST)/../lowest.txt -c constraints-lowest.txt \
		-e '.[$(EXTRAS)]' --group test-base)
