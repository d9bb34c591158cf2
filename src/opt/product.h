// Matrix products and convolutions as the rules see them: nodes that can take over what follows.
#pragma once

#include "opt/rule.h"

#include "ops/convolution.h"
#include "ops/matmul.h"

// Both have their inputs in these places.
enum { PRODUCT_INPUT, PRODUCT_WEIGHTS, PRODUCT_BIAS, PRODUCT_RESIDUAL };

// The MatMul or Conv that gives the value, if it has no activation yet and the value a single use.
Node *open_product_of(const Value *value);

// The activation in a MatMul's or Conv's attributes.
Formula *product_activation(const Node *product);
