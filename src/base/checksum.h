// A checksum of large data at the speed of memory. It finds damage, and is no defence against
// forgery. Stored files hold its results, so it never changes.
#pragma once

#include "base/file.h"

// Depends on the bytes alone, however they are cut into pieces. With more than one thread, the
// caller holds the pool.
uint64_t checksum(Arena *scratch, const String *pieces, size_t count, int threads);
