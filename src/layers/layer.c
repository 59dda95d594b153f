/* The options that all layer types share, and the reading of a section. */
#include "base/memory.h"
#include "layers/list.h"

const Option layer_options[] = {
    TEXT_OPTION(CommonOptions, name,
                .help = "names the layer for other layers, in model files, and in name.key=value"),
    TEXT_OPTION(CommonOptions, input, .fallback_help = "the previous layer",
                .help = "the layer to read: a name, an index, a negative number to count back, or 'input'"),
    TEXT_OPTION(CommonOptions, share,
                .help = "an earlier layer whose weights and statistics this one uses too"),
    TEXT_OPTION(CommonOptions, share_index, .help = "darknet's way to write share"),
    FLOAT_OPTION(CommonOptions, learning_rate, .fallback = 1,
                 .help = "multiplies the learning rate; 0 freezes the layer"),
    INT_OPTION(CommonOptions, stopbackward, .help = "if not 0, freezes this layer and all before it"),
    FLOAT_OPTION(CommonOptions, loss_weight, .fallback = 1,
                 .help = "multiplies a loss in the sum that training lowers"),
    END_OPTIONS,
};

const Option no_options[] = {END_OPTIONS};

#define ACTIVATION_OPTION(usual)                                                        \
    CHOICE_OPTION(Finish, activation, .fallback = (usual), .choices = activation_names, \
                  .help = "applied last")

const Option weighted_finish_options[] = {
    FLAG_OPTION(Finish, batch_normalize, .help = "batch norm in place of the bias"),
    ACTIVATION_OPTION(ACTIVATION_LOGISTIC),
    END_OPTIONS,
};

const Option plain_finish_options[] = {ACTIVATION_OPTION(ACTIVATION_LINEAR), END_OPTIONS};

bool layer_read(Layer *layer, Error *error) {
    const LayerType *type = layer->type = layer_type_find(layer->section, error);
    if (!type)
        return false;
    layer->state = allocate(1, type->state_size);
    const Option *const tables[] = {type->options, layer_options, type->finish_options, nullptr};
    return options_check_keys(layer->section, tables, error) &&
           options_read(layer->section, type->options, layer->state, error) &&
           options_read(layer->section, layer_options, &layer->common, error) &&
           (!type->finish_options ||
            options_read(layer->section, type->finish_options, &layer->finish, error));
}
