// MatMulNBits. The weights stay at their size: few rows, or rows rounded to bytes, multiply them as
// they are, and for many rows of floats a strip at a time is decoded for the float product.
#include "cpu/halves.h"
#include "cpu/packing.h"
#include "ops/quantized.h"

#include <inttypes.h>
#include <string.h>

enum {
    ACCURACY_OF_BYTES = 4,
    MOST_ROWS_UNDECODED = 12,
    DECODED_DEPTH = 512,
    DECODED_COLUMNS = 4 * PANEL,
    ROWS_AT_ONCE = 96, // So that they stay in the cache while the weights pass by.
};

static int64_t block_count(const MatMulNBits *product) {
    return divide_up(product->depth, product->block_size);
}
static int64_t padded_depth(const MatMulNBits *product) {
    return block_count(product) * product->block_size;
}
static int64_t word_count(const MatMulNBits *product) {
    return padded_depth(product) * product->bits / 32;
}

// ---- Packing ----

// Weights, scales and float zero points are all rows of four-byte elements.
static void fill_words(const Filling *filling) {
    const Datum *source = filling->weight->constant;
    int64_t columns = ((const MatMulNBits *)filling->node->attributes)->columns;
    int64_t depth = (int64_t)tensor_bytes(&source->tensor) / 4 / columns;
    halves_fill(filling, source, &(Matrix){source->tensor.data, depth, columns, 1, depth}, 0);
}

static void fill_zeros(const Filling *filling) {
    const MatMulNBits *product = filling->node->attributes;
    int64_t blocks = block_count(product);
    for (int64_t column = 0; column < product->columns; column++)
        for (int64_t block = 0; block < blocks; block++)
            ((uint8_t *)
                 filling->target)[(column / PANEL * blocks + block) * PANEL + column % PANEL] =
                (uint8_t)nbits_zero(product, &filling->weight->constant->tensor, column, block);
}

static bool is_weight_of(const Value *value, int64_t rows, int64_t columns) {
    return value_is_constant(value) &&
           dim_equal(shape_count(&value->shape),
                     dim_multiply(dim_integer(rows), dim_integer(columns)));
}

static bool accepts(const Node *node) {
    const MatMulNBits *product = node->attributes;
    const Value *zeros = node->inputs[NBITS_ZEROS];
    int64_t columns = product->columns, blocks = block_count(product);
    if (zeros && !(zeros->shape.type == SARD_FLOAT32 && is_weight_of(zeros, columns, blocks)) &&
        !(zeros->shape.type == SARD_UINT8 &&
          is_weight_of(zeros, columns, divide_up(blocks * product->bits, 8))))
        return false;
    return cpu_accepts_floats(node) && !node->inputs[NBITS_GROUPS] &&
           is_weight_of(node->inputs[NBITS_B], columns, word_count(product) * 4) &&
           is_weight_of(node->inputs[NBITS_SCALES], columns, blocks);
}

static Status pack_input(Cpu *cpu, Graph *graph, Node *node, int input, Error *error) {
    const MatMulNBits *product = node->attributes;
    const Value *value = node->inputs[input];
    bool bytes = input == NBITS_ZEROS && value->shape.type == SARD_UINT8;
    int64_t depth = input == NBITS_B ? word_count(product) : block_count(product);
    // Scales are a fifth of what is read, and mostly come from a model of 16 bits.
    ElementType type = input == NBITS_SCALES ? halves_exact_type(cpu, value) : SARD_FLOAT32;
    Label name = {""};
    label_append(&name, "%spanels of %" PRId64 " by %" PRId64 " %s from %" PRId64 " bits",
                 packing_prefix(type), depth, product->columns, bytes ? "bytes" : "words",
                 product->bits);
    size_t size = panels_size(panel_rows(type, depth), product->columns) / (bytes ? 4 : 1);
    return cpu_pack(cpu, graph, node, input,
                    &(Packing){name.text, size, bytes ? fill_zeros : fill_words}, error);
}

