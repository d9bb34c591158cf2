# Each target does its own set-up. CMakeLists.txt holds the build itself.

VENV ?= .venv
BUILD ?= build
SANITIZE ?= address,undefined
ARGS ?=
# Besides this machine's own, the NuGet package carries these.
PLATFORMS ?= linux-arm64 windows-x64

# Without Ninja, CMake's makefiles would report each folder that they enter.
MAKEFLAGS += --no-print-directory

# ONNX Runtime, the peer in tests and benchmarks, otherwise reports its use.
export ORT_DISABLE_TELEMETRY := 1

BIN := $(abspath $(VENV))/bin
PYTHON := PYTHONPATH=$(abspath $(BUILD))/python $(BIN)/python
# Lets jobs that install into one place take turns.
ALONE := $(if $(shell command -v flock),flock pyproject.toml)
DOTNET := $(abspath $(BUILD))/dotnet
CTEST := ctest --output-on-failure --no-tests=error --parallel $(shell getconf _NPROCESSORS_ONLN)
C_FILES = $(wildcard $(shell git ls-files -co --exclude-standard '*.c' '*.h'))
# These need another system's headers.
FOREIGN_FILES = $(wildcard src/base/windows/*.c src/base/web/*.c bindings/web/*.c tests/web/*.c)

.PHONY: build demo test test-c test-sanitized test-python test-models bench lint format clean \
	test-training bench-training test-gpu bench-gpu bench-gpu-training gpu-build \
	test-fuzz fuzz test-install test-clients dotnet test-dotnet bench-dotnet operators \
	web demo-web test-web bench-web \
	test-platforms test-emulated linux-arm64 windows-x64 macos-arm64 \
	bench-threads test-races packages bench-engines lint-format lint-python lint-c developer-build help

build: ## The libraries and the sard command
	@scripts/install-system compiler cmake
	@scripts/build $(BUILD)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z].*## / { printf "%-25s %s\n", $$1, $$2 }' Makefile

demo: build ## Classify a few handwritten digits from C
	@$(BUILD)/digits examples/digits/digits.onnx examples/digits/samples.txt

test: test-c test-sanitized test-python ## All tests that need no large model

test-c: developer-build
	$(CTEST) --test-dir $(BUILD)

test-sanitized: ## The C tests under sanitizers
	@scripts/install-system compiler cmake ninja cmocka pcre2
	@scripts/build $(BUILD)-sanitized -DSARD_TESTS=ON -DSARD_SANITIZE=$(SANITIZE)
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 $(CTEST) --test-dir $(BUILD)-sanitized

test-python: developer-build
	$(PYTHON) -m pytest $(ARGS)

test-models: developer-build $(VENV)/.has-models ## Real models against ONNX Runtime (downloads)
	$(PYTHON) -m pytest tests/models $(ARGS)

test-races: developer-build $(VENV)/.has-zoo ## Many callers under the thread sanitizer (downloads)
	@scripts/build $(BUILD)-races -DSARD_TESTS=ON -DSARD_SANITIZE=thread
	$(CTEST) --test-dir $(BUILD)-races --tests-regex 'runtime|ort'
	SARD_CALLERS=$(abspath $(BUILD))-races/tests/callers $(PYTHON) -m pytest tests/models/test_callers.py

packages: build ## A .deb and an .rpm, in the build folder
	@scripts/install-system packaging
	cd $(BUILD) && cpack

test-install: developer-build $(VENV)/.has-install ## Each way of installing (downloads)
	@scripts/install-system packaging
	$(PYTHON) -m pytest tests/install $(ARGS)

test-training: developer-build ## Training under torchrun and Hugging Face's Trainer
	$(PYTHON) -m pytest tests/training $(ARGS)

test-clients: developer-build $(VENV)/.has-zoo ## ONNX Runtime's own clients on Sard (downloads)
	$(PYTHON) -m pytest tests/clients $(ARGS)

linux-arm64 windows-x64: ## Cross-compile, in build-PLATFORM
	@scripts/install-system cmake ninja $@
	@scripts/build $(BUILD)-$@ --toolchain cmake/$@.cmake $(CROSS_OPTIONS)

macos-arm64: $(VENV)/.has-macos
	@scripts/install-system cmake ninja
	@scripts/build $(BUILD)-$@ --toolchain cmake/$@.cmake -DCMAKE_C_COMPILER_LAUNCHER= \
		-DZIG=$$($(BIN)/python -c 'import ziglang; print(ziglang.__path__[0])')/zig

test-platforms: test-emulated test-web ## Arm, Windows, macOS and the web (downloads)

test-emulated: CROSS_OPTIONS = -DSARD_TESTS=ON
test-emulated: export WINEPREFIX = $(abspath $(BUILD))/wine
test-emulated: export WINEDEBUG = -all
test-emulated: export LC_ALL = C.UTF-8
test-emulated: developer-build $(VENV)/.has-zoo linux-arm64 windows-x64 macos-arm64 dotnet
	@scripts/install-system emulators
	wineboot --init
	$(CTEST) --test-dir $(BUILD)-linux-arm64
	$(CTEST) --test-dir $(BUILD)-windows-x64
	$(PYTHON) -m pytest tests/platforms $(ARGS)

test-fuzz: ARGS = -seed=1 -runs=3000 -max_total_time=30
test-fuzz: FUZZ_SEEDS =
test-fuzz: fuzz ## A short, seeded run of each fuzz target

FUZZ_TARGETS ?= model engine npy graph
FUZZ_SEEDS ?= tests/ops tests/opt tests/cpu tests/onnx

# libFuzzer's entropic schedule would take nine tenths of the time, with so much code to cover.
fuzz: developer-build ## Run each of FUZZ_TARGETS for 20 minutes; ARGS are libFuzzer's
	@scripts/install-system fuzzer
	CC=clang cmake -S . -B $(BUILD)-fuzz -G Ninja -DSARD_FUZZ=ON -DSARD_SANITIZE=address,undefined
	cmake --build $(BUILD)-fuzz --target $(addprefix fuzz_,$(FUZZ_TARGETS))
	rm -rf $(BUILD)-fuzz/corpus && $(PYTHON) -m fuzz.seeds $(BUILD)-fuzz/corpus $(FUZZ_SEEDS)
	cd $(BUILD)-fuzz && for target in $(FUZZ_TARGETS); do \
		./fuzz_$$target -max_total_time=1200 -timeout=120 -entropic=0 $(ARGS) corpus/$$target \
		|| exit; done

dotnet: build $(PLATFORMS) ## The NuGet package, in build/dotnet
	scripts/dotnet pack bindings/dotnet/Sard --artifacts-path $(DOTNET)/artifacts \
		--output $(DOTNET) -p:SardBuild=$(abspath $(BUILD)) -p:SardPlatforms="$(PLATFORMS)"

test-dotnet: dotnet $(DOTNET)/models ## Install that package in new projects, and test it
	sed -n '/^```csharp/,/^```$$/{/^```/!p}' docs/dotnet.md > $(DOTNET)/Example.cs
	scripts/dotnet-program $(DOTNET) example $(DOTNET)/Example.cs
	scripts/dotnet-program $(DOTNET) tests tests/dotnet/*.cs
	scripts/dotnet $(DOTNET)/example/example.dll
	scripts/dotnet $(DOTNET)/tests/tests.dll $(DOTNET)/models $(ARGS)

bench-dotnet: dotnet $(DOTNET)/models ## What strings and calls cost from .NET
	scripts/dotnet-program $(DOTNET) bench bench/dotnet/*.cs
	$(CC) -O2 -Wall -Wextra -shared -fPIC -Iinclude bench/dotnet/loop.c -L$(BUILD) -lsard \
		-o $(DOTNET)/bench/libloop.so
	scripts/dotnet $(DOTNET)/bench/bench.dll $(DOTNET)/models $(ARGS)

$(DOTNET)/models: tests/dotnet/write_models.py $(VENV)/.has-test
	$(BIN)/python $< $@ && touch $@

web: node_modules/.installed ## The npm package, in build/web
	@scripts/install-system cmake wasm
	@scripts/build-web $(BUILD)/web $(WEB_OPTIONS)
	npm pack --silent --workspace sard-web --pack-destination $(BUILD)/web

demo-web: web ## Serve a page on which to draw a digit or try a model
	@python3 examples/web/serve.py $(ARGS)

test-web: WEB_OPTIONS := -DSARD_TESTS=ON
test-web: web developer-build $(VENV)/.has-web ## The package and the C tests in Chromium (downloads)
	@scripts/install-system chromium
	npm run --silent check
	$(PYTHON) -m pytest tests/web $(ARGS)

bench-web: web $(VENV)/.has-web ## Sard beside onnxruntime-web, in Chromium
	@scripts/install-system chromium
	$(PYTHON) -m bench.web $(ARGS)

node_modules/.installed: package.json
	@scripts/install-system npm
	npm install --no-package-lock --ignore-scripts --no-audit --no-fund
	@touch $@

bench: developer-build $(VENV)/.has-bench ## Sard beside its peers; ARGS=--help for the choices
	$(PYTHON) -m bench $(ARGS)

bench-threads: gpu-build ## How Sard and ORT scale with threads; it downloads no model
	$(GPU_PYTHON) -m bench.threads

bench-training: developer-build ## A training step on the CPU, beside eager PyTorch
	$(PYTHON) -m bench.training $(ARGS)

test-gpu: gpu-build ## The tests that need an NVIDIA GPU
	$(GPU_PYTHON) -c 'import sys; sys.path.append("tests"); from support import gpu; gpu.require()'
	$(GPU_PYTHON) -m pytest tests/training tests/torch tests/cuda --numprocesses auto \
		--maxprocesses 14 --dist worksteal -k 'cuda or trainers' $(ARGS)

bench-gpu: gpu-build ## Sard beside PyTorch on an NVIDIA GPU; ARGS names the models
	$(GPU_PYTHON) -m bench.gpu $(ARGS)
	$(if $(ARGS),,$(GPU_PYTHON) -m bench.gpu.training gpt2)

bench-gpu-training: gpu-build ## A training step beside PyTorch's; ARGS names the models
	$(GPU_PYTHON) -m bench.gpu.training $(ARGS)

# A GPU machine often comes with PyTorch and the rest, and without a network. Then its Python serves.
GPU_READY = $(shell python3 -c 'import importlib.util as u, sys; all(map(u.find_spec, \
	["onnxscript", "torchvision", "transformers", "xdist"])) and print(sys.executable)')
GPU_EXECUTABLE = $(or $(GPU_READY),$(BIN)/python)
GPU_PYTHON = PYTHONPATH=$(abspath $(BUILD))/python $(GPU_EXECUTABLE)

gpu-build:
	@$(if $(GPU_READY),,$(MAKE) $(VENV)/.has-gpu)
	@scripts/install-system compiler cmake
	@scripts/build $(BUILD) -DSARD_PYTHON=ON -DPython_EXECUTABLE=$(GPU_EXECUTABLE)

bench-engines: developer-build $(VENV)/.has-bench ## Saved engines, serving, and graphs of many nodes
	$(PYTHON) -m bench.engines $(ARGS)
	$(PYTHON) -m bench.serving
	$(PYTHON) -m bench.nodes

lint: lint-format lint-python lint-c ## Check format, lint and types

lint-format: $(VENV)/.has-lint
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/ruff format --check

lint-python: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/mypy

lint-c: developer-build $(VENV)/.has-lint
	@$(BIN)/python scripts/tidy.py $(BUILD) $(filter-out $(FOREIGN_FILES),$(filter %.c,$(C_FILES)))

format: $(VENV)/.has-lint ## Rewrite the sources in the project's format
	@$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

operators: developer-build ## Write docs/operators.md from the operator table
	$(BIN)/python scripts/document_operators.py $(BUILD)/list_operators > docs/operators.md

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-races $(BUILD)-fuzz bindings/web/dist \
		$(BUILD)-linux-arm64 $(BUILD)-windows-x64 $(BUILD)-macos-arm64

developer-build: $(VENV)/.has-test
	@scripts/install-system compiler cmake ninja cmocka pcre2
	@scripts/build $(BUILD) -DSARD_TESTS=ON -DSARD_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python

$(VENV)/.has-%: pyproject.toml
	@scripts/install-system python
	$(ALONE) scripts/install-python $(VENV) $*
	@touch $@
