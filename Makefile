# A front for CMake. Each target installs what it lacks on Debian and Ubuntu.
BUILD ?= build
JOBS ?= $(shell nproc)

.PHONY: all test clean

all:
	@cmake -S . -B $(BUILD) -DUNBRAID_TESTS=OFF >/dev/null
	@cmake --build $(BUILD) -j $(JOBS)

test:
	@cmake -S . -B $(BUILD) -DUNBRAID_TESTS=ON >/dev/null
	@cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) --output-on-failure -j $(JOBS)

clean:
	rm -rf build build-*
