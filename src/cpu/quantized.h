// What the CPU's kernels for quantised operators share.
#pragma once

#include "cpu/backend.h"
#include "ops/quantized.h"

// A scale and zero point that are read when the step runs. Either may be NULL.
typedef struct {
    const float *scale;
    const uint8_t *zero;
    bool is_signed;
} LinkedQuantization;

static inline int32_t byte_value(uint8_t byte, bool is_signed) {
    return is_signed ? (int8_t)byte : byte;
}

static inline Quantization quantization_read(const LinkedQuantization *linked) {
    return (Quantization){linked->scale ? *linked->scale : 1,
                          linked->zero ? byte_value(*linked->zero, linked->is_signed) : 0,
                          linked->is_signed};
}

// Links the newest step to a scale and the zero point after it, for bytes of that type.
static inline void quantization_link(Binder *binder, LinkedQuantization *linked,
                                     const Operand *scale, ElementType type) {
    linked->is_signed = type == SARD_INT8;
    binder_link(binder, (void *)&linked->scale, &scale[0]);
    binder_link(binder, (void *)&linked->zero, &scale[1]);
}

// Whether an input is left out, or is known to have one element.
static inline bool is_single_or_absent(const Value *value) {
    return !value || (value->shape.rank != RANK_UNKNOWN && dim_is(shape_count(&value->shape), 1));
}

// Binds QuantizeLinear or DequantizeLinear as an element-wise chain.
Status quantized_chain_bind(const BindCall *call, Error *error);

// ---- Bytes under a window (quantized_image.c) ----

// An image's batch and spatial axes, or a matrix's batches and rows, are all axes of a window here.
// Each position of the window is one row of a product.
typedef struct {
    int rank;
    WindowAxis axes[MAX_RANK];
    int64_t strides[MAX_RANK], channel_stride;
    int64_t groups, channels; // The channels of one group.
    int64_t padded_channels;  // How many of a group's the kernel reads.
} ByteImage;

// Makes the input what the kernels read: unsigned, with dense, padded channels and with the
// window's padding around it. If that takes a copy, it adds the step and changes the strides.
// Padding gets the value of `zero`, or 0 if that is absent, or with NULL the lowest value.
Status byte_image_stage(const BindCall *call, ByteImage *image, Operand *input, const Operand *zero,
                        Error *error);

// Where each of the window's positions from `first` on starts in a staged image.
void byte_image_rows(const ByteImage *image, const uint8_t *bytes, int64_t first, int64_t count,
                     const uint8_t **starts);

// How far each tap lies from there. Taps that lie together count as one if `depth` is given, which
// then grows.
const int64_t *byte_image_segments(Arena *arena, const ByteImage *image, int64_t *count,
                                   int64_t *depth);
