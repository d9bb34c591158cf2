// GridSample and RoiAlign, for images of two axes.
#include "ops/sampling.h"

#include "cuda/ops/operands.h"

// The node's inputs are the image, then a grid or regions, and for those the number of each one's
// image.
static Status bind_sampling(const BindCall *call, const char *function, const char *kind,
                            SampleArguments plan, Error *error) {
    Binder *binder = call->binder;
    const Operand *input = &call->inputs[0], *places = &call->inputs[1];
    const Operand *output = cuda_allocate_like(call, 0, &input->tensor);
    Operand images =
        call->input_count > 2 ? binder_arrange(binder, &call->inputs[2], NULL) : (Operand){0};
    for (int i = 0; i < 2; i++) {
        if (maximum(input->tensor.dims[2 + i], output->tensor.dims[2 + i]) > INT32_MAX)
            return error_set(error, SARD_UNSUPPORTED,
                             "axis %d is longer than the GPU's limit of 2^31 positions", 2 + i);
        plan.input_size[i] = (int)input->tensor.dims[2 + i];
        plan.output_size[i] = (int)output->tensor.dims[2 + i];
    }
    plan.image_count = input->tensor.dims[0];
    plan.channels = input->tensor.dims[1];
    plan.tasks = output->tensor.count / plan.channels * divide_up(plan.channels, LANES);
    DeviceCode code = {"sampling.cuh", function, .checks = true};
    SampleArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_each(binder, plan.tasks), SampleArguments, "%s, %s, %s, %s",
                    type_of(input), type_of(places), type_of(output), kind);
    *arguments = plan;
    cuda_link_strided(binder, &arguments->input, input);
    cuda_link_strided(binder, &arguments->places, places);
    cuda_link_strided(binder, &arguments->output, output);
    cuda_link(binder, &arguments->images, &images);
    return SARD_OK;
}

static Status bind_grid(const BindCall *call, Error *error) {
    static const char *const beyonds[] = {
        [BEYOND_ZEROS] = "ZEROS", [BEYOND_BORDER] = "BORDER", [BEYOND_REFLECTION] = "REFLECTION"};
    const GridSample *sample = call->attributes;
    Label kind = {""};
    cuda_spell(&kind, "%s, %s", truth(sample->mode == INTERPOLATE_NEAREST),
               beyonds[sample->padding_mode]);
    return bind_sampling(call, "sample_grid", kind.text,
                         (SampleArguments){.flag = sample->align_corners}, error);
}

static Status bind_regions(const BindCall *call, Error *error) {
    const RoiAlign *roi = call->attributes;
    SampleArguments plan = {.scale = roi->spatial_scale,
                            .samples = (int)roi->sampling_ratio,
                            .flag = roi->coordinates == ROI_HALF_PIXEL};
    return bind_sampling(call, "align_regions", truth(roi->mode == ROI_MAX), plan, error);
}

static bool has_float_image(const Node *node) {
    const Shape *image = &node->inputs[0]->shape;
    return image->rank == 4 && (image->type == SARD_FLOAT32 || type_is_16_bit(image->type));
}

static bool accepts_grid(const Node *node) {
    return has_float_image(node) &&
           ((const GridSample *)node->attributes)->mode != INTERPOLATE_CUBIC;
}

static bool accepts_regions(const Node *node) {
    return has_float_image(node) &&
           ((const RoiAlign *)node->attributes)->sampling_ratio <= INT16_MAX;
}

const GpuOperator gpu_sampling_operators[] = {
    {BINDS(bind_grid), .name = "GridSample", .accepts = accepts_grid, .types = TYPES_KEEP_RANGE},
    {BINDS(bind_regions), .name = "RoiAlign", .accepts = accepts_regions,
     .types = TYPES_KEEP_RANGE},
    {.name = NULL},
};
