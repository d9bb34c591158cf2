// Squeeze-and-excite: see convolution.h.
#include "cpu/convolution.h"

// The gate has one number for each image and channel. Returns its place among the Mul's inputs.
static int gate_of(const Node *product) {
    for (int i = 0; i < 2; i++) {
        const Shape *gate = &product->inputs[i]->shape;
        if (gate->rank == product->outputs[0]->shape.rank && gate->rank > 2 &&
            dim_is(shape_count_between(gate, 2, gate->rank), 1))
            return i;
    }
    return -1;
}

void excitation_offer(Node *projection) {
    Node *product = projection->inputs[CONV_INPUT]->producer;
    if (node_is(product, "Mul") && product->backend == projection->backend &&
        product->outputs[0]->use_count == 1 && conv_is_projection(projection))
        product->deferrable = gate_of(product) >= 0;
}

bool excitation_pays(const BindCall *product, const BindCall *projection) {
    if (!node_is(product->node, "Mul")) return false;
    int gate = gate_of(product->node);
    const Tensor *gated = &product->outputs[0].tensor, *image = &product->inputs[!gate].tensor;
    int64_t filters = round_up(projection->outputs[0].tensor.dims[1], PANEL);
    Image resolved = conv_image(projection);
    return tensor_same_dims(image, gated) && image_is_pointwise(&resolved) &&
           product->inputs[gate].tensor.count == count_before(gated, 2) &&
           count_from(gated, 2) >= 3 * filters;
}

// The panels are [panel][channel][PANEL], and the results are that for each image.
typedef struct {
    const RowKernels *kernels;
    const float *panels, *gate;
    float *scaled;
    int64_t images, panel_count, channels;
} Scaling;

static void scale_panels(const void *arguments, Share share) {
    const Scaling *step = arguments;
    for (int64_t i = share.first; i < share.end; i++) {
        const float *gate = step->gate + i / step->panel_count * step->channels;
        const float *panel = step->panels + i % step->panel_count * step->channels * PANEL;
        for (int64_t k = 0; k < step->channels; k++)
            step->kernels->normalize(panel + k * PANEL, 0, gate[k], NULL, NULL, 0,
                                     step->scaled + (i * step->channels + k) * PANEL, PANEL);
    }
}

static Status run_scaling(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Scaling *step = arguments;
    cpu_parallel(context, step->images * step->panel_count, step->channels * PANEL, scale_panels,
                 step);
    return SARD_OK;
}

ConvProduct excitation_product(const BindCall *product, const BindCall *projection) {
    Binder *binder = projection->binder;
    int place = gate_of(product->node);
    Operand gate = binder_arrange(binder, &product->inputs[place], NULL);
    ConvProduct excited = conv_product(projection, &product->inputs[!place]);
    Gemm *gemm = &excited.gemm;
    int64_t images = gate.tensor.dims[0], columns = round_up(gemm->columns, PANEL);
    Operand scaled =
        binder_temporary(binder, SARD_FLOAT32, 3, (int64_t[]){images, columns, gemm->depth});

    Scaling *step = BINDER_STEP(binder, "excite", run_scaling, Scaling);
    *step = (Scaling){.kernels = cpu_of(projection)->kernels->rows,
                      .images = images,
                      .panel_count = columns / PANEL,
                      .channels = gemm->depth};
    binder_link(binder, (void *)&step->panels, &excited.weights);
    binder_link(binder, (void *)&step->gate, &gate);
    binder_link(binder, (void *)&step->scaled, &scaled);

    excited.weights = scaled;
    gemm->batches = images;
    gemm->rows /= images;
    gemm->bias_batch_stride = 0;
    gemm->left_batches = gemm_batch_starts(binder, images, gemm->rows * gemm->left_stride);
    gemm->right_batches = gemm_batch_starts(binder, images, columns * gemm->depth);
    return excited;
}
