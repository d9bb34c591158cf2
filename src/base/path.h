// Paths, which are UTF-8 on every system, as far as they need no memory. file.h has the rest.
#pragma once

#include "sard.h"

enum { PATH_CAPACITY = 4096 };

// What may stand between the parts of a path; the system's own comes first.
#ifdef _WIN32
#define PATH_SEPARATORS "\\/"
#else
#define PATH_SEPARATORS "/"
#endif

bool path_is_absolute(const char *path);

// "c" for "a/b/c".
const char *path_name(const char *path);

bool file_exists(const char *path);
bool folder_exists(const char *path);

// Creates its parents too. One that exists already is no error.
SardStatus folder_create(const char *path, SardError *error);
