#include "cli/bench_layers.h"

#include "base/numbers.h"
#include "cli/command.h"

#include <stdio.h>

/* What one direction of a layer, or of all layers, does in a step. */
typedef struct {
    double seconds, flops, bytes;
} Work;

typedef struct {
    Work forward, backward;
} Row;

static Row layer_row(LayerReport layer, const Timing *timing) {
    double steps = timing->steps, passes = timing->passes;
    return (Row){
        {layer.forward_seconds / steps, layer.forward_flops * passes, layer.forward_bytes * passes},
        {layer.backward_seconds / steps, layer.backward_flops * passes, layer.backward_bytes * passes},
    };
}

static Work add_work(Work a, Work b) {
    return (Work){a.seconds + b.seconds, a.flops + b.flops, a.bytes + b.bytes};
}

static Row total_row(const Net *net, const Timing *timing) {
    Row total = {};
    for (int i = 0; i < net_layer_count(net); i++) {
        Row row = layer_row(net_layer_report(net, i), timing);
        total = (Row){add_work(total.forward, row.forward), add_work(total.backward, row.backward)};
    }
    return total;
}

/* The rest of a training step, once the layers are taken off. */
static double update_ms(Row total, const Timing *timing) {
    return MAX(timing->mean_seconds - total.forward.seconds - total.backward.seconds, 0) * 1e3;
}

static double giga_per_second(double amount, double seconds) {
    return seconds > 0 ? amount / seconds / 1e9 : 0;
}

static void print_work(Work work) {
    printf("  %11.3f %8.1f %7.1f", work.seconds * 1e3, giga_per_second(work.flops, work.seconds),
           giga_per_second(work.bytes, work.seconds));
}

static void print_row(Row row, const Timing *timing) {
    print_work(row.forward);
    if (timing->training)
        print_work(row.backward);
}

void print_layer_times(const Net *net, const Timing *timing) {
    printf("%5s  %-14s %-14s  %11s %8s %7s", "layer", "type", "output", "forward ms", "GFLOP/s", "GB/s");
    if (timing->training)
        printf("  %11s %8s %7s", "backward ms", "GFLOP/s", "GB/s");
    putchar('\n');
    for (int i = 0; i < net_layer_count(net); i++) {
        LayerReport layer = net_layer_report(net, i);
        printf("%5d  %-14s %-14s", i, layer.type, shape_text(layer.output).text);
        if (layer.fused && layer.forward_seconds + layer.backward_seconds == 0)
            printf("  %11s", "fused");
        else
            print_row(layer_row(layer, timing), timing);
        printf("%s%s\n", layer.name ? "  " : "", layer.name ? layer.name : "");
    }
    Row total = total_row(net, timing);
    printf("%5s  %-29s", "", "all layers");
    print_row(total, timing);
    if (timing->training)
        printf("\n%5s  %-29s  %11.3f", "", "update", update_ms(total, timing));
    printf("\n%5s  %-29s  %11.3f\n\n", "", "total", timing->mean_seconds * 1e3);
}

static json_t *work_json(Work work) {
    return json_pack("{s:f, s:f, s:f}", "ms", work.seconds * 1e3, "gflops",
                     giga_per_second(work.flops, work.seconds), "gb_per_second",
                     giga_per_second(work.bytes, work.seconds));
}

static void add_row(Row row, const Timing *timing, json_t *object) {
    json_object_set_new(object, "forward", work_json(row.forward));
    if (timing->training)
        json_object_set_new(object, "backward", work_json(row.backward));
}

void add_layer_times(const Net *net, const Timing *timing, json_t *result) {
    json_t *layers = json_array();
    for (int i = 0; i < net_layer_count(net); i++) {
        LayerReport layer = net_layer_report(net, i);
        json_t *entry = layer_json(layer);
        json_object_set_new(entry, "fused", json_boolean(layer.fused));
        add_row(layer_row(layer, timing), timing, entry);
        json_array_append_new(layers, entry);
    }
    json_object_set_new(result, "layers", layers);
    Row total = total_row(net, timing);
    add_row(total, timing, result);
    if (timing->training)
        json_object_set_new(result, "update_ms", json_real(update_ms(total, timing)));
    json_object_set_new(result, "total_ms", json_real(timing->mean_seconds * 1e3));
}
