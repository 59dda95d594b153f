/* nnc help: written from the same tables that drive the parsing. */
#include "cli/help.h"

#include "base/suggest.h"
#include "cli/arguments.h"
#include "layers/catalog.h"

#include <strings.h>

enum { NAME_WIDTH = 20 };

static void print_option(const Option *option, const char *prefix) {
    int width = printf("  %s%s", prefix, option->key);
    printf("%*s %s\n", width < NAME_WIDTH ? NAME_WIDTH - width : 0, "", option->help);
    bool is_switch = *prefix && option->kind == OPTION_FLAG;
    bool is_plain_text = option->kind == OPTION_TEXT && !option->fallback_help && !option->required;
    if (is_switch || is_plain_text)
        return;
    OptionHelp help = option_describe(option);
    printf("%*s   %s; %s%s\n", NAME_WIDTH, "", help.accepts,
           option->required ? "" : "default: ", help.fallback);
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
    const char *before = "\nAccepted for darknet's sake, with no effect:";
    for (const Option *const *table = tables; *table; table++)
        for (const Option *option = *table; option->key; option++)
            if (option->kind == OPTION_UNUSED) {
                printf("%s %s", before, option->key);
                before = ",";
            }
    if (*before == ',')
        putchar('\n');
}

static void print_overview(void) {
    puts("nnc trains and runs neural networks.\n\nusage: nnc COMMAND ARGUMENT ... [FLAG ...]\n\nCommands:");
    for (const Command *const *command = commands; *command; command++)
        printf("  %-*s %s\n", NAME_WIDTH - 2, (*command)->name, (*command)->summary);
    puts("\nSections of a cfg:");
    printf("  %-*s %s\n", NAME_WIDTH - 2, "net", "the input, and how to train");
    for (int i = 0; i < layer_type_count(); i++)
        printf("  %-*s %s\n", NAME_WIDTH - 2, layer_type_help(i).name, layer_type_help(i).summary);
    print_flags("Flags of every command", common_flags);
    puts("\nNNC_ISA=generic|avx2|avx512|neon in the environment caps the instruction set.\n"
         "`nnc help NAME` describes a command or a section.");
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
    suggestion_offer(suggestion, "net");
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
    return false;
}

static int run(const Invocation *invocation, Error *error) {
    const char *topic = invocation->operand_count ? invocation->operands[0] : NULL;
    if (!topic || command_find(topic)) {
        print_help(topic ? command_find(topic) : NULL);
        return STATUS_DONE;
    }
    Suggestion suggestion = {.typed = topic};
    if (print_section_help(topic, &suggestion))
        return STATUS_DONE;
    for (const Command *const *command = commands; *command; command++)
        suggestion_offer(&suggestion, (*command)->name);
    error_set(error, (Place){0}, "there is no command or layer '%s'%s", topic, suggestion_text(&suggestion));
    return STATUS_USAGE;
}

const Command help_command = {
    .name = "help",
    .usage = "[COMMAND|LAYER|net]",
    .summary = "describe a command, a layer or the keys of [net]",
    .max_operands = 1,
    .run = run,
};
