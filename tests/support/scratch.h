// Files and folders that go when the test ends, the last named first.
#pragma once

#include "base/arena.h"

// A new, empty folder.
const char *scratch_folder(Arena *arena);

// A path in it, at which the test may put a file or a folder.
const char *scratch_path(Arena *arena, const char *folder, const char *name);
