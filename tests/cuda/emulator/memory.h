/* The emulated GPU's memory. An allocation lies between guard pages, and its address is never used again. */
#pragma once

#include "compute/device.h"

/* Device memory starts as NaNs, whether read as bf16, f32 or f64. Null if the host has not enough. */
void *memory_allocate(MemoryKind kind, size_t bytes);
void memory_free(MemoryKind kind, void *memory);
size_t device_bytes_in_use();

/* A range that is not the host's must lie inside one allocation. */
MemoryKind memory_kind(const void *memory, size_t bytes);

/* Device memory can be touched only while it is open. */
void memory_set_open(bool is_open);
/* Finds writes that fell outside an allocation, but short of its guard page. */
void check_margins(const char *writer);

/* Redirects whatever points to the host's memory, so that a kernel may carry it but not follow it. */
void hide_host_pointers(void *arguments, size_t bytes);

/* A fault, if the address is one of the emulator's. */
void explain_bad_access(const void *address);
