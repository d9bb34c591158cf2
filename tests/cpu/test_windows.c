// Convolutions and poolings against their reference kernels.
#include "support/trial.h"

typedef struct {
    int rank;
    int64_t input[5], kernel[5]; // With room for the first two axes.
    Label strides, dilations, before, after, sizes;
} RandomWindow;

static void add_number(Label *list, int64_t number) {
    label_append(list, "%s%d", *list->text ? "," : "", (int)number);
}

static RandomWindow random_window(Trial *trial, int spatial) {
    RandomWindow window = {.rank = spatial + 2, .input = {trial_integer(trial, 1, 2)}};
    for (int axis = 2; axis < window.rank; axis++) {
        int64_t kernel = window.kernel[axis] =
            trial_integer(trial, 1, spatial == 3 ? 2 : 8 - spatial);
        int64_t dilation = trial_chance(trial, 20) ? 2 : 1;
        window.input[axis] =
            (kernel - 1) * dilation + trial_integer(trial, 1, spatial == 3 ? 4 : 13);
        add_number(&window.sizes, kernel);
        add_number(&window.dilations, dilation);
        add_number(&window.strides, trial_chance(trial, 60) ? 1 : trial_integer(trial, 2, 3));
        add_number(&window.before, trial_integer(trial, 0, kernel - 1));
        add_number(&window.after, trial_integer(trial, 0, kernel - 1));
    }
    return window;
}

static const char *window_text(Trial *trial, const RandomWindow *window) {
    return arena_format(trial->arena, "kernel_shape=[%s] strides=[%s] dilations=[%s] pads=[%s,%s]",
                        window->sizes.text, window->strides.text, window->dilations.text,
                        window->before.text, window->after.text);
}

// Adds a bias, an activation and, if allowed, a residual of the result's own shape or a broadcast
// one.
static Value *convolve(Trial *trial, Value *input, Value *weights, const char *attributes,
                       bool may_add) {
    Value *bias = trial_optional(trial, DIMS(weights->shape.dims[0].number));
    Value *output = emit(&trial->builder, VALUES(input, weights, bias), "Conv %s %s", attributes,
                         trial_activation(trial));
    Tensor result;
    if (!may_add || !shape_to_tensor(&output->shape, &result)) return output;
    if (trial_chance(trial, 20)) result.dims[2] = 1;
    node_set_input(output->producer, 3, trial_optional(trial, result.rank, result.dims));
    return output;
}

static Value *grouped(Trial *trial, int spatial, int64_t groups, int64_t channels, int64_t filters,
                      bool constant) {
    RandomWindow window = random_window(trial, spatial);
    window.input[1] = groups * channels;
    window.kernel[0] = groups * filters;
    window.kernel[1] = channels;
    Value *input = trial_input(trial, SARD_FLOAT32, window.rank, window.input);
    Value *weights = constant ? trial_weight(trial, window.rank, window.kernel)
                              : trial_input(trial, SARD_FLOAT32, window.rank, window.kernel);
    return convolve(
        trial, input, weights,
        arena_format(trial->arena, "group=%d %s", (int)groups, window_text(trial, &window)), true);
}

static Value *general(Trial *trial) {
    int spatial = (int)trial_integer(trial, 1, 3);
    int64_t groups = trial_chance(trial, 70) ? 1 : 3, channels = trial_integer(trial, 1, 20);
    int64_t filters = trial_integer(trial, 1, 70 / groups);
    return grouped(trial, spatial, groups, channels, filters, trial_chance(trial, 75));
}

static void general_convolutions_agree(void **state) {
    trial_compare(*state, (Comparison){general, 150, "gemm", 5e-6, false});
}

static Value *narrow_groups(Trial *trial) {
    int64_t groups = trial_integer(trial, 2, 12), channels = trial_integer(trial, 1, 9);
    return grouped(trial, 2, groups, channels, trial_integer(trial, 2, 8), true);
}

static void narrow_groups_that_share_a_panel_agree(void **state) {
    trial_compare(*state, (Comparison){narrow_groups, 50, "gemm", 5e-6, false});
}

