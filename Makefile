# A thin front for CMake. `make`, `make install` and `make deb` never install a package. The other
# targets first offer to install the Debian packages that they lack.
#
#   make            build the library, the command, the software fabric and the Python package
#   make demo       list a port, and measure latency and bandwidth; needs no card
#   make test       run the quick tests
#   make check      those, the lint, the slower and kernel tests, sanitizers, and a short fuzz
#   make test-conda run conda-forge's UCX, libfabric, Open MPI and rdma-core on the fabric,
#                   and the Python tests with its Python, NumPy and PyTorch
#   make coverage   measure which lines of the library and the fabric the tests run
#   make bench      compare with UCX, libfabric, Open MPI and MPICH
#   make soak       run the long campaigns, which take hours
#   make fuzz       run each fuzz target for FUZZ_SECONDS (300)
#   make install    install under PREFIX (/usr/local)
#   make deb        build a Debian package in build/deb/
#   make clean

BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
FUZZ_SECONDS ?= 300
SANITIZED_TESTS ?= -LE 'slow|kernel|soak'
QUICK = -LE 'medium|slow|kernel|soak'
THREADED_BELOW = verbs|run|connect|recovery|failure|choice|shm|tcp|wire
THREADED_ABOVE = integration|multicast|group|mixed|threads|control|lists|tags|reduce|status
THREADED = -R '^($(THREADED_BELOW)|$(THREADED_ABOVE))\.'
# These only repeat what the threads do in other tests, so TSan sees them in `make soak` alone.
MATRICES = mix\.(ib\.(oob|rdmacm|udcm)|iwarp)|fairness\.|multicast\.(roce|once)
OTHER_TRANSPORTS = integration\.(shm|tcp)\.(context|listening|random_mix)|lists\.(shm|tcp)
VARIANTS = $(OTHER_TRANSPORTS)|mix\.ib\.xoob|repeats\.(xrc|iwarp)|shm\.(access|copies)|reduce\.calls
# CMake allows few groups in a pattern, and ignores one that has more.
WIRE = wire\.keys|wire\.mad|wire\.packets|wire\.random|wire\.verbs\.[bdf]
REPEATS = $(MATRICES)|$(VARIANTS)|\.messages|verbs\.scale|run\.ip|$(WIRE)
# TSan has a thread of its own, and a deadlock fails no call of a process with several.
RACE_TESTS ?= $(QUICK) $(THREADED) -E 'handshake|deadlocks|$(REPEATS)'

# $(call build,FOLDER,FLAGS[,TARGET[,WRAPPER]]). A folder that exists keeps its generator and
# earlier settings.
define build
@cmake -S . -B $(1) $(if $(wildcard $(1)/CMakeCache.txt),,-G Ninja) --log-level=NOTICE \
	$(2) $(CMAKE_FLAGS) || { tools/install-packages --check build; exit 1; }
@$(4) cmake --build $(1) $(if $(3),--target $(3))
endef

.PHONY: all demo test check lint test-slow test-sanitized with-tests bench soak install deb clean
.PHONY: fuzzers test-fuzz fuzz
.PHONY: with-asan with-tsan test-races test-conda coverage
.NOTPARALLEL:

all:
	$(call build,$(BUILD))

demo: packages-build all
	@tools/demo $(BUILD)

with-tests: packages-test
	$(call build,$(BUILD),-DVERBENA_TESTS=ON)

test: with-tests
	@tools/run-tests $(BUILD) $(QUICK)

check: MEANWHILE = tools/build-meanwhile 'with-asan with-tsan fuzzers'
check: test lint test-slow test-sanitized test-races test-fuzz

lint: packages-check with-tests
	tools/lint $(BUILD)

test-slow: packages-check with-tests
	@$(MEANWHILE) tools/run-tests $(BUILD) -L 'medium|slow|kernel'

with-asan: SANITIZE = address,undefined
with-asan: packages-check
	$(call build,$(BUILD)/sanitized,-DVERBENA_TESTS=ON -DVERBENA_SANITIZE=$(SANITIZE))

test-sanitized: with-asan
	@tools/run-tests $(BUILD)/sanitized $(SANITIZED_TESTS)

# gcc 12's ThreadSanitizer cannot start where addresses are randomised as widely as kernels now may.
with-tsan: RACE_FLAGS = -DVERBENA_TESTS=ON -DVERBENA_SANITIZE=thread -DVERBENA_PYTHON=OFF
with-tsan: packages-check
	$(call build,$(BUILD)/races,$(RACE_FLAGS),,setarch -R)

test-races: with-tsan
	@setarch -R tools/run-tests $(BUILD)/races $(RACE_TESTS)

test-conda: packages-check with-tests
	PATH=$(abspath $(BUILD))/bin:$$PATH tests/stock/conda.sh $(BUILD)/conda
	tests/python/conda.sh $(BUILD)

fuzzers: CLANG = -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
fuzzers: SANITIZE = address,undefined,fuzzer-no-link
fuzzers: packages-check
	$(call build,$(BUILD)/fuzz,$(CLANG) -DVERBENA_TESTS=ON -DVERBENA_SANITIZE=$(SANITIZE),fuzzers)

test-fuzz: fuzzers
	@tools/run-tests $(BUILD)/fuzz -R '^fuzz\.'

fuzz: fuzzers
	@for target in $(notdir $(wildcard tests/fuzz/seeds/*)); do \
		tests/fuzz/run $(BUILD)/fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit; done

coverage: packages-check
	@[ ! -d $(BUILD)/coverage ] || find $(BUILD)/coverage -name '*.gcda' -delete
	$(call build,$(BUILD)/coverage,-DVERBENA_TESTS=ON -DVERBENA_COVERAGE=ON)
	@tools/run-tests $(BUILD)/coverage -LE 'slow|kernel|soak' \
		-E '^(project|manual|course|stock)\.|hello$$'
	@tools/coverage $(BUILD)/coverage src=90 fabric=85

bench: packages-check with-tests
	bench/run $(BUILD)

soak: packages-check with-tests
	@tools/run-tests $(BUILD) -L soak
	$(MAKE) test-sanitized SANITIZED_TESTS="-L 'slow|soak' -LE kernel"
	$(MAKE) test-races RACE_TESTS="-LE 'slow|kernel|soak' $(THREADED) \
		-E 'handshake|deadlocks|collectives|crowds'"
	tests/run/isolated.sh env MODEL_JOBS=2 tests/model/seeds $(BUILD) 1 1000
	tests/soak $(BUILD)

install: all
	cmake --install $(BUILD) --prefix $(PREFIX) >/dev/null
	@echo "Installed under $(PREFIX); $(BUILD)/install_manifest.txt lists the files."

deb:
	@tools/install-packages --check build optional
	$(call build,$(BUILD)/deb,-DCMAKE_INSTALL_PREFIX=/usr -DVERBENA_PYTHON=OFF)
	cmake --build $(BUILD)/deb --target package

clean:
	rm -rf $(BUILD)

packages-build: LISTS = build optional
packages-test: LISTS = build optional test
packages-check: LISTS = build optional test check
packages-%:
	@tools/install-packages $(LISTS)
