#include "cuda/ops/matrices.h"

void cuda_link_rows(Binder *binder, Rows *rows, const Operand *matrix) {
    rows->pitch = matrix->tensor.rank == 2 ? matrix->tensor.strides[0] : 0;
    cuda_link(binder, &rows->data, matrix);
}

static void fill_arguments(Binder *binder, MatrixArguments *arguments, const Operand *input,
                           const Operand *output) {
    *arguments = (MatrixArguments){.rows = input->tensor.dims[0], .width = input->tensor.dims[1]};
    cuda_link_rows(binder, &arguments->input, input);
    cuda_link_rows(binder, &arguments->output, output);
}

bool cuda_wants_padded_rows(const Tensor *tensor) {
    enum { LARGE = 1 << 16 };
    int64_t width = tensor->dims[tensor->rank - 1];
    return width % LANES && width >= BLOCK_THREADS && tensor->count >= LARGE;
}

Operand cuda_padded_temporary(Binder *binder, const Tensor *like) {
    enum { LINE = 64 }; // Elements, so that rows also start on a line of the cache.
    Tensor padded = *like;
    int last = like->rank - 1;
    padded.dims[last] = round_up(like->dims[last], LINE);
    Operand whole = cuda_temporary(binder, like->type, &padded, NULL);
    return operand_part(&whole, last, 0, like->dims[last]);
}

static bool as_matrix(Operand *operand) {
    Tensor *tensor = &operand->tensor;
    int last = tensor->rank - 1;
    return tensor_reshape(tensor, 2, (int64_t[]){count_before(tensor, last), tensor->dims[last]}) &&
           tensor->strides[1] == 1;
}

void cuda_bind_realigned(Binder *binder, const Operand *source, const Operand *target) {
    static const DeviceCode code = {"matrices.cuh", "realign", .checks = false};
    Operand from = *source, to = *target;
    if (from.tensor.type != to.tensor.type || !as_matrix(&from) || !as_matrix(&to)) {
        cuda_bind_copy(binder, source, target);
        return;
    }
    Geometry geometry = cuda_spread(binder, from.tensor.dims[0], 1, BLOCK_THREADS);
    fill_arguments(binder,
                   CUDA_LAUNCH(binder, &code, geometry, MatrixArguments, "%s", type_of(&from)),
                   &from, &to);
}

Operand cuda_pad_rows(Binder *binder, const Operand *operand) {
    Operand *copy = binder_derived(binder, operand, "padded");
    if (is_present(copy)) return *copy;
    *copy = cuda_padded_temporary(binder, &operand->tensor);
    cuda_bind_realigned(binder, operand, copy);
    return *copy;
}

static void launch_sums(Binder *binder, const Operand *matrix, int64_t parts, const Operand *sums) {
    static const DeviceCode code = {"matrices.cuh", "column_sums", .checks = false};
    Geometry geometry = {
        .blocks = {(unsigned)divide_up(matrix->tensor.dims[1], SUMMED_COLUMNS), (unsigned)parts},
        .threads = BLOCK_THREADS};
    fill_arguments(binder,
                   CUDA_LAUNCH(binder, &code, geometry, MatrixArguments, "%s, %s, %d",
                               type_of(matrix), type_of(sums), BLOCK_THREADS),
                   matrix, sums);
}

void cuda_bind_column_sums(Binder *binder, const Operand *matrix, const Operand *sums) {
    enum { ENOUGH_BLOCKS = 768, FEWEST_ROWS = 256 };
    const int64_t *dims = matrix->tensor.dims;
    int64_t parts =
        minimum(dims[0] / FEWEST_ROWS, ENOUGH_BLOCKS / divide_up(dims[1], SUMMED_COLUMNS));
    Operand rest = *matrix;
    if (parts > 2) {
        rest = binder_temporary(binder, SARD_FLOAT32, 2, (int64_t[]){parts, dims[1]});
        launch_sums(binder, matrix, parts, &rest);
    }
    launch_sums(binder, &rest, 1, sums);
}

void cuda_bind_piece_sums(Binder *binder, const Operand *matrix, const Operand *sums) {
    static const DeviceCode code = {"matrices.cuh", "add_pieces", .checks = false};
    int64_t width = sums->tensor.dims[1];
    MatrixArguments *arguments =
        CUDA_LAUNCH(binder, &code, cuda_each(binder, sums->tensor.count / LANES), MatrixArguments,
                    "%s, %d", type_of(sums), (int)(matrix->tensor.dims[1] / width));
    fill_arguments(binder, arguments, matrix, sums);
    arguments->width = width;
}
