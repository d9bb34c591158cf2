// Resize, GridSample, RoiAlign, DeformConv and LRN against their reference kernels.
#include "support/trial.h"

#define PICK(trial, ...) \
    ((const char *[]){   \
        __VA_ARGS__})[trial_integer(trial, 0, COUNT_OF(((const char *[]){__VA_ARGS__})) - 1)]

static Value *random_image(Trial *trial, int64_t images) {
    int64_t channels = trial_integer(trial, 1, trial_chance(trial, 30) ? 3 : 90);
    int64_t height = trial_integer(trial, 1, 12);
    return trial_input(trial, SARD_FLOAT32,
                       DIMS(images, channels, height, trial_integer(trial, 1, 20)));
}

static Value *scaled(Trial *trial, Value *value, double factor) {
    return emit(&trial->builder, VALUES(value, emit_scalar(&trial->builder, SARD_FLOAT32, factor)),
                "Mul");
}

static Value *resize(Trial *trial) {
    Value *image = random_image(trial, trial_integer(trial, 1, 2));
    int64_t sizes[4];
    for (int axis = 0; axis < 4; axis++)
        sizes[axis] = trial_chance(trial, axis < 2 ? 10 : 85) ? trial_integer(trial, 1, 24)
                                                              : image->shape.dims[axis].number;
    const char *mode = PICK(trial, "nearest", "linear", "cubic", "linear antialias=1");
    Value *resized =
        emit(&trial->builder, VALUES(image, NULL, NULL, emit_integers(&trial->builder, sizes, 4)),
             "Resize mode=%s coordinate_transformation_mode=%s", mode,
             PICK(trial, "half_pixel", "align_corners", "asymmetric"));
    return trial_chance(trial, 50) ? resized
                                   : scaled(trial, resized, 2); // A result is laid out otherwise.
}

static void resizes_agree(void **state) {
    trial_compare(*state, (Comparison){resize, 120, "resize", 5e-6, false});
}

static Value *grid_sample(Trial *trial) {
    Value *image = random_image(trial, 2);
    Value *grid = scaled(
        trial, trial_input(trial, SARD_FLOAT32, DIMS(2, trial_integer(trial, 1, 9), 17, 2)), 2);
    const char *mode = PICK(trial, "nearest", "linear", "cubic"),
               *beyond = PICK(trial, "zeros", "border", "reflection");
    return emit(&trial->builder, VALUES(image, grid),
                "GridSample mode=%s padding_mode=%s align_corners=%d", mode, beyond,
                trial_chance(trial, 50));
}

static void grid_samples_agree(void **state) {
    trial_compare(*state, (Comparison){grid_sample, 80, "grid sample", 2e-6, false});
}

// The regions may lie partly outside the image, or be inside out.
static Value *roi_align(Trial *trial) {
    Value *image = random_image(trial, 2);
    Value *regions = scaled(trial, trial_input(trial, SARD_FLOAT32, DIMS(6, 4)), 20);
    int64_t height = trial_integer(trial, 1, 7), samples = trial_integer(trial, 0, 3);
    return emit(&trial->builder,
                VALUES(image, regions, EMIT_INTEGERS(&trial->builder, 0, 1, 1, 0, 0, 1)),
                "RoiAlign output_height=%d output_width=3 sampling_ratio=%d "
                "coordinate_transformation_mode=%s",
                (int)height, (int)samples, PICK(trial, "half_pixel", "output_half_pixel"));
}

static void roi_aligns_agree(void **state) {
    trial_compare(*state, (Comparison){roi_align, 80, "roi align", 2e-6, false});
}

// At times it is large enough for several rounds.
static Value *deformed(Trial *trial) {
    bool is_large = trial_chance(trial, 10);
    int64_t groups = trial_integer(trial, 1, 3),
            filters = trial_integer(trial, 1, is_large ? 2 : 20);
    int64_t channels = groups * (is_large ? 70 : trial_integer(trial, 1, 12));
    int64_t side = is_large ? 40 : trial_integer(trial, 3, 12), height = side / 2 + 1;
    Value *image = trial_input(trial, SARD_FLOAT32, DIMS(2, channels, side, side + 2));
    Value *weights = trial_weight(trial, DIMS(filters, channels, 3, 2));
    Value *offsets = trial_input(trial, SARD_FLOAT32, DIMS(2, groups * 12, height, side));
    Value *bias = trial_optional(trial, DIMS(filters));
    Value *mask = trial_optional(trial, DIMS(2, groups * 6, height, side));
    return emit(&trial->builder, VALUES(image, weights, scaled(trial, offsets, 3), bias, mask),
                "DeformConv offset_group=%d strides=[2,1] dilations=[1,3] pads=[2,1,1,0]",
                (int)groups);
}

static void deformed_convolutions_agree(void **state) {
    trial_compare(*state, (Comparison){deformed, 30, "deformed taps", 5e-6, false});
}

static Value *local_response(Trial *trial) {
    Value *image = random_image(trial, 2);
    int64_t size = trial_integer(trial, 1, 8);
    return emit(&trial->builder, VALUES(image), "LRN size=%d alpha=3 bias=0.5 beta=%s", (int)size,
                PICK(trial, "0.75", "1.25"));
}

static void local_responses_agree(void **state) {
    trial_compare(*state, (Comparison){local_response, 40, "local response", 2e-6, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {TEST(resizes_agree), TEST(grid_samples_agree),
                                       TEST(roi_aligns_agree), TEST(deformed_convolutions_agree),
                                       TEST(local_responses_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
