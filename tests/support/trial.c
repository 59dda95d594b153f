#include "trial.h"

#include "testing.h"

#include "base/memory.h"
#include "base/random.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

#include <stdio.h>
#include <stdlib.h>

enum { SETUPS_PER_SET = 4, CUDA_SETUPS = 2 };
static const char CUDA[] = "cuda";

static int cpu_setup_count() {
    const char *only = getenv("NNC_ISA");
    if (only)
        return strcmp(only, CUDA) == 0 ? 0 : SETUPS_PER_SET;
    int sets = 0;
    while (cpu_instruction_sets()[sets])
        sets++;
    return SETUPS_PER_SET * sets;
}

/* Unless it is asked for by name, a build for real GPUs does without it where there is none. */
static bool uses_cuda() {
    static int opens = -1;
    if (getenv("NNC_ISA"))
        return cpu_setup_count() == 0;
    if (opens < 0) {
        Error error;
        Device *device = cuda_open(1, TYPE_F32, &error);
        opens = device != nullptr;
        device_close(device);
    }
    return opens;
}

int setup_count() {
    return cpu_setup_count() + (uses_cuda() ? CUDA_SETUPS : 0);
}

Setup setup_at(int index) {
    bool fused = index & 1;
    if (index >= cpu_setup_count())
        return (Setup){CUDA, 1, fused, .buffers_apart = !fused};
    const char *only = getenv("NNC_ISA");
    return (Setup){only ? only : cpu_instruction_sets()[index / SETUPS_PER_SET], index & 2 ? 3 : 1, fused};
}

bool is_last_of_its_set(int index) {
    return (index + 1) % SETUPS_PER_SET == 0 || index + 1 == setup_count();
}

int back_end_count() {
    return (cpu_setup_count() > 0) + uses_cuda();
}

Setup back_end_at(int index) {
    return setup_at((index == 0 && cpu_setup_count() > 0 ? cpu_setup_count() : setup_count()) - 1);
}

bool setup_is_cuda(Setup setup) {
    return strcmp(setup.instruction_set, CUDA) == 0;
}

Setup cuda_setup() {
    if (!uses_cuda())
        skip();
    return setup_at(setup_count() - 1);
}

Device *setup_open(Setup setup) {
    Error error;
    Device *device = setup_is_cuda(setup)
                         ? cuda_open(setup.threads, setup.precision, &error)
                         : cpu_open(setup.threads, setup.instruction_set, setup.precision, &error);
    assert_succeeds(device, error);
    if (!setup_is_cuda(setup))
        assert_string_equal(device->name, setup.instruction_set);
    return device;
}

Shipment lend(Device *device, void *host, size_t bytes) {
    if (!device->accelerator || !host)
        return (Shipment){host, host};
    Error error;
    Pages pages = {};
    assert_succeeds(device_reserve(device, MEMORY_DEVICE, &pages, bytes, "a test", &error), error);
    Shipment lent = {host, pages.data, bytes};
    device_send(device, lent);
    return lent;
}

void take_back(Device *device, Shipment lent) {
    Error error;
    device_fetch(device, lent);
    assert_succeeds(device_wait(device, &error), error);
    if (lent.device != lent.host)
        device_release(device, MEMORY_DEVICE, &(Pages){lent.device, lent.bytes});
}

static Values values_create(int64_t count) {
    return (Values){allocate((size_t)count, sizeof(float)), count};
}

Values values_copy(const float *items, int64_t count) {
    Values values = values_create(count);
    memcpy(values.items, items, (size_t)count * sizeof(float));
    return values;
}

Values seeded_values(uint64_t seed, const char *name, int64_t count) {
    Random random = {seed};
    for (; *name; name++)
        random.state = (random.state ^ (unsigned char)*name) * 0x100000001b3U;
    Values values = values_create(count);
    for (int64_t i = 0; i < count; i++)
        values.items[i] = random_uniform(&random, -1, 1);
    return values;
}

/* Half of a norm's scales are negative, which a fused pool or ReLU has to allow for. */
static float first_value(const Parameter *parameter, float draw) {
    if (parameter->shape.rank > 1)
        return draw * 2 / sqrtf((float)shape_sample_count(parameter->shape));
    if (strstr(parameter->name, ".norm.weight"))
        return draw + copysignf(0.5F, draw);
    if (strstr(parameter->name, ".batches"))
        return 0;
    return strstr(parameter->name, ".running_var") ? draw / 2 + 1 : draw / 2;
}

