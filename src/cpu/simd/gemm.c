// The register tile of the matrix product, and the packing of its panels.
//
// The left-hand rows are read where they lie and the panels stream from the second-level cache, so
// nothing is copied at run time.
#include "cpu/simd/epilogue.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    // A tile fetches a little of this many of the next block's panels, every so many steps.
    FETCHED_PANELS = 2,
    STEPS_PER_FETCH = 4 * PANEL / TILE_COLUMNS,
};

// One tile's place in its block.
typedef struct {
    const GemmBlock *block;
    int64_t row, column;
    int64_t last_count; // The lanes in use in the last vector of a row.
    Activation activation;
    const char *fetch; // In the next block.
    int64_t fetch_step;
} Tile;

// Spreads the fetching of the next block evenly over this one's tiles: each fetches a share of a
// few panels.
typedef struct {
    const char *panel;
    int64_t groups_left, share, shares, step;
} Fetcher;

static Fetcher fetcher_for(const GemmBlock *block) {
    if (!block->upcoming) return (Fetcher){0};
    int64_t groups = divide_up(block->columns, FETCHED_PANELS * PANEL);
    int64_t tile_count =
        divide_up(block->rows, TILE_ROWS) * divide_up(block->columns, TILE_COLUMNS);
    int64_t shares = clamp(tile_count / groups / STEPS_PER_FETCH, 1, 16);
    return (Fetcher){(const char *)block->upcoming, groups, 0, shares * STEPS_PER_FETCH,
                     divide_up(CACHE_LINE, shares)};
}

INLINE void assign_fetch(Fetcher *fetcher, Tile *tile) {
    const GemmBlock *block = tile->block;
    if (fetcher->groups_left == 0) {
        tile->fetch = (const char *)block->panels;
        tile->fetch_step = 0;
        return;
    }
    tile->fetch = fetcher->panel +
                  fetcher->share * fetcher->step * block->segments * block->depth / STEPS_PER_FETCH;
    tile->fetch_step = fetcher->step;
    if (++fetcher->share < fetcher->shares) return;
    fetcher->share = 0;
    fetcher->groups_left--;
    fetcher->panel += FETCHED_PANELS * block->panel_stride * (int64_t)sizeof(float);
}

INLINE Vector load_part(const float *source, int vector, int vectors, int64_t last_count) {
    return load_lanes(source + vector * LANES, vector < vectors - 1 ? LANES : last_count);
}

#define FOR_EACH_SUM(r, v) \
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED for (int v = 0; v < vectors; v++)

