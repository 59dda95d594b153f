#pragma once

/* Writes docs/layers.md to standard output. */
void print_layer_reference();
