#include "config/expression.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "base/suggest.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_VALUE_BYTES = 4096, MAX_NESTING = 32 };

/*
 * Symbol, precedence and value. One that starts with another comes first. The whole-number operators round
 * down, as Python's do.
 */
#define OPERATORS(X)                         \
    X(either, "or", 1, a != 0 || b != 0)     \
    X(both, "and", 2, a != 0 && b != 0)      \
    X(equal, "==", 3, a == b)                \
    X(unequal, "!=", 3, a != b)              \
    X(at_most, "<=", 3, a <= b)              \
    X(at_least, ">=", 3, a >= b)             \
    X(less, "<", 3, a < b)                   \
    X(greater, ">", 3, a > b)                \
    X(sum, "+", 4, a + b)                    \
    X(difference, "-", 4, a - b)             \
    X(product, "*", 5, (a * b))              \
    X(whole_quotient, "//", 5, floor(a / b)) \
    X(quotient, "/", 5, a / b)               \
    X(whole_remainder, "%", 5, a - b * floor(a / b))

enum { SIGN_PRECEDENCE = 6 };

typedef struct {
    const char *symbol;
    int precedence;
    double (*apply)(double a, double b);
} Operator;

#define FUNCTION(name, symbol, precedence, value) \
    static double name(double a, double b) {      \
        return value;                             \
    }
#define ROW(name, symbol, precedence, value) {symbol, precedence, name},

OPERATORS(FUNCTION)
static const Operator operators[] = {OPERATORS(ROW)};

typedef struct {
    const char *text, *rest;
    const Binding *bindings;
    Place place;
    Error *error;
} Parser;

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.')
        length++;
    return length;
}

static const Binding *find_binding(const char *name, size_t length, const Binding *bindings) {
    while (bindings && (strncasecmp(bindings->name, name, length) != 0 || bindings->name[length]))
        bindings = bindings->next;
    return bindings;
}

const Binding *binding_named(const char *text, const Binding *bindings) {
    size_t length = *text == '$' ? name_length(text + 1) : 0;
    return length && !text[length + 1] ? find_binding(text + 1, length, bindings) : nullptr;
}

static bool accept(Parser *parser, const char *symbol) {
    parser->rest += strspn(parser->rest, " \t");
    bool found = strncasecmp(parser->rest, symbol, strlen(symbol)) == 0;
    parser->rest += found ? strlen(symbol) : 0;
    return found;
}

static bool expected(const Parser *parser, const char *what) {
    if (!*parser->rest)
        return FAIL_AT(parser->error, parser->place, "'%.60s' lacks %s at its end", parser->text, what);
    return FAIL_AT(parser->error, parser->place, "expected %s at '%.60s' in '%.60s'", what, parser->rest,
                   parser->text);
}

static bool unknown_name(const Parser *parser, size_t length) {
    char *name = format_text("%.*s", (int)MIN(length, 60), parser->rest);
    Suggestion suggestion = {.typed = name};
    for (const Binding *binding = parser->bindings; binding; binding = binding->next)
        suggestion_offer(&suggestion, binding->name);
    error_set(parser->error, parser->place, "$%s is not a parameter or a constant here%s", name,
              suggestion_text(&suggestion));
    free(name);
    return false;
}

static bool parse_name(Parser *parser, double *number) {
    size_t length = name_length(parser->rest);
    const Binding *binding = find_binding(parser->rest, length, parser->bindings);
    if (!binding)
        return unknown_name(parser, length);
    parser->rest += length;
    return text_to_number(binding->value, number) ||
           FAIL_AT(parser->error, parser->place, "'%.60s' needs a number, but $%s is '%.60s'", parser->text,
                   binding->name, binding->value);
}

static bool parse_number(Parser *parser, double *number) {
    char *end = nullptr;
    *number = strtod(parser->rest, &end);
    /* strtod also takes hexadecimal, "inf" and "nan". */
    if (end == parser->rest || end > parser->rest + strspn(parser->rest, "+-.0123456789eE"))
        return expected(parser, "a number or a $name");
    parser->rest = end;
    return true;
}

static const Operator *accept_operator(Parser *parser, int precedence) {
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].precedence >= precedence && accept(parser, operators[i].symbol))
            return &operators[i];
    return nullptr;
}

/* Reads an operand, and the operators after it that have at least this precedence. */
/* NOLINTNEXTLINE(misc-no-recursion): at most MAX_NESTING deep */
static bool parse(Parser *parser, int precedence, int depth, double *number) {
    if (depth > MAX_NESTING)
        return FAIL_AT(parser->error, parser->place, "'%.60s' is nested too deeply: the limit is %d",
                       parser->text, MAX_NESTING);
    bool parsed = false;
    if (accept(parser, "(")) {
        parsed = parse(parser, 0, depth + 1, number) && (accept(parser, ")") || expected(parser, "')'"));
    } else if (accept(parser, "-")) {
        parsed = parse(parser, SIGN_PRECEDENCE, depth + 1, number);
        *number = -*number;
    } else {
        parsed = accept(parser, "$") ? parse_name(parser, number) : parse_number(parser, number);
    }
    while (parsed && isfinite(*number)) {
        const Operator *next = accept_operator(parser, precedence);
        if (!next)
            return true;
        double right = 0;
        parsed = parse(parser, next->precedence + 1, depth + 1, &right);
        *number = next->apply(*number, right);
    }
    return parsed &&
           FAIL_AT(parser->error, parser->place, "'%.60s' divides by zero, or is too large", parser->text);
}

bool evaluate_number(const char *text, const Binding *bindings, Place place, double *number, Error *error) {
    Parser parser = {text, text, bindings, place, error};
    *number = 0;
    return parse(&parser, 0, 0, number) && (!*parser.rest || expected(&parser, "an operator"));
}

/* 15 digits hide the rounding of decimals, so that 0.1 * 30 is a whole number. Adding 0 turns -0 into 0. */
static char *evaluate_item(const char *item, const Binding *bindings, Place place, Error *error) {
    const Binding *binding = binding_named(item, bindings);
    if (binding || !strchr(item, '$'))
        return format_text("%s", binding ? binding->value : item);
    double number = 0;
    return evaluate_number(item, bindings, place, &number, error) ? format_text("%.15g", number + 0.0)
                                                                  : nullptr;
}

char *evaluate_value(const char *text, const Binding *bindings, Place place, Error *error) {
    char *items = format_text("%s", text);
    if (!strchr(text, '$'))
        return items;
    char value[MAX_VALUE_BYTES];
    size_t used = 0;
    bool valid = true;
    for (char *rest = items; valid && rest;) {
        char *item = evaluate_item(text_trim(strsep(&rest, ",")), bindings, place, error);
        if (item)
            used += (size_t)snprintf(value + used, sizeof value - used, "%s%s", item, rest ? "," : "");
        valid = item &&
                (used < sizeof value ||
                 FAIL_AT(error, place, "'%.60s' grows past the limit of %d bytes", text, MAX_VALUE_BYTES));
        free(item);
    }
    free(items);
    return valid ? format_text("%s", value) : nullptr;
}
