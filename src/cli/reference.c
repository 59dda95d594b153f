/* The reference page of the layers, in Markdown, from their option tables. */
#include "cli/reference.h"

#include "compute/activations.h"
#include "layers/catalog.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char TABLE_HEADING[] = "\n| key | meaning | values | default |\n|---|---|---|---|\n";

static void print_escaped(const char *text) {
    for (; *text; text++)
        printf("%s%c", strchr("\\|*<[`", *text) ? "\\" : "", *text);
}

static void print_row(const Option *option) {
    OptionHelp help = option_describe(option);
    printf("| `%s` | ", option->key);
    print_escaped(option->help);
    fputs(" | ", stdout);
    if (option->choices == activation_names)
        fputs("an [activation](#activations)", stdout);
    else
        print_escaped(help.accepts);
    fputs(" | ", stdout);
    print_escaped(help.fallback);
    puts(" |");
}

static bool is_common(const Option *table) {
    for (int i = 0; i < layer_type_count(); i++) {
        LayerHelp layer = layer_type_help(i);
        const Option *const *own = layer.options;
        while (*own && *own != table)
            own++;
        if (!*own)
            return false;
    }
    return true;
}

/* Either the keys that all layers have, or the others. */
static void print_keys(const LayerHelp *layer, bool common) {
    const char *before = TABLE_HEADING;
    for (const Option *const *table = layer->options; *table; table++)
        for (const Option *option = *table; option->key; option++)
            if (option->kind != OPTION_UNUSED && is_common(*table) == common) {
                fputs(before, stdout);
                before = "";
                print_row(option);
            }
}

static void print_layer(const LayerHelp *layer) {
    printf("\n## %s\n\n%c", layer->name, toupper((unsigned char)*layer->summary));
    print_escaped(layer->summary + 1);
    putchar('.');
    if (layer->alias)
        printf(" Also written `[%s]`.", layer->alias);
    putchar('\n');
    print_keys(layer, false);
}

void print_layer_reference() {
    puts("<!-- `make docs` writes this page from the option tables in src/layers. -->\n# Layers\n\n"
         "`nnc help LAYER` prints the same for one layer. [config.md](config.md) has the syntax.\n");
    for (int i = 0; i < layer_type_count(); i++)
        printf("[%s](#%s)%s\n", layer_type_help(i).name, layer_type_help(i).name,
               i + 1 < layer_type_count() ? "," : "");
    puts("\n## Keys of every layer");
    LayerHelp any = layer_type_help(0);
    print_keys(&any, true);
    puts("\n## Activations\n");
    for (const char *const *name = activation_names; *name; name++)
        printf("`%s`%s", *name, name[1] ? ", " : "\n");
    for (int i = 0; i < layer_type_count(); i++) {
        LayerHelp layer = layer_type_help(i);
        print_layer(&layer);
    }
}
