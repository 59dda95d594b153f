#pragma once

#include "cli/command.h"

/* That command's help, or with null the overview. */
void print_help(const Command *command);
