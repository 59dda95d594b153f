# Without GPU=1, the tests link the CUDA back end with an emulator in place of the GPU and NVIDIA's libraries.
emulated = $(patsubst %,$(BUILD)/emulated/%.o,$(basename $(1)))
EMULATED_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(CUDA_HOST_SOURCES) $(filter-out %/threads.c,$(wildcard tests/cuda/emulator/*.c))) \
                    $(call emulated,$(CUDA_KERNELS) tests/cuda/emulator/threads.c)

ifeq ($(GPU),1)
TESTS += $(patsubst %.c,$(BUILD)/%,$(call selected,tests/cuda/nvidia/test_*.c))
CUDA_PROGRAM := $(PROGRAM)
# The others expect the CPU by default.
CLI_TESTS := $(filter %/cuda.sh,$(CLI_TESTS))
else
TESTS += $(patsubst %.c,$(BUILD)/%,$(call selected,tests/cuda/test_*.c))
CUDA_PROGRAM := $(BUILD)/nnc-emulated
TEST_BACK_END := $(EMULATED_OBJECTS)
endif

# For a real GPU. Only the tests that open a device have anything to show there.
DEVICE_TESTS = $(patsubst %.c,$(BUILD)/%,$(shell grep -lE 'setup_(count|open)|back_end_|cuda_(setup|open)' tests/test_*.c))
.PHONY: gpu-check
gpu-check:
	$(MAKE) GPU=1 $(PROGRAM) $(DEVICE_TESTS)
	scripts/gpu-check.sh $(PROGRAM) $(DEVICE_TESTS)

# These objects come before the library, so its absent.o is never taken.
$(BUILD)/nnc-emulated: $(CLI_OBJECTS) $(EMULATED_OBJECTS) $(BUILD)/libnnc.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LIBRARIES) -o $@

$(BUILD)/tests/cuda/test_emulator: $(call emulated,tests/cuda/kernels/planted.cu)

# This one has real cuDNN and no GPU: it takes the graphs that would be planned, and its driver does nothing.
GRAPHS_TEST := $(BUILD)/tests/cuda/nvidia/test_graphs
GRAPHS_SUPPORT := $(addprefix $(BUILD)/tests/cuda/nvidia/,idle.o passes.o)
$(GRAPHS_TEST): $(GRAPHS_SUPPORT)
$(GRAPHS_TEST): LIBRARIES += -Wl,--wrap=graph_plan
$(BUILD)/tests/cuda/nvidia/%.o tidy/tests/cuda/nvidia/%: C_FLAGS += $(NVIDIA_FLAGS) \
    -DDRIVER_STUB='"$(firstword $(wildcard $(CUDA_HOME)/lib*/stubs/libcuda.so))"'

# `-iquote tests` puts tests/cuda/kernels/dialect.h in the place of nvcc's.
$(BUILD)/tests/cuda/%.o $(BUILD)/emulated/%.o tidy/tests/cuda/%: C_FLAGS += -iquote tests

# What runs on fibers has checks of its own, and takes no sanitizer from CFLAGS.
$(BUILD)/emulated/%.o: override CFLAGS := -O2 -g1
KERNEL_FLAGS := -O1 -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error
# Most of the time goes here, in loops that have neither arrays nor packs to check.
$(call emulated,src/cuda/kernels/plain.cu): KERNEL_FLAGS := -O3

$(BUILD)/emulated/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE)

$(BUILD)/emulated/%.o: %.cu
	@mkdir -p $(@D)
	$(CC) -x c $(C_FLAGS) $(CPPFLAGS) $(KERNEL_FLAGS) -g1 -fno-strict-aliasing -DSHARED_SECTION=shared_$(notdir $*) \
	    -MMD -MP -c $< -o $@

tidy: $(addprefix tidy/,$(wildcard tests/cuda/*/*.c) $(NVIDIA_SOURCES))
-include $(patsubst %.o,%.d,$(EMULATED_OBJECTS) $(call emulated,tests/cuda/kernels/planted.cu) $(GRAPHS_SUPPORT))