// Without an activation, which would hide how large the sums are.
static Value *deep(Trial *trial) {
    RandomWindow window = random_window(trial, 1);
    window.input[1] = window.kernel[1] = trial_integer(trial, 400, 2500);
    window.kernel[0] = 65;
    Value *input = trial_input(trial, SARD_FLOAT32, window.rank, window.input);
    Value *weights = trial_weight(trial, window.rank, window.kernel),
          *bias = trial_optional(trial, DIMS(65));
    return emit(&trial->builder, VALUES(input, weights, bias), "Conv %s",
                window_text(trial, &window));
}

static void convolutions_deeper_than_a_block_agree(void **state) {
    trial_compare(*state, (Comparison){deep, 8, "gemm", 5e-6, false});
}

static Value *depthwise(Trial *trial) {
    int spatial = (int)trial_integer(trial, 1, 2);
    int64_t channels = trial_integer(trial, 2, 130);
    return grouped(trial, spatial, channels, 1, 1, trial_chance(trial, 75));
}

static void depthwise_convolutions_agree(void **state) {
    trial_compare(*state, (Comparison){depthwise, 150, "depthwise", 2e-6, false});
}

static Value *few_in_a_group(Trial *trial) {
    int64_t width = 4 << trial_integer(trial, 0, 2), groups = trial_integer(trial, 2, 7);
    Value *input = trial_input(
        trial, SARD_FLOAT32,
        DIMS(2, groups * width, trial_integer(trial, 3, 9), trial_integer(trial, 3, 20)));
    int64_t dims[] = {groups * width, width, trial_integer(trial, 1, 3), 3};
    Value *weights = trial_chance(trial, 75) ? trial_weight(trial, 4, dims)
                                             : trial_input(trial, SARD_FLOAT32, 4, dims);
    const char *window =
        arena_format(trial->arena, "group=%d strides=[2,%d] pads=[0,%d,2,1]", (int)groups,
                     (int)trial_integer(trial, 1, 2), (int)trial_integer(trial, 0, 2));
    return convolve(trial, input, weights, window, true);
}

static void groups_of_a_few_channels_agree(void **state) {
    trial_compare(*state, (Comparison){few_in_a_group, 60, "depthwise", 5e-6, false});
}

static Value *three_by_three(Trial *trial) {
    int64_t channels = trial_integer(trial, 16, 70), filters = trial_integer(trial, 16, 90);
    int64_t images = trial_integer(trial, 1, 2), height = trial_integer(trial, 6, 22);
    Value *input = trial_input(trial, SARD_FLOAT32,
                               DIMS(images, channels, height, trial_integer(trial, 6, 22)));
    Value *weights = trial_weight(trial, DIMS(filters, channels, 3, 3));
    static const char *const windows[] = {"pads=[1,1,1,1]", "pads=[0,2,1,0]",
                                          "pads=[2,3,2,3] dilations=[2,3]"};
    return convolve(trial, input, weights, windows[trial_integer(trial, 0, 2)], true);
}

static void winograd_convolutions_agree(void **state) {
    trial_compare(*state, (Comparison){three_by_three, 25, "winograd", 4e-5, false});
}

static Value *separable(Trial *trial) {
    int64_t narrow = trial_integer(trial, 3, 9), wide = trial_integer(trial, 33, 50);
    int64_t kernel = trial_chance(trial, 70) ? 3 : 5,
            first_kernel = trial_chance(trial, 70) ? 1 : 2;
    bool expands = trial_chance(trial, 75), projects = !expands || trial_chance(trial, 70);
    int64_t height = trial_integer(trial, 80, 90);
    Value *x = trial_input(trial, SARD_FLOAT32,
                           DIMS(2, expands ? narrow : wide, height, trial_integer(trial, 65, 75)));
    if (expands)
        x = convolve(trial, x, trial_weight(trial, DIMS(wide, narrow, first_kernel, first_kernel)),
                     "", false);
    int stride = (int)trial_integer(trial, 1, 3), dilation = (int)trial_integer(trial, 1, 2),
        pad = (int)trial_integer(trial, 0, 3);
    const char *window =
        arena_format(trial->arena, "group=%d strides=[%d,2] dilations=[%d,1] pads=[%d,1,11,1]",
                     (int)wide, stride, dilation, pad);
    x = convolve(trial, x, trial_weight(trial, DIMS(wide, 1, kernel, kernel)), window, !projects);
    return projects ? convolve(trial, x, trial_weight(trial, DIMS(narrow, wide, 1, 1)), "", true)
                    : x;
}

