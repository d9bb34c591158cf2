// The register tile of the matrix product, and the packing of its panels.
//
// The left-hand rows are read where they lie, so nothing is copied at run time.
#include "cpu/simd/epilogue.h"

enum {
    TILE_COLUMNS = TILE_VECTORS * LANES,
    TILE_PANELS = (TILE_COLUMNS + PANEL - 1) / PANEL,
    STEPS_PER_FETCH = 2,
    UNROLLED_STEPS = TILE_PANELS == 1 ? 4 : 2,
};

// One tile's place in its block.
typedef struct {
    const GemmBlock *block;
    int64_t row, column;
    int64_t last_count; // The lanes in use in the last vector of a row.
    Activation activation;
    bool scales, has_floor, has_ceiling; // Tests of floats would take turns from the sums.
    // The tiles of a column share the fetching of that column of the next block. Both in bytes.
    const float *fetched;
    int64_t fetched_per_row, fetch_step;
} Tile;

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

// What is known of a tile when it is compiled.
typedef struct {
    int rows, vectors;
    bool is_whole, may_have_table;
} Form;

// Runs the statement with `at` on each row in turn. Stepping is quicker than the tables of offsets
// that compilers make.
#define FOR_EACH_ROW(start, stride, ...)                      \
    do {                                                      \
        __typeof__(*(start)) *at = (start);                   \
        const int64_t step = (stride);                        \
        UNROLLED for (int r = 0; r < rows; r++, at += step) { \
            HIDE(at);                                         \
            __VA_ARGS__;                                      \
        }                                                     \
    } while (0)

// Where a tile is in its own panels, and in those of the next block.
typedef struct {
    const float *right;
    const char *fetch;
} Cursor;

INLINE void add_segment(const Tile *tile, const float **left, Cursor *cursor, int rows, int vectors,
                        Vector sums[TILE_ROWS][TILE_VECTORS]) {
    const int64_t depth = tile->block->depth, panel_stride = tile->block->panel_stride;
    const int64_t fetch_step = tile->fetch_step;
    UNROLLED for (int r = 0; r < rows; r++) left[r] += depth;
    int64_t k = -depth;
    for (; k & (UNROLLED_STEPS - 1); k++, cursor->right += PANEL)
        add_products(left, k, cursor->right, panel_stride, rows, vectors, sums);
    for (; k < 0; k += UNROLLED_STEPS) {
        UNROLLED
        for (int i = 0; i < UNROLLED_STEPS; i++, cursor->right += PANEL) {
            if (i % STEPS_PER_FETCH == 0) {
                UNROLLED
                for (int p = 0; p * PANEL < vectors * LANES; p++)
                    __builtin_prefetch(cursor->fetch + p * panel_stride * 4, 0, 2);
                cursor->fetch += fetch_step;
            }
            add_products(left, k + i, cursor->right, panel_stride, rows, vectors, sums);
        }
    }
}

INLINE void accumulate(const Tile *tile, Form form, Vector sums[TILE_ROWS][TILE_VECTORS]) {
    const GemmBlock *block = tile->block;
    const int rows = form.rows;
    const int64_t panel = (int64_t)((uint64_t)tile->column / PANEL) * block->panel_stride;
    Cursor cursor = {block->panels + panel + (TILE_COLUMNS % PANEL ? tile->column % PANEL : 0),
                     (const char *)(tile->fetched + panel) + tile->row * tile->fetched_per_row};
    const float *left[TILE_ROWS];
    if (!form.may_have_table) {
        FOR_EACH_ROW(block->left + tile->row * block->left_stride, block->left_stride,
                     left[r] = at);
        add_segment(tile, left, &cursor, rows, form.vectors, sums);
        return;
    }
    if (block->offsets) {
        UNROLLED for (int r = 0; r < rows; r++) left[r] = block->row_table[tile->row + r];
        for (const int64_t *at = block->offsets; at < block->offsets + block->depth;
             at++, cursor.right += PANEL)
            add_products(left, *at, cursor.right, block->panel_stride, rows, form.vectors, sums);
        return;
    }
    for (int64_t segment = 0; segment < block->segments; segment++) {
        if (block->padding && is_all_padding(tile, segment, rows)) {
            cursor.right += block->depth * PANEL;
            continue;
        }
        UNROLLED
        for (int r = 0; r < rows; r++)
            left[r] = block->row_table ? block->row_table[segment * block->rows + tile->row + r] +
                                             block->row_offset
                                       : block->left + (tile->row + r) * block->left_stride;
        add_segment(tile, left, &cursor, rows, form.vectors, sums);
    }
}

INLINE void add_rows(const float *source, int64_t stride, int rows, int vectors, int64_t last_count,
                     Vector sums[TILE_ROWS][TILE_VECTORS]) {
    FOR_EACH_ROW(source, stride,
                 UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] +=
                 load_part(at, v, vectors, last_count));
}

