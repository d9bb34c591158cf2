// MatMul. A constant matrix on the right is packed once; any other is packed as it is used.
#include "ops/matmul.h"

#include "cpu/halves.h"
#include "cpu/packing.h"
#include "ops/movement.h"

#include <string.h>

// ---- Packing ----

// Sibling products are fused into one, whose weight is an unfolded concatenation of theirs.
static bool is_joined_weight(const Value *weight, const MatMul *matmul) {
    const Node *concat = weight->producer;
    if (!node_is(concat, "Concat") || weight->shape.rank != 2) return false;
    for (int i = 0; i < concat->input_count; i++)
        if (!concat->inputs[i]->constant) return false;
    return axis_wrap(((const Concat *)concat->attributes)->axis, 2) == !matmul->transpose_b;
}

// The optimiser leaves 16-bit weights as they are, behind a Cast.
static bool is_widened_weight(const Value *weight) {
    const Node *cast = weight->producer;
    return node_is(cast, "Cast") && cast->inputs[0]->constant &&
           type_is_half(cast->inputs[0]->shape.type);
}

static Matrix weight_matrix(const Tensor *weight, bool transposed) {
    int64_t rows = weight->dims[0], columns = weight->dims[1];
    return transposed ? (Matrix){weight->data, columns, rows, 1, columns}
                      : (Matrix){weight->data, rows, columns, columns, 1};
}

static void fill_panels(const Filling *filling) {
    const MatMul *matmul = filling->node->attributes;
    const Node *producer = filling->weight->producer;
    int64_t column = 0;
    for (int i = 0; i < (producer ? producer->input_count : 1); i++) {
        const Datum *part = (producer ? producer->inputs[i] : filling->weight)->constant;
        Matrix matrix = weight_matrix(&part->tensor, matmul->transpose_b);
        halves_fill(filling, part, &matrix, column);
        column += matrix.columns;
    }
}

// Parts of 16 bits cannot share a panel.
static bool has_ragged_parts(const Value *weight, const MatMul *matmul) {
    for (int i = 0; weight->producer && i < weight->producer->input_count - 1; i++)
        if (weight->producer->inputs[i]->shape.dims[!matmul->transpose_b].number % PANEL)
            return true;
    return false;
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const MatMul *matmul = node->attributes;
    const Value *weight = node->inputs[MATMUL_B];
    if (weight->shape.rank != 2 || !(value_is_constant(weight) ||
                                     is_joined_weight(weight, matmul) || is_widened_weight(weight)))
        return SARD_OK;
    ElementType type = has_ragged_parts(weight, matmul) ? SARD_FLOAT32 : halves_choose(cpu, weight);
    Label name = {""};
    label_append(&name, "%s%s", packing_prefix(type),
                 matmul->transpose_b ? PACKING_TRANSPOSE : PACKING_PANELS);
    const Dim *dims = weight->shape.dims;
    size_t size = panels_size(panel_rows(type, dims[matmul->transpose_b].number),
                              dims[!matmul->transpose_b].number);
    return cpu_pack(cpu, graph, node, MATMUL_B, &(Packing){name.text, size, fill_panels}, error);
}

// ---- Binding ----

// As [..., depth, columns].
static Operand right_matrices(const BindCall *call) {
    Operand right = call->inputs[MATMUL_B];
    Tensor *tensor = &right.tensor;
    int last = tensor->rank - 1, swapped[MAX_RANK];
    for (int i = 0; i <= last; i++) swapped[i] = i < last - 1 ? i : 2 * last - 1 - i;
    if (((const MatMul *)call->attributes)->transpose_b) tensor_permute(tensor, swapped);
    return right;
}

// The leading axes of some matrices, broadcast to the product's.
static const Tensor *batches_of(Binder *binder, const Tensor *matrices, const Tensor *product) {
    Tensor *batches = arena_copy(binder_arena(binder), matrices, 1, sizeof(Tensor));
    batches->rank -= 2;
    tensor_broadcast(batches, product->rank - 2, product->dims);
    return batches;
}

