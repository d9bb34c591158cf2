// Packs a right-hand side that is known only at run time, as in training, in a step of its own.
#include "cpu/gemm.h"

// A product with fewer rows packs each piece just once or twice as it goes, within the cache.
enum { LEAST_ROWS = 192 };

// A tile is long in the direction in which the matrix is dense.
enum { LONG_SIDE = 512, SHORT_SIDE = 2 * PANEL };

typedef struct {
    const GemmKernels *kernels;
    Matrix matrix;
    float *panels;
    int64_t tile_rows, tile_columns, tiles_across;
} Packer;

static void pack_tiles(const void *arguments, Share share) {
    const Packer *step = arguments;
    int64_t panel_stride = step->matrix.rows * PANEL;
    for (int64_t index = share.first; index < share.end; index++) {
        int64_t row = index / step->tiles_across * step->tile_rows;
        int64_t column = index % step->tiles_across * step->tile_columns;
        Matrix tile = step->matrix;
        tile.bytes +=
            (row * tile.row_stride + column * tile.column_stride) * (int64_t)sizeof(float);
        tile.rows = minimum(tile.rows - row, step->tile_rows);
        tile.columns = minimum(tile.columns - column, step->tile_columns);
        step->kernels->pack(&tile, step->panels + column / PANEL * panel_stride + row * PANEL,
                            panel_stride);
    }
}

static Status run(const void *arguments, const StepContext *context, Error *error) {
    (void)error;
    const Packer *step = arguments;
    cpu_parallel(context, divide_up(step->matrix.rows, step->tile_rows) * step->tiles_across,
                 minimum(step->matrix.rows * step->matrix.columns, LONG_SIDE * SHORT_SIDE),
                 pack_tiles, step);
    return SARD_OK;
}

void gemm_pack_ahead(const BindCall *call, Gemm *gemm, Operand *right) {
    if (gemm->packed || gemm->rows < LEAST_ROWS || gemm->columns == 1 || gemm->depth == 0) return;
    int64_t dims[] = {gemm->depth, round_up(gemm->columns, PANEL)};
    Operand panels = binder_temporary(call->binder, SARD_FLOAT32, 2, dims);
    bool has_dense_rows = gemm->right_column_stride == 1;
    Packer *step = BINDER_STEP(call->binder, "pack", run, Packer);
    *step = (Packer){.kernels = cpu_of(call)->kernels->gemm,
                     .matrix = {NULL, gemm->depth, gemm->columns, gemm->right_row_stride,
                                gemm->right_column_stride},
                     .tile_rows = has_dense_rows ? SHORT_SIDE : LONG_SIDE,
                     .tile_columns = has_dense_rows ? LONG_SIDE : SHORT_SIDE};
    step->tiles_across = divide_up(gemm->columns, step->tile_columns);
    binder_link(call->binder, (void *)&step->matrix.bytes, right);
    binder_link(call->binder, (void *)&step->panels, &panels);
    gemm->packed = true;
    *right = panels;
}
