# `make GPU=1` adds the CUDA back end. CUDA_ARCHS lists the GPUs that get code, as in CUDA_ARCHS=90 for an H100.
CUDA_HOME ?= /usr/local/cuda
CUDNN_HOME ?= $(CUDA_HOME)
CUDA_ARCHS ?= 75 80 90 100 120
NVCC ?= $(CUDA_HOME)/bin/nvcc

CUDA_KERNELS := $(wildcard src/cuda/kernels/*.cu)
CUDA_HOST_SOURCES := $(filter-out src/cuda/absent.c,$(wildcard src/cuda/*.c))
NVIDIA_SOURCES := $(wildcard src/cuda/nvidia/*.c)
NVIDIA_FLAGS := -isystem $(CUDNN_HOME)/include -isystem $(CUDA_HOME)/include -DCUDNN_WARN_DEPRECATED

# The source differs only from sm_90 on and before sm_80, so three passes of the front end serve all GPUs.
virtual_arch = $(if $(filter 75,$(1)),75,$(if $(filter 8%,$(1)),80,90))
NEWEST_ARCH := $(call virtual_arch,$(lastword $(CUDA_ARCHS)))
NVCC_FLAGS := -std=c++20 -O3 -Isrc -D_GNU_SOURCE -Xptxas --warn-on-spills -Xcompiler -fno-threadsafe-statics,-fno-exceptions \
              $(foreach arch,$(CUDA_ARCHS),-gencode arch=compute_$(call virtual_arch,$(arch)),code=sm_$(arch)) \
              -gencode arch=compute_$(NEWEST_ARCH),code=compute_$(NEWEST_ARCH) \
              $(if $(filter -Werror,$(CPPFLAGS)),-Werror all-warnings)

ifeq ($(GPU),1)
CUDA_OBJECTS := $(patsubst %,$(BUILD)/%.o,$(basename $(CUDA_HOST_SOURCES) $(NVIDIA_SOURCES) $(CUDA_KERNELS)))
CUDA_FOLDERS := $(wildcard $(foreach home,$(CUDNN_HOME) $(CUDA_HOME),$(home)/lib64 $(home)/lib))
LIBRARIES += $(foreach folder,$(CUDA_FOLDERS),-L$(folder) -Xlinker -rpath=$(folder)) \
             -l:libcudnn.so.9 -l:libcublasLt.so.13 -lcudart_static -ldl -lrt
else
CUDA_OBJECTS := $(BUILD)/src/cuda/absent.o
endif
LIBRARY_OBJECTS += $(CUDA_OBJECTS)

# Changing GPU= leaves no newer object, so this file's date makes the library follow.
CUDA_CHOICE := $(BUILD)/gpu-$(or $(GPU),0)
$(BUILD)/libnnc.a: $(CUDA_CHOICE)
$(CUDA_CHOICE):
	@mkdir -p $(@D) && rm -f $(BUILD)/gpu-? && touch $@

$(BUILD)/src/cuda/nvidia/%.o tidy/src/cuda/nvidia/%: C_FLAGS += $(NVIDIA_FLAGS)

$(BUILD)/src/cuda/kernels/compose.o: NVCC_FLAGS += --fmad=false

$(BUILD)/%.o: %.cu
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) -MMD -MP -c $< -o $@
