/* The one parser of the command line. The commands' tables drive it. */
#pragma once

#include "cli/command.h"

enum { NOT_GIVEN = -1 };
enum { DEVICE_CPU, DEVICE_CUDA };

typedef struct {
    bool json, quiet, help, version;
    int threads;
    int device;
    int precision; /* an ElementType */
} CommonFlags;

/* The flags that every command takes. */
extern const Option common_flags[];

/* Ends with null. */
extern const Command *const commands[];

const Command *command_find(const char *name);

typedef struct {
    const Command *command; /* Null if none was named */
    CommonFlags common;
    Invocation invocation;
} Arguments;

/* A failure is wrong usage. The arguments need arguments_free either way. */
bool arguments_parse(Arguments *arguments, int count, char **words, Error *error);
void arguments_free(Arguments *arguments);