INLINE void finish(const Tile *tile, int rows, int vectors, int64_t last_count,
                   Vector sums[TILE_ROWS][TILE_VECTORS]) {
    const Epilogue *epilogue = tile->block->epilogue;
    // Not one fused step, since an addition leaves the multipliers free.
    if (__builtin_expect(tile->scales, false))
        FOR_EACH_SUM (r, v) sums[r][v] *= epilogue->alpha;
    if (epilogue->bias)
        FOR_EACH_SUM (r, v)
            sums[r][v] += load_part(epilogue->bias + tile->column, v, vectors, last_count);
    if (epilogue->residual)
        add_rows(epilogue->residual + tile->row * epilogue->residual_stride + tile->column,
                 epilogue->residual_stride, rows, vectors, last_count, sums);
    if (tile->has_floor)
        FOR_EACH_SUM (r, v)
            sums[r][v] = vector_max(vector_broadcast(tile->activation.low), sums[r][v]);
    if (tile->has_ceiling)
        FOR_EACH_SUM (r, v)
            sums[r][v] = vector_min(vector_broadcast(tile->activation.high), sums[r][v]);
}

// Asks for the lines that the tile will write and add at its end, so that they arrive meanwhile.
INLINE void fetch_ending(const Tile *tile, const float *output, int rows, int vectors) {
    const GemmBlock *block = tile->block;
    FOR_EACH_ROW(output, block->output_stride,
                 UNROLLED for (int i = 0; i < vectors * LANES; i += PANEL)
                     __builtin_prefetch(at + i, 1, 3));
    if (!block->epilogue || !block->epilogue->residual) return;
    int64_t stride = block->epilogue->residual_stride;
    FOR_EACH_ROW(block->epilogue->residual + tile->row * stride + tile->column, stride,
                 UNROLLED for (int i = 0; i < vectors * LANES; i += PANEL)
                     __builtin_prefetch(at + i, 0, 3));
}

INLINE void multiply_tile(const Tile *tile, Form form) {
    const GemmBlock *block = tile->block;
    const int rows = form.rows, vectors = form.vectors;
    const int64_t last_count = form.is_whole ? LANES : tile->last_count;
    float *output = block->output + tile->row * block->output_stride + tile->column;
    Vector sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) sums[r][v] = vector_zero();
    if (block->upcoming || form.may_have_table || block->resume)
        fetch_ending(tile, output, rows, vectors);
    accumulate(tile, form, sums);
    if (block->resume) add_rows(output, block->output_stride, rows, vectors, last_count, sums);
    if (block->epilogue) finish(tile, rows, vectors, last_count, sums);
    FOR_EACH_ROW(output, block->output_stride,
                 UNROLLED for (int v = 0; v < vectors; v++)
                     store_lanes(at + v * LANES, sums[r][v], v < vectors - 1 ? LANES : last_count));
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

#define DEFINE_TILE(rows, vectors)                               \
    static void tile_##rows##_by_##vectors(const Tile *tile) {   \
        multiply_tile(tile, (Form){rows, vectors, false, true}); \
    }
#define LIST_TILE(rows, vectors) [rows][vectors] = tile_##rows##_by_##vectors,

EACH_SIZE(DEFINE_TILE)
static void (*const tiles[TILE_ROWS + 1][TILE_VECTORS + 1])(const Tile *) = {EACH_SIZE(LIST_TILE)};

// The last tiles share what is missing, since a low one has too few sums to keep the core busy.
static int64_t next_height(int64_t remaining) {
    if (remaining >= (int64_t)TILE_ROWS * TILE_ROWS) return TILE_ROWS;
    return divide_up(remaining, divide_up(remaining, TILE_ROWS));
}

// The whole tiles of a row, which need no masks.
INLINE void multiply_whole_tiles(Tile *tile, bool has_table) {
    for (; tile->column + TILE_COLUMNS <= tile->block->columns; tile->column += TILE_COLUMNS)
        multiply_tile(tile, (Form){TILE_ROWS, TILE_VECTORS, true, has_table});
}

static __attribute__((noinline)) void whole_tiles_of_matrix(Tile *tile) {
    multiply_whole_tiles(tile, false);
}

static __attribute__((noinline)) void whole_tiles_of_table(Tile *tile) {
    multiply_whole_tiles(tile, true);
}

static Tile first_tile(const GemmBlock *block) {
    Tile tile = {.block = block, .fetched = block->panels};
    if (block->epilogue) {
        tile.activation = activation_of(&block->epilogue->activation);
        tile.scales = block->epilogue->alpha != 1;
        tile.has_floor = tile.activation.low != -INFINITY;
        tile.has_ceiling = tile.activation.high != INFINITY;
    }
    if (block->upcoming) {
        tile.fetched = block->upcoming;
        tile.fetched_per_row = divide_up(block->segments * block->depth * CACHE_LINE, block->rows);
        tile.fetch_step =
            minimum(divide_up(STEPS_PER_FETCH * TILE_ROWS * CACHE_LINE, block->rows), CACHE_LINE);
    }
    return tile;
}

static void multiply(const GemmBlock *block) {
    Tile tile = first_tile(block);
    for (int64_t height; tile.row < block->rows; tile.row += height) {
        height = next_height(block->rows - tile.row);
        tile.column = 0;
        if (height == TILE_ROWS)
            (block->row_table ? whole_tiles_of_table : whole_tiles_of_matrix)(&tile);
        for (; tile.column < block->columns; tile.column += TILE_COLUMNS) {
            int64_t width = minimum(block->columns - tile.column, TILE_COLUMNS);
            int64_t vectors = (width + LANES - 1) / LANES;
            tile.last_count = width - (vectors - 1) * LANES;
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
    vectors_deal(square, LANES);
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