static Status prepare(Cpu *cpu, Graph *graph, Node *node, Error *error) {
    for (int input = NBITS_B; input <= NBITS_ZEROS && node->inputs[input]; input++)
        TRY(pack_input(cpu, graph, node, input, error));
    return SARD_OK;
}

// ---- Running ----

typedef struct {
    const Kernels *kernels;
    const MatMulNBits *product;
    BlockPanel first_panel;
    const float *input, *bias;
    int64_t input_stride;
    GroupedRows grouped;
    float *output;
} Product;

static BlockPanel panel_at(const Product *step, int64_t column) {
    BlockPanel panel = step->first_panel;
    int64_t at = column * panel.blocks;
    panel.words += at * (panel.block_size * panel.bits / 32);
    panel.scales += column * panel_rows(panel.scale_type, panel.blocks);
    if (panel.zeros) panel.zeros = (const char *)panel.zeros + at * (panel.float_zeros ? 4 : 1);
    return panel;
}

static void group_rows(const void *arguments, Share share) {
    const Product *step = arguments;
    for (int64_t row = share.first; row < share.end; row++)
        step->kernels->blocks->group(step->input + row * step->input_stride, step->product->depth,
                                     &step->grouped, row);
}

static BlockColumns columns_at(const Product *step, int64_t row, int64_t column) {
    int64_t columns = step->product->columns;
    return (BlockColumns){panel_at(step, column), step->bias ? step->bias + column : NULL,
                          step->output + row * columns + column, columns,
                          minimum(columns - column, PANEL)};
}

// The items are pairs of panels, one from each half.
static void multiply_panels(const void *arguments, Share share) {
    const Product *step = arguments;
    int64_t panels = divide_up(step->product->columns, PANEL), half = divide_up(panels, 2);
    for (int64_t row = 0; row < step->grouped.rows; row += ROWS_AT_ONCE) {
        GroupedRows rows = step->grouped;
        rows.rows = minimum(rows.rows - row, ROWS_AT_ONCE);
        rows.values += row * rows.depth * (rows.are_bytes ? 1 : 4);
        rows.groups += row * (rows.depth / rows.group_size);
        for (int64_t panel = share.first; panel < share.end; panel++) {
            BlockColumns pair[2];
            int count = 0;
            for (int64_t own = panel; own < panels; own += half)
                pair[count++] = columns_at(step, row, own * PANEL);
            step->kernels->blocks->multiply(&rows, pair, count);
        }
    }
}

static Status run_undecoded(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Product *step = arguments;
    const GroupedRows *rows = &step->grouped;
    cpu_parallel(context, rows->rows, 4 * rows->depth, group_rows, step);
    cpu_parallel(context, divide_up(step->product->columns, 2 * PANEL),
                 rows->rows * rows->depth * PANEL / 2, multiply_panels, step);
    return SARD_OK;
}

static int64_t decoded_depth(const MatMulNBits *product) {
    return maximum(DECODED_DEPTH, product->block_size);
}

static void multiply_decoded_strip(const Product *step, int64_t column, float *floats) {
    const MatMulNBits *product = step->product;
    int64_t part = decoded_depth(product);
    Epilogue epilogue = {.alpha = 1, .bias = step->bias ? step->bias + column : NULL};
    GemmBlock block = {.rows = step->grouped.rows,
                       .columns = minimum(product->columns - column, DECODED_COLUMNS),
                       .segments = 1,
                       .left_stride = step->input_stride,
                       .panels = floats,
                       .panel_stride = part * PANEL,
                       .output = step->output + column,
                       .output_stride = product->columns};
    for (int64_t done = 0; done < product->depth; done += part) {
        block.depth = minimum(product->depth - done, part);
        for (int64_t i = 0; i < block.columns; i += PANEL) {
            BlockPanel panel = panel_at(step, column + i);
            step->kernels->blocks->decode(&panel, done / product->block_size,
                                          divide_up(done + block.depth, product->block_size),
                                          floats + i * part);
        }
        block.left = step->input + done;
        block.resume = done > 0;
        block.epilogue = done + part >= product->depth ? &epilogue : NULL;
        step->kernels->gemm->multiply(&block);
    }
}

