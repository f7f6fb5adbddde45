# `make` builds the libraries and the programs, and never installs anything. docs/install.md and
# docs/testing.md describe the other targets; those that run something install what it needs.

BUILD ?= build
CFLAGS ?= -O2 -g
LTO ?= -flto
OBJCOPY ?= objcopy
PYTHON ?= /usr/bin/python3

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
LDCONFIG ?= ldconfig

VERSION := $(shell sed -n 's/^.define QSHM_VERSION "\(.*\)"/\1/p' shm/qshm.h)
SONAME := libqshm.so.0

.PHONY: all library programs python everything clean demo install uninstall dist deb test suites lint lint-all \
	sanitize fuzz coverage torture conformance bench FORCE
.SECONDARY:
.DELETE_ON_ERROR:
.SUFFIXES:

# ---- The libraries and the programs --------------------------------------------------------------

MSGPACK := $(shell pkg-config --exists msgpack-c 2>/dev/null && echo msgpack-c || echo msgpack)
libs = $(foreach p,$(1),$(shell pkg-config --libs $(p) 2>/dev/null))
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
SOURCE_FLAGS := -std=gnu11 -D_GNU_SOURCE -Ishm -Iworkers -Itests $(WARNINGS) \
	$(foreach p,$(MSGPACK) jansson yaml-0.1,$(shell pkg-config --cflags $(p) 2>/dev/null))
