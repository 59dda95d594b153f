/* Blocks, repeats, conditions and constants, against the plain cfgs that they stand for. */
#include "support/testing.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "config/config.h"

#include <stdlib.h>

/* The layers start on line 2. */
static Config *parse_layers(const char *layers, Error *error) {
    char *text = format_text("[net] width=32\n%s", layers);
    Config *config = config_parse(text, "nets/a.cfg", error);
    free(text);
    return config;
}

static Config *parse(const char *layers) {
    Error error;
    Config *config = parse_layers(layers, &error);
    assert_succeeds(config, error);
    return config;
}

static void assert_layers(const Config *config, const char *plain_layers) {
    Config *plain = parse(plain_layers);
    assert_null(plain->written);
    char *actual = config_text(config), *expected = config_text(plain);
    assert_string_equal(strstr(actual, "\n\n"), strstr(expected, "\n\n"));
    free(actual);
    free(expected);
    config_destroy(plain);
}

static void assert_expands(const char *layers, const char *plain_layers) {
    Config *config = parse(layers);
    assert_layers(config, plain_layers);
    config_destroy(config);
}

static void assert_refused(const char *layers, const char *message) {
    Error error;
    assert_null(parse_layers(layers, &error));
    assert_contains(error.message, message);
}

static void override(Config *config, const char *assignment) {
    Error error;
    assert_succeeds(config_override(config, assignment, &error), error);
}

static void parameters_take_arguments_or_defaults(void **) {
    assert_expands("[pair] name=a width=8\n"
                   "[PAIR] Width=2 hidden=3 act=tanh\n"
                   "[Block pair] width=? hidden=4*$width\n"
                   "act=relu\n"
                   "[conv] name=up filters=$hidden activation=$ACT\n"
                   "[conv] filters=$width\n"
                   "[end]\n",
                   "[conv] name=a.up filters=32 activation=relu\n[conv] filters=8\n"
                   "[conv] name=pair_1.up filters=3 activation=tanh\n[conv] filters=2\n");
}

static void a_block_of_one_section_takes_the_name_of_its_use(void **) {
    assert_expands(
        "[block head] n=classes\n[connected] output=$n\n[end]\n"
        "[block stage] n=1\n[head] repeat=$n n=5\n[end]\n"
        "[head]\n[stage] name=s n=2\n[head] name=fc\n",
        "[connected] output=classes\n[connected] name=s.0 output=5\n[connected] name=s.1 output=5\n"
        "[connected] name=fc output=classes\n");
}

