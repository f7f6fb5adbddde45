# `make` builds the libraries and the programs; it never installs anything.

BUILD ?= build
CFLAGS ?= -O2 -g
PYTHON ?= /usr/bin/python3
VERSION := $(shell sed -n 's/^\#define QSHM_VERSION "\(.*\)"/\1/p' shm/qshm.h)
SONAME := libqshm.so.0

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla $(WERROR)
MSGPACK := $(shell pkg-config --exists msgpack-c 2>/dev/null && echo msgpack-c || echo msgpack)
libs = $(shell pkg-config --libs $(1) 2>/dev/null)
COMPILE_FLAGS := -std=gnu11 -D_GNU_SOURCE -Ishm -Iworkers -Itests $(WARNINGS) \
	$(foreach p,$(MSGPACK) jansson yaml-0.1,$(shell pkg-config --cflags $(p) 2>/dev/null))
COMPILE = $(CC) $(COMPILE_FLAGS) -pthread -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--as-needed
LIB_LIBS = $(call libs,$(MSGPACK)) -lrt

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LIB_SOURCES := $(wildcard shm/*/*.c workers/*.c)
LIB_OBJECTS := $(call objects,$(LIB_SOURCES))
CLI_OBJECTS := $(call objects,workers/cli/*.c)
STATIC := $(BUILD)/lib/libqshm.a
SHARED := $(BUILD)/lib/libqshm.so
PROGRAMS := $(addprefix $(BUILD)/bin/,qctl qstat qpool)
EXAMPLES := $(patsubst workers/examples/%.c,$(BUILD)/examples/%,$(wildcard workers/examples/*.c))

.PHONY: all clean
.SECONDARY:
all: $(STATIC) $(SHARED) $(PROGRAMS) $(EXAMPLES)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(STATIC): $(LIB_OBJECTS)
	@mkdir -p $(@D)
	rm -f $@ && $(AR) rcs $@ $^

$(SHARED): $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME) $^ $(LIB_LIBS) -o $@.$(VERSION)
	ln -sf libqshm.so.$(VERSION) $(@D)/$(SONAME) && ln -sf $(SONAME) $@

$(BUILD)/bin/qctl: $(call objects,tools/qctl/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qstat: $(call objects,tools/qstat/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qpool: $(call objects,workers/qpool/*.c) $(CLI_OBJECTS) $(STATIC)
$(BUILD)/bin/qshm-conform: $(call objects,tests/conformance/*.c) $(STATIC)
$(BUILD)/bin/qshm-bench: $(call objects,tests/bench/*.c tests/bench/harness/*.c) $(STATIC)
$(BUILD)/bin/%:
	@mkdir -p $(@D)
	$(LINK) $^ $(LIB_LIBS) $(call libs,jansson) $(call libs,yaml-0.1) $(call libs,ncursesw) -lm -o $@

$(BUILD)/examples/%: $(BUILD)/obj/workers/examples/%.o $(STATIC)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIB_LIBS) -o $@

# Each tests/unit/*_test.c and tests/crash/*_test.c is one Check program. They link a build of the
# library that has kill points, and the other files of their own folder and of tests/support.
TESTING := $(BUILD)/testing
CHECK_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c tests/crash/*_test.c))
TEST_HELPERS := $(filter-out %_test.c,$(wildcard tests/support/*.c tests/unit/*.c tests/crash/*.c))

$(TESTING)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -DQSHM_TESTING -c $< -o $@

$(TESTING)/libtesting.a: $(patsubst %.c,$(TESTING)/%.o,$(LIB_SOURCES) $(TEST_HELPERS))
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/%_test: $(TESTING)/tests/%_test.o $(TESTING)/libtesting.a
	@mkdir -p $(@D)
	$(LINK) $^ $(LIB_LIBS) $(call libs,check) $(call libs,jansson) -o $@

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