CODE_FLAGS := -fPIC -fvisibility=hidden -fno-semantic-interposition
COMPILE = $(CC) $(SOURCE_FLAGS) $(CODE_FLAGS) -pthread -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
LIB_LIBS = $(call libs,$(MSGPACK)) -lrt
PROGRAM_LIBS = $(LIB_LIBS) $(call libs,jansson yaml-0.1 ncursesw) -lm

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIB_SOURCES := $(wildcard shm/*/*.c workers/*.c)
LIB_OBJECTS := $(LIB_SOURCES:%.c=$(BUILD)/obj/%.o)
CLI_OBJECTS := $(call objects,workers/cli/*.c)
STATIC := $(BUILD)/lib/libqshm.a
SHARED := $(BUILD)/lib/libqshm.so
PROGRAMS := $(addprefix $(BUILD)/bin/,qctl qstat qpool)
EXAMPLES := $(patsubst workers/examples/%.c,$(BUILD)/examples/%,$(wildcard workers/examples/*.c))

all: library programs $(EXAMPLES)
library: $(STATIC) $(SHARED)
programs: $(PROGRAMS)

# All that is missing is named at once, but the libraries alone need less.
NEEDS := $(if $(filter-out library python $(BUILD)/lib/%,$(or $(MAKECMDGOALS),all)),build,library)
$(BUILD)/found/%:
	@CC='$(firstword $(CC))' tools/setup --check $*
	@mkdir -p $(@D) && touch $@

# Changes only when the compiler or a flag does, and then everything is built again.
$(BUILD)/flags: export FLAGS = $(COMPILE) $(LTO) $(LDFLAGS)
$(BUILD)/flags: FORCE | $(BUILD)/found/$(NEEDS)
	@echo "$$FLAGS" | cmp -s - $@ || echo "$$FLAGS" >$@

$(LIB_OBJECTS): $(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(COMPILE) $(LTO) -c $< -o $@

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# Both libraries are this one object. It is optimised across files, holds machine code that any
# compiler can link, and shows no name but the public ones and any of the compiler's own.
MERGE_clang := -fno-sanitize=all
MERGE_gcc := -flinker-output=nolto-rel -flto-partition=one
MERGE = $(MERGE_$(if $(findstring clang,$(shell $(CC) --version)),clang,gcc))
$(BUILD)/obj/libqshm.o: $(LIB_OBJECTS)
	$(if $(LTO),$(CC) $(CODE_FLAGS) $(CFLAGS) $(LTO) $(MERGE) -nostdlib,$(LD)) -r $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='qshm_*' --keep-global-symbol='__*' $@

$(STATIC): $(BUILD)/obj/libqshm.o
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(SHARED): $(BUILD)/obj/libqshm.o
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME),-Bsymbolic-functions $^ $(LIB_LIBS) -o $@.$(VERSION)
	ln -sf libqshm.so.$(VERSION) $(@D)/$(SONAME) && ln -sf $(SONAME) $@

HARNESS := $(call objects,tests/bench/harness/*.c)
$(BUILD)/bin/qctl: $(call objects,tools/qctl/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qstat: $(call objects,tools/qstat/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qpool: $(call objects,workers/qpool/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qshm-conform: $(call objects,tests/conformance/*.c) $(STATIC)
$(BUILD)/bin/qshm-stage: $(call objects,tests/cli/stage.c) $(STATIC)
$(BUILD)/bin/qshm-bench: $(call objects,tests/bench/*.c) $(HARNESS) $(STATIC)
$(BUILD)/bin/qshm-holds: $(call objects,tests/bench/holds/*.c) $(HARNESS) $(STATIC)
$(BUILD)/bin/qshm-holds: PROGRAM_LIBS += -Wl,--wrap=pthread_mutex_trylock,--wrap=pthread_mutex_unlock
$(BUILD)/bin/qshm-peers: $(call objects,tests/bench/peers/*.c) \
	$(filter %/measure.o %/options.o,$(HARNESS))
$(BUILD)/bin/qshm-peers: PROGRAM_LIBS += $(call libs,lmdb sqlite3 hiredis)
BENCHES := $(addprefix $(BUILD)/bin/qshm-,bench holds peers)
CONFORM := $(BUILD)/bin/qshm-conform
$(PROGRAMS) $(BENCHES) $(CONFORM) $(BUILD)/bin/qshm-stage:
	@mkdir -p $(@D)
	$(LINK) $^ $(PROGRAM_LIBS) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/workers/examples/%.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIB_LIBS) -o $@

python: | $(BUILD)/found/python
	cd workers/python && $(PYTHON) setup.py -q build \
		--build-base $(abspath $(BUILD))/python-obj --build-lib $(abspath $(BUILD))/python

clean:
	rm -rf $(BUILD)

# A target that may install packages leaves the rest to a second make, which then finds them.
QUICKLY = --no-print-directory --output-sync=target \
	$(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell expr $$(nproc) + 1))

demo:
	@tools/setup build
	@echo "Building qshm..." && $(MAKE) $(QUICKLY) -s programs
	@tools/demo $(BUILD)/bin

# ---- Installing and packaging --------------------------------------------------------------------

HEADERS := shm/qshm.h workers/qshm_pool.h
MANUALS := $(wildcard docs/man/*.[1-8])
COMPLETIONS := $(wildcard tools/*/*.bash workers/*/*.bash)
manual_path = $(DATADIR)/man/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
completion_path = $(DATADIR)/bash-completion/completions/$(basename $(notdir $(1)))
# Outside /usr, the loader may not look where the library is.
RPATH = $(if $(filter /usr,$(PREFIX)),,-Wl$(comma)-rpath$(comma)$${libdir})
comma := ,
define newline


endef
# $(call put,MODE,FILE,PATH) is one line of a recipe.
put = install -D -m $(1) $(2) '$(DESTDIR)$(3)'$(newline)
REFRESH_LOADER = if [ -z '$(DESTDIR)' ] && [ -w /etc ]; then PATH="$$PATH:/sbin" $(LDCONFIG); fi

install: library programs
	$(foreach f,$(PROGRAMS),$(call put,755,$(f),$(BINDIR)/$(notdir $(f))))
	$(foreach f,$(HEADERS),$(call put,644,$(f),$(INCLUDEDIR)/$(notdir $(f))))
	$(foreach f,$(STATIC) $(SHARED).$(VERSION),$(call put,644,$(f),$(LIBDIR)/$(notdir $(f))))
	ln -sf libqshm.so.$(VERSION) '$(DESTDIR)$(LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(LIBDIR)/libqshm.so'
	$(foreach f,$(MANUALS),$(call put,644,$(f),$(call manual_path,$(f))))
	$(foreach f,$(COMPLETIONS),$(call put,644,$(f),$(call completion_path,$(f))))
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|; s|@LIBDIR@|$(LIBDIR)|' \
		-e 's|@VERSION@|$(VERSION)|; s|@RPATH@|$(RPATH)|; s|@LIBS@|$(strip $(LIB_LIBS))|' \
		tools/packaging/qshm.pc.in | $(call put,644,/dev/stdin,$(LIBDIR)/pkgconfig/qshm.pc)
	sed 's|@BINDIR@|$(BINDIR)|' workers/qpool/qpool.service \
		| $(call put,644,/dev/stdin,$(UNITDIR)/qpool.service)
	$(REFRESH_LOADER)

uninstall:
	rm -f $(foreach f,$(notdir $(PROGRAMS)),'$(DESTDIR)$(BINDIR)/$(f)') \
		$(foreach f,$(notdir $(HEADERS)),'$(DESTDIR)$(INCLUDEDIR)/$(f)') \
		$(foreach f,libqshm.a libqshm.so $(SONAME) libqshm.so.$(VERSION) pkgconfig/qshm.pc, \
			'$(DESTDIR)$(LIBDIR)/$(f)') \
		$(foreach f,$(MANUALS),'$(DESTDIR)$(call manual_path,$(f))') \
		$(foreach f,$(COMPLETIONS),'$(DESTDIR)$(call completion_path,$(f))') \
		'$(DESTDIR)$(UNITDIR)/qpool.service'
	$(REFRESH_LOADER)

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=qshm-$(VERSION)/ -o $(BUILD)/qshm-$(VERSION).tar.gz HEAD

deb: library programs
	rm -rf $(BUILD)/deb
	umask 022 && $(MAKE) -s install DESTDIR=$(abspath $(BUILD))/deb/debian/qshm PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -q DEB_HOST_MULTIARCH)
	tools/packaging/make-deb $(BUILD)/deb $(VERSION) $(BUILD)

# ---- Test programs -------------------------------------------------------------------------------
# Each *_test.c is a Check program, and each *_fuzz.c a fuzz target. They link a build of the library
# that has kill points and hides nothing, the other files beside them, and what the programs share.

TESTING := $(BUILD)/testing
CHECK_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/crash/*_test.c tests/unit/*_test.c))
FUZZ_TARGETS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*_fuzz.c))
FUZZ_MAIN ?= $(TESTING)/tests/fuzz/replay.o
TEST_HELPERS := $(filter-out %_test.c %_fuzz.c %/replay.c, \
	$(wildcard $(addsuffix /*.c,tests/support tests/unit tests/crash tests/fuzz workers/cli)))

$(TESTING)/%.o: %.c $(BUILD)/flags | $(BUILD)/found/check
	@mkdir -p $(@D)
	$(COMPILE) -DQSHM_TESTING -c $< -o $@

$(TESTING)/libtesting.a: $(patsubst %.c,$(TESTING)/%.o,$(LIB_SOURCES) $(TEST_HELPERS))
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/%_test: $(TESTING)/tests/%_test.o $(TESTING)/libtesting.a
	@mkdir -p $(@D)
	$(LINK) $^ $(PROGRAM_LIBS) $(call libs,check) -o $@

$(BUILD)/tests/%_fuzz: $(TESTING)/tests/%_fuzz.o $(filter %.o,$(FUZZ_MAIN)) $(TESTING)/libtesting.a
	@mkdir -p $(@D)
	$(LINK) $^ $(filter-out %.o,$(FUZZ_MAIN)) $(PROGRAM_LIBS) -o $@

# ---- Running the tests ---------------------------------------------------------------------------
# run/SUITE runs one suite. The longest come first, so that no core is left idle at the end.

PYTEST_FLAGS := -q -n 3 --tb=short -p no:cacheprovider
PYTEST_SUITES := tests/cli workers/python/tests tests/install
PROGRAM_SUITES = $(patsubst $(BUILD)/%,%,$(CHECK_TESTS) $(FUZZ_TARGETS))
SUITES ?= $(PYTEST_SUITES) $(PROGRAM_SUITES) tests/conformance
corpus = tests/fuzz/corpus/$(notdir $(1))
# $(call run_suites,VARIABLES)
run_suites = tests/support/isolate $(MAKE) $(QUICKLY) -s --keep-going $(1) suites

test:
	@tools/setup test
	@echo "Building and testing qshm..."
	@+$(call run_suites)
	@echo "All tests passed."

suites: $(addprefix run/,$(SUITES))
	$(if $^,,$(error there is no test to run))

run/%_test: $(BUILD)/%_test
	$<

run/%_fuzz: $(BUILD)/%_fuzz
	$< $(call corpus,$*)/*

run/tests/conformance: $(CONFORM)
	$< tests/conformance/vectors/*.jsonl

# Tests that run make themselves must not inherit this make's settings.
$(addprefix run/,$(PYTEST_SUITES)): run/%: all $(BUILD)/bin/qshm-bench
	env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u CFLAGS -u CPPFLAGS -u LTO \
		QSHM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest $(PYTEST_FLAGS) $*
run/tests/cli: $(BUILD)/bin/qshm-stage
run/workers/python/tests: python
run/tests/crash/ledger_test: programs
run/tests/install: deb

# The installed files and the Python binding are tested as they ship, without instruments.
INSTRUMENTED_SUITES = SUITES='tests/cli $(PROGRAM_SUITES) tests/conformance'
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all

sanitize:
	@tools/setup sanitize
	@+$(call run_suites,BUILD=$(BUILD)/sanitize CC=clang LTO= CFLAGS='$(SANITIZE)' \
		$(INSTRUMENTED_SUITES))
	@echo "All tests passed under AddressSanitizer and UBSan."

torture:
	@tools/setup check
	@+QSHM_KILLS=100000 QSHM_STEPS=10000000 QSHM_LONG=1 CK_TIMEOUT_MULTIPLIER=0 \
		$(call run_suites,SUITES='$(filter tests/crash/% %_limits_test,$(PROGRAM_SUITES))')

FUZZ_SECONDS ?= 15
fuzz:
	@tools/setup fuzz
	@+$(call run_suites,BUILD=$(BUILD)/fuzz CC=clang LTO= FUZZ_MAIN=-fsanitize=fuzzer \
		CFLAGS='$(SANITIZE) -fsanitize=fuzzer-no-link' \
		SUITES='$(FUZZ_TARGETS:$(BUILD)/%=%.explore)')

run/%_fuzz.explore: $(BUILD)/%_fuzz
	mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=25 -artifact_prefix=$<- $<.corpus \
		$(call corpus,$*) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	echo "$*: $$(grep '^Done' $<.log)"

# The counters are mapped from their files (%c), so a process that is killed still counts.
COVERAGE := $(abspath $(BUILD))/coverage
COVERAGE_FLAGS := -O1 -g -DQSHM_TESTING -fprofile-instr-generate -fcoverage-mapping \
	-fprofile-update=atomic -mllvm -runtime-counter-relocation -Qunused-arguments
coverage:
	@tools/setup sanitize
	@rm -rf $(COVERAGE)/counts && mkdir -p $(COVERAGE)/counts
	@+LLVM_PROFILE_FILE=$(COVERAGE)/counts/%c%m.profraw $(call run_suites,BUILD=$(COVERAGE) \
		CC=clang LTO= CFLAGS='$(COVERAGE_FLAGS)' $(INSTRUMENTED_SUITES))
	@tests/support/report-coverage $(COVERAGE) 95

SEED ?= $(shell date +%s)
conformance:
	@tools/setup conformance
	@$(MAKE) $(QUICKLY) -s $(CONFORM)
	rm -rf $(BUILD)/vectors && mkdir -p $(BUILD)/vectors
	tests/conformance/oracle/generate $(SEED) $(BUILD)/vectors
	$(CONFORM) $(BUILD)/vectors/*.jsonl

bench:
	@tools/setup bench
	@$(MAKE) $(QUICKLY) -s all python $(BENCHES)
	@QSHM_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/bench/runner $(BENCH)

# ---- Lint ----------------------------------------------------------------------------------------

sources = $(shell find shm tools workers tests .ci -name build -prune -o -type f $(1) -print)
scripts = $(shell grep -lE '^.!.*$(1)' $(call sources,-perm -u+x))
C_FILES = $(call sources,-name '*.c')

lint:
	@tools/setup lint
	@$(MAKE) $(QUICKLY) -s --keep-going lint-all
	@echo "Lint found nothing."

lint-all: lint/format lint/shell lint/python lint/gcc lint/clang lint/tidy

lint/format:
	clang-format --dry-run -Werror $(call sources,-name '*.[ch]')

lint/shell:
	shellcheck $(call scripts,sh$$) $(COMPLETIONS)

lint/python:
	$(PYTHON) -m flake8 $(sort $(call sources,-name '*.py') $(call scripts,python))
	cd workers/python && $(PYTHON) -m mypy --strict --cache-dir=/dev/null qshm

lint/gcc lint/clang:
	$(MAKE) BUILD=$(BUILD)/$@ CC=$(@F) WERROR=-Werror CFLAGS=-O2 everything

everything: all $(BENCHES) $(CONFORM) $(CHECK_TESTS) $(FUZZ_TARGETS)

lint/tidy:
	$(MAKE) $(addprefix tidy/,$(C_FILES))

tidy/%:
	found=$$(clang-tidy --quiet $* -- $(SOURCE_FLAGS) 2>&1) || { echo "$$found"; exit 1; }
tidy/tests/%: SOURCE_FLAGS += -DQSHM_TESTING
tidy/workers/python/%: SOURCE_FLAGS += $(patsubst -I%,-isystem %,$(shell pkg-config --cflags python3))

-include $(shell find $(BUILD)/obj $(TESTING) -name '*.d' 2>/dev/null)
