// Runs a launch on the calling thread, one group at a time.
#pragma once

#include "item.h"

// Calls `entry(arguments)` for each item, with `*current` pointing at that item. It is a misuse
// if the items of a group do not all reach the same barriers.
void run_grid(void (*entry)(const char *), const char *arguments, Item **current, Index groups, Index size);
