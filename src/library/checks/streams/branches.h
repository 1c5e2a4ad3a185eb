/* Compares the nodes of one graph with each other. */
#pragma once

#include "checks/check.h"

/* The graph's nodes have taken turns, and the work has their results. */
void branches_compare(const struct work *work);
