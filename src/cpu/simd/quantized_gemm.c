// Exact products of bytes. A tile of 32-bit sums is gathered in registers. Whole tiles of the usual
// kinds end there. The rest are left in the first-level cache for the general epilogue.
//
// With x and w as they are stored, the sum of (x - xz) (w - wz) over a depth of n is
//     sum(x w) - xz sum(w) - wz (sum(x) - n xz),
// of which only the first term needs the inner loop, and the last is mostly zero.
#include "cpu/simd/quantized_tile.h"
#include "cpu/simd/quantized_windows.h"
#include "cpu/simd/runs.h"

// ---- Packing ----

static void gather_quad(const ByteMatrix *source, const uint8_t *first, int64_t channels,
                        int8_t *quad) {
    if (channels == QUAD && source->columns == BYTE_PANEL && source->column_stride == 1) {
        for (int64_t i = 0; i < BYTE_PANEL; i += LANES) {
            Words words = {0};
            UNROLLED
            for (int k = 0; k < QUAD; k++)
                words |= load_bytes(first + k * source->channel_stride + i, LANES) << 8 * k;
            words_store(quad + i * QUAD, words);
        }
        return;
    }
    memset(quad, 0, QUAD_BYTES);
    for (int64_t i = 0; i < source->columns; i++, first += source->column_stride, quad += QUAD)
        if (channels == QUAD && source->channel_stride == 1) memcpy(quad, first, QUAD);
        else
            for (int64_t k = 0; k < channels; k++)
                quad[k] = (int8_t)first[k * source->channel_stride];
}

// Whether any byte, once `offset` is added to it, is above the limit.
static bool any_above(const int8_t *weights, int64_t count, uint8_t offset, uint8_t limit) {
    Words above = {0};
    for (int64_t i = 0; i < count; i += 4 * LANES)
        above |= (Words)((Bytes)words_load(weights + i) + offset > limit);
    return mask_any((Mask)above);
}

static void pack(const ByteMatrix *source, BytePanel *panel) {
    int8_t *end = panel->weights;
    for (int64_t tap = 0; tap < source->taps; tap++)
        for (int64_t k = 0; k < source->channels; k += QUAD, end += QUAD_BYTES)
            gather_quad(source,
                        source->bytes + tap * source->tap_stride + k * source->channel_stride,
                        minimum(source->channels - k, QUAD), end);
    int64_t count = end - panel->weights;
    panel->is_narrow = !any_above(panel->weights, count, source->is_signed ? 64 : 0, 128);
    panel->shift = source->is_signed ? 0 : panel->is_narrow ? 64 : 128;
    for (int64_t i = 0; i < BYTE_PANEL; i += LANES) {
        Words sums = {0};
        for (int8_t *quad = panel->weights + i * QUAD; quad < end; quad += QUAD_BYTES) {
            Words shifted = (Words)((Bytes)words_load(quad) - (uint8_t)panel->shift);
            words_store(quad, shifted);
            sums = dot_bytes(sums, words_broadcast(0x01010101), shifted, true);
        }
        words_store(panel->sums + i, sums);
    }
    panel->run_count = runs_find(panel->weights, count / QUAD_BYTES, (uint8_t *)end);
}

// ---- Products ----

typedef struct {
    const ByteStrip *strip;
    const uint8_t *const *row_starts;
    int64_t column;
    const uint32_t *start; // What each column's sum starts from.
    SumRow *sums;
    const char *fetch; // Each step through the depth fetches a little of the next strip.
    int64_t fetch_step;
} Tile;

INLINE const BytePanel *panel_of(const ByteStrip *strip, uint64_t column) {
    return (const BytePanel *)(strip->weights + column / BYTE_PANEL * strip->weight_stride);
}

