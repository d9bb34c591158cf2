// Key and value heads that a model repeats, so that there is one for each query head.
#pragma once

#include "opt/rule.h"

// If both key and value repeat each head the same number of times, changes the three operands to
// suit ScaledAttention's `group`, and returns that number. Otherwise it returns 1.
int64_t share_repeated_heads(Builder *builder, Value **query, Value **key, Value **value);
