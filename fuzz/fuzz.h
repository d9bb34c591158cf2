// What the fuzz targets share.
#pragma once

#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

// libFuzzer's interface.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static inline _Noreturn void report(const char *finding) {
    fprintf(stderr, "finding: %s\n", finding);
    abort();
}

// The call may use `error`.
#define CHECK(call)                      \
    do {                                 \
        Error error;                     \
        if (call) report(error.message); \
    } while (0)

// Loads the bytes, and runs them on made-up inputs if they load. Any error is a fine outcome. The
// bytes also choose the options and the inputs.
void load_and_run(const void *bytes, size_t size);
