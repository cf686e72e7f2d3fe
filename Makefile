# docs/building.md describes every target.

PYTHON ?= python3
BIN := .venv/bin
PYTHON_312 ?= python3.12
PYTHON_313 ?= python3.13
PYTHON_FREE_THREADED ?= python3.14t
PYTEST_ARGS ?=
BASE ?= HEAD
COMPARE_ARGS ?=
# cython-lint and auditwheel start other programs of the environment.
ACTIVE = PATH="$(CURDIR)/$(BIN):$$PATH"

.DELETE_ON_ERROR:
.PHONY: build demo test test-core lint compare wheel clean
.PHONY: sanitize test-clang test-plain test-qemu test-aarch64 test-installs test-free-threaded

# ---- Every day

build: .venv/build.txt
	$(BIN)/python setup.py -q build_ext --inplace

demo: build .venv/sklearn.txt
	$(BIN)/python examples/digits.py

test: build .venv/test.txt
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# The tests that need no peer, and the part of them that is quick enough under an emulator.
NEED_PEERS := bench bench_command containers docs examples real_logits threadpoolctl
CORE_TESTS := $(filter-out $(NEED_PEERS:%=tests/test_%.py),$(wildcard tests/test_*.py))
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

# Plain lanes and sanitizers make so much code that forced inlining would take many minutes.
FREE_INLINING := -UCYTHON_INLINE

test-clang: .venv/test-core.txt
	CC=clang CXX=clang++ $(BIN)/python $(BUILD_APART)
	$(TEST_APART) $(CORE_TESTS)

test-plain: .venv/test-core.txt
	FASTINFO_BUILD_ISAS=baseline FASTINFO_BUILD_FLAGS="-DFASTINFO_PLAIN_LANES $(FREE_INLINING)" \
	$(BIN)/python $(BUILD_APART)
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

# The emulated Python runs setup.py, and the compiler that it starts is the native cross-compiler.
# It finds Cython's output already made by `build`.
ARM_ROOT := $(CURDIR)/build/aarch64-root
ARM_PYTHON := qemu-aarch64 -L "$(ARM_ROOT)" "$(ARM_ROOT)/usr/bin/python3"
test-aarch64: build build/aarch64-root/ready
	CXX=aarch64-linux-gnu-g++ FASTINFO_BUILD_FLAGS="-idirafter '$(ARM_ROOT)/usr/include'" \
	$(ARM_PYTHON) $(BUILD_APART)
	PYTHONPATH=build/$@/lib $(ARM_PYTHON) $(PYTEST) $(EMULATED_TESTS)

build/aarch64-root/ready: | $(BIN)/python
	$(BIN)/python tools/requirements.py build test-core | tools/aarch64_root.sh $(@D) $(BIN)/python
	touch $@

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
	qemu-x86_64 -cpu Nehalem $(BIN)/python tools/check_dispatch.py baseline
	qemu-x86_64 -cpu Nehalem $(BIN)/python $(PYTEST) $(EMULATED_TESTS)
	qemu-x86_64 -cpu Haswell,check=off $(BIN)/python tools/check_dispatch.py avx2
	qemu-x86_64 -cpu Haswell,check=off $(BIN)/python $(PYTEST) $(EMULATED_TESTS) -k 'not baseline'

# A wheel suits one version of Python, so each further version is reached by another way to install.
OLDEST_NUMPY := $(shell sed -n 's/^dependencies = \["numpy>=\(.*\)"\]/\1/p' pyproject.toml)
CHECK_INSTALL = $(PORTABLE) tools/check_install.sh
test-installs: wheel .venv/test-core.txt
	$(CHECK_INSTALL) $(BIN)/python "$(CURDIR)"/wheelhouse/*.whl \
		"pip install -q --no-compile numpy==$(OLDEST_NUMPY) -r '$(CURDIR)/.venv/test-core.txt' \
		&& cd '$(CURDIR)' && python $(PYTEST) $(CORE_TESTS)"
	$(CHECK_INSTALL) $(PYTHON_312) "$(CURDIR)"/dist/*.tar.gz
	$(CHECK_INSTALL) $(PYTHON_313) "git+file://$(CURDIR)"

test-free-threaded: wheel
	$(CHECK_INSTALL) $(PYTHON_FREE_THREADED) "$(CURDIR)"/dist/*.tar.gz \
		"python '$(CURDIR)/tools/check_free_threaded.py'"
