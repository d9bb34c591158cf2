// What the rules for quantised graphs share.
#pragma once

#include "ops/quantized.h"
#include "opt/rule.h"

// Whether a QuantizeLinear or DequantizeLinear goes between float and bytes, by float scales.
bool converts_bytes(const Node *node);

// The same with one scale, in a scalar or a vector.
bool converts_bytes_at_one_scale(const Node *node);

// The DequantizeLinear of that kind that gives the value, or NULL.
Node *dequantizer_of(const Value *value);

// Whether the pair gives back the very bytes, and in their order. The second may be NULL.
bool quantizer_undoes(const Node *quantizer, const Node *dequantizer);

// A QuantizeLinear's zero point, even if it leaves that out.
Value *emit_zero_point(Rewriter *rewriter, const Node *quantizer);
