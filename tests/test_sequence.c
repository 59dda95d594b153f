/* Attention and recurrent layers skip the gradients that nobody wants. That must leave the others as they
 * are. */
#include "support/testing.h"
#include "support/trial.h"

#include "base/memory.h"
#include "base/numbers.h"

#include <stdlib.h>

/* Each has a tensor `kept.weight` whose gradient is compared, and a %s for the key that freezes the rest. */
static const char *const nets[] = {
    "[linear] name=q output=6 %s [linear] name=kept input=input output=6 [attention] input=q from=kept,q",
    "[linear] name=k output=6 %s [linear] name=kept input=input output=6 [attention] from=k,k causal=1",
    "[linear] name=k output=6 %s [linear] name=kept input=input output=6 [attention] input=k from=k,kept",
    "[linear] name=k %s [linear] name=kept input=input output=9 [attention] input=k from=k,k mask=kept",
    "[linear] name=kept [lstm] output=7 projection=3 bidirectional=1 %s",
    "[linear] name=x %s [connected] name=kept input=input output=4 [gru] input=x output=4 from=kept",
    "[linear] name=kept [dynamic_lstm] output=4 prev_cell_dim=3 %s",
    "[linear] name=kept output=20 [lstm_nonlinear] %s",
};

static Values kept_gradient(const char *layers, const char *key, Setup setup) {
    const char *gap = strstr(layers, "%s");
    char *cfg = format_text("[net] shape=9,5 %.*s%s%s [connected] output=3 activation=linear [softmax]",
                            (int)(gap - layers), layers, key, gap + 2);
    for (char *blank = strchr(cfg, ' '); blank; blank = strchr(blank, ' '))
        *blank = '\n';
    Trial trial = trial_open(layers, cfg, 0, setup, 1);
    trial_plan(&trial, NET_TRAIN, 2);
    trial_feed(&trial, 0, 0);
    memcpy(net_targets(trial.net), (float[]){1, 0, 0, 0, 0, 1}, 6 * sizeof(float));
    Pass pass = {.scored = true, .loss_scale = 1};
    net_forward(trial.net, &pass);
    net_backward(trial.net, &pass);
    const Parameters *parameters = net_parameters(trial.net);
    const Parameter *kept = parameters->list;
    while (strcmp(kept->name, "kept.weight") != 0)
        kept++;
    Values gradient = parameter_values(kept, parameters->gradients);
    trial_close(&trial);
    free(cfg);
    return gradient;
}

static void freezing_leaves_other_gradients_alone(void **) {
    for (int index = 0; index < COUNT_OF(nets) * back_end_count(); index++) {
        const char *layers = nets[index % COUNT_OF(nets)];
        Setup setup = back_end_at(index / COUNT_OF(nets));
        Values all = kept_gradient(layers, "", setup);
        Values some = kept_gradient(layers, "learning_rate=0", setup);
        assert_true(fabsf(all.items[0]) > 0);
        assert_memory_equal(all.items, some.items, (size_t)all.count * sizeof(float));
        free(all.items);
        free(some.items);
    }
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(freezing_leaves_other_gradients_alone)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
