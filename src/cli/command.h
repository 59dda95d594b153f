/* What the commands share. */
#pragma once

#include "tasks/model.h"

#include <jansson.h>
#include <stdio.h>

enum { STATUS_DONE, STATUS_FAILED, STATUS_USAGE, STATUS_SIGNAL = 128 /* plus the signal's number */ };

/* A parsed command line. */
typedef struct {
    const char **operands;
    int operand_count;
    const char **overrides; /* key=value */
    int override_count;
    const void *flags; /* the command's own struct, filled in from its table */
    bool json, quiet;
    Device *device; /* from --device, --threads, --precision and NNC_ISA */
} Invocation;

typedef struct {
    const char *name;
    const char *usage; /* what follows the name, such as "WEIGHTS DATA [--split NAME]" */
    const char *summary;
    const Option *flags; /* the key `out` is the flag --out; an OPTION_FLAG takes no value */
    size_t flags_size;
    int min_operands, max_operands;
    bool takes_overrides;
    /* Returns the exit status. A message left in `error` is printed. */
    int (*run)(const Invocation *invocation, Error *error);
} Command;

extern const Command train_command, predict_command, eval_command, info_command, bench_command, help_command;

/* The option tables of [net], then null. */
extern const Option *const net_section_tables[];

/* Applies the key=value arguments, then refuses a [net] key that no table has. */
bool apply_overrides(Config *config, const Invocation *invocation, Error *error);

/* Whether the path is meant as a model file or a run folder, and not as a cfg. */
bool is_model(const char *path);

/* The first operand, with the overrides: a model, or a cfg, whose net is then left unallocated. */
Model *open_cfg_or_model(const Invocation *invocation, Error *error);

/* How many samples to predict at once when there are plenty. */
int prediction_batch(const Model *model, const Device *device);

/* Prints a line of the first few names, each with its size unless `sizes` is null. */
void print_classes(FILE *stream, const Names *classes, const int *sizes);

int64_t count_parameters(const Net *net);

json_t *shape_json(Shape shape); /* [C, H, W] */
json_t *layer_json(LayerReport layer);

/* Writes "nnc: MESSAGE" to standard error. */
void print_message(const char *message);

/* Writes one line to standard output, and releases the object. */
void print_json(json_t *object);
