// RNN, GRU and LSTM: one matrix product gives the inputs' share of the gates for all steps at once,
// and then comes the walk through time.
#include "cpu/recurrent.h"

#include "cpu/gemm.h"
#include "cpu/packing.h"

#include <inttypes.h>

// ---- Packing ----

// One gate's part of [D, G * H, depth], transposed, where `gate` counts through all directions.
static Matrix gate_matrix(const Tensor *weights, int64_t gates, int64_t gate) {
    int64_t size = weights->dims[1] / gates, depth = weights->dims[2];
    const char *first = weights->data;
    return (Matrix){gate ? first + gate * size * depth * 4 : first, depth, size, 1, depth};
}

static int64_t gate_floats(const Tensor *weights, int64_t gates) {
    return round_up(weights->dims[1] / gates, PANEL) * weights->dims[2];
}

static void fill_panels(const Filling *filling) {
    const Tensor *tensor = &filling->weight->constant->tensor;
    int64_t gates = ((const Recurrent *)filling->node->attributes)->cell;
    for (int64_t gate = 0; gate < tensor->dims[0] * gates; gate++) {
        Matrix matrix = gate_matrix(tensor, gates, gate);
        pack_matrix(filling->cpu, &matrix, NULL,
                    (float *)filling->target + gate * gate_floats(tensor, gates),
                    matrix.rows * PANEL, 0);
    }
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    const Recurrent *recurrent = node->attributes;
    if (!walk_is_possible(cpu->kernels, recurrent)) return SARD_OK;
    for (int input = RECURRENT_WEIGHTS; input <= RECURRENT_RECURRENCE; input++) {
        Tensor weights;
        // Weights of a wrong shape are left for binding to refuse.
        if (!value_is_constant(node->inputs[input]) ||
            !shape_to_tensor(&node->inputs[input]->shape, &weights) || weights.rank != 3 ||
            weights.count == 0 || weights.dims[1] % recurrent->cell != 0)
            continue;
        int64_t groups = weights.dims[0] * recurrent->cell;
        Label name = {""};
        label_append(&name, PACKING_GATES "%" PRId64 " groups", groups);
        size_t size = panels_size(weights.dims[2], weights.dims[1] / recurrent->cell);
        TRY(cpu_pack(cpu, graph, node, input,
                     &(Packing){name.text, memory_size(size, (size_t)groups), fill_panels}, error));
    }
    return SARD_OK;
}

// A recurrence that is known only at run time is packed at the start of each run.
static Operand bind_panels(const BindCall *call, int64_t gates) {
    Binder *binder = call->binder;
    if (call->node->inputs[RECURRENT_RECURRENCE]->packing)
        return call->inputs[RECURRENT_RECURRENCE];
    Operand weights = binder_arrange(binder, &call->inputs[RECURRENT_RECURRENCE], NULL);
    return gemm_bind_packing(call, &weights, gate_matrix(&weights.tensor, gates, 0),
                             weights.tensor.dims[0] * gates);
}

// ---- Binding ----

