// Packs weights that are known only at run time, as in training, in a step of their own.
#include "cpu/gemm.h"

// A product with fewer rows packs each piece just once or twice as it goes, within the cache.
enum { LEAST_ROWS = 192 };

// A tile is long in the direction in which the matrix is dense.
enum { LONG_SIDE = 512, SHORT_SIDE = 2 * PANEL };

typedef struct {
    const GemmKernels *kernels;
    Matrix matrix;
    float *panels;
    int64_t count, tile_rows, tile_columns, tiles_across, tiles; // The tiles of one matrix.
} Packer;

static void pack_tiles(const void *arguments, Share share) {
    const Packer *step = arguments;
    int64_t panel_stride = step->matrix.rows * PANEL;
    for (int64_t index = share.first; index < share.end; index++) {
        int64_t number = index / step->tiles, place = index % step->tiles;
        int64_t row = place / step->tiles_across * step->tile_rows;
        int64_t column = place % step->tiles_across * step->tile_columns;
        Matrix tile = step->matrix;
        int64_t start =
            number * tile.rows * tile.columns + row * tile.row_stride + column * tile.column_stride;
        int64_t panel = number * divide_up(tile.columns, PANEL) + column / PANEL;
        tile.bytes += start * (int64_t)sizeof(float);
        tile.rows = minimum(tile.rows - row, step->tile_rows);
        tile.columns = minimum(tile.columns - column, step->tile_columns);
        step->kernels->pack(&tile, step->panels + panel * panel_stride + row * PANEL, panel_stride);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Packer *step = arguments;
    cpu_parallel(context, step->count * step->tiles,
                 minimum(step->matrix.rows * step->matrix.columns, LONG_SIDE * SHORT_SIDE),
                 pack_tiles, step);
    return SARD_OK;
}

Operand gemm_bind_packing(const BindCall *call, const Operand *source, Matrix matrix,
                          int64_t count) {
    int64_t dims[] = {count, matrix.rows, round_up(matrix.columns, PANEL)};
    Operand panels = binder_temporary(call->binder, SARD_FLOAT32, 3, dims);
    bool has_dense_rows = matrix.column_stride == 1;
    Packer *step = BINDER_STEP(call->binder, "pack", run, Packer);
    *step = (Packer){.kernels = cpu_of(call)->kernels->gemm,
                     .matrix = matrix,
                     .count = count,
                     .tile_rows = has_dense_rows ? SHORT_SIDE : LONG_SIDE,
                     .tile_columns = has_dense_rows ? LONG_SIDE : SHORT_SIDE};
    step->tiles_across = divide_up(matrix.columns, step->tile_columns);
    step->tiles = divide_up(matrix.rows, step->tile_rows) * step->tiles_across;
    binder_link(call->binder, (void *)&step->matrix.bytes, source);
    binder_link(call->binder, (void *)&step->panels, &panels);
    return panels;
}

void gemm_pack_ahead(const BindCall *call, Gemm *gemm, Operand *right) {
    if (gemm->packed || gemm->rows < LEAST_ROWS || gemm->columns == 1 || gemm->depth == 0) return;
    Matrix matrix = {NULL, gemm->depth, gemm->columns, gemm->right_row_stride,
                     gemm->right_column_stride};
    *right = gemm_bind_packing(call, right, matrix, 1);
    gemm->packed = true;
}
