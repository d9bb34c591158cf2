// Keeps compiled kernels and tuning choices from one process to the next, in a folder and in saved
// engines.
#pragma once

#include "cuda/backend.h"

// The user's own folder for it, or NULL if there is none.
const char *cache_default_folder(Arena *arena);

// The key says all that the entry depends on. A damaged entry counts as missing: its bytes are
// NULL.
String cache_read(const CudaBackend *backend, String key, Arena *scratch);

// A failure is only logged.
void cache_write(const CudaBackend *backend, String key, String contents, Arena *scratch);