// Rows of 512 channels lie apart in memory, within a block and between blocks.
static Value *wide_chain(Trial *trial) {
    int64_t size = trial_integer(trial, 3, 30);
    Value *x = trial_input(trial, SARD_FLOAT32, DIMS(trial_integer(trial, 1, 2), 3, 26, size));
    x = convolve(trial, x, trial_weight(trial, DIMS(512, 3, 1, 1)), "", false);
    Value *y = convolve(trial, x, trial_weight(trial, DIMS(512, 1, 3, 3)),
                        "group=512 pads=[1,1,1,1]", false);
    if (trial_chance(trial, 40)) node_set_input(y->producer, 3, x);
    int64_t kernel = trial_chance(trial, 70) ? 1 : 3;
    return emit(&trial->builder, VALUES(y, trial_weight(trial, DIMS(5, 512, kernel, kernel))),
                "Conv");
}

// Small enough for slabs of channels, and too small for bands.
static Value *expanded(Trial *trial) {
    int64_t narrow = trial_integer(trial, 3, 20), wide = trial_integer(trial, 100, 200);
    int64_t kernel = trial_integer(trial, 2, 7);
    Value *x = trial_input(trial, SARD_FLOAT32,
                           DIMS(trial_integer(trial, 1, 2), narrow, trial_integer(trial, 9, 16),
                                trial_integer(trial, 9, 16)));
    x = convolve(trial, x, trial_weight(trial, DIMS(wide, narrow, 1, 1)), "", false);
    const char *window =
        arena_format(trial->arena, "group=%d strides=[2,%d] dilations=[%d,1] pads=[3,1,2,3]",
                     (int)wide, (int)trial_integer(trial, 1, 2), (int)trial_integer(trial, 1, 2));
    return convolve(trial, x, trial_weight(trial, DIMS(wide, 1, kernel, kernel)), window, true);
}

static void wide_images_agree(void **state) {
    trial_compare(*state, (Comparison){wide_chain, 8, "gemm", 2e-5, false});
}

static void separable_blocks_agree(void **state) {
    trial_compare(*state, (Comparison){separable, 12, "separable", 2e-5, false});
    trial_compare(*state, (Comparison){expanded, 30, "separable", 2e-5, false});
}

static Value *excited(Trial *trial) {
    int64_t images = trial_integer(trial, 1, 3), channels = trial_integer(trial, 2, 40);
    Value *factors[] = {
        trial_input(trial, SARD_FLOAT32, DIMS(images, channels, 11, trial_integer(trial, 8, 14))),
        trial_input(trial, SARD_FLOAT32,
                    DIMS(trial_chance(trial, 90) ? images : 1,
                         trial_chance(trial, 90) ? channels : 1, 1, 1))};
    int first = trial_chance(trial, 50);
    Value *gated = emit(&trial->builder, VALUES(factors[first], factors[!first]), "Mul");
    Value *weights = trial_weight(trial, DIMS(trial_integer(trial, 1, 32), channels, 1, 1));
    return convolve(trial, gated, weights, trial_chance(trial, 90) ? "" : "strides=[2,1]", true);
}

static void a_gate_may_scale_the_weights_instead(void **state) {
    trial_compare(*state, (Comparison){excited, 60, "excite", 2e-6, false});
}

// Every kind of convolution, and some inputs that must be copied after all.
static Value *joined(Trial *trial) {
    int64_t side = trial_chance(trial, 85) ? trial_integer(trial, 1, 12) : 50;
    Value *x = trial_input(trial, SARD_FLOAT32, DIMS(2, 32, side, side));
    const char *padded = "pads=[1,1,1,1]", *apart = "pads=[1,1,1,1] group=100";
    Value *parts[6] = {
        x, convolve(trial, x, trial_weight(trial, DIMS(18, 32, 3, 3)), padded, true),
        convolve(trial, x, trial_weight(trial, DIMS(6, 16, 1, 1)), "group=2", true),
        convolve(trial, x, trial_weight(trial, DIMS(32, 1, 1, 1)), "group=32", true)};
    for (int i = 4; i < 6; i++) {
        Value *wide = convolve(trial, x, trial_weight(trial, DIMS(100, 32, 1, 1)), "", false);
        parts[i] = convolve(trial, wide, trial_weight(trial, DIMS(100, 1, 3, 3)), apart, i == 4);
    }
    parts[5] = convolve(trial, parts[5], trial_weight(trial, DIMS(7, 100, 1, 1)), "", true);
    Value *whole =
        emit(&trial->builder, VALUES(parts[1], parts[0], parts[2], parts[3], parts[4], parts[5]),
             "Concat axis=1");
    return emit(&trial->builder, VALUES(whole), "Neg");
}

