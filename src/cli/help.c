/* nnc help: written from the same tables that drive the parsing. */
#include "cli/help.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "cli/arguments.h"
#include "cli/reference.h"
#include "layers/catalog.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_WIDTH = 22, LINE_WIDTH = 100 };

typedef struct {
    bool markdown;
} HelpFlags;

static const Option flags[] = {
    FLAG_OPTION(HelpFlags, markdown, .help = "print the reference page of all layers"),
    END_OPTIONS,
};

/* Goes on from `column`, and breaks the text at spaces into lines that start at `indent`. */
static void print_wrapped(const char *text, int column, int indent) {
    while (*text) {
        int word = (int)strcspn(text, " ");
        if (column > indent && column + 1 + word > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s%.*s", MAX(indent - column, 1), "", word, text);
        text += word + strspn(text + word, " ");
    }
    putchar('\n');
}

static void print_row(const char *prefix, const char *name, const char *text) {
    print_wrapped(text, printf("  %s%s", prefix, name), NAME_WIDTH);
}

static void print_option(const Option *option, const char *prefix) {
    print_row(prefix, option->key, option->help);
    bool is_switch = *prefix && option->kind == OPTION_FLAG;
    bool is_plain_text = option->kind == OPTION_TEXT && !option->fallback_help && !option->required;
    if (is_switch || is_plain_text)
        return;
    OptionHelp help = option_describe(option);
    char *values = format_text("%s; %s%s", help.accepts, option->required ? "" : "default: ", help.fallback);
    print_wrapped(values, 0, NAME_WIDTH + 2);
    free(values);
}

static void print_flags(const char *heading, const Option *table) {
    if (table)
        printf("\n%s:\n", heading);
    for (const Option *option = table; option && option->key; option++)
        print_option(option, "--");
}

static void print_keys(const Option *const *tables) {
    for (const Option *const *table = tables; *table; table++)
        for (const Option *option = *table; option->key; option++)
            if (option->kind != OPTION_UNUSED)
                print_option(option, "");
    char *unused = nullptr;
    for (const Option *const *table = tables; *table; table++)
        for (const Option *option = *table; option->key; option++)
            if (option->kind == OPTION_UNUSED)
                append_text(&unused, "%s%s%s%s", unused ? ", " : "", option->key, option->only ? "=" : "",
                            option->only ? option->only : "");
    if (unused)
        print_wrapped(unused, printf("\nAccepted for darknet's sake, with no effect:"), 2);
    free(unused);
}

/* Down the columns, as ls does. */
static void print_layer_names() {
    int count = layer_type_count(), width = 2;
    for (int i = 0; i < count; i++)
        width = MAX(width, (int)strlen(layer_type_help(i).name) + 2);
    int rows = (count - 1) / (LINE_WIDTH / width) + 1;
    for (int row = 0; row < rows; row++) {
        for (int i = row; i < count; i += rows)
            printf("  %-*s", i + rows < count ? width - 2 : 0, layer_type_help(i).name);
        putchar('\n');
    }
}

static void print_overview() {
    puts("nnc trains and runs neural networks.\n\nusage: nnc COMMAND ARGUMENT ... [FLAG ...]\n\nCommands:");
    for (const Command *const *command = commands; *command; command++)
        print_row("", (*command)->name, (*command)->summary);
    puts("\nLayers (`nnc help layers` says what each does):");
    print_layer_names();
    print_flags("Flags of every command", common_flags);
    puts("\nNNC_ISA=generic|avx2|avx512|neon in the environment caps the instruction set.\n"
         "`nnc help NAME` describes a command or a layer, and `nnc help net` the keys for the input and "
         "training.");
}

void print_help(const Command *command) {
    if (!command) {
        print_overview();
        return;
    }
    printf("nnc %s: %s\n\nusage: nnc %s %s\n", command->name, command->summary, command->name,
           command->usage);
    if (command->takes_overrides)
        puts("\nkey=value overrides a key of [net] (`nnc help net`), and layer.key=value one of a layer.");
    print_flags("Flags", command->flags);
    print_flags("Flags of every command", common_flags);
}

static bool print_section_help(const char *topic, Suggestion *suggestion) {
    if (strcasecmp(topic, "net") == 0) {
        puts("[net]: the input, and how to train\n");
        print_keys(net_section_tables);
        return true;
    }
    if (strcasecmp(topic, "layers") == 0) {
        for (int i = 0; i < layer_type_count(); i++)
            print_row("", layer_type_help(i).name, layer_type_help(i).summary);
        return true;
    }
    suggestion_offer(suggestion, "net");
    suggestion_offer(suggestion, "layers");
    for (int i = 0; i < layer_type_count(); i++) {
        LayerHelp layer = layer_type_help(i);
        if (strcasecmp(topic, layer.name) == 0 || (layer.alias && strcasecmp(topic, layer.alias) == 0)) {
            printf("[%s]", layer.name);
            if (layer.alias)
                printf(" or [%s]", layer.alias);
            printf(": %s\n\n", layer.summary);
            print_keys(layer.options);
            return true;
        }
        suggestion_offer(suggestion, layer.name);
    }
    const Option *key = options_find(net_section_tables, suggestion);
    if (!key || key->kind == OPTION_UNUSED)
        return false;
    puts("A key of [net]:\n");
    print_option(key, "");
    return true;
}

static int run(const Invocation *invocation, Error *error) {
    const char *topic = invocation->operand_count ? invocation->operands[0] : nullptr;
    if (((const HelpFlags *)invocation->flags)->markdown) {
        if (!topic) {
            print_layer_reference();
            return STATUS_DONE;
        }
        error_set(error, (Place){}, "--markdown covers all layers; leave out '%s'", topic);
        return STATUS_USAGE;
    }
    if (!topic || command_find(topic)) {
        print_help(topic ? command_find(topic) : nullptr);
        return STATUS_DONE;
    }
    Suggestion suggestion = {.typed = topic};
    if (print_section_help(topic, &suggestion))
        return STATUS_DONE;
    for (const Command *const *command = commands; *command; command++)
        suggestion_offer(&suggestion, (*command)->name);
    error_set(error, (Place){}, "there is no command or layer '%s'%s", topic, suggestion_text(&suggestion));
    return STATUS_USAGE;
}

const Command help_command = {
    .name = "help",
    .usage = "[COMMAND|LAYER|KEY|layers|net] [--markdown]",
    .summary = "describe a command, a layer or the keys of [net]",
    .flags = flags,
    .flags_size = sizeof(HelpFlags),
    .max_operands = 1,
    .run = run,
};
