/* What the sections of a block can see: $names, and the layers that they may refer to. */
#pragma once

#include "config/expression.h"
#include "config/outline.h"

/* All that one expansion of a cfg shares. */
typedef struct {
    Config *config; /* gets the layers */
    Outline outline;
    const Binding *globals;
    void *labels; /* a tsearch tree of the full names so far */
    void **kept;
    int kept_count;
    int sections;
    size_t bytes;
    Error *error;
} Expansion;

/* One use of a block, or the cfg's own list of sections. */
struct Scope {
    Expansion *expansion;
    const Block *block;
    const char *path;  /* what its names start with: "layer1.0." */
    const char *trail; /* the file of its places */
    const Binding *bindings;
    int depth;
    /* Layer indices: its input's, then the output's of each section before `position`. */
    int *outputs;
    int position;
};

/* Frees the memory when the expansion ends. */
void *expansion_keep(Expansion *expansion, void *memory);
/* Counts text against the limit on what a cfg may grow to. */
bool expansion_spend(Expansion *expansion, size_t bytes, Place place);
void expansion_free(Expansion *expansion);

/* Gives a name to the output of a layer, a use or a repeat. The name must last as long as the expansion. */
bool declare_name(Expansion *expansion, const char *name, int layer, Place place);

/* The entry's value, with its $names replaced. It is null after a failure, and lasts as long as the
 * expansion. */
const char *scope_evaluate(const Scope *scope, const Binding *bindings, const Entry *entry);

/* Puts a name with a fixed value in front of `*bindings`. */
void bind_text(const Scope *scope, const Binding **bindings, const char *name, const char *value);
/* The same for an entry, whose value is worked out in `scope` with the names in `visible`. */
bool bind_entry(const Scope *scope, const Binding *visible, const Binding **bindings, const Entry *entry);

/* Stands for the input of the block that it is written in. */
#define BLOCK_INPUT "$input"

enum { MAX_REFERENCES = 64 };

typedef struct {
    int layers[MAX_REFERENCES];
    int count;
} References;

/* The layers that an entry refers to. */
bool scope_resolve(const Scope *scope, const Binding *bindings, const Entry *entry, References *references);