INLINE void add_products(const float *const *left, int64_t k, const float *right,
                         int64_t panel_stride, int rows, int vectors,
                         Vector sums[TILE_ROWS][TILE_VECTORS]) {
    Vector weights[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        weights[v] = vector_load(right + v * LANES / PANEL * panel_stride + v * LANES % PANEL);
    FOR_EACH_SUM (r, v) sums[r][v] = vector_accumulate(sums[r][v], left[r][k], weights[v]);
}

// With a wide dilation, most of a window lies outside the image.
INLINE bool is_all_padding(const Tile *tile, int64_t segment, int rows) {
    const GemmBlock *block = tile->block;
    for (int r = 0; r < rows; r++)
        if (block->row_table[segment * block->rows + tile->row + r] != block->padding) return false;
    return true;
}

INLINE void accumulate(const Tile *tile, int rows, int vectors, bool fetches,
                       Vector sums[TILE_ROWS][TILE_VECTORS]) {
    const GemmBlock *block = tile->block;
    const int64_t depth = block->depth, panel_stride = block->panel_stride;
    const int64_t fetch_step = tile->fetch_step;
    const float *right = block->panels + tile->column / PANEL * panel_stride +
                         (TILE_COLUMNS % PANEL ? tile->column % PANEL : 0);
    const char *fetch = fetches ? tile->fetch : (const char *)right;
    for (int64_t segment = 0; segment < block->segments; segment++) {
        if (block->padding && is_all_padding(tile, segment, rows)) {
            right += depth * PANEL;
            continue;
        }
        const float *left[TILE_ROWS];
        UNROLLED
        for (int r = 0; r < rows; r++)
            left[r] = block->row_table ? block->row_table[segment * block->rows + tile->row + r] +
                                             block->row_offset
                                       : block->left + (tile->row + r) * block->left_stride;
        int64_t k = 0;
        for (; k + STEPS_PER_FETCH <= depth; k += STEPS_PER_FETCH, fetch += fetch_step) {
            UNROLLED
            for (int i = 0; fetches && i < FETCHED_PANELS; i++)
                __builtin_prefetch(fetch + i * panel_stride * 4, 0, 2);
            UNROLLED
            for (int i = 0; i < STEPS_PER_FETCH; i++, right += PANEL)
                add_products(left, k + i, right, panel_stride, rows, vectors, sums);
        }
        for (; STEPS_PER_FETCH > 1 && k < depth; k++, right += PANEL)
            add_products(left, k, right, panel_stride, rows, vectors, sums);
    }
}

INLINE void finish(const Tile *tile, int rows, int vectors, Vector sums[TILE_ROWS][TILE_VECTORS]) {
    const Epilogue *epilogue = tile->block->epilogue;
    Vector bias[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        bias[v] = epilogue->bias
                      ? load_part(epilogue->bias + tile->column, v, vectors, tile->last_count)
                      : vector_zero();
    // Not one fused step, since an addition leaves the multipliers free.
    if (epilogue->alpha != 1)
        FOR_EACH_SUM (r, v) sums[r][v] *= epilogue->alpha;
    FOR_EACH_SUM (r, v) sums[r][v] += bias[v];
    if (epilogue->residual) {
        int64_t stride = epilogue->residual_stride;
        const float *residual = epilogue->residual + tile->row * stride + tile->column;
        FOR_EACH_SUM (r, v)
            sums[r][v] += load_part(residual + r * stride, v, vectors, tile->last_count);
    }
    float low = tile->activation.low, high = tile->activation.high;
    if (low != -INFINITY)
        FOR_EACH_SUM (r, v) sums[r][v] = vector_max(vector_broadcast(low), sums[r][v]);
    if (high != INFINITY)
        FOR_EACH_SUM (r, v) sums[r][v] = vector_min(vector_broadcast(high), sums[r][v]);
}

// Asks for the lines that the tile will write and add at its end, so that they arrive meanwhile.
INLINE void fetch_ending(const Tile *tile, const float *output, int rows, int vectors) {
    const GemmBlock *block = tile->block;
    FOR_EACH_SUM (r, v)
        if (v * LANES % PANEL == 0)
            __builtin_prefetch(output + r * block->output_stride + v * LANES, 1, 3);
    if (!block->epilogue || !block->epilogue->residual) return;
    int64_t stride = block->epilogue->residual_stride;
    const float *residual = block->epilogue->residual + tile->row * stride + tile->column;
    FOR_EACH_SUM (r, v)
        if (v * LANES % PANEL == 0) __builtin_prefetch(residual + r * stride + v * LANES, 0, 3);
}

INLINE void multiply_tile(const Tile *tile, int rows, int vectors, bool fetches) {
    const GemmBlock *block = tile->block;
    const int64_t stride = block->output_stride, last_count = tile->last_count;
    float *output = block->output + tile->row * stride + tile->column;
    Vector sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) sums[r][v] = vector_zero();
    if (fetches) fetch_ending(tile, output, rows, vectors);
    accumulate(tile, rows, vectors, fetches, sums);
    if (block->resume)
        FOR_EACH_SUM (r, v) sums[r][v] += load_part(output + r * stride, v, vectors, last_count);
    if (block->epilogue) finish(tile, rows, vectors, sums);
    FOR_EACH_SUM (r, v)
        store_lanes(output + r * stride + v * LANES, sums[r][v],
                    v < vectors - 1 ? LANES : last_count);
}

// One function for each size of tile, so that each keeps its sums in registers.
#define HEIGHTS_3(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors)
#define HEIGHTS_5(X, vectors) HEIGHTS_3(X, vectors) X(4, vectors) X(5, vectors)
#define HEIGHTS_6(X, vectors) HEIGHTS_5(X, vectors) X(6, vectors)
#define EACH_HEIGHT NAME_FOR_SET(HEIGHTS, TILE_ROWS)
#if TILE_VECTORS == 4
#define EACH_SIZE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2) EACH_HEIGHT(X, 3) EACH_HEIGHT(X, 4)
#else
#define EACH_SIZE(X) EACH_HEIGHT(X, 1) EACH_HEIGHT(X, 2)
#endif

#define DEFINE_TILE(rows, vectors)                             \
    static void tile_##rows##_by_##vectors(const Tile *tile) { \
        multiply_tile(tile, rows, vectors, true);              \
    }
#define LIST_TILE(rows, vectors) [rows][vectors] = tile_##rows##_by_##vectors,

EACH_SIZE(DEFINE_TILE)
static void (*const tiles[TILE_ROWS + 1][TILE_VECTORS + 1])(const Tile *) = {EACH_SIZE(LIST_TILE)};

// Two middling tiles are quicker than a full one and a sliver.
static int64_t next_height(int64_t remaining) {
    if (remaining <= TILE_ROWS) return remaining;
    return remaining < 2 * TILE_ROWS ? (remaining + 1) / 2 : TILE_ROWS;
}

