/* Option tables. One table drives the parsing, the validation and the help of a struct's fields. */
#pragma once

#include "base/suggest.h"
#include "config/config.h"

#include <stddef.h>

typedef enum {
    OPTION_FLAG,    /* bool */
    OPTION_INT,     /* int */
    OPTION_FLOAT,   /* float */
    OPTION_CHOICE,  /* an enum: the index in `choices` */
    OPTION_TEXT,    /* const char *, owned by the config; null when absent */
    OPTION_NUMBERS, /* Numbers */
    OPTION_UNUSED,  /* a darknet key that changes no result here: one notice, and no field */
} OptionKind;

enum { MAX_NUMBERS = 64 };

typedef struct {
    double items[MAX_NUMBERS];
    int count;
} Numbers;

typedef struct {
    const char *key;
    OptionKind kind;
    size_t offset;
    double fallback;            /* may lie outside the range, to mean "not given" */
    const char *fallback_help;  /* what help shows when the default follows from something else */
    double min, max;            /* inclusive, and for each item of a list; a max of 0 means no upper limit */
    const char *const *choices; /* ends with null */
    bool required;
    bool whole;       /* for a list whose items are counts */
    const char *only; /* for an unused key that switches on what nnc lacks: its one value that is accepted */
    const char *help;
} Option;

#define OPTION(what, Struct, field, ...) \
    {.key = #field, .kind = what, .offset = offsetof(Struct, field), __VA_ARGS__}
#define FLAG_OPTION(...) OPTION(OPTION_FLAG, __VA_ARGS__)
#define INT_OPTION(...) OPTION(OPTION_INT, __VA_ARGS__)
#define FLOAT_OPTION(...) OPTION(OPTION_FLOAT, __VA_ARGS__)
#define CHOICE_OPTION(...) OPTION(OPTION_CHOICE, __VA_ARGS__)
#define TEXT_OPTION(...) OPTION(OPTION_TEXT, __VA_ARGS__)
#define NUMBERS_OPTION(...) OPTION(OPTION_NUMBERS, __VA_ARGS__)
#define UNUSED_OPTION(name) {.key = #name, .kind = OPTION_UNUSED}
#define OFF_OPTION(name, value) {.key = #name, .kind = OPTION_UNUSED, .only = #value}
#define END_OPTIONS {.key = nullptr}

/* Fills every field that the table names, from the section or the fallback. Other keys are left alone. */
bool options_read(const Section *section, const Option *table, void *target, Error *error);

/* The option called `suggestion->typed`, or null. The tables' keys are offered on the way. */
const Option *options_find(const Option *const *tables, Suggestion *suggestion);

/* Refuses, with a suggestion, a key that none of the tables has, and reports the unused ones. `tables` ends
 * with null. */
bool options_check_keys(const Section *section, const Option *const *tables, Error *error);

/* Parses one value into the option's field of `target`. `place` goes in the error. */
bool option_parse(const Option *option, const char *value, Place place, void *target, Error *error);

/* For help: what the option accepts ("a number from 0 to 1") and its default ("0.5", "required"). */
typedef struct {
    char accepts[1024];
    char fallback[256];
} OptionHelp;

OptionHelp option_describe(const Option *option);