static void fill_parameters(const Parameters *parameters, uint64_t seed) {
    for (int i = 0; i < parameters->count; i++) {
        const Parameter *parameter = &parameters->list[i];
        Values values = seeded_values(seed, parameter->name, parameter->count);
        for (int64_t j = 0; j < values.count; j++)
            values.items[j] = first_value(parameter, values.items[j]);
        parameter_from_pytorch(parameter, values.items, parameters->values);
        free(values.items);
    }
}

static Config *parse_without_last(const char *cfg, const char *name, int layers_left_out) {
    char *text = format_text("%s", cfg);
    for (int i = 0; i < layers_left_out; i++)
        *strrchr(text, '[') = 0;
    Error error;
    Config *config = config_parse(text, name, &error);
    free(text);
    assert_succeeds(config, error);
    return config;
}

Trial trial_open(const char *name, const char *cfg, int layers_left_out, Setup setup, uint64_t seed) {
    Trial trial = {.seed = seed, .config = parse_without_last(cfg, name, layers_left_out)};
    snprintf(trial.label, sizeof trial.label, "%s (%s, threads=%d, %s)", name, setup.instruction_set,
             setup.threads, setup.fused ? "fused" : "unfused");
    Error error;
    trial.device = setup_open(setup);
    trial.net = net_create(trial.config, trial.device, &error);
    assert_succeeds(trial.net && net_allocate(trial.net, &error), error);
    if (!setup.fused)
        net_disable_fusion(trial.net);
    if (setup.buffers_apart)
        net_keep_buffers_apart(trial.net);
    fill_parameters(net_parameters(trial.net), seed);
    return trial;
}

void trial_close(Trial *trial) {
    Error error;
    if (!net_wait(trial->net, &error))
        FAIL_TEST("%s: %s", trial->label, error.message);
    net_destroy(trial->net);
    device_close(trial->device);
    config_destroy(trial->config);
}

void trial_plan(Trial *trial, NetMode mode, int batch) {
    Error error;
    if (!net_plan(trial->net, mode, batch, &error))
        FAIL_TEST("%s: %s", trial->label, error.message);
}

void expect_refusal(const char *cfg, NetMode mode, int batch, int line, const char *cause) {
    Error error = {""};
    Device *device = cpu_open(1, nullptr, TYPE_F32, &error);
    Config *config = config_parse(cfg, "a.cfg", &error);
    assert_succeeds(device && config, error);
    Net *net = net_create(config, device, &error);
    size_t bytes = 0;
    if (net && net_measure(net, mode, batch, &bytes, &error))
        FAIL_TEST("this was accepted:\n%s", cfg);
    int lines = 1;
    for (const char *letter = cfg; *letter; letter++)
        lines += *letter == '\n';
    char *place = format_text("a.cfg:%d: ", line == LAST_LINE ? lines : line);
    assert_contains(error.message, place);
    assert_contains(error.message, cause);
    free(place);
    net_destroy(net);
    config_destroy(config);
    device_close(device);
}

void trial_feed(Trial *trial, int batch_index, int first_sample) {
    Shape shape = net_input_shape(trial->net);
    int64_t skipped = first_sample * shape_sample_count(shape);
    Values values = seeded_values(trial->seed + (uint64_t)batch_index, "input", skipped + shape_count(shape));
    for (int64_t i = 0; i < values.count; i++)
        values.items[i] += 0.5F;
    tensor_from_pytorch(shape, values.items + skipped, net_input(trial->net));
    free(values.items);
}

Values tensor_values(Shape shape, const float *stored) {
    Values values = values_create(shape_count(shape));
    tensor_to_pytorch(shape, stored, values.items);
    return values;
}

Values trial_output(const Trial *trial) {
    return tensor_values(net_output_shape(trial->net), net_output(trial->net));
}

Values parameter_values(const Parameter *parameter, const float *flat) {
    Values values = values_create(parameter->count);
    parameter_to_pytorch(parameter, flat, values.items);
    return values;
}

bool update_once(Optimizer *optimizer, const Parameters *parameters, Device *device, int64_t step,
                 double rate) {
    size_t bytes = (size_t)parameters->floats * sizeof(float);
    Shipment values = {parameters->values, parameters->device_values, bytes};
    device_send(device, values);
    device_send(device, (Shipment){parameters->gradients, parameters->device_gradients, bytes});
    optimizer_set_step(optimizer, step, rate);
    optimizer_queue_update(optimizer);
    device_fetch(device, values);
    device_fetch(device, optimizer_shipment(optimizer));
    Error error;
    assert_succeeds(device_wait(device, &error), error);
    return optimizer_is_finite(optimizer);
}
