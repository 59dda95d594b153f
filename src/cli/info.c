/* nnc info: the layer table. */
#include "cli/command.h"
#include "train/settings.h"

typedef struct {
    int64_t parameters;
    double flops; /* of one sample's forward pass */
    int batch;    /* of one pass in training */
    size_t training_bytes, prediction_bytes;
} Totals;

static bool measure(Model *model, Totals *totals, Error *error) {
    totals->parameters = count_parameters(model->net);
    for (int i = 0; i < net_layer_count(model->net); i++)
        totals->flops += net_layer_report(model->net, i).forward_flops;
    TrainSettings settings;
    if (!train_settings_read(&model->config->sections[0], &settings, error))
        return false;
    totals->batch = settings_pass_size(&settings);
    if (net_has_loss(model->net) &&
        !net_measure(model->net, NET_TRAIN, totals->batch, &totals->training_bytes, error))
        return false;
    return net_measure(model->net, NET_PREDICT, 1, &totals->prediction_bytes, error);
}

static double mebibytes(size_t bytes) {
    return (double)bytes / (1 << 20);
}

static void print_as_json(const Model *model, const Totals *totals) {
    json_t *layers = json_array(), *classes = json_array();
    for (int i = 0; i < net_layer_count(model->net); i++)
        json_array_append_new(layers, layer_json(net_layer_report(model->net, i)));
    for (int i = 0; i < model->classes.count; i++)
        json_array_append_new(classes, json_string(model->classes.items[i]));
    print_json(json_pack("{s:I, s:I, s:o, s:o, s:o, s:f, s:o*}", "parameters", (json_int_t)totals->parameters,
                         "flops", (json_int_t)totals->flops, "input", shape_json(net_input_shape(model->net)),
                         "layers", layers, "classes", classes, "predict_mib",
                         mebibytes(totals->prediction_bytes), "train_mib",
                         totals->training_bytes ? json_real(mebibytes(totals->training_bytes)) : nullptr));
}

static void print_as_table(const Model *model, const Totals *totals) {
    printf("%5s  %-14s %-14s %12s %10s\n", "layer", "type", "output", "parameters", "MFLOPs");
    printf("%5s  %-14s %s\n", "", "input", shape_text(net_input_shape(model->net)).text);
    for (int i = 0; i < net_layer_count(model->net); i++) {
        LayerReport layer = net_layer_report(model->net, i);
        printf("%5d  %-14s %-14s %12lld %10.2f%s%s\n", i, layer.type, shape_text(layer.output).text,
               (long long)layer.parameters, layer.forward_flops / 1e6, layer.name ? "  " : "",
               layer.name ? layer.name : "");
    }
    printf("%5s  %-14s %-14s %12lld %10.2f\n\n", "", "total", "", (long long)totals->parameters,
           totals->flops / 1e6);
    printf("planned memory: %.1f MiB to predict one sample", mebibytes(totals->prediction_bytes));
    if (totals->training_bytes)
        printf("; %.1f MiB to train on %d at once, plus the optimizer's state",
               mebibytes(totals->training_bytes), totals->batch);
    putchar('\n');
    if (model->classes.count) {
        printf("%d classes: ", model->classes.count);
        print_classes(stdout, &model->classes, nullptr);
    }
}

static int run(const Invocation *invocation, Error *error) {
    Model *model = open_cfg_or_model(invocation, error);
    Totals totals = {};
    bool measured = model && measure(model, &totals, error);
    if (measured)
        (invocation->json ? print_as_json : print_as_table)(model, &totals);
    model_destroy(model);
    return measured ? STATUS_DONE : STATUS_FAILED;
}

const Command info_command = {
    .name = "info",
    .usage = "CFG|WEIGHTS [key=value ...]",
    .summary = "list a net's layers, with shapes, parameters, FLOPs and planned memory",
    .min_operands = 1,
    .max_operands = 1,
    .takes_overrides = true,
    .run = run,
};