INLINE void accumulate(Tile *tile, int rows, int vectors, bool narrow, Words sums[HEIGHT][WIDTH]) {
    const ByteStrip *strip = tile->strip;
    const int64_t depth = strip->depth, panel_stride = strip->weight_stride,
                  fetch_step = tile->fetch_step;
    const int8_t *right =
        panel_of(strip, tile->column)->weights + (uint64_t)tile->column % BYTE_PANEL * QUAD;
    const char *fetch = tile->fetch;
    const uint8_t *left[HEIGHT];
    UNROLLED
    for (int r = 0; r < rows; r++) left[r] = tile->row_starts[r];
    FOR_EACH_IN_TILE (rows, vectors)
        sums[r][v] = words_load(tile->start + tile->column + v * LANES);
    const int64_t *offset = strip->segment_offsets, *last = offset + strip->segments;
    for (; offset < last; offset++) {
        for (int64_t k = *offset, end = k + depth; k < end; k += QUAD, right += QUAD_BYTES) {
            Words weights[WIDTH];
            UNROLLED
            for (int v = 0; v < vectors; v++)
                weights[v] = words_load(right + v * LANES / BYTE_PANEL * panel_stride +
                                        v * LANES % BYTE_PANEL * QUAD);
            __builtin_prefetch(fetch, 0, 2);
            fetch += fetch_step;
            HIDE(fetch);
            HIDE(right);
            FOR_EACH_IN_TILE (rows, vectors)
                sums[r][v] = dot_quad(sums[r][v], left[r] + k, weights[v], narrow);
        }
    }
    tile->fetch = fetch;
}

INLINE void multiply_tile(Tile *tile, int rows, int vectors, bool narrow) {
    Words sums[HEIGHT][WIDTH];
    accumulate(tile, rows, vectors, narrow, sums);
    uint32_t *target = tile->sums[0] + tile->column;
    FOR_EACH_IN_TILE (rows, vectors) words_store(target + r * BYTE_STRIP + v * LANES, sums[r][v]);
}

// One function for each size of tile, so that each keeps its sums in registers. Panels are whole,
// so only vectors as wide as a panel come in odd numbers.
#if LANES == 16
#define EACH_SIZE(X, narrow)  \
    EACH_HEIGHT(X, 1, narrow) \
    EACH_HEIGHT(X, 2, narrow) EACH_HEIGHT(X, 3, narrow) EACH_HEIGHT(X, 4, narrow)
#elif WIDTH == 4
#define EACH_SIZE(X, narrow) EACH_HEIGHT(X, 4, narrow)
#else
#define EACH_SIZE(X, narrow) EACH_HEIGHT(X, 2, narrow)
#endif
#if HAS_DOT_BYTES
#define EACH_TILE(X) EACH_SIZE(X, 0)
#else
#define EACH_TILE(X) EACH_SIZE(X, 0) EACH_SIZE(X, 1)
#endif

#define DEFINE_TILE(rows, vectors, narrow)                       \
    static void tile_##rows##_##vectors##_##narrow(Tile *tile) { \
        multiply_tile(tile, rows, vectors, narrow);              \
    }
#define LIST_TILE(rows, vectors, narrow) \
    [narrow][rows][vectors] = tile_##rows##_##vectors##_##narrow,

EACH_TILE(DEFINE_TILE)
static void (*const tiles[2][HEIGHT + 1][WIDTH + 1])(Tile *) = {EACH_TILE(LIST_TILE)};

// The sum of x - xz along a row.
static uint32_t centred_sum(const ByteStrip *strip, const uint8_t *row) {
    Words sums = {0};
    for (int64_t segment = 0; segment < strip->segments; segment++) {
        const uint32_t *quads = (const void *)(row + strip->segment_offsets[segment]);
        FOR_EACH_VECTOR(strip->depth / QUAD,
                        sums = dot_bytes(sums, (Words)load_lanes(quads + i, lanes),
                                         words_broadcast(0x01010101), true));
    }
    for (int i = 1; i < LANES; i++) sums[0] += sums[i];
    return sums[0] - (uint32_t)(strip->segments * strip->depth * strip->input_zero);
}

// What the panels of a strip call for.
typedef struct {
    _Alignas(CACHE_LINE) uint32_t starts[BYTE_STRIP], zeros[BYTE_STRIP]; // -xz sum(w), and wz.
    int64_t count;
    bool narrow, has_zeros;
} Columns;

static void describe_columns(const ByteStrip *strip, Columns *columns) {
    columns->count = round_up(strip->columns, BYTE_PANEL);
    columns->narrow = narrow_pays();
    Mask any = {0};
    for (int64_t i = 0; i < columns->count; i += LANES) {
        const BytePanel *panel = panel_of(strip, i);
        Words zeros = words_load(strip->weight_zeros + i) - (uint32_t)panel->shift;
        words_store(columns->starts + i, words_load(panel->sums + i % BYTE_PANEL) *
                                             (uint32_t)(QUAD_OFFSET - strip->input_zero));
        words_store(columns->zeros + i, zeros);
        any |= (Mask)vector_fill_beyond((Vector)zeros, strip->columns - i, 0);
        columns->narrow &= panel->is_narrow != 0;
    }
    columns->has_zeros = mask_any(any);
}

