// One order for the elements of every type that has a wide form.
#pragma once

#include "base/tensor.h"

#define KEY_NAN UINT64_MAX

// A key for each element of a dense tensor, which sorts as the elements do. Both zeros get one key,
// and every NaN gets KEY_NAN, above infinity.
uint64_t *order_keys(const Tensor *tensor, Arena *scratch);
