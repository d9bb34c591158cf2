#include "cpu/image.h"

Image image_resolve(const Operand *operand, const Window *window, const Tensor *weights) {
    const Tensor *input = &operand->tensor;
    Image image = {.input = *operand, .spatial = input->rank - 2};
    window_resolve(window, input, weights, image.axes);
    int64_t dims[MAX_RANK] = {input->dims[0], weights ? weights->dims[0] : input->dims[1]};
    for (int i = 0; i < image.spatial; i++) dims[2 + i] = image.axes[i].output;
    image.result = tensor_dense(input->type, input->rank, dims, NULL);
    return image;
}

bool image_is_pointwise(const Image *image) {
    for (int i = 0; i < image->spatial; i++) {
        const WindowAxis *axis = &image->axes[i];
        if (axis->kernel > 1 || axis->stride > 1 || axis->pad_before || axis->pad_after)
            return false;
    }
    return true;
}

void image_rows_describe(ImageRows *rows, const Image *image) {
    static const WindowAxis single = {1, 1, 1, 1, 1, 0, 0};
    const Tensor *input = &image->input.tensor;
    bool flat = image->spatial == 1;
    *rows = (ImageRows){.images = input->dims[0],
                        .image_stride = input->strides[0],
                        .row_stride = flat ? 0 : input->strides[2],
                        .down = flat ? single : image->axes[0],
                        .first = {.pixel_stride = input->strides[input->rank - 1],
                                  .across = image->axes[image->spatial - 1],
                                  .channels = input->dims[1],
                                  .output_stride = input->dims[1]}};
    rows->first.row_stride = rows->row_stride * rows->down.dilation;
}

SlidingRow image_row(const ImageRows *rows, int64_t index, TapRange *taps) {
    const WindowAxis *down = &rows->down;
    int64_t image = index / down->output, y = index % down->output;
    *taps = taps_within(down, y, 0, down->input);
    SlidingRow row = rows->first;
    row.rows = taps->end - taps->first;
    int64_t top = y * down->stride - down->pad_before + taps->first * down->dilation;
    // Inside a separable block the input or the output is not in memory.
    if (rows->input)
        row.input =
            rows->input + image * rows->image_stride + (row.rows ? top * rows->row_stride : 0);
    if (rows->output) row.output = rows->output + index * row.across.output * row.output_stride;
    return row;
}

int64_t image_row_count(const ImageRows *rows) { return rows->images * rows->down.output; }

int64_t image_row_cost(const ImageRows *rows) {
    const SlidingRow *row = &rows->first;
    return row->across.output * row->channels *
           minimum(row->across.kernel * rows->down.kernel, 64) / 2;
}
