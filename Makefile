# `make` builds ./nnc. `make test` runs the tests, and `make test ONLY="config cli"` those whose paths hold one
# of these words. BUILD=dir and PROGRAM=path keep another configuration apart, and CFLAGS_avx2 and the like
# are for one instruction set's kernels.
BUILD ?= build
PROGRAM ?= nnc
CFLAGS ?= -O3 -g1
PKG_CONFIG ?= pkg-config
CLANG_TIDY ?= clang-tidy-22

MACHINE := $(shell $(CC) -dumpmachine)
ISAS := generic $(if $(filter x86_64-%,$(MACHINE)),avx2 avx512) $(if $(filter aarch64-%,$(MACHINE)),neon)
ISA_FLAGS_avx2 := -mavx2 -mfma -mprfchw
ISA_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512bf16 -mfma -mprfchw
isa_flags = $(ISA_FLAGS_$(1)) $(CFLAGS_$(1)) -DISA=$(1) -DISA_$(1)

# OpenBLAS must be a threaded build: the serial one has no locks, and gives wrong products to pool threads.
PACKAGES := openblas jansson zlib libjpeg libexif spng libwebp libwebpdemux libtiff-4 stb
PACKAGE_FLAGS := $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
LIBRARIES := $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -lgif -lm -pthread

C_FLAGS := -std=c23 -D_GNU_SOURCE -Isrc -Iinclude $(PACKAGE_FLAGS) -pthread -Wall -Wextra -Wno-missing-field-initializers -Wshadow \
           -ffp-contract=fast -fno-math-errno
COMPILE = $(CC) $(C_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

KERNEL_SOURCES := $(wildcard src/cpu/kernels/*.c)
CLI_SOURCES := $(wildcard src/cli/*.c)
CLI_OBJECTS := $(CLI_SOURCES:%.c=$(BUILD)/%.o)
LIBRARY_SOURCES := $(filter-out $(CLI_SOURCES) src/cuda/%,$(wildcard src/*/*.c src/layers/*/*.c))
LIBRARY_OBJECTS := $(LIBRARY_SOURCES:%.c=$(BUILD)/%.o) \
                   $(foreach isa,$(ISAS),$(KERNEL_SOURCES:%.c=$(BUILD)/$(isa)/%.o))
selected = $(foreach file,$(wildcard $(1)),$(if $(strip $(foreach word,$(or $(ONLY),tests),$(findstring $(word),$(file)))),$(file)))
TESTS := $(patsubst %.c,$(BUILD)/%,$(call selected,tests/test_*.c))
CLI_TESTS := $(call selected,tests/cli/*.sh)
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))

$(PROGRAM): $(CLI_OBJECTS) $(BUILD)/libnnc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

compiler:
	@version=$$($(CC) -dumpversion); [ "$${version%%.*}" -ge 16 ] || \
	    { echo "nnc is C23 and needs GCC 16, but $(CC) is version $$version; name another with CC=" >&2; exit 1; }

include src/cuda/cuda.mk
include tests/cuda/cuda.mk

$(BUILD)/%.o: %.c | compiler
	@mkdir -p $(@D)
	$(COMPILE)

# The kernels are one source, compiled once for each instruction set.
define KERNEL_RULE
$(BUILD)/$(1)/%.o: %.c | compiler
	@mkdir -p $$(@D)
	$$(COMPILE) $(call isa_flags,$(1))
endef
$(foreach isa,$(ISAS),$(eval $(call KERNEL_RULE,$(isa))))

$(BUILD)/libtesting.a: $(TEST_SUPPORT)
$(BUILD)/libnnc.a: $(LIBRARY_OBJECTS)
$(BUILD)/libnnc.a $(BUILD)/libtesting.a:
	@rm -f $@
	$(AR) qcs $@ $(filter %.o,$^)

$(TESTS): %: %.o $(TEST_BACK_END) $(BUILD)/libtesting.a $(BUILD)/libnnc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(filter %.a,$^) $(LIBRARIES) -lcmocka -o $@

test: $(TESTS) $(if $(CLI_TESTS),$(PROGRAM)) $(if $(filter %/cuda.sh,$(CLI_TESTS)),$(CUDA_PROGRAM))
	@NNC=$(PROGRAM) NNC_CUDA=$(CUDA_PROGRAM) tests/run.sh $(TESTS) $(CLI_TESTS)

all: $(PROGRAM) $(TESTS)

docs: $(PROGRAM)
	$(abspath $(PROGRAM)) help --markdown >$(BUILD)/layers.md
	mv $(BUILD)/layers.md docs/layers.md

# clang-tidy sees the kernels as they are built for the widest instruction set.
TIDY_ISA := $(lastword $(ISAS))
tidy: $(addprefix tidy/,$(wildcard src/*/*.c src/layers/*/*.c tests/*.c tests/*/*.c) $(KERNEL_SOURCES))
tidy/src/cpu/kernels/%: C_FLAGS += $(call isa_flags,$(TIDY_ISA))
tidy/%: %
	$(CLANG_TIDY) --quiet $< -- $(C_FLAGS) -fno-caret-diagnostics

clean:
	rm -rf $(BUILD) $(PROGRAM)

.PHONY: compiler test all docs tidy clean
-include $(patsubst %.o,%.d,$(LIBRARY_OBJECTS) $(CLI_OBJECTS) $(TEST_SUPPORT) $(TESTS:=.o))
