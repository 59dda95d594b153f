/*
 * With lssc=1, the results that backward needs wait for it in compressed form. Forward goes on with the exact
 * ones, whose memory is free once their last reader has run. Backward expands each when it first asks for it.
 */
#pragma once

#include "net/graph.h"

/* For a plan: decides whose results may be compressed. */
void stash_choose(Net *net);

/* Once a node's forward pass is done. */
void stash_results(Net *net, Node *node);

/* Before backward. */
void stash_drop_results(Node *node);

/* The memory of Node.stored and Node.raw. */
float *stored_values(Net *net, Node *node);
float *raw_values(Net *net, Node *node);