static void subtract_zeros(const Columns *columns, uint32_t row_sum, uint32_t *sums) {
    for (int64_t i = 0; i < columns->count; i += LANES)
        words_store(sums + i, words_load(sums + i) - words_load(columns->zeros + i) * row_sum);
}

static void finish_batch(const Finisher *finisher, const Columns *columns, SumRow *sums,
                         int64_t first, int64_t rows) {
    const ByteStrip *strip = finisher->strip;
    for (int64_t r = 0; columns->has_zeros && r < rows; r++)
        subtract_zeros(columns, centred_sum(strip, strip->row_starts[first + r]), sums[r]);
    finish(finisher, sums, first, rows);
}

// ---- Whole tiles, which end in their registers ----

INLINE void multiply_whole_tiles(const Finisher *finisher, Tile *given, int64_t rows, int vectors,
                                 bool to_bytes) {
    const ByteStrip *strip = finisher->strip;
    Tile tile = *given;
    tile.column = 0;
    for (int64_t row = 0; row < rows; row += HEIGHT) {
        int64_t at = row * strip->output_stride;
        fetch_ending(strip, at, to_bytes);
        Words sums[HEIGHT][WIDTH];
        tile.row_starts = strip->row_starts + row;
        accumulate(&tile, HEIGHT, vectors, false, sums);
        HIDE(at);
        if (to_bytes) store_requantized(finisher, vectors, sums, at);
        else store_floats(finisher, sums, at);
    }
    given->fetch = tile.fetch;
}

#define DEFINE_WHOLE_TILES(name, vectors, to_bytes)                                    \
    static void name(const Finisher *finisher, Tile *tile, int64_t rows) {             \
        multiply_whole_tiles(finisher, tile, rows, minimum(vectors, WIDTH), to_bytes); \
    }
DEFINE_WHOLE_TILES(tiles_to_floats, 4, false)
DEFINE_WHOLE_TILES(tiles_to_bytes_1, 1, true)
DEFINE_WHOLE_TILES(tiles_to_bytes_2, 2, true)
DEFINE_WHOLE_TILES(tiles_to_bytes_3, 3, true)
DEFINE_WHOLE_TILES(tiles_to_bytes_4, 4, true)

// Returns how many rows are done. One or two would make a slow tile, so more are left with them.
static int64_t begin_with_whole_tiles(const Finisher *finisher, const Columns *columns,
                                      Tile *tile) {
    static void (*const forms[])(const Finisher *, Tile *, int64_t) = {
        tiles_to_floats, tiles_to_bytes_1, tiles_to_bytes_2, tiles_to_bytes_3, tiles_to_bytes_4};
    const ByteStrip *strip = finisher->strip;
    bool fits = finisher->requantizes ? strip->columns % QUAD == 0
                                      : strip->type == SARD_FLOAT32 && strip->columns == BYTE_STRIP;
    if (!HAS_WHOLE_TILES || !fits || columns->has_zeros) return 0;
    int64_t rows = strip->rows % HEIGHT ? (strip->rows - 3) / HEIGHT * HEIGHT : strip->rows;
    forms[finisher->requantizes ? columns->count / BYTE_PANEL : 0](finisher, tile, rows);
    return rows;
}

