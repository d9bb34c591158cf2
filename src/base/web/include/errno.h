// The C library was compiled without threads, so its errno is not the thread-local one that its own
// header declares. Only the thread that loads and runs a model reads it.
#pragma once

#include <__errno_values.h>

extern int errno;
#define errno errno