static void arithmetic_follows_the_usual_rules(void **) {
    const char *cases[][2] = {
        {"1+$x*2", "15"},
        {"(1 + $x) * 2", "16"},
        {"$x-2-1", "4"},
        {"$x/2/2", "1.75"},
        {"$x//2, -$x//2", "3,-4"},
        {"$x%4,-$x%4", "3,1"},
        {"2*-$x,-$x*0", "-14,0"},
        {"$x*0.1*30/7,1e-3*$x", "3,0.007"},
        {"$x<7,$x<=7,$x>7,$x>=7,$x==7,$x!=7", "0,1,0,1,1,0"},
        {"$x == 7 or $x<0 and $x<0, $x>0 and $x>8", "1,0"},
        {"$net.width/$half", "2"},
        {"plain, $x", "plain,7"},
        {"2*3", "2*3"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *layers = format_text("[constants] x=7 half=$x+9\n[conv] v=%s w=1", cases[i][0]);
        char *plain = format_text("[conv] v=%s w=1", cases[i][1]);
        assert_expands(layers, plain);
        free(layers);
        free(plain);
    }
}

static const char RESIDUAL[] = "[block unit] n=? stride=1\n"
                               "[conv] name=main filters=$n stride=$stride\n"
                               "[conv] name=down if=$stride>1 input=$input filters=$n\n"
                               "[shortcut] input=main from=down\n"
                               "[end]\n"
                               "[unit] name=s repeat=2 n=4 first_stride=2\n";

static void the_first_repeat_can_stride_and_project(void **) {
    assert_expands(RESIDUAL, "[conv] name=s.0.main filters=4 stride=2\n"
                             "[conv] name=s.0.down input=-2 filters=4\n"
                             "[shortcut] input=s.0.main from=s.0.down\n"
                             "[conv] name=s.1.main filters=4 stride=1\n"
                             "[shortcut] from=-2\n");
}

static void layers_repeat_too(void **) {
    assert_expands(
        "[avgpool] name=a\n[softmax]\n[conv] repeat=0\n"
        "[conv] name=c input=a repeat=3 size=1+2*$index if=$index!=1\n[route] layers=c,c.1,input\n",
        "[avgpool] name=a\n[softmax]\n[conv] name=c.0 input=a size=1\n[conv] name=c.2 size=5\n"
        "[route] layers=c.2,c.0,-5\n");
}

static void offsets_count_sections_and_indices_count_layers(void **) {
    assert_expands("[block two]\n[conv]\n[shortcut] from=-2\n[end]\n"
                   "[two]\n[two] repeat=2\n[route] layers=-1,-2,-3, 2,\n[lstm] layers=2\n",
                   "[conv]\n[shortcut] from=-2\n[conv]\n[shortcut] from=-2\n[conv]\n[shortcut] from=-2\n"
                   "[route] layers=-1,-5,-7,-4\n[lstm] layers=2\n");
}

static void a_reference_means_what_it_did_where_it_was_written(void **) {
    assert_expands("[block join] with=?\n[conv] name=x\n[route] layers=x,$with\n[end]\n"
                   "[block outer] far=?\n[conv] name=x\n[join] name=j with=$far,x,$input\n"
                   "[shortcut] from=j.x\n[end]\n"
                   "[conv] name=x\n[conv] name=y\n[conv] name=z\n[outer] name=o far=x,-2\n",
                   "[conv] name=x\n[conv] name=y\n[conv] name=z\n[conv] name=o.x\n[conv] name=o.j.x\n"
                   "[route] layers=o.j.x,x,y,o.x,z\n[shortcut] from=o.j.x\n");
}

static void a_block_may_use_itself_until_a_condition_ends_it(void **) {
    assert_expands("[block glass] depth=?\n[maxpool]\n[glass] if=$depth>1 depth=$depth-1\n[upsample]\n"
                   "[shortcut] from=$input\n[end]\n[glass] depth=2\n",
                   "[maxpool]\n[maxpool]\n[upsample]\n[shortcut] from=-3\n[upsample]\n[shortcut] from=-6\n");
}

static void a_use_hands_its_learning_rate_on(void **) {
    assert_expands(
        "[block two]\n[conv]\n[conv] learning_rate=2\n[end]\n[avgpool]\n[two] learning_rate=0\n[conv]\n",
        "[avgpool]\n[conv] learning_rate=0\n[conv] learning_rate=2\n[conv]\n");
}

static void only_attentions_mask_is_a_reference(void **) {
    assert_expands("[block b]\n[conv] name=m\n[attention] mask=m\n[yolo] mask=0,1\n[end]\n[b] name=a\n",
                   "[conv] name=a.m\n[attention] mask=a.m\n[yolo] mask=0,1\n");
}

static void a_use_shares_layer_by_layer(void **) {
    assert_expands(
        "[block two]\n[conv] name=c\n[connected]\n[end]\n[two] name=a\n[two] name=b repeat=2 share=a\n",
        "[conv] name=a.c\n[connected]\n[conv] name=b.0.c share=a.c\n[connected] share=-2\n"
        "[conv] name=b.1.c share=a.c\n[connected] share=-4\n");
    assert_refused("[block two]\n[conv]\n[connected]\n[end]\n[conv] name=a\n[two] share=a\n",
                   "a.cfg:7: share= must name one earlier use of [two]");
}

static void overrides_reach_uses_repeats_layers_and_constants(void **) {
    Config *config = parse("[constants] n=2\n[block wide] n=?\n[conv] filters=$n*$net.width\n[end]\n"
                           "[wide] name=w repeat=1 n=$n\n[softmax]\n");
    const char *assignments[] = {"w.0.size=3", "w.repeat=3", "w.1.n=5",      "constants.n=7",
                                 "width=10",   "3.groups=2", "w.2.name=last"};
    for (int i = 0; i < COUNT_OF(assignments); i++)
        override(config, assignments[i]);
    const char *expected = "[conv] name=w.0 filters=70 size=3\n[conv] name=w.1 filters=50\n"
                           "[conv] name=last filters=70\n[softmax] groups=2\n";
    assert_layers(config, expected);
    assert_true(entry_is_override(section_find(&config->sections[0], "width")));

    const char *bad[][2] = {
        {"constants.m=1", "command line: [constants], defined on line 2, has no 'm'"},
        {"w.repeat=1.5", "command line: repeat must be a whole number"},
        {"w.1.repeat=2", "one repetition cannot"},
        {"w.3.n=1", "no layer is called 'w.3'"},
        {"width=auto", "$net.width is 'auto'"},
    };
    for (int i = 0; i < COUNT_OF(bad); i++) {
        Error error;
        assert_false(config_override(config, bad[i][0], &error));
        assert_contains(error.message, bad[i][1]);
        assert_layers(config, expected);
    }
    config_destroy(config);
}

static void places_name_each_use_and_the_line_in_the_block(void **) {
    Config *config = parse("[block inner]\n[conv]\nsize=1\n[end]\n[block outer]\n[inner]\n[end]\n[outer]\n");
    Error error;
    error_set(&error, section_find(&config->sections[1], "size")->place, "no");
    assert_string_equal(error.message, "nets/a.cfg:9: in [outer] at a.cfg:7: in [inner] at a.cfg:4: no");
    config_destroy(config);
}

static void mistakes_are_refused_with_their_lines(void **) {
    const char *cases[][2] = {
        {"[block]\n[end]", "a.cfg:2: a block needs a name"},
        {"[block a]\n[conv]", "a.cfg:2: the block 'a' needs an [end]"},
        {"[block a]\n[block b]\n[end]\n[end]", "a.cfg:2: the block 'a' needs an [end]"},
        {"[conv]\n[end]", "a.cfg:3: this [end] has no"},
        {"[block a]\n[end]\nsize=3", "a.cfg:4: [end] takes no keys"},
        {"[block a]\n[end]\n[block A]\n[end]", "a.cfg:4: the block 'a' is defined on line 2 too"},
        {"[block end]\n[end]", "cannot be called 'end'"},
        {"[block a] repeat=1\n[end]", "'repeat' has a meaning of its own"},
        {"[constants] a-b=1", "$a-b would be a subtraction"},
        {"[constants]\n[constants]", "a.cfg:3: a second [constants]"},
        {"[block a] size=?\n[end]\n[a]", "a.cfg:4: [a], defined on line 2, needs size="},
        {"[block a] size=1\n[end]\n[a] sise=2",
         "a.cfg:4: [a], defined on line 2, has no 'sise'; did you mean 'size'?"},
        {"[block a] size=1\n[conv] size=$sise\n[end]\n[a]",
         "a.cfg:5: in [a] at a.cfg:3: $sise is not a parameter or a constant here; did you mean 'size'?"},
        {"[block a]\n[conv] size=$n\n[end]\n[block b] n=1\n[a]\n[end]\n[b]", "$n is not a parameter"},
        {"[block a] n=classes\n[conv] filters=2*$n\n[end]\n[a]", "needs a number, but $n is 'classes'"},
        {"[block a]\n[route] layers=-2\n[end]\n[conv]\n[a]", "no earlier layer of this block, nor its input"},
        {"[block a]\n[route] layers=0\n[end]\n[conv]\n[a]", "a block cannot use indices"},
        {"[block a]\n[route] layers=stem\n[end]\n[conv] name=stem\n[a]", "as a parameter"},
        {"[block a]\n[route] layers=input\n[end]\n[a]", "did you mean '$input'?"},
        {"[conv] repeat=5\n[route] layers=-3", "a.cfg:3: 'layers' has -3, which is no earlier layer"},
        {"[conv] repeat=2\n[route] layers=2", "'layers' has 2, which is no earlier layer"},
        {"[conv] name=a repeat=1\n[conv] name=a", "a.cfg:3: the name 'a' is in use on line 2"},
        {"[block a]\n[end]\n[a] name=x repeat 2", "a.cfg:4: the name 'x repeat 2' has a blank"},
        {"[conv] if=1 input=-1,-1", "input= takes one layer"},
        {"[conv] if=1 first_size=3", "first_size needs repeat="},
        {"[conv] repeat=-1", "repeat must be a whole number"},
        {"[conv] repeat=1/0", "divides by zero"},
        {"[conv] repeat=(1", "lacks ')' at its end"},
        {"[conv] repeat=2 3", "expected an operator at '3'"},
        {"[conv] repeat=0x2", "expected a number or a $name"},
        {"[conv] if=1=1", "expected an operator at '=1'"},
        {"[conv]\n[conv] input=-2 if=0", "a.cfg:3: this section is skipped"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void runaway_expansion_is_refused(void **) {
    assert_refused("[block a]\n[a]\n[end]\n[a]", "nets/a.cfg:3: blocks are nested past the limit of 16");
    assert_refused("[conv] repeat=1e300 if=0", "past the limit of 20000 sections");
    assert_refused("[block a] n=9\n[a] if=$n n=$n-1 repeat=9\n[end]\n[a]",
                   "past the limit of 20000 sections");
    assert_refused("[block a] n=1\n[a] n=$n,$n,$n,$n\n[end]\n[a]", "grows past the limit of 4096 bytes");
    assert_refused("[conv] repeat=--------------------------------------1", "nested too deeply");
    char *long_key = format_text("[conv] repeat=9999 text=%01000d", 0);
    assert_refused(long_key, "past the limit of 4194304 bytes");
    free(long_key);
}

static void a_plain_cfg_is_left_as_it_is(void **) {
    Config *config = parse("[softmax] tree=$trees/a.tree\n");
    assert_string_equal(section_find(&config->sections[1], "tree")->value, "$trees/a.tree");
    config_destroy(config);
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parameters_take_arguments_or_defaults),
        cmocka_unit_test(a_block_of_one_section_takes_the_name_of_its_use),
        cmocka_unit_test(arithmetic_follows_the_usual_rules),
        cmocka_unit_test(the_first_repeat_can_stride_and_project),
        cmocka_unit_test(layers_repeat_too),
        cmocka_unit_test(offsets_count_sections_and_indices_count_layers),
        cmocka_unit_test(a_reference_means_what_it_did_where_it_was_written),
        cmocka_unit_test(a_block_may_use_itself_until_a_condition_ends_it),
        cmocka_unit_test(a_use_hands_its_learning_rate_on),
        cmocka_unit_test(only_attentions_mask_is_a_reference),
        cmocka_unit_test(a_use_shares_layer_by_layer),
        cmocka_unit_test(overrides_reach_uses_repeats_layers_and_constants),
        cmocka_unit_test(places_name_each_use_and_the_line_in_the_block),
        cmocka_unit_test(mistakes_are_refused_with_their_lines),
        cmocka_unit_test(runaway_expansion_is_refused),
        cmocka_unit_test(a_plain_cfg_is_left_as_it_is),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
