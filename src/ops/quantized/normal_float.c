// MatMulBnb4, with the two 4-bit formats of bitsandbytes. Its weights are decoded while loading.
#include "ops/compose.h"

typedef struct {
    int64_t depth, columns, block_size, quant_type;
    bool transB;
} MatMulBnb4;

enum { INPUT, CODES, SCALES };

// FP4, and then NF4: quantiles of the normal distribution, from the QLoRA paper's appendix.
static const float levels[2][16] = {
    {0, 1.0f / 192, 2.0f / 3, 1, 1.0f / 3, 0.5f, 1.0f / 6, 0.25f, -0.0f, -1.0f / 192, -2.0f / 3, -1,
     -1.0f / 3, -0.5f, -1.0f / 6, -0.25f},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
     0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1}};

static Status check_weights(const LowerCall *call, Error *error) {
    const MatMulBnb4 *product = call->attributes;
    const Datum *codes = call->inputs[CODES]->constant, *scales = call->inputs[SCALES]->constant;
    TRY(expect_size(product->depth, "K", 1, error));
    TRY(expect_size(product->columns, "N", 1, error));
    TRY(expect_size(product->block_size, "block_size", 1, error));
    REQUIRE(product->quant_type == 0 || product->quant_type == 1, error,
            "quant_type is %" PRId64 ", expected 0 or 1", product->quant_type);
    if (!codes || !scales)
        return error_set(error, SARD_UNSUPPORTED, "Sard needs B and absmax to be constants");
    int64_t count = product->depth * product->columns;
    REQUIRE(codes->tensor.count == divide_up(count, 2) &&
                scales->tensor.count == divide_up(count, product->block_size),
            error, "B is %s and absmax %s, expected %" PRId64 " and %" PRId64 " elements",
            datum_text(codes).text, datum_text(scales).text, divide_up(count, 2),
            divide_up(count, product->block_size));
    return SARD_OK;
}

// The high half of a byte comes first.
static void decode(const LowerCall *call, const Tensor *weights, Arena *scratch) {
    const MatMulBnb4 *product = call->attributes;
    const uint8_t *codes = call->inputs[CODES]->constant->tensor.data;
    const void *scales = datum_data(call->inputs[SCALES]->constant);
    int64_t size = minimum(product->block_size, weights->count);
    float *block = ARENA_ARRAY(scratch, float, (size_t)size);
    for (int64_t first = 0; first < weights->count; first += size) {
        float scale = (float)element_number(weights->type, scales, (size_t)(first / size));
        int64_t end = minimum(first + size, weights->count);
        for (int64_t i = first; i < end; i++)
            block[i - first] =
                scale * levels[product->quant_type][codes[i / 2] >> (i % 2 ? 0 : 4) & 15];
        char *target = (char *)weights->data + (size_t)first * element_size(weights->type);
        elements_convert(SARD_FLOAT32, block, weights->type, target, (size_t)(end - first));
    }
}

static Status product_lower(const LowerCall *call, Error *error) {
    const MatMulBnb4 *product = call->attributes;
    Builder *builder = call->builder;
    TRY(check_weights(call, error));
    Arena *scratch = arena_child(builder->graph->arena);
    Datum *decoded = datum_tensor(scratch, call->inputs[INPUT]->shape.type, 2,
                                  (int64_t[]){product->columns, product->depth});
    decode(call, &decoded->tensor, scratch);
    Value *weights = graph_add_constant(builder->graph, "", decoded);
    arena_free(scratch);
    if (product->transB) weights = compose_swap_last(builder, weights);
    return lower_to(call, VALUES(call->inputs[INPUT], weights), "MatMul", NULL);
}

static const Field fields[] = {{FIELD_NAMED("K", MatMulBnb4, depth), .required = true},
                               {FIELD_NAMED("N", MatMulBnb4, columns), .required = true},
                               {FIELD(MatMulBnb4, block_size), .required = true},
                               {FIELD(MatMulBnb4, quant_type), .required = true},
                               {FIELD(MatMulBnb4, transB)},
                               {IGNORED("training_mode")},
                               {0}};

const Operator normal_float_operators[] = {
    {"MatMulBnb4", DOMAIN_MICROSOFT, .signature = "A:T B:uint8 absmax:T -> T", .types = TYPES_FLOAT,
     ATTRIBUTES(MatMulBnb4, fields, .transB = true), .lower = product_lower},
    {0},
};
