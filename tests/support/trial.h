/* A net with seeded weights and inputs, which can be run in each of the ways that must agree. */
#pragma once

#include "train/optimizer.h"

typedef struct {
    const char *instruction_set; /* or "cuda" */
    int threads;
    bool fused;
    bool buffers_apart;
    ElementType precision;
} Setup;

/* Each instruction set with one and three threads, and then CUDA, all unfused and fused. $NNC_ISA picks one.
 */
int setup_count();
Setup setup_at(int index);
bool is_last_of_its_set(int index);
/* The last of each back end's setups. The first of these is the quickest. */
int back_end_count();
Setup back_end_at(int index);

bool setup_is_cuda(Setup setup);
/* Skips the test if CUDA is not among the setups. */
Setup cuda_setup();
Device *setup_open(Setup setup);

/* Copies the host's bytes to the device, and back. On the CPU they stay where they are. */
Shipment lend(Device *device, void *host, size_t bytes);
void take_back(Device *device, Shipment lent);

typedef struct {
    char label[256]; /* names the net and the setup in failures */
    uint64_t seed;
    Config *config;
    Device *device;
    Net *net;
} Trial;

/* The net lacks the cfg's last `layers_left_out` layers. */
Trial trial_open(const char *name, const char *cfg, int layers_left_out, Setup setup, uint64_t seed);
void trial_close(Trial *trial);
void trial_plan(Trial *trial, NetMode mode, int batch);

/* The net must be refused, when it is built or planned for this batch, with this line and cause. */
enum { LAST_LINE };
void expect_refusal(const char *cfg, NetMode mode, int batch, int line, const char *cause);

/* Fills the planned input from a numbered batch of seeded samples, starting at `first_sample`. */
void trial_feed(Trial *trial, int batch_index, int first_sample);

/* Values in PyTorch's order. The caller frees them. */
typedef struct {
    float *items;
    int64_t count;
} Values;

Values values_copy(const float *items, int64_t count);
Values tensor_values(Shape shape, const float *stored);
Values trial_output(const Trial *trial);
/* `flat` is the net's values or its gradients. */
Values parameter_values(const Parameter *parameter, const float *flat);

/* In [-1, 1), the same as `seeded` in tests/fixtures/twin.py. */
Values seeded_values(uint64_t seed, const char *name, int64_t count);

/* One update, of what the host holds. False if a weight is no longer finite. */
bool update_once(Optimizer *optimizer, const Parameters *parameters, Device *device, int64_t step,
                 double rate);
