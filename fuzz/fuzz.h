// What the fuzz targets share.
#pragma once

#include "base/text.h"

// libFuzzer's interface.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

// Loads the bytes, and runs them on made-up inputs if they load. Any error is a fine outcome.
void load_and_run(const void *bytes, size_t size, bool on_reference_kernels);
