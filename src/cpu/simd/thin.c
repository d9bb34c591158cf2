// A few vectors by a matrix that is read where it lies.
#include "cpu/simd/integers.h"
#include "cpu/simd/table.h"

// A tile has sums for up to this many of the vectors, by four rows or four vectors of columns.
enum { HEIGHT = 3, WIDTH = 4, LEAST_PATCH_ROWS = 32, FLOATS_IN_CACHE = 4096 };

// Four go as two and two.
INLINE int next_height(int remaining) {
    return remaining == HEIGHT + 1 ? 2 : (int)minimum(remaining, HEIGHT);
}

INLINE Vector add_halves(Vector a, Vector b) {
    return vector_interleave_low(a, b) + vector_interleave_high(a, b);
}

typedef float Four __attribute__((vector_size(16)));

INLINE Four four_sums(const Vector sums[WIDTH]) {
    Vector totals = add_halves(add_halves(sums[0], sums[2]), add_halves(sums[1], sums[3]));
    Four parts[LANES / 4];
    memcpy(parts, &totals, sizeof totals);
    UNROLLED for (int i = 1; i < LANES / 4; i++) parts[0] += parts[i];
    return parts[0];
}

INLINE void dot_tile(const ThinProduct *product, int64_t row, int first, int height) {
    const float *rows[WIDTH], *const *vectors = product->vectors + first;
    UNROLLED
    for (int v = 0; v < WIDTH; v++)
        rows[v] = product->matrix + minimum(row + v, product->rows - 1) * product->stride;
    Vector sums[HEIGHT][WIDTH];
    FOR_EACH_IN_TILE (height, WIDTH) sums[r][v] = vector_zero();
    FOR_EACH_VECTOR(product->columns, {
        UNROLLED
        for (int v = 0; v < WIDTH; v++) {
            Vector x = load_lanes(rows[v] + i, lanes);
            UNROLLED
            for (int r = 0; r < height; r++)
                sums[r][v] = vector_fma(load_lanes(vectors[r] + i, lanes), x, sums[r][v]);
        }
    });
    UNROLLED
    for (int r = 0; r < height; r++) {
        Four totals = four_sums(sums[r]);
        float *output = product->outputs[first + r] + row;
        if (row + WIDTH <= product->rows) memcpy(output, &totals, sizeof totals);
        else
            for (int v = 0; row + v < product->rows; v++) output[v] = totals[v];
    }
}

static void dot(const ThinProduct *product) {
    for (int64_t row = 0; row < product->rows; row += WIDTH)
        for (int first = 0, height; first < product->count; first += height) {
            height = next_height(product->count - first);
            if (height == 1) dot_tile(product, row, first, 1);
            else if (height == 2) dot_tile(product, row, first, 2);
            else dot_tile(product, row, first, HEIGHT);
        }
}

// Some rows' share of some columns. It is summed from zero, and added to that of the rows above.
typedef struct {
    int64_t row, end, column, lanes;
} Patch;

INLINE void mix_tile(const ThinProduct *product, Patch patch, int first, int height, int width) {
    float *const *outputs = product->outputs + first;
    Vector sums[HEIGHT][2 * WIDTH];
    FOR_EACH_IN_TILE (height, width) sums[r][v] = vector_zero();
    const float *matrix = product->matrix + patch.row * product->stride + patch.column;
    for (int64_t row = patch.row; row < patch.end; row++, matrix += product->stride) {
        UNROLLED
        for (int v = 0; v < width; v++) {
            Vector x = load_lanes(matrix + v * LANES, patch.lanes);
            UNROLLED
            for (int r = 0; r < height; r++)
                sums[r][v] = vector_accumulate(sums[r][v], product->vectors[first + r][row], x);
        }
    }
    FOR_EACH_IN_TILE (height, width) {
        float *output = outputs[r] + patch.column + v * LANES;
        if (patch.row) sums[r][v] += load_lanes(output, patch.lanes);
        store_lanes(output, sums[r][v], patch.lanes);
    }
}

INLINE void mix_rows(const ThinProduct *product, Patch patch, int first, int height) {
    const int64_t columns = product->columns;
    patch.lanes = LANES;
    for (; height == 1 && patch.column + 2 * WIDTH * LANES <= columns;
         patch.column += 2 * WIDTH * LANES)
        mix_tile(product, patch, first, 1, 2 * WIDTH);
    for (; patch.column + WIDTH * LANES <= columns; patch.column += WIDTH * LANES)
        mix_tile(product, patch, first, height, WIDTH);
    for (; (patch.lanes = minimum(columns - patch.column, LANES)) > 0; patch.column += LANES)
        mix_tile(product, patch, first, height, 1);
}

static void mix(const ThinProduct *product) {
    int64_t rows =
        clamp(FLOATS_IN_CACHE / maximum(product->stride, 1), LEAST_PATCH_ROWS, DEPTH_PIECE);
    Patch patch = {0};
    do {
        patch.end = minimum(patch.row + rows, product->rows);
        for (int first = 0, height; first < product->count; first += height) {
            height = next_height(product->count - first);
            if (height == 1) mix_rows(product, patch, first, 1);
            else if (height == 2) mix_rows(product, patch, first, 2);
            else mix_rows(product, patch, first, HEIGHT);
        }
    } while ((patch.row = patch.end) < product->rows);
}

const ThinKernels FOR_THIS_SET(thin) = {dot, mix};