static void convolutions_write_into_their_concatenation(void **state) {
    trial_compare(*state, (Comparison){joined, 16, "gemm", 4e-5, false});
}

static Value *pooling(Trial *trial) {
    RandomWindow window = random_window(trial, (int)trial_integer(trial, 1, 3));
    window.input[1] = trial_integer(trial, 1, trial_chance(trial, 30) ? 7 : 100);
    Value *input = trial_input(trial, SARD_FLOAT32, window.rank, window.input);
    static const char *const kinds[] = {"MaxPool", "AveragePool",
                                        "AveragePool count_include_pad=1"};
    const char *kind = kinds[trial_integer(trial, 0, 2)];
    if (trial_chance(trial, 30))
        input = emit(&trial->builder, VALUES(input), "Sqrt"); // Makes NaNs.
    return emit(&trial->builder, VALUES(input), "%s ceil_mode=%d %s", kind, trial_chance(trial, 40),
                window_text(trial, &window));
}

static void poolings_agree(void **state) {
    trial_compare(*state, (Comparison){pooling, 200, "pool", 1e-6, false});
}

static Value *transposed(Trial *trial) {
    RandomWindow window = random_window(trial, (int)trial_integer(trial, 1, 3));
    int64_t groups = trial_chance(trial, 70) ? 1 : 3,
            filters = trial_integer(trial, 1, 70 / groups);
    window.input[1] = window.kernel[0] = groups * trial_integer(trial, 1, 20);
    if (trial_chance(trial, 20)) filters = trial_integer(trial, 1, 3);
    if (trial_chance(trial, 20)) filters = 1, groups = window.input[1];
    window.kernel[1] = filters;
    Value *input = trial_input(trial, SARD_FLOAT32, window.rank, window.input);
    Value *weights = trial_chance(trial, 75)
                         ? trial_weight(trial, window.rank, window.kernel)
                         : trial_input(trial, SARD_FLOAT32, window.rank, window.kernel);
    return emit(&trial->builder,
                VALUES(input, weights, trial_optional(trial, DIMS(groups * filters))),
                "ConvTranspose group=%d %s", (int)groups, window_text(trial, &window));
}

// The stride is the window's size.
static Value *tiling(Trial *trial) {
    RandomWindow window = random_window(trial, (int)trial_integer(trial, 1, 3));
    window.input[1] = window.kernel[0] = trial_integer(trial, 1, 20);
    window.kernel[1] = trial_integer(trial, 1, 20);
    Value *input = trial_input(trial, SARD_FLOAT32, window.rank, window.input);
    Value *weights = trial_chance(trial, 75)
                         ? trial_weight(trial, window.rank, window.kernel)
                         : trial_input(trial, SARD_FLOAT32, window.rank, window.kernel);
    return emit(&trial->builder,
                VALUES(input, weights, trial_optional(trial, DIMS(window.kernel[1]))),
                "ConvTranspose strides=[%s]", window.sizes.text);
}

static void transposed_convolutions_agree(void **state) {
    trial_compare(*state, (Comparison){tiling, 40, "gemm", 5e-6, false});
    trial_compare(*state, (Comparison){transposed, 80, "sum of taps", 5e-6, false});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(general_convolutions_agree),
        TEST(narrow_groups_that_share_a_panel_agree),
        TEST(convolutions_deeper_than_a_block_agree),
        TEST(depthwise_convolutions_agree),
        TEST(winograd_convolutions_agree),
        TEST(separable_blocks_agree),
        TEST(wide_images_agree),
        TEST(groups_of_a_few_channels_agree),
        TEST(a_gate_may_scale_the_weights_instead),
        TEST(convolutions_write_into_their_concatenation),
        TEST(poolings_agree),
        TEST(transposed_convolutions_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
