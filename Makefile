# docs/building.md describes every target.

# Only `test` needs this version: the pinned PyTorch and ONNX Runtime have no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
PYTHON_NEWEST ?= python3.15
PYTHON_FREE_THREADED ?= python3.14t
PYTEST_ARGS ?=
BASE ?= HEAD
COMPARE_ARGS ?=
# Other systems' Pythons. Several checkouts can share them.
ARM_ROOT ?= $(CURDIR)/build/aarch64-root
WINDOWS_ROOT ?= $(CURDIR)/build/windows-root
# cython-lint and auditwheel start other programs of the environment.
ACTIVE = PATH="$(CURDIR)/$(BIN):$$PATH"

.DELETE_ON_ERROR:
.PHONY: build demo test test-core lint compare wheel clean
.PHONY: sanitize test-clang test-qemu test-installs test-free-threaded
.PHONY: build-aarch64 test-aarch64 count-aarch64 wheel-windows test-windows compile-macos compile-musl

# $(call need,PROGRAM,WHERE TO GET IT) stops with a message unless the program is installed.
need = @command -v $(1) > /dev/null || { echo "make $@ needs $(1), from $(2)" >&2; exit 1; }
NEED_MICROMAMBA = $(call need,micromamba,the mamba project; it fetches other systems' Pythons)

# ---- Every day

build: .venv/build.txt
	$(BIN)/python setup.py -q build_ext --inplace

demo: build .venv/sklearn.txt
	$(BIN)/python examples/digits.py

test: build .venv/test.txt
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# The core tests need no peer. A test file needs one if it imports one at its top level, or if it
# runs the benchmark, the docs or the examples. Some core tests are quick enough for an emulator.
PEERS := accelerate|dask|jax|joblib|matplotlib|pandas|peft|polars|psutil|pyarrow|scipy|sklearn
PEERS := $(PEERS)|threadpoolctl|torch|tqdm|transformers|xarray
CORE_TESTS := $(filter-out tests/test_bench% tests/test_docs% tests/test_examples%, \
	$(shell grep -LE '^(import|from) (fastinfo\.compat\.)?($(PEERS))\b' tests/test_*.py))
EMULATED_TESTS := $(patsubst %,tests/test_%.py,textbook conventions elementary gradients)
PYTEST := -m pytest -q -p no:cacheprovider $(PYTEST_ARGS)

test-core: build .venv/test-core.txt
	$(BIN)/python $(PYTEST) $(CORE_TESTS)

lint: .venv/lint.txt
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(ACTIVE) cython-lint $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.pxi')
	$(BIN)/mypy
	$(BIN)/python tools/check_layers.py

compare: build
	$(BIN)/python tools/compare.py $(BASE) $(COMPARE_ARGS)

clean:
	rm -rf build dist wheelhouse src/*.egg-info
	find src -name '*.so' -delete

$(BIN)/python:
	$(PYTHON) -m venv .venv

# .venv/NAME.txt installs the extra NAME. The .pth file makes the checkout importable.
.venv/%.txt: pyproject.toml | $(BIN)/python
	$(BIN)/python tools/requirements.py build $* > $@.new
	$(BIN)/python -m pip install -q -r $@.new
	echo "$(CURDIR)/src" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/fastinfo-dev.pth"
	mv $@.new $@

# ---- Other builds, each in build/TARGET, leaving the one in src/ alone

BUILD_APART = setup.py -q build --build-base build/$@ --build-lib build/$@/lib
TEST_APART = PYTHONPATH="$(CURDIR)/build/$@/lib" $(BIN)/python $(PYTEST)

# Where speed does not matter, this undoes the forced inlining that makes a build slow.
FREE_INLINING := -UCYTHON_INLINE

test-clang: .venv/test-core.txt
	$(call need,clang++,the package clang)
	CC=clang CXX=clang++ $(BIN)/python $(BUILD_APART)
	$(TEST_APART) $(CORE_TESTS)

# Python itself is not instrumented, so the run-time libraries are preloaded and its leaks ignored.
# The memory tests are left out, as they would measure the sanitizer's own bookkeeping.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-wrapv \
	-fno-sanitize-address-use-after-scope -O1 -g1 $(FREE_INLINING)
sanitize: .venv/test-core.txt
	FASTINFO_BUILD_FLAGS="$(SANITIZERS)" $(BIN)/python $(BUILD_APART)
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
	$(TEST_APART) --capture=sys $(filter-out tests/test_memory.py,$(CORE_TESTS))

# ---- Other systems

# The emulated Python runs setup.py, and the compiler that it starts is the native cross-compiler.
# Cython would be slow there, so our own Python runs it first.
ARM_PYTHON := qemu-aarch64 "$(ARM_ROOT)/bin/python"
build-aarch64 test-aarch64 count-aarch64: export QEMU_LD_PREFIX := /usr/aarch64-linux-gnu
# On qemu 7.2's default CPU, which has SVE and SME, NumPy's own matrix products come out wrong.
build-aarch64 test-aarch64 count-aarch64: export QEMU_CPU := neoverse-n1
build-aarch64: .venv/build.txt $(ARM_ROOT)/ready
	$(call need,qemu-aarch64,the package qemu-user)
	$(call need,aarch64-linux-gnu-g++,the package g++-aarch64-linux-gnu)
	$(BIN)/python -c 'import setup; setup.translate(setup.extensions())'
	CXX=aarch64-linux-gnu-g++ LDCXXSHARED="aarch64-linux-gnu-g++ -shared" $(ARM_PYTHON) $(BUILD_APART)

ARM_TESTS ?= $(EMULATED_TESTS)
test-aarch64 count-aarch64: export PYTHONPATH := $(CURDIR)/build/build-aarch64/lib
test-aarch64: build-aarch64
	$(ARM_PYTHON) $(PYTEST) $(ARM_TESTS)

count-aarch64: build-aarch64
	$(BIN)/python tools/count_instructions.py "$(ARM_ROOT)" $(COUNT_ARGS)

$(ARM_ROOT)/ready: | $(BIN)/python
	$(NEED_MICROMAMBA)
	$(BIN)/python tools/requirements.py build test-core | tools/aarch64_root.sh "$(@D)" $(BIN)/python
	touch "$@"

# setup.py takes the path that it takes on Windows, with the same Zig, as Wine 8 cannot run Zig's
# Windows program. Only the places of Python's and NumPy's headers are given to it.
WINDOWS_PYTHON := "$(WINDOWS_ROOT)/python"
WINDOWS_FILES := $(WINDOWS_ROOT)/cpython
WINDOWS_FLAGS := -I'$(WINDOWS_FILES)/include' -L'$(WINDOWS_FILES)/libs' \
	-I'$(WINDOWS_FILES)/Lib/site-packages/numpy/_core/include' -Wno-unused-command-line-argument
wheel-windows: .venv/zig.txt $(WINDOWS_ROOT)/ready
	rm -rf build/$@ build/lib.win-amd64-*
	_PYTHON_HOST_PLATFORM=win-amd64 FASTINFO_BUILD_FLAGS="$(WINDOWS_FLAGS)" \
	SETUPTOOLS_EXT_SUFFIX=$$($(WINDOWS_PYTHON) -c \
		"import sysconfig; print(end=sysconfig.get_config_var('EXT_SUFFIX'))") \
	$(BIN)/python -m pip wheel -q --no-deps --no-build-isolation --wheel-dir build/$@ .
	$(BIN)/python tools/check_wheel.py build/$@/*.whl

test-windows: wheel-windows build
	$(WINDOWS_PYTHON) -m pip install -q --no-index --no-deps --force-reinstall \
		--no-warn-script-location build/wheel-windows/*.whl
	$(WINDOWS_PYTHON) -c 'import fastinfo; fastinfo.show_config()'
	$(WINDOWS_PYTHON) $(PYTEST) $(CORE_TESTS)
	$(WINDOWS_PYTHON) -m fastinfo.bench --quick
	$(BIN)/python tools/compare_pythons.py $(WINDOWS_PYTHON)

$(WINDOWS_ROOT)/ready: | $(BIN)/python
	$(call need,wine,the packages wine and wine64)
	$(NEED_MICROMAMBA)
	$(BIN)/python tools/requirements.py build test-core | tools/windows_root.sh "$(@D)" $(BIN)/python
	touch "$@"

# Unoptimised code shows every error that a header, a target or an intrinsic can cause.
CROSS_FLAGS ?= -O0 -fno-sanitize=undefined $(FREE_INLINING)
CROSS_COMPILE = FASTINFO_BUILD_FLAGS="$(CROSS_FLAGS)" $(BIN)/python tools/cross_compile.py
compile-macos: .venv/zig.txt
	$(NEED_MICROMAMBA)
	$(CROSS_COMPILE) macos-x86_64 macos-arm64

compile-musl: .venv/zig.txt
	$(NEED_MICROMAMBA)
	$(CROSS_COMPILE) musl-x86_64 musl-aarch64

.venv/zig.txt: .venv/build.txt
	grep -o 'ziglang==[0-9.]*' pyproject.toml > $@
	$(BIN)/python -m pip install -q -r $@

# ---- The wheel, and installing

PACKAGED := setup.py pyproject.toml MANIFEST.in README.md tools/old_symbols.h \
	$(shell find src/fastinfo -type f ! -name '*.so' ! -name '*.pyc')

# The sdist goes in dist/, and the wheel that is built from it, repaired, in wheelhouse/.
PORTABLE = FASTINFO_BUILD_FLAGS="-s -include '$(CURDIR)/tools/old_symbols.h'"
wheel: build/wheel/ready
build/wheel/ready: $(PACKAGED) .venv/release.txt
	rm -rf dist wheelhouse build/wheel
	$(PORTABLE) $(BIN)/python -m build -q
	$(ACTIVE) auditwheel repair dist/*.whl
	$(BIN)/python tools/check_wheel.py wheelhouse/*.whl
	$(BIN)/python -m zipfile -e wheelhouse/*.whl build/wheel
	touch $@

# Nehalem has no AVX, and Haswell has AVX2 without AVX-512.
test-qemu: export PYTHONPATH := build/wheel
test-qemu: wheel .venv/test-core.txt
	$(call need,qemu-x86_64,the package qemu-user)
	qemu-x86_64 -cpu Nehalem $(BIN)/python tools/check_dispatch.py baseline
	qemu-x86_64 -cpu Nehalem $(BIN)/python $(PYTEST) $(EMULATED_TESTS)
	qemu-x86_64 -cpu Haswell,check=off $(BIN)/python tools/check_dispatch.py avx2
	qemu-x86_64 -cpu Haswell,check=off $(BIN)/python $(PYTEST) $(EMULATED_TESTS) -k 'not baseline'

# A wheel suits one version of Python, so the newest is reached by another way to install.
OLDEST_NUMPY := $(shell sed -n 's/^dependencies = \["numpy>=\(.*\)"\]/\1/p' pyproject.toml)
CHECK_INSTALL = $(PORTABLE) tools/check_install.sh
TEST_INSTALLED = pip install -q --no-compile -r '$(CURDIR)/.venv/test-core.txt' \
	&& cd '$(CURDIR)' && python $(PYTEST) $(CORE_TESTS)
test-installs: wheel .venv/test-core.txt
	$(CHECK_INSTALL) $(BIN)/python "$(CURDIR)"/wheelhouse/*.whl \
		"pip install -q --no-compile numpy==$(OLDEST_NUMPY) && $(TEST_INSTALLED)"
	$(CHECK_INSTALL) $(PYTHON_NEWEST) "git+file://$(CURDIR)" "$(TEST_INSTALLED)"

test-free-threaded: wheel
	$(CHECK_INSTALL) $(PYTHON_FREE_THREADED) "$(CURDIR)"/dist/*.tar.gz \
		"python '$(CURDIR)/tools/check_free_threaded.py'"
