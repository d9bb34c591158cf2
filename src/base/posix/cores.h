// How many cores a process can keep busy, as Linux's /proc and /sys tell it.
#pragma once

#include "base/common.h"

// In both, `root` is the folder that holds those two, which is "" outside the tests.

// The physical cores behind the logical processors that are allowed, which come by number.
int cores_behind(const char *root, const bool *allowed, int count);

// The cores' worth of time that the process's control group and those above it allow, rounded up.
// INT_MAX if they set no limit.
int cores_in_quota(const char *root);
