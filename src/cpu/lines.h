// Work along each line of a tensor of floats: reductions, searches and softmax.
//
// A long line that is dense fills vectors by itself. Other lines are taken in strips, with a lane
// for each line.
#pragma once

#include "cpu/backend.h"

// Some lines side by side, as the columns of a matrix.
typedef struct {
    float *numbers;
    int64_t stride;
    int64_t first, count; // Lines are numbered in the order of memory.
} Strip;

typedef struct LineStep LineStep;

typedef struct {
    const char *name;
    void (*row)(const LineStep *step, const float *numbers, int64_t line);
    void (*strip)(const LineStep *step, Strip strip);
    bool rereads;  // It makes several passes, so a strip is copied into the cache for it.
    bool rewrites; // That copy then becomes the output, which has the input's shape.
} LineWork;

struct LineStep {
    const Kernels *kernels;
    const LineWork *work;
    const void *attributes;
    const float *input; // [outer, length, inner], of which the last two are dense.
    void *output;       // Dense in the same order.
    int64_t outer, length, inner, outer_stride;
};

// Adds a step for the lines along some axes of an input with elements, and gives the output memory.
void lines_bind(Binder *binder, const LineWork *work, const void *attributes, const Operand *input,
                uint32_t axes, Operand *output);