static void multiply_by_quads(const Finisher *finisher, const Columns *columns) {
    const ByteStrip *strip = finisher->strip;
    _Alignas(CACHE_LINE) SumRow sums[BATCH];
    Tile tile = {.strip = strip, .start = columns->starts, .fetch = strip->weights};
    if (strip->upcoming) {
        int64_t tile_count =
            divide_up(strip->rows, HEIGHT) * divide_up(columns->count, WIDTH * LANES);
        tile.fetch = strip->upcoming;
        tile.fetch_step = minimum(divide_up(BYTE_STRIP * QUAD, tile_count), CACHE_LINE);
    }
    for (int64_t first = begin_with_whole_tiles(finisher, columns, &tile); first < strip->rows;
         first += BATCH) {
        int64_t rows = minimum(strip->rows - first, BATCH);
        int64_t height = divide_up(rows, divide_up(rows, HEIGHT));
        for (tile.column = 0; tile.column < columns->count; tile.column += WIDTH * LANES)
            for (int64_t r = 0; r < rows; r += height) {
                tile.row_starts = strip->row_starts + first + r;
                tile.sums = sums + r;
                tiles[columns->narrow][minimum(rows - r, height)]
                     [minimum((columns->count - tile.column) / LANES, WIDTH)](&tile);
            }
        finish_batch(finisher, columns, sums, first, rows);
    }
}

// ---- Products in runs ----

enum { USES_RUNS = !HAS_DOT_BYTES && LANES >= 8, STRIP_PANELS = BYTE_STRIP / BYTE_PANEL };

#define DEFINE_RUN_TILE(rows) \
    static void run_tile_##rows(RunTile *tile) { multiply_runs(tile, rows); }
DEFINE_RUN_TILE(1)
DEFINE_RUN_TILE(2)
DEFINE_RUN_TILE(3)
DEFINE_RUN_TILE(4)
DEFINE_RUN_TILE(5)
DEFINE_RUN_TILE(6)

// The costs are about the cycles of six rows. Listing the runs costs as much as three rows.
static bool runs_pay(const ByteStrip *strip, const Columns *columns) {
    int64_t runs = 0, quads = 0;
    for (int64_t i = 0; i < columns->count; i += BYTE_PANEL) {
        runs += panel_of(strip, i)->run_count + strip->segments - 1;
        quads += strip->segments * strip->depth / QUAD;
    }
    return (8 * quads + 12 * runs) * (strip->rows + 3) <
           (columns->narrow ? 14 : 20) * quads * strip->rows;
}

static void multiply_by_runs(const Finisher *finisher, Columns *columns) {
    static void (*const run_tiles[])(RunTile *) = {NULL,       run_tile_1, run_tile_2, run_tile_3,
                                                   run_tile_4, run_tile_5, run_tile_6};
    const ByteStrip *strip = finisher->strip;
    int64_t panels = columns->count / BYTE_PANEL;
    Run *lists[STRIP_PANELS + 1] = {strip->scratch};
    for (int64_t i = 0; i < panels; i++)
        lists[i + 1] = runs_list(strip, panel_of(strip, i * BYTE_PANEL), lists[i],
                                 columns->starts + i * BYTE_PANEL);
    _Alignas(CACHE_LINE) SumRow sums[BATCH];
    RunTile tile = {.fetch = strip->weights};
    if (strip->upcoming) {
        int64_t run_count = divide_up(strip->rows, RUN_HEIGHT) * (lists[panels] - lists[0]);
        tile.fetch = strip->upcoming;
        tile.fetch_step =
            minimum(divide_up(STRIP_PANELS * strip->weight_stride, run_count), CACHE_LINE);
    }
    for (int64_t first = 0; first < strip->rows; first += BATCH) {
        int64_t rows = minimum(strip->rows - first, BATCH);
        for (int64_t i = 0; i < panels; i++)
            for (int64_t r = 0; r < rows; r += RUN_HEIGHT) {
                tile.runs = lists[i];
                tile.end = lists[i + 1];
                tile.weights = panel_of(strip, i * BYTE_PANEL)->weights;
                tile.row_starts = strip->row_starts + first + r;
                tile.start = columns->starts + i * BYTE_PANEL;
                tile.sums = sums[r] + i * BYTE_PANEL;
                run_tiles[minimum(rows - r, RUN_HEIGHT)](&tile);
            }
        finish_batch(finisher, columns, sums, first, rows);
    }
}

static void multiply(const ByteStrip *strip) {
    Columns columns;
    describe_columns(strip, &columns);
    Finisher finisher;
    prepare_finisher(strip, &finisher);
    if (USES_RUNS && runs_pay(strip, &columns)) multiply_by_runs(&finisher, &columns);
    else multiply_by_quads(&finisher, &columns);
}

const ByteKernels FOR_THIS_VARIANT(bytes) = {pack, multiply, depthwise, window_maximum,
                                             USES_RUNS ? STRIP_PANELS * sizeof(Run) : 0};
