/* cuDNN's heuristics must offer an H100 an engine for every graph that the cfgs need. That takes no GPU. */
#include "support/testing.h"
#include "support/trial.h"

#include "cuda/nvidia/graph.h"
#include "cuda/nvidia/passes.h"

#include <dlfcn.h>
#include <glob.h>

static const char H100[] =
    "{\"deviceName\":\"NVIDIA H100 80GB HBM3\",\"deviceVer\":900,\"driverVer\":13000,\"cudaDeviceId\":0,"
    "\"pciDeviceId\":0,\"isTccDriver\":0,\"supportCoopLaunch\":1,\"multiProcessorCount\":132,\"warpSize\":32,"
    "\"maxCtasPerSM\":32,\"maxThreadsPerSM\":2048,\"maxThreadsPerBlock\":1024,\"maxBlockSize\":[1024,1024,64]"
    ","
    "\"maxGridSize\":[2147483647,65535,65535],\"regsPerBlock\":65536,\"maxRegistersPerSM\":65536,"
    "\"maxSharedMemoryPerBlock\":49152,\"maxSharedMemoryPerBlockOptin\":232448,"
    "\"reservedSharedMemoryPerBlock\":1024,\"l2CacheSize\":52428800,\"totalGlobalMem\":85017493504,"
    "\"smClockRateKHz\":1980000,\"memClockRateKHz\":2619000,\"memoryBusWidth\":5120}";

static int offered, refused;

/* The linker puts this in graph_plan's place. Each shape comes here once. */
Descriptor count_graph(Graph *graph) __asm__("__wrap_graph_plan");
Descriptor count_graph(Graph *graph) {
    *(graph_count_offers(graph, H100) > 0 ? &offered : &refused) += 1;
    return nullptr;
}

static void every_cfg_gets_engines(void **) {
    glob_t found;
    assert_int_equal(glob("cfg/*.cfg", 0, nullptr, &found), 0);
    for (ElementType precision = TYPE_F32; precision <= TYPE_BF16; precision++) {
        Device *device = setup_open((Setup){"cuda", 1, .precision = precision});
        offered = 0;
        for (size_t index = 0; index < found.gl_pathc; index++) {
            queue_passes(found.gl_pathv[index], device);
            if (refused > 0)
                FAIL_TEST("%s in %s: %d graphs have no engine", found.gl_pathv[index],
                          precision == TYPE_F32 ? "f32" : "bf16", refused);
        }
        print_message("%d graphs have engines\n", offered);
        assert_true(offered > 0);
        device_close(device);
    }
    globfree(&found);
}

static void a_convolution_with_a_wrong_output_gets_none(void **) {
    Slide slide = {.inputs = 16, .outputs = 16, .taps = 3, .stride = 1, .dilation = 1, .padding = 1};
    for (FilterTensor result = 0; result < FILTER_TENSORS; result++) {
        Filtering shape = {32, 64, 64, 1, {slide, slide}, TYPE_BF16, result};
        Graph right = filtering_graph(&shape);
        assert_true(graph_count_offers(&right, H100) > 0);
        shape.window.y.outputs = 9;
        Graph wrong = filtering_graph(&shape);
        assert_int_equal(graph_count_offers(&wrong, H100), 0);
    }
}

static void attention_of_any_length_and_grouping_gets_engines(void **) {
    const PackedAttention shapes[] = {
        {32, 197, 197, 3, 3, 64},
        {4, 65, 65, 4, 4, 32, .causal = true},
        {4, 197, 197, 8, 2, 64, .causal = true},
        {2, 70, 33, 4, 1, 128},
        {1, 2, 2, 1, 1, 8},
        {3, 5, 9, 2, 2, 72},
    };
    for (int index = 0; index < 2 * COUNT_OF(shapes); index++) {
        PackedAttention shape = shapes[index / 2];
        shape.backward = index % 2;
        Graph graph = attention_graph(&shape);
        if (graph_count_offers(&graph, H100) == 0)
            FAIL_TEST("shape %d has no engine %s", index / 2, shape.backward ? "backward" : "forward");
    }
}

static void attention_without_its_last_node_gets_none(void **) {
    for (int variant = 0; variant < 4; variant++) {
        PackedAttention shape = {4,     256, 256, 4, 4, 64, .causal = variant / 2, .backward = variant % 2,
                                 0.125F};
        Graph right = attention_graph(&shape);
        assert_true(graph_count_offers(&right, H100) > 0);
        Graph wrong = attention_graph(&shape);
        wrong.operation_count--;
        assert_int_equal(graph_count_offers(&wrong, H100), 0);
    }
}

int main() {
    /* cuDNN's fused engines ask for the driver's library. The toolkit's stub has the same name inside. */
    if (!dlopen("libcuda.so.1", RTLD_NOW))
        dlopen(DRIVER_STUB, RTLD_NOW);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cfg_gets_engines),
        cmocka_unit_test(a_convolution_with_a_wrong_output_gets_none),
        cmocka_unit_test(attention_of_any_length_and_grouping_gets_engines),
        cmocka_unit_test(attention_without_its_last_node_gets_none),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
