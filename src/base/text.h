/* The one reader of text inputs. It takes LF, CRLF or CR, a UTF-8 BOM, and a last line with no newline. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdio.h>

typedef struct {
    char *bytes;
    char *unread;
    Place place; /* of the line last returned */
} Text;

/*
 * These refuse UTF-16, binary data and anything longer than `limit` bytes. The name must outlive the text,
 * which needs text_close only after success.
 */
bool text_load(Text *text, const char *path, size_t limit, Error *error);
bool text_read(Text *text, FILE *stream, const char *name, size_t limit, Error *error);
void text_from_string(Text *text, const char *string, const char *name);
void text_close(Text *text);

/* The next line, perhaps empty, without trailing blanks; null after the last. It lives until text_close. */
char *text_next_line(Text *text);

/* Cuts off the trailing blanks, and returns the first character that is not blank. */
char *text_trim(char *string);

/* Whether all of `string`, blanks aside, is one finite decimal number such as 3, -.5 or 1e-3. */
bool text_to_number(const char *string, double *number);
