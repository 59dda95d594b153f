#include "base/text.h"

#include "base/memory.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char BLANKS[] = " \t\f\v";
static const char UTF8_BOM[] = "\xef\xbb\xbf";

static bool is_utf16(const char *start, size_t count) {
    if (count < 2)
        return false;
    bool has_bom = memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0;
    bool every_other_is_zero =
        count >= 4 && !start[0] != !start[1] && !start[0] == !start[2] && !start[1] == !start[3];
    return has_bom || every_other_is_zero;
}

/* Checks each block as it comes, so that a wrong file is refused without reading all of it. */
static bool copy_text(FILE *from, FILE *to, Place place, size_t limit, Error *error) {
    char block[1 << 14];
    size_t total = 0;
    while (!feof(from)) {
        size_t count = fread(block, 1, sizeof block, from);
        if (ferror(from))
            return FAIL_AT(error, place, "cannot read it: %s", strerror(errno));
        if (total == 0 && is_utf16(block, count))
            return FAIL_AT(error, place, "this file is in UTF-16; save it as UTF-8");
        if (memchr(block, 0, count))
            return FAIL_AT(error, place, "expected text, but this is a binary file");
        total += count;
        if (total > limit)
            return FAIL_AT(error, place, "too large: the limit for such a file is %zu bytes", limit);
        if (fwrite(block, 1, count, to) != count)
            return FAIL_AT(error, place, "not enough memory to read it");
    }
    return true;
}

static void start_text(Text *text, char *bytes, const char *name) {
    size_t bom = strncmp(bytes, UTF8_BOM, strlen(UTF8_BOM)) == 0 ? strlen(UTF8_BOM) : 0;
    *text = (Text){bytes, bytes + bom, {name, 0}};
}

bool text_read(Text *text, FILE *stream, const char *name, size_t limit, Error *error) {
    Place place = {name, 0};
    char *bytes = nullptr;
    size_t count = 0;
    FILE *memory = open_memstream(&bytes, &count);
    if (!memory)
        return FAIL_AT(error, place, "not enough memory to read it");
    bool copied = copy_text(stream, memory, place, limit, error);
    fclose(memory);
    if (copied)
        start_text(text, bytes, name);
    else
        free(bytes);
    return copied;
}

bool text_load(Text *text, const char *path, size_t limit, Error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file)
        return FAIL_AT(error, ((Place){path, 0}), "cannot open it: %s", strerror(errno));
    bool loaded = text_read(text, file, path, limit, error);
    fclose(file);
    return loaded;
}

void text_from_string(Text *text, const char *string, const char *name) {
    start_text(text, format_text("%s", string), name);
}

void text_close(Text *text) {
    free(text->bytes);
    *text = (Text){};
}

char *text_trim(char *string) {
    size_t length = strlen(string);
    while (length > 0 && strchr(BLANKS, string[length - 1]))
        string[--length] = 0;
    return string + strspn(string, BLANKS);
}

char *text_next_line(Text *text) {
    char *line = text->unread;
    if (!*line)
        return nullptr;
    char *end = line + strcspn(line, "\r\n");
    text->unread = end + (*end == '\r');
    text->unread += *text->unread == '\n';
    *end = 0;
    text_trim(line);
    text->place.line++;
    return line;
}

bool text_to_number(const char *string, double *number) {
    string += strspn(string, BLANKS);
    char *end = nullptr;
    *number = strtod(string, &end);
    /* strtod also takes hexadecimal, "inf" and "nan". */
    bool decimal = end > string && end == string + strspn(string, "+-.0123456789eE");
    return decimal && !end[strspn(end, BLANKS)] && isfinite(*number);
}
