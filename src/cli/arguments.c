#include "cli/arguments.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

static const char *const DEVICE_NAMES[] = {"cpu", "cuda", nullptr};
static const char *const PRECISION_NAMES[] = {"f32", "bf16", nullptr};

const Option common_flags[] = {
    FLAG_OPTION(CommonFlags, json, .help = "print results as JSON, one object to a line"),
    FLAG_OPTION(CommonFlags, quiet, .help = "print no progress and no notices"),
    INT_OPTION(CommonFlags, threads, .min = 1, .max = MAX_THREADS, .fallback_help = "all usable cores",
               .help = "threads for computing and decoding"),
    CHOICE_OPTION(CommonFlags, device, .choices = DEVICE_NAMES, .fallback = NOT_GIVEN,
                  .fallback_help = "a GPU if one is usable", .help = "where the net runs"),
    CHOICE_OPTION(CommonFlags, precision, .choices = PRECISION_NAMES, .fallback = NOT_GIVEN,
                  .fallback_help = "f32 on the CPU, and bf16 on a GPU that has it",
                  .help = "the type that it computes in"),
    FLAG_OPTION(CommonFlags, help, .help = "show this help"),
    FLAG_OPTION(CommonFlags, version, .help = "show the version"),
    END_OPTIONS,
};

const Command *const commands[] = {
    &train_command, &predict_command, &eval_command, &info_command, &bench_command, &help_command, nullptr,
};

const Command *command_find(const char *name) {
    for (const Command *const *command = commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return *command;
    return nullptr;
}

/* What getopt_long returns: OPERAND, a letter, or FIRST_FLAG plus a flag's place in the list. */
enum { OPERAND = 1, FIRST_FLAG = 256, MAX_FLAGS = 32 };

typedef struct {
    struct option longs[MAX_FLAGS + 1];
    const Option *options[MAX_FLAGS];
    void *targets[MAX_FLAGS];
    int count;
} FlagList;

static bool add_flags(FlagList *flags, const Option *table, void *target, Error *error) {
    for (const Option *option = table; option && option->key && flags->count < MAX_FLAGS; option++) {
        int at = flags->count++, argument = option->kind == OPTION_FLAG ? no_argument : required_argument;
        flags->longs[at] = (struct option){option->key, argument, nullptr, FIRST_FLAG + at};
        flags->options[at] = option;
        flags->targets[at] = target;
    }
    const Section nothing_given = {};
    return !table || options_read(&nothing_given, table, target, error);
}

static bool refuse_flag(const Command *command, const FlagList *flags, const char *word, Error *error) {
    if (optopt >= FIRST_FLAG)
        return FAIL(error, "--%s takes no value", flags->options[optopt - FIRST_FLAG]->key);
    char *name = format_text("%.*s", (int)strcspn(word, "="), word);
    Suggestion flag = {.typed = name + strspn(name, "-")}, key = flag;
    for (int i = 0; i < flags->count; i++)
        suggestion_offer(&flag, flags->options[i]->key);
    if (command && command->takes_overrides)
        options_find(net_section_tables, &key);
    if (key.best && (!flag.best || key.distance < flag.distance))
        error_set(error, (Place){}, "unknown flag '%s'; to set the cfg's key, write %s=VALUE", name,
                  key.best);
    else if (flag.best)
        error_set(error, (Place){}, "unknown flag '%s'; did you mean '--%s'?", name, flag.best);
    else
        error_set(error, (Place){}, "unknown flag '%s'", name);
    free(name);
    return false;
}

static bool set_flag(const FlagList *flags, int index, const char *value, Error *error) {
    const Option *option = flags->options[index];
    if (value && !*value)
        return FAIL(error, "--%s needs a value", option->key);
    return option_parse(option, value ? value : "1", (Place){}, flags->targets[index], error) ||
           FAIL(error, "--%s", error->message);
}

/* A path may hold an equals sign too, as in runs/rate=0.1. */
static bool is_override(const char *word) {
    return word[strcspn(word, "=/")] == '=' && !path_exists(word);
}

static bool choose_command(Arguments *arguments, FlagList *flags, const char *name, Error *error) {
    arguments->command = command_find(name);
    if (!arguments->command) {
        Suggestion suggestion = {.typed = name};
        for (const Command *const *command = commands; *command; command++)
            suggestion_offer(&suggestion, (*command)->name);
        return FAIL(error, "unknown command '%s'%s", name, suggestion_text(&suggestion));
    }
    void *own_flags = allocate(arguments->command->flags_size, 1);
    arguments->invocation.flags = own_flags;
    return add_flags(flags, arguments->command->flags, own_flags, error);
}

static bool take_word(Arguments *arguments, FlagList *flags, const char *word, Error *error) {
    Invocation *invocation = &arguments->invocation;
    if (!arguments->command)
        return choose_command(arguments, flags, word, error);
    if (arguments->command->takes_overrides && is_override(word))
        APPEND(invocation->overrides, invocation->override_count, word);
    else
        APPEND(invocation->operands, invocation->operand_count, word);
    return true;
}

static bool check_operand_count(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;
    const Invocation *invocation = &arguments->invocation;
    if (!command)
        return FAIL(error, "no command was given");
    if (invocation->operand_count < command->min_operands)
        return FAIL(error, "%s needs more arguments", command->name);
    if (invocation->operand_count > command->max_operands)
        return FAIL(error, "unexpected argument '%s'%s", invocation->operands[command->max_operands],
                    command->takes_overrides ? "; a setting is written key=value, with no spaces" : "");
    return true;
}

/* The words come in order, so a command's own flags join the list as soon as it has been named. */
static bool read_words(Arguments *arguments, FlagList *flags, int count, char **words, Error *error) {
    for (bool valid = true; valid;) {
        const char *word = words[optind];
        int found = getopt_long(count, words, "-:h", flags->longs, nullptr);
        switch (found) {
        case -1: return true;
        case 'h': arguments->common.help = true; break;
        case OPERAND: valid = take_word(arguments, flags, optarg, error); break;
        case ':': return FAIL(error, "%s needs a value", word);
        case '?': return refuse_flag(arguments->command, flags, word, error);
        default: valid = set_flag(flags, found - FIRST_FLAG, optarg, error);
        }
    }
    return false;
}

bool arguments_parse(Arguments *arguments, int count, char **words, Error *error) {
    *arguments = (Arguments){};
    FlagList flags = {};
    if (!add_flags(&flags, common_flags, &arguments->common, error) ||
        !read_words(arguments, &flags, count, words, error))
        return false;
    for (int after_dashes = optind; after_dashes < count; after_dashes++)
        if (!take_word(arguments, &flags, words[after_dashes], error))
            return false;
    arguments->invocation.json = arguments->common.json;
    arguments->invocation.quiet = arguments->common.quiet;
    return arguments->common.help || arguments->common.version || check_operand_count(arguments, error);
}

void arguments_free(Arguments *arguments) {
    free((void *)arguments->invocation.operands);
    free((void *)arguments->invocation.overrides);
    free((void *)arguments->invocation.flags);
}
