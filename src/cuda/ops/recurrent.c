// RNN, GRU and LSTM with their usual functions: one product for all inputs, then a step at a time.
#include "ops/recurrent.h"

#include "cuda/ops/product.h"

enum { WARPS = 4, LARGEST_SIZE = 1 << 16 };

typedef struct {
    Operand projected, recurrence, bias, peepholes, lengths, history;
    Operand hidden[2]; // They take turns.
    Operand cell;      // In a GRU, what the reset gate lets through.
} Layer;

static Operand dense_input(const BindCall *call, int index) {
    return index < call->input_count ? binder_arrange(call->binder, &call->inputs[index], NULL)
                                     : (Operand){0};
}

// [steps * sequences, directions * gates * size]
static Status project(const BindCall *call, Operand *projected, Error *error) {
    Binder *binder = call->binder;
    const Operand *x = &call->inputs[RECURRENT_INPUT], *weights = &call->inputs[RECURRENT_WEIGHTS];
    int64_t rows = count_before(&x->tensor, 2), columns = count_before(&weights->tensor, 2),
            depth = x->tensor.dims[2];
    *projected = binder_temporary(binder, SARD_FLOAT32, 2, (int64_t[]){rows, columns});
    Product product = {cuda_reshape(binder, x, 2, (int64_t[]){rows, depth}),
                       cuda_reshape(binder, weights, 2, (int64_t[]){columns, depth}),
                       *projected,
                       {.alpha = 1}};
    operand_move_axis_last(&product.weights, 0);
    return cuda_bind_product(binder, &product, weights->tensor.type, error);
}

static Operand zero_operand(Binder *binder) {
    static const float zero;
    Tensor scalar = tensor_dense(SARD_FLOAT32, 0, NULL, (void *)&zero);
    return binder_known(binder, &scalar);
}

static Operand start_state(const BindCall *call, int index, const Tensor *shape) {
    Operand state = cuda_temporary(call->binder, SARD_FLOAT32, shape, NULL),
            initial = dense_input(call, index);
    if (!is_present(&initial) || call->inputs[RECURRENT_INPUT].tensor.dims[0] == 0)
        initial = zero_operand(call->binder);
    cuda_bind_copy(call->binder, &initial, &state);
    return state;
}

static void bind_phase(const BindCall *call, const Layer *layer, const char *phase, int step) {
    static const DeviceCode code = {"recurrent.cuh", "recur", .checks = true};
    Binder *binder = call->binder;
    const int64_t *dims = layer->cell.tensor.dims;
    Geometry geometry = {.blocks = {(unsigned)divide_up(dims[1], SEQUENCES),
                                    (unsigned)divide_up(dims[2], WARPS), (unsigned)dims[0]},
                         .threads = WARP * WARPS};
    RecurrentArguments *arguments =
        CUDA_LAUNCH(binder, &code, geometry, RecurrentArguments, "%s, %s, %s",
                    type_of(&call->inputs[RECURRENT_INPUT]), type_of(&layer->recurrence), phase);
    *arguments = (RecurrentArguments){.step = step,
                                      .steps = (int)call->inputs[RECURRENT_INPUT].tensor.dims[0],
                                      .batch = (int)dims[1],
                                      .size = (int)dims[2],
                                      .is_reversed = recurrent_runs_backwards(call->attributes, 0)};
    cuda_link(binder, &arguments->projected, &layer->projected);
    cuda_link(binder, &arguments->lengths, &layer->lengths);
    cuda_link(binder, &arguments->recurrence, &layer->recurrence);
    cuda_link(binder, &arguments->bias, &layer->bias);
    cuda_link(binder, &arguments->peepholes, &layer->peepholes);
    cuda_link(binder, &arguments->hidden, &layer->hidden[step % 2]);
    cuda_link(binder, &arguments->next_hidden, &layer->hidden[1 - step % 2]);
    cuda_link(binder, &arguments->cell, &layer->cell);
    cuda_link(binder, &arguments->history, &layer->history);
    binder_count_operations(binder, 2.0 * (double)dims[1] * (double)layer->recurrence.tensor.count);
}

static void bind_time_step(const BindCall *call, const Layer *layer, int step) {
    static const char *const phases[] = {
        [CELL_SIMPLE] = "SIMPLE", [CELL_GRU] = "GRU", [CELL_LSTM] = "LSTM"};
    const Recurrent *recurrent = call->attributes;
    bool resets_first = recurrent->cell == CELL_GRU && !recurrent->linear_before_reset;
    if (resets_first) bind_phase(call, layer, "GRU_RESET", step);
    bind_phase(call, layer, resets_first ? "GRU_UPDATE" : phases[recurrent->cell], step);
}

static Status bind_recurrent(const BindCall *call, Error *error) {
    const Tensor *x = &call->inputs[RECURRENT_INPUT].tensor,
                 *recurrence = &call->inputs[RECURRENT_RECURRENCE].tensor;
    int64_t steps = x->dims[0];
    if (maximum(steps, x->dims[1]) > INT32_MAX / 2 || recurrence->dims[2] > LARGEST_SIZE)
        return error_set(error, SARD_UNSUPPORTED,
                         "%s with a recurrence of %s is too large for the GPU", tensor_text(x).text,
                         tensor_text(recurrence).text);
    Tensor state = tensor_dense(
        SARD_FLOAT32, 3, (int64_t[]){recurrence->dims[0], x->dims[1], recurrence->dims[2]}, NULL);
    Layer layer = {.recurrence = dense_input(call, RECURRENT_RECURRENCE),
                   .bias = dense_input(call, RECURRENT_BIAS),
                   .peepholes = dense_input(call, RECURRENT_PEEPHOLES),
                   .lengths = dense_input(call, RECURRENT_LENGTHS),
                   .history = *cuda_allocate(call, RECURRENT_HISTORY, NULL),
                   .hidden = {start_state(call, RECURRENT_HIDDEN, &state),
                              cuda_temporary(call->binder, SARD_FLOAT32, &state, NULL)},
                   .cell = start_state(call, RECURRENT_CELL, &state)};
    if (steps) TRY(project(call, &layer.projected, error));
    for (int step = 0; step < steps; step++) bind_time_step(call, &layer, step);
    for (int i = RECURRENT_LAST_HIDDEN; i < call->output_count; i++)
        if (is_present(cuda_allocate(call, i, NULL)))
            cuda_bind_copy(call->binder,
                           i == RECURRENT_LAST_CELL ? &layer.cell : &layer.hidden[steps % 2],
                           &call->outputs[i]);
    return SARD_OK;
}

static bool accepts_recurrent(const Node *node) {
    return ((const Recurrent *)node->attributes)->is_plain &&
           node->inputs[RECURRENT_INPUT]->shape.type != SARD_FLOAT64;
}

static Status pack_recurrent(CudaBackend *backend, Graph *graph, Node *node, Error *error) {
    WeightForm form = {.type = product_type(backend, node->inputs[RECURRENT_INPUT]->shape.type)};
    TRY(weights_pack(backend, graph, node, RECURRENT_WEIGHTS, form, error));
    return weights_pack(backend, graph, node, RECURRENT_RECURRENCE, form, error);
}

#define RECURRENT_ROW(its_name)                                               \
    {BINDS(bind_recurrent), .name = (its_name), .accepts = accepts_recurrent, \
     .pack = pack_recurrent}

const GpuOperator gpu_recurrent_operators[] = {
    RECURRENT_ROW("RNN"), RECURRENT_ROW("GRU"), RECURRENT_ROW("LSTM"), {.name = NULL}};
