#include "formats/json.h"

#include "base/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

json_t *json_text(const char *bytes) {
    json_t *text = json_string(bytes);
    if (text)
        return text;
    size_t size = strlen(bytes) * strlen("\\xff") + 1, used = 0;
    char *spelled = allocate(size, 1);
    for (const unsigned char *byte = (const unsigned char *)bytes; *byte; byte++)
        used += (size_t)snprintf(spelled + used, size - used, *byte < 0x80 ? "%c" : "\\x%02x", *byte);
    text = json_string(spelled);
    free(spelled);
    return text;
}

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}
