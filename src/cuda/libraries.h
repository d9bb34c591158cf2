// Finding NVIDIA's libraries at run time, so that building Sard needs none of them.
#pragma once

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

typedef struct {
    const char *name;
    void *slot; // The function pointer to set.
} LibraryFunction;

typedef struct {
    const char *title;                // "cuBLASLt"
    const char *file;                 // "libcublasLt.so"
    int version;                      // That of the file, or zero if it follows CUDA's.
    const char *package;              // Its folder among NVIDIA's pip packages, or NULL.
    const char *advice;               // What to do if it is missing.
    const LibraryFunction *functions; // Ends with a NULL name.
    _Atomic bool loaded;
} Library;

// Sets the library's function pointers, the first time. Any thread may call it.
Status cuda_library_load(Library *library, Error *error);

// Writes a version that a library's GetProperty function gives in three parts.
Status cuda_library_version(int (*property)(int, int *), Label *version);

// Each library lists its functions in a macro, as FUNCTION(member, symbol, parameters...).
#define DECLARE_FUNCTION(member, symbol, ...) int (*member)(__VA_ARGS__);

#define INSTALL_ADVICE                                                                \
    "run pip install \".[cuda]\" in Sard's source folder, or name its own folder in " \
    "SARD_CUDA_PATH"
