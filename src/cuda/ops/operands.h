// Arranging operands while binding, and the element-wise steps that other kernels build on.
#pragma once

#include "cuda/operators.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

static inline bool is_present(const Operand *operand) {
    return tensor_is_present(&operand->tensor);
}

static inline bool type_is_16_bit(ElementType type) {
    return type == SARD_FLOAT16 || type == SARD_BFLOAT16;
}

// Gives an output memory in that order of axes, or in the plain order if the caller gets it.
Operand *cuda_allocate(const BindCall *call, int output, const int *order);

// The same in the order that another tensor of as many axes has.
Operand *cuda_allocate_like(const BindCall *call, int output, const Tensor *model);

Operand cuda_temporary(Binder *binder, ElementType type, const Tensor *like, const int *order);

// The operand if it has that type, or else a copy that has, in the same order of axes.
Operand cuda_convert(Binder *binder, const Operand *operand, ElementType type);

// The operand if it has that type, is dense in that order and starts aligned; or else such a copy.
Operand cuda_arrange(Binder *binder, const Operand *operand, ElementType type, const int *order);

// The operand if a library can be given its address for good, or else a copy in its order of axes.
Operand cuda_settle(Binder *binder, const Operand *operand);

// Whether its last axis is dense, and every row starts at a multiple of 16 bytes.
bool cuda_has_aligned_rows(const Operand *operand);

// Whether a kernel may read it before the one in front has finished.
bool cuda_is_constant(const Operand *operand);

// These change only the description.
Operand operand_broadcast(const Operand *operand, int rank, const int64_t *dims);
Operand operand_part(const Operand *operand, int axis, int64_t start, int64_t length);
void operand_insert_axis(Operand *operand, int axis, int64_t size, int64_t stride);
void operand_remove_axis(Operand *operand, int axis);
void operand_move_axis_last(Operand *operand, int axis);
void operand_reverse(Operand *operand, int axis);

// Gives the operand other dimensions, through a dense copy if its strides cannot express them.
Operand cuda_reshape(Binder *binder, const Operand *operand, int rank, const int64_t *dims);

// The same, as a matrix whose rows are dense.
Operand cuda_dense_rows(Binder *binder, const Operand *operand, int64_t rows, int64_t columns);

// Merges the leading axes, which all that are present share, as tensors_coalesce does. The last
// `kept` axes stay. Returns the extent of the merged ones.
Extent operands_coalesce(Operand *operands, int count, int kept);

Extent extent_of(const Tensor *tensor, int first, int end);

// The output's last axis is taken in lanes if the kernel leaves it as it is, and it is long enough.
Mapping mapping_for(const Tensor *output, bool keeps_last_axis);

// For the newest launch.
void cuda_link_mapping(Binder *binder, Mapping *mapping, const Operand *input,
                       const Operand *output);

// The axes of an image, with its channels last.
void channels_last(int rank, int *order);

// ---- pointwise.c ----

// The source is broadcast, and converted if need be.
void cuda_bind_copy(Binder *binder, const Operand *source, const Operand *target);

// The target's last axis has been rounded up to a multiple of LANES, and its rest becomes zeros.
void cuda_bind_padded_copy(Binder *binder, const Operand *source, const Operand *target);

// Two copies in one step, to targets of one type.
void cuda_bind_copy_pair(Binder *binder, const Operand sources[2], const Operand targets[2]);

// What follows a product: activation(inner(alpha * sum + bias) + residual), all of which broadcast.
typedef struct {
    float alpha;
    Operand bias, residual;
    Formula activation;
    Formula inner; // Only ever with a residual.
} Ending;

// That of a MatMul or a Conv (residuals.c).
Ending ending_of(const BindCall *call, float alpha);

static inline bool ending_is_empty(const Ending *ending) {
    return ending->alpha == 1 && !is_present(&ending->bias) && !is_present(&ending->residual) &&
           ending->activation.function == FUNCTION_IDENTITY;
}

static inline FunctionNumbers cuda_function_numbers(const Ending *ending) {
    return (FunctionNumbers){{ending->inner.alpha, ending->inner.beta},
                             {ending->activation.alpha, ending->activation.beta}};
}

// The sum may be the output itself.
void cuda_bind_ending(Binder *binder, const Operand *sum, const Ending *ending,
                      const Operand *output);

// output = x * scale + bias, where the bias may be absent.
void cuda_bind_affine(Binder *binder, const Operand *x, const Operand *scale, const Operand *bias,
                      const Operand *output);

// ---- movement.c ----

// The output's dimensions say how much follows the input. An absent filler is zero.
void cuda_bind_padding(Binder *binder, PadMode mode, const Operand *input, const int64_t *before,
                       const Operand *filler, const Operand *output);

// ---- indexing.c ----

// A slice is one position along an axis, without that axis. The index is a scalar on the GPU.
Operand cuda_bind_slice_read(Binder *binder, const Operand *whole, int axis, const Operand *index);
void cuda_bind_slice_write(Binder *binder, const Operand *whole, int axis, const Operand *index,
                           const Operand *slice);

// ---- reduce.c ----

// The reducer is a type in reduce.cuh. The output has the input's rank.
void cuda_bind_reduction(Binder *binder, const char *reducer, const Operand *input, uint32_t axes,
                         const Operand *output);
