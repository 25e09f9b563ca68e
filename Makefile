# A front for CMake. Each target installs what it lacks on Debian and Ubuntu.
#
#   make            the program (build/unbraid) and the libraries
#   make demo       separates a simulated mixture, and prints its score
#   make install    into PREFIX
#   make wheel      a wheel that holds all its libraries, in wheelhouse/
#   make test       the tests of the library, the program, the Python package and the installs
#   make lint       formatting, clang-tidy, ruff and mypy
#   make sanitize   tests under the address, undefined-behaviour and thread sanitizers
#
#   make test-arm      the C tests and the program on 64-bit ARM, under qemu
#   make test-windows  the same on Windows, under Wine
#   make test-fresh    the installs, in new Debian roots that hold nothing else; needs root
BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
PREFIX ?= /usr/local
PYTHON ?= python3
VENV ?= .venv
WERROR ?= OFF

export CMAKE_GENERATOR ?= Ninja
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
# The environment is installed uncompiled, so let Python cache what the tests import.
unexport PYTHONDONTWRITEBYTECODE

CONFIGURE = cmake -S . --no-warn-unused-cli -DUNBRAID_WERROR=$(WERROR)
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
PYTEST = $(VENV)/bin/pytest -q -n $(JOBS) --dist loadfile
C_FILES = $(shell find $(wildcard bench cli examples formats include python src tests) \
    -name '*.[ch]' -o -name '*.cpp')

.PHONY: all demo install wheel test lint sanitize sanitize-address sanitize-thread clean
.PHONY: test-tools test-build test-arm test-windows test-fresh
.NOTPARALLEL:

all:
	@scripts/install-packages build
	@$(CONFIGURE) -B $(BUILD) -DUNBRAID_TESTS=OFF -DUNBRAID_PYTHON=OFF >/dev/null
	@cmake --build $(BUILD)

demo: all
	@rm -rf $(BUILD)/demo && mkdir $(BUILD)/demo
	$(BUILD)/unbraid simulate -o $(BUILD)/demo/truth
	$(BUILD)/unbraid separate $(BUILD)/demo/truth/mixture.npy -o $(BUILD)/demo/result
	$(BUILD)/unbraid score $(BUILD)/demo/truth $(BUILD)/demo/result

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

wheel: test-tools
	rm -rf dist
	$(VENV)/bin/python -m build --outdir dist
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair dist/*.whl

test-tools:
	@scripts/install-packages build python test
	@scripts/make-venv $(PYTHON) $(VENV)

test-build: test-tools
	@$(CONFIGURE) -B $(BUILD) -DUNBRAID_TESTS=ON -DUNBRAID_PYTHON=ON \
	    -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python >/dev/null
	@cmake --build $(BUILD)

test: test-build
	$(CTEST) $(BUILD)
	UNBRAID_PROGRAM=$(BUILD)/unbraid $(PYTEST) tests

lint: test-build
	@scripts/install-packages lint
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	@$(VENV)/bin/python scripts/tidy.py --build $(BUILD) --jobs $(JOBS) \
	    $(filter-out %.h src/platform/windows/%,$(C_FILES))

# Builds in the folder $(1) with the sanitizers $(2), and runs the C tests with the options $(3).
# Sanitizers make GCC warn of what is not there, so warnings are errors in the plain build alone.
define sanitized
	@$(CONFIGURE) -B $(1) -DUNBRAID_SANITIZE=$(2) -DUNBRAID_WERROR=OFF \
	    -DCMAKE_C_FLAGS_RELEASE="-O1 -g1" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -g1" >/dev/null
	@cmake --build $(1)
	$(CTEST) $(1) $(3)
endef
comma := ,

sanitize: sanitize-address sanitize-thread

# Left out: a sweep that repeats the paths of core_test_separation, and the page in a browser.
sanitize-address: test-tools
	$(call sanitized,$(BUILD)-address,address$(comma)undefined,-E _families)
	UNBRAID_PROGRAM=$(BUILD)-address/unbraid $(PYTEST) tests \
	    $(addprefix --ignore tests/,python install report)

# The tests left out use one thread, or repeat the others' threaded paths on more data. The
# sanitizer cannot see how OpenBLAS's own threads and OpenMP synchronise.
sanitize-thread: export OPENBLAS_NUM_THREADS = 1
sanitize-thread: test-tools
	$(call sanitized,$(BUILD)-thread,thread,\
	    -E '_(memory|separation|families|rooms|fit|steps|openmp)|(core|factorial|cyclic)_test_awkward')

# Builds for the system $(1), with OpenBLAS from its wheel for the platform $(2).
define cross_build
	@scripts/install-packages build python $(1)
	@scripts/make-venv $(PYTHON) $(VENV)
	@test -d $(BUILD)-$(1)/wheel || $(VENV)/bin/pip install -q --only-binary :all: \
	    --platform $(2) --target $(BUILD)-$(1)/wheel scipy-openblas32
	@$(CONFIGURE) -B $(BUILD)-$(1) -DCMAKE_TOOLCHAIN_FILE=cmake/toolchains/$(1).cmake \
	    -DUNBRAID_OPENBLAS=$(abspath $(BUILD)-$(1))/wheel/scipy_openblas32 >/dev/null
	@cmake --build $(BUILD)-$(1)
endef

# Runs the C tests of that build, and its program $(2). Emulation takes tens of times as long.
define cross_test
	$(CTEST) $(BUILD)-$(1) --timeout 7200
	UNBRAID_PROGRAM=$(BUILD)-$(1)/$(2) $(PYTEST) tests/platform
endef

# The cross compiler's C library comes without iconv's tables. qemu passes this on to its guest.
test-arm: export QEMU_SET_ENV = GCONV_PATH=$(abspath $(BUILD)-arm)/libc/usr/lib/aarch64-linux-gnu/gconv
test-arm: $(BUILD)-arm/libc/usr
	$(call cross_build,arm,manylinux_2_28_aarch64)
	$(call cross_test,arm,unbraid)

test-windows: export WINEPREFIX = $(abspath $(BUILD)-windows)/wine
test-windows: export WINEDEBUG = -all
test-windows: export LC_ALL = C.UTF-8
test-windows:
	$(call cross_build,windows,win_amd64)
	@# Wine's services must start here: started by a test, they would hold its output open.
	@mkdir -p $(WINEPREFIX); { wineserver -p60; wineboot; } >$(WINEPREFIX).log 2>&1
	$(call cross_test,windows,unbraid.exe)

$(BUILD)-arm/libc/usr:
	@mkdir -p $(@D)
	@cd $(@D) && $(CURDIR)/scripts/apt-fetch libc6 arm64 && dpkg-deb -x libc6_*.deb .

test-fresh:
	@scripts/install-packages fresh
	scripts/test-fresh $(BUILD)-fresh pip make

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,address thread arm windows fresh)
	rm -rf build-wheel dist wheelhouse
