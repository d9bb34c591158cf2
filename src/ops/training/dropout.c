// DropoutMask.
#include "ops/expect.h"
#include "ops/tensor/lists.h"
#include "ops/training.h"

Status dropping_check(const Dropping *dropping, const Shape *seed, Error *error) {
    REQUIRE(dropping->ratio >= 0 && dropping->ratio < 1, error,
            "the ratio of dropout is %s, expected at least 0 and below 1",
            number_text(dropping->ratio, 9).text);
    REQUIRE(dropping->ratio == 0 || shape_is_present(seed), error, "dropout needs a seed");
    return expect_single(seed, "the seed", error);
}

static Status mask_shape(const ShapeCall *call, Error *error) {
    TRY(dropping_check(call->attributes, &call->inputs[0], error));
    Shape sizes;
    TRY(sizes_read(&call->inputs[1], "shape", &sizes, error));
    if (sizes.rank != RANK_UNKNOWN) shape_copy_dims(&call->outputs[0], &sizes);
    return SARD_OK;
}

static Status mask_reference(const RunCall *call, Error *error) {
    (void)error;
    const Dropping *dropping = call->attributes;
    const Tensor *mask = &call->outputs[0];
    int64_t seed = *(const int64_t *)call->inputs[0].data;
    int64_t width = mask->rank ? mask->dims[mask->rank - 1] : 1;
    uint32_t threshold = dropping_threshold(dropping);
    for (int64_t row = 0; row < mask->count / width; row++) {
        uint64_t key = dropout_row_key(seed, dropping->stream, row);
        bool *kept = (bool *)mask->data + row * width;
        for (int64_t i = 0; i < width; i++) kept[i] = dropout_keeps(key, (uint32_t)i, threshold);
    }
    return SARD_OK;
}

static const Field mask_fields[] = {{FIELD(Dropping, ratio)}, {FIELD(Dropping, stream)}, {0}};

const Operator dropout_mask_operators[] = {
    {"DropoutMask", DOMAIN_SARD, .signature = "seed:int64 shape:int64! -> bool",
     .flags = OPERATOR_SYMBOLIC, ATTRIBUTES(Dropping, mask_fields, .ratio = 0.5f),
     .shape = mask_shape, .reference = mask_reference},
    {0},
};
