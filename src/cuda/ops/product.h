// Products of matrices, on whichever kernel suits their size.
#pragma once

#include "cuda/ops/operands.h"

// input [rows, depth] times weights [depth, columns]. The bias is a vector, and the residual, like
// the output, is [rows, columns] with dense rows.
typedef struct {
    Operand input, weights, output;
    Ending ending;
} Product;

// The factors are converted to that type.
Status cuda_bind_product(Binder *binder, const Product *product, ElementType type, Error *error);

// The same for factors [batch..., rows, depth] and [batch..., depth, columns] with the output's
// batch, and any ending. The output is dense.
Status cuda_bind_batched_product(Binder *binder, const Product *product, ElementType type,
                                 Error *error);

// For integers too: the product of the factors less their zero points, which have their dimensions
// or are absent. The output is dense.
enum { PLAIN_OUTPUT, PLAIN_A, PLAIN_B, PLAIN_A_ZERO, PLAIN_B_ZERO, PLAIN_OPERANDS };
void cuda_bind_plain_product(Binder *binder, Operand operands[PLAIN_OPERANDS]);

// Fills in the ending for a kernel that fuses it, and gives the type that names it on the device.
Label cuda_finish_type(const Product *product);
void cuda_link_epilogue(Binder *binder, Epilogue *epilogue, const Product *product);

// Fills in all arguments, the ending among them. The patches may be NULL.
void cuda_link_product(Binder *binder, ProductArguments *arguments, const Product *product,
                       const Patches *patches);

// For the kernels that have a warp for each column, and a few rows.
enum { FEW_ROWS = 4 };
Geometry cuda_warp_per_column(int64_t columns);

// ---- ragged.c ----

// cuda_bind_product, but quicker for large sizes that are no multiples of LANES.
Status cuda_bind_ragged_product(Binder *binder, const Product *product, ElementType type,
                                Error *error);

// ---- library_product.c ----

// Both factors have one type. Leaves *done false if the library cannot do it in that way.
Status cuda_bind_library_product(Binder *binder, const Product *product, Way way, bool *done,
                                 Error *error);

// Here the input and the weights are a convolution's, aligned and with their channels last of all.
// False if the ending does not suit.
bool cuda_bind_depthwise(Binder *binder, const Product *product, const WindowArguments *window);

// ---- Sard's kernels for Hopper's tensor cores ----

// Whether they can do a product of that type and size at all.
bool cuda_has_own_ways(Binder *binder, ElementType type, int64_t rows, int64_t columns,
                       int64_t depth);

// The factors have one type and aligned rows, and each column of the constant weights is dense.
// With patches, the input is a dense channels-last image. False if that way cannot do it.
bool cuda_bind_own_way(Binder *binder, const Product *product, const Patches *patches, Way way);

// Its parts, in direct.c, tiles.c and streams.c.
bool cuda_bind_shallow(Binder *binder, const Product *product, const Patches *patches);
void cuda_bind_tiles(Binder *binder, const Product *given, const Patches *patches);
bool cuda_bind_stream(Binder *binder, const Product *product, const Patches *patches, Way way);
