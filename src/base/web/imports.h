// WebAssembly has no operating system. bindings/web/src/host.ts stands in for one.
#pragma once

#include "base/common.h"

#define FROM_HOST(name) __attribute__((import_module("host"), import_name(name)))
#define FOR_HOST(name) __attribute__((export_name(name)))

FROM_HOST("clock") double host_milliseconds(void);

// The host's files are those that it was given for the model being loaded.
FROM_HOST("file_size") double host_file_size(const char *path); // Negative if there is none.
FROM_HOST("file_read") void host_file_read(const char *path, void *target);