// One product for each direction, with a batch for each gate.
static Operand bind_projection(const BindCall *call, const Walk *walk, const Operand *bias) {
    Binder *binder = call->binder;
    int64_t gates = walk->recurrent->cell, rows = walk->steps * walk->batch;
    Operand projected = binder_temporary(binder, SARD_FLOAT32, 3,
                                         (int64_t[]){rows, walk->directions, gates * walk->size});
    if (rows == 0) return projected;
    Operand input = call->inputs[RECURRENT_INPUT], weights = call->inputs[RECURRENT_WEIGHTS];
    Gemm gemm = {.batches = gates,
                 .rows = rows,
                 .columns = walk->size,
                 .segments = 1,
                 .depth = input.tensor.dims[2],
                 .packed = call->node->inputs[RECURRENT_WEIGHTS]->packing != NULL,
                 .right_row_stride = 1,
                 .right_column_stride = input.tensor.dims[2],
                 .output_stride = projected.tensor.strides[0],
                 .epilogue = {.alpha = 1},
                 .output_batch_stride = walk->size,
                 .bias_batch_stride = walk->size};
    int64_t gate_stride = round_up(walk->size, gemm.packed ? PANEL : 1) * gemm.depth;
    gemm.right_batches = gemm_batch_starts(binder, gates, gate_stride);
    input = arrange_rows(binder, &input, &(Order){{0, 1, 2}}, 1, &gemm.left_stride);
    if (!gemm.packed) weights = binder_arrange(binder, &weights, NULL);
    for (int64_t direction = 0; direction < walk->directions; direction++) {
        Operand target = operand_slice(&projected, 1, direction, 1);
        Operand own_bias =
            tensor_is_present(&bias->tensor) ? operand_slice(bias, 0, direction, 1) : *bias;
        Gemm *step = gemm_bind(call, &gemm, &input, &weights);
        binder_link(call->binder, (void *)&step->epilogue.bias, &own_bias);
        binder_link(call->binder, (void *)&step->output, &target);
        weights.offset += gates * gate_stride;
    }
    return projected;
}

static Status bind(const BindCall *call, Error *error) {
    const Recurrent *recurrent = call->attributes;
    Binder *binder = call->binder;
    if (!walk_is_possible(cpu_of(call)->kernels, recurrent))
        return binder_use_reference(call, error);
    const int64_t *dims = call->inputs[RECURRENT_INPUT].tensor.dims;
    const int64_t *recurrence = call->inputs[RECURRENT_RECURRENCE].tensor.dims;
    Walk described = {cpu_of(call)->kernels, recurrent,
                      .steps = dims[0],      .batch = dims[1],
                      .size = recurrence[2], .directions = recurrence[0]};
    Operand inputs[RECURRENT_PEEPHOLES + 1] = {0};
    for (int i = RECURRENT_BIAS; i < call->input_count; i++)
        inputs[i] = binder_arrange(binder, &call->inputs[i], NULL);
    Operand projected = bind_projection(call, &described, &inputs[RECURRENT_BIAS]);
    Operand panels = bind_panels(call, recurrent->cell);
    Operand states = binder_temporary(
        binder, SARD_FLOAT32, 4,
        (int64_t[]){WALK_STATES, described.directions, described.batch, described.size});

    Walk *walk = BINDER_STEP(binder, "recurrence", walk_run, Walk);
    *walk = described;
    walk->lengths = inputs[RECURRENT_LENGTHS].tensor;
    binder_need_scratch(binder, walk_scratch_size());
    binder_count_operations(binder, 2 * (double)projected.tensor.count * (double)walk->size);
    binder_link(binder, (void *)&walk->projected, &projected);
    binder_link(binder, (void *)&walk->panels, &panels);
    binder_link(binder, (void *)&walk->states, &states);
    binder_link(binder, (void *)&walk->bias, &inputs[RECURRENT_BIAS]);
    binder_link(binder, (void *)&walk->lengths.data, &inputs[RECURRENT_LENGTHS]);
    binder_link(binder, (void *)&walk->first_hidden, &inputs[RECURRENT_HIDDEN]);
    binder_link(binder, (void *)&walk->first_cell, &inputs[RECURRENT_CELL]);
    binder_link(binder, (void *)&walk->peepholes, &inputs[RECURRENT_PEEPHOLES]);
    float **outputs[] = {&walk->history, &walk->last_hidden, &walk->last_cell};
    for (int i = 0; i < call->output_count; i++) {
        binder_allocate(binder, &call->outputs[i], NULL);
        binder_link(binder, (void *)outputs[i], &call->outputs[i]);
    }
    return SARD_OK;
}

static bool accepts(const Node *node) {
    return node->inputs[RECURRENT_INPUT]->shape.type == SARD_FLOAT32;
}

const CpuOperator cpu_recurrent[] = {
    {"RNN", accepts, prepare, {bind}},
    {"GRU", accepts, prepare, {bind}},
    {"LSTM", accepts, prepare, {bind}},
    {0},
};