// The whole tiles of a row, in a product of one piece whose weights are at hand. If it is shallow,
// setting up a tile costs as much as its arithmetic, so here that is taken out of the loop.
static __attribute__((noinline)) void multiply_whole_tiles(Tile *given) {
    GemmBlock block = *given->block;
    Epilogue epilogue = *block.epilogue;
    block.segments = 1;
    block.row_table = NULL;
    block.padding = NULL;
    block.resume = false;
    block.epilogue = &epilogue;
    Tile tile = {&block, given->row, .last_count = LANES, .activation = given->activation};
    for (; tile.column + TILE_COLUMNS <= block.columns; tile.column += TILE_COLUMNS)
        multiply_tile(&tile, TILE_ROWS, TILE_VECTORS, false);
    given->column = tile.column;
}

static void multiply(const GemmBlock *block) {
    Tile tile = {.block = block};
    if (block->epilogue) tile.activation = activation_of(&block->epilogue->activation);
    Fetcher fetcher = fetcher_for(block);
    bool is_plain = block->epilogue && !block->row_table && !block->resume && !block->upcoming;
    for (int64_t height; tile.row < block->rows; tile.row += height) {
        height = next_height(block->rows - tile.row);
        tile.column = 0;
        if (is_plain && height == TILE_ROWS) multiply_whole_tiles(&tile);
        for (; tile.column < block->columns; tile.column += TILE_COLUMNS) {
            int64_t width = minimum(block->columns - tile.column, TILE_COLUMNS);
            int64_t vectors = (width + LANES - 1) / LANES;
            tile.last_count = width - (vectors - 1) * LANES;
            assign_fetch(&fetcher, &tile);
            tiles[height][vectors](&tile);
        }
        if (block->epilogue)
            activate_rows(tile.activation.afterwards, &block->epilogue->activation,
                          block->output + tile.row * block->output_stride, height, block->columns,
                          block->output_stride);
    }
}

// ---- Copying and packing ----

static const char *element_at(const Matrix *matrix, int64_t row, int64_t column) {
    return matrix->bytes +
           (row * matrix->row_stride + column * matrix->column_stride) * (int64_t)sizeof(float);
}

// A square of at most LANES by LANES, from a matrix whose columns are dense.
INLINE void transpose_square(const char *source, int64_t source_stride, float *target,
                             int64_t target_stride, int64_t rows, int64_t columns) {
    Vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] =
            i < columns ? vector_load_tail(source + i * source_stride * 4, rows) : vector_zero();
    vectors_transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < rows) vector_store_tail(target + i * target_stride, square[i], columns);
}

static void transpose(const Matrix *source, float *target, int64_t target_stride) {
    for (int64_t row = 0; row < source->rows; row += LANES)
        for (int64_t column = 0; column < source->columns; column += LANES) {
            int64_t rows = minimum(source->rows - row, LANES);
            int64_t columns = minimum(source->columns - column, LANES);
            const char *from = element_at(source, row, column);
            float *to = target + row * target_stride + column;
            if (rows == LANES && columns == LANES)
                transpose_square(from, source->column_stride, to, target_stride, LANES, LANES);
            else transpose_square(from, source->column_stride, to, target_stride, rows, columns);
        }
}

// With the longer side innermost.
static void copy_singly(const Matrix *source, float *target, int64_t target_stride) {
    bool tall = source->rows > source->columns;
    for (int64_t i = 0; i < (tall ? source->columns : source->rows); i++)
        if (tall)
            elements_copy(element_at(source, 0, i), source->row_stride, target + i, target_stride,
                          source->rows, sizeof(float));
        else
            elements_copy(element_at(source, i, 0), source->column_stride,
                          target + i * target_stride, 1, source->columns, sizeof(float));
}

static void copy_rows(const Matrix *source, float *target, int64_t target_stride) {
    for (int64_t row = 0; row < source->rows; row++, target += target_stride) {
        const char *from = element_at(source, row, 0);
        FOR_EACH_VECTOR(source->columns,
                        store_lanes(target + i, load_lanes(from + i * 4, lanes), lanes));
    }
}

static void copy(const Matrix *source, void *target, int64_t target_stride) {
    bool narrow = minimum(source->rows, source->columns) <= LANES / 4;
    if (source->column_stride == 1) copy_rows(source, target, target_stride);
    else if (source->row_stride == 1 && !narrow) transpose(source, target, target_stride);
    else copy_singly(source, target, target_stride);
}

static void pack(const Matrix *source, float *panels, int64_t panel_stride) {
    for (int64_t column = 0; column < source->columns; column += PANEL, panels += panel_stride) {
        Matrix part = *source;
        part.bytes = element_at(source, 0, column);
        part.columns = minimum(source->columns - column, PANEL);
        if (part.columns < PANEL) memset(panels, 0, (size_t)part.rows * PANEL * sizeof(float));
        copy(&part, panels, PANEL);
    }
}

const GemmKernels FOR_THIS_VARIANT(gemm) = {multiply, pack, copy};
