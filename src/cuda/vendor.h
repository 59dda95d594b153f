/* NVIDIA's libraries, as the parts of an Operation. The emulated tests link ones that refuse every shape. */
#pragma once

#include "cuda/operations.h"

/* Takes the workspaces, once. */
bool vendor_open(Error *error);

void *vendor_plan_product(const void *product);
void vendor_multiply(void *plan, Stream stream, const Operand *operands);

void *vendor_plan_filtering(const void *filtering);
void vendor_filter(void *plan, Stream stream, const Operand *operands);

void *vendor_plan_attention(const void *attention);
void vendor_attend(void *plan, Stream stream, const Operand *operands);
