// Chooses the way to do a product by timing each, with whatever copies and passes it needs.
#pragma once

#include "cuda/ops/product.h"

typedef struct Contest Contest;
struct Contest {
    // Leaves *done false if that way cannot do it.
    Status (*bind)(Binder *binder, const Product *product, const Contest *contest, Way way,
                   bool *done, Error *error);
    const void *task; // For that function.
    ProductLibrary library;
    ElementType type; // That it is done in.
    int64_t rows, columns, depth;
    Way usual;     // If it is too small for timing.
    Label details; // What else, beside the operands, tells it from other contests.
};

// Leaves *done false if not even the library can do it.
Status cuda_bind_fastest(Binder *binder, const Product *product, const Contest *contest, bool *done,
                         Error *error);
