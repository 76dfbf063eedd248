# Each target makes the environment that it needs. Only Python 3.11 or newer is required.
PYTHON ?= python3
DEV := .venv/bin
BASE := .venv-demo/bin
LOWEST := .venv-lowest/bin
EXTRAS := tensorflow,tf-keras,s3,gcs,azure,dask,images
# Only the standard library differs between systems, and leaving out the rest is much quicker.
MYPY_ON = $(DEV)/mypy -p savedflow --config-file= --no-site-packages --ignore-missing-imports \
	--cache-dir /dev/null --platform
export MODEL
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-lowest lint bench constraints

demo: $(BASE)/.installed
	@$(BASE)/python examples/demo.py

test: $(DEV)/.installed
	PATH="$(abspath $(DEV)):$$PATH" python -m pytest -q -n 2 $(ARGS)

test-lowest: $(LOWEST)/.installed
	PATH="$(abspath $(LOWEST)):$$PATH" python -m pytest -q -p no:cacheprovider tests/test_versions_tf.py $(ARGS)

lint: $(DEV)/.installed
	$(DEV)/ruff check .
	$(DEV)/ruff format --check .
	$(DEV)/mypy
	$(MYPY_ON) win32
	$(MYPY_ON) darwin
	$(DEV)/lint-imports

bench: $(DEV)/.installed
	$(DEV)/uv pip install -q --python $(DEV)/python --compile-bytecode -c constraints.txt --group bench
	PATH="$(abspath $(DEV)):$$PATH" python benchmarks/run.py $(ARGS)

constraints: $(DEV)/.installed
	$(DEV)/uv pip compile -q pyproject.toml --all-extras --group dev --group bench --universal \
		--python-version 3.11 --no-header --no-annotate > constraints.txt

# $(call install,bin folder,what): uv is many times faster than pip at this.
define install
	$(PYTHON) -m venv $(dir $(1))
	$(1)/python -m pip install -q --disable-pip-version-check uv
	$(1)/uv pip install -q --python $(1)/python $(2)
	@touch $@
endef

$(DEV)/.installed: pyproject.toml constraints.txt
	$(call install,$(DEV),-c constraints.txt -e '.[$(EXTRAS)]' --group dev)

$(BASE)/.installed: pyproject.toml constraints.txt
	$(call install,$(BASE),-c constraints.txt --compile-bytecode -e .)

$(LOWEST)/.installed: pyproject.toml
	mkdir -p $(LOWEST)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST)/../lowest.txt
	$(call install,$(LOWEST),-c $(LOWEST)/../lowest.txt -e '.[$(EXTRAS)]' --group test-base)
