/* cmocka, and what most test programs need besides. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#include <string.h>

/* cmocka's fail_msg, but the message goes in the test's report, and analysers know that it does not return.
 */
#define FAIL_TEST(...) fail_test_at(__FILE__, __LINE__, __VA_ARGS__)
[[noreturn]]
PRINTF_LIKE(3) void fail_test_at(const char *file, int line, const char *format, ...);

/* Fails with the error's message unless the call gives true or a pointer. */
#define assert_succeeds(call, error) ((call) ? (void)0 : FAIL_TEST("%s", (error).message))

#define assert_contains(text, part) assert_contains_at(text, part, __FILE__, __LINE__)
void assert_contains_at(const char *text, const char *part, const char *file, int line);

/* A path in a temporary folder, whose parents are made. The path and the folder last until the program ends.
 */
PRINTF_LIKE(1) const char *scratch_path(const char *format, ...);
/* Both write a file at scratch_path(name) and return that path. */
const char *scratch_bytes(const char *name, const void *bytes, size_t count);
const char *scratch_text(const char *name, const char *text);

/* A path under $NNC_SHARED. Without that variable, the test ends here and is reported as skipped. */
const char *shared_path(const char *name);

/* Forgets earlier notices and records those that follow, one to a line. */
void record_notices();
const char *recorded_notices();