static void bind_matrices(const BindCall *call) {
    const MatMul *matmul = call->attributes;
    Binder *binder = call->binder;
    Operand left = call->inputs[MATMUL_A];
    int right_rank = call->inputs[MATMUL_B].tensor.rank;
    Operand right = right_matrices(call);

    // One matrix on the right takes all the left's rows at once, in whatever order they lie.
    bool batched = right_rank > 2;
    int last = left.tensor.rank - 1;
    Tensor product = matmul_product(matmul, &left.tensor, &call->inputs[MATMUL_B].tensor);
    Order order = order_with_last(batched ? &product : &left.tensor, 1u << (product.rank - 1));
    int64_t columns = right.tensor.dims[right_rank - 1];
    int64_t rows = batched ? left.tensor.dims[last - 1] : product.count / columns;
    Gemm gemm = {.batches = product.count / (rows * columns),
                 .rows = rows,
                 .columns = columns,
                 .segments = 1,
                 .depth = left.tensor.dims[last],
                 .packed = call->node->inputs[MATMUL_B]->packing != NULL,
                 .right_type = halves_type_of(call->node->inputs[MATMUL_B]),
                 .right_row_stride = right.tensor.strides[right_rank - 2],
                 .right_column_stride = right.tensor.strides[right_rank - 1],
                 .epilogue = {.alpha = matmul->alpha}};
    if (batched) {
        left = arrange_dense_axis(binder, &left, last);
        gemm.left_stride = left.tensor.strides[last - 1];
        gemm.left_batches = batches_of(binder, &left.tensor, &product);
        gemm.right_batches = batches_of(binder, &right.tensor, &product);
    } else {
        halves_pair_up(call, &gemm, &left, &order);
        left = arrange_rows(binder, &left, &order, 1, &gemm.left_stride);
        gemm_pack_ahead(call, &gemm, &right);
    }
    Ending ending = ending_begin(call, &product, &order, &matmul->activation);
    gemm.output_stride = ending.product_stride;
    gemm.output_batch_stride = rows * ending.product_stride;
    gemm.residual_batch_stride = rows * ending.residual_stride;
    Gemm *step = gemm_bind(call, &gemm, &left, &right);
    ending_finish(call, &ending, &matmul->activation, &step->epilogue, &step->output);
}

// Gives a tensor an axis of size one, with `after` axes behind it.
static void insert_axis(Tensor *tensor, int after) {
    if (!tensor_is_present(tensor) || tensor->rank < after) return;
    int axis = tensor->rank++ - after;
    for (int i = tensor->rank - 1; i > axis; i--) {
        tensor->dims[i] = tensor->dims[i - 1];
        tensor->strides[i] = tensor->strides[i - 1];
    }
    tensor->dims[axis] = tensor->strides[axis] = 1;
}

// A vector on the right becomes a column, and one on the left of several matrices a row.
static void bind_with_vector(const BindCall *given) {
    Operand inputs[MATMUL_RESIDUAL + 1], output = given->outputs[0];
    memcpy(inputs, given->inputs, sizeof inputs);
    BindCall call = *given;
    call.inputs = inputs;
    call.outputs = &output;
    bool is_column = inputs[MATMUL_B].tensor.rank == 1;
    if (is_column && tensor_is_present(&inputs[MATMUL_BIAS].tensor)) {
        inputs[MATMUL_RESIDUAL] = inputs[MATMUL_BIAS];
        inputs[MATMUL_BIAS] = (Operand){0};
    }
    if (is_column) insert_axis(&inputs[MATMUL_B].tensor, 0);
    else insert_axis(&inputs[MATMUL_A].tensor, 1);
    insert_axis(&inputs[MATMUL_RESIDUAL].tensor, !is_column);
    insert_axis(&output.tensor, !is_column);
    bind_matrices(&call);
    tensor_reshape(&output.tensor, given->outputs[0].tensor.rank, given->outputs[0].tensor.dims);
    given->outputs[0] = output;
}

static Status bind(const BindCall *call, Error *error) {
    int left_rank = call->inputs[MATMUL_A].tensor.rank,
        right_rank = call->inputs[MATMUL_B].tensor.rank;
    if (right_rank > 1 && (left_rank > 1 || right_rank == 2)) bind_matrices(call);
    else if (call->outputs[0].tensor.rank == MAX_RANK ||
             (right_rank == 1 && call->node->inputs[MATMUL_BIAS] &&
              call->node->inputs[MATMUL_RESIDUAL]))
        return binder_use_reference(call, error);
    else bind_with_vector(call);
    return SARD_OK;
}

const CpuOperator cpu_matmul[] = {{"MatMul", cpu_accepts_floats, prepare, {bind}}, {0}};