static void multiply_decoded(const void *step, Share share) {
    for (int64_t strip = share.first; strip < share.end; strip++)
        multiply_decoded_strip(step, strip * DECODED_COLUMNS, (float *)share.scratch);
}

static Status run_decoded(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Product *step = arguments;
    cpu_parallel(context, divide_up(step->product->columns, DECODED_COLUMNS),
                 step->grouped.rows * step->product->depth * DECODED_COLUMNS, multiply_decoded,
                 step);
    return SARD_OK;
}

// ---- Binding ----

static void link_grouped_rows(Binder *binder, GroupedRows *rows) {
    Operand values = binder_temporary(binder, rows->are_bytes ? SARD_INT8 : SARD_FLOAT32, 2,
                                      (int64_t[]){rows->rows, rows->depth});
    Operand groups = binder_temporary(binder, SARD_FLOAT32, 3,
                                      (int64_t[]){rows->rows, rows->depth / rows->group_size,
                                                  sizeof(ActivationGroup) / sizeof(float)});
    binder_link(binder, (void *)&rows->values, &values);
    binder_link(binder, (void *)&rows->groups, &groups);
}

static Status bind(const BindCall *call, Error *error) {
    (void)error;
    const MatMulNBits *product = call->attributes;
    Binder *binder = call->binder;
    const Operand *a = &call->inputs[NBITS_A];
    Order order = order_with_last(&a->tensor, 1u << (a->tensor.rank - 1));
    int64_t stride, rows = a->tensor.count / product->depth;
    Operand input = arrange_rows(binder, a, &order, 1, &stride);
    Operand bias = binder_arrange(binder, &call->inputs[NBITS_BIAS], NULL);
    binder_allocate(binder, &call->outputs[0], order.axes);

    bool bytes = product->accuracy_level == ACCURACY_OF_BYTES,
         decodes = !bytes && rows > MOST_ROWS_UNDECODED;
    Product *step = BINDER_STEP(binder,
                                decodes ? "gemm, decoded"
                                : bytes ? "low-bit gemm, int8"
                                        : "low-bit gemm",
                                decodes ? run_decoded : run_undecoded, Product);
    *step = (Product){
        .kernels = cpu_of(call)->kernels,
        .product = product,
        .first_panel = {product->bits, product->block_size, block_count(product),
                        .scale_type = halves_type_of(call->node->inputs[NBITS_SCALES]),
                        .float_zeros = call->inputs[NBITS_ZEROS].tensor.type == SARD_FLOAT32},
        .input_stride = stride,
        .grouped = {.rows = rows,
                    .depth = padded_depth(product),
                    .bits = product->bits,
                    .group_size = minimum(product->block_size, MAX_GROUP),
                    .are_bytes = bytes}};
    if (decodes) binder_need_scratch(binder, panels_size(decoded_depth(product), DECODED_COLUMNS));
    else link_grouped_rows(binder, &step->grouped);
    binder_link(binder, (void *)&step->first_panel.words, &call->inputs[NBITS_B]);
    binder_link(binder, (void *)&step->first_panel.scales, &call->inputs[NBITS_SCALES]);
    binder_link(binder, (void *)&step->first_panel.zeros, &call->inputs[NBITS_ZEROS]);
    binder_link(binder, (void *)&step->input, &input);
    binder_link(binder, (void *)&step->bias, &bias);
    binder_link(binder, (void *)&step->output, &call->outputs[0]);
    binder_count_operations(binder, 2 * (double)a->tensor.count * (double)product->columns);
    return SARD_OK;
}

const CpuOperator cpu_quantized_blocks[] = {{"MatMulNBits", accepts, prepare, {bind}}, {0}};
