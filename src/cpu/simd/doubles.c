// The matrix product of doubles, which classical models use.
#include "cpu/simd/table.h"

typedef double Doubles __attribute__((vector_size(4 * LANES)));

// A piece of the right-hand matrix, as wide as a tile, is packed in the first-level cache.
enum { DOUBLE_LANES = LANES / 2, HEIGHT = 4, WIDTH = 2, COLUMNS = WIDTH * DOUBLE_LANES };
enum { PIECE = 16384 / (COLUMNS * sizeof(double)) };

typedef struct {
    int64_t column, columns, first, depth;
    Doubles rows[PIECE][WIDTH];
} Piece;

static void pack(const DoubleProduct *product, Piece *piece) {
    const int64_t down = product->right_row_stride, across = product->right_column_stride;
    const double *source = product->right + piece->first * down + piece->column * across;
    if (across == 1 && piece->columns == COLUMNS) {
        for (int64_t k = 0; k < piece->depth; k++)
            memcpy(piece->rows[k], source + k * down, sizeof piece->rows[k]);
        return;
    }
    if (piece->columns < COLUMNS)
        memset(piece->rows, 0, (size_t)piece->depth * sizeof piece->rows[0]);
    for (int64_t i = 0; i < piece->columns; i++)
        elements_copy(source + i * across, down, (double *)piece->rows + i, COLUMNS, piece->depth,
                      sizeof(double));
}

#define FOR_EACH_SUM(rows, vectors) \
    UNROLLED for (int r = 0; r < (rows); r++) UNROLLED for (int v = 0; v < (vectors); v++)

INLINE void multiply_tile(const DoubleProduct *product, const Piece *piece, int64_t row, int rows,
                          int vectors) {
    const double *left = product->left + row * product->left_stride + piece->first;
    Doubles sums[HEIGHT][WIDTH];
    FOR_EACH_SUM (rows, vectors) sums[r][v] = (Doubles){0};
    for (int64_t k = 0; k < piece->depth; k++)
        FOR_EACH_SUM (rows, vectors)
            sums[r][v] += left[r * product->left_stride + k] * piece->rows[k][v];
    FOR_EACH_SUM (rows, vectors) {
        int64_t at = piece->column + v * DOUBLE_LANES;
        int64_t halves = 2 * minimum(piece->columns - v * DOUBLE_LANES, DOUBLE_LANES);
        double *output = product->output + (row + r) * product->columns + at;
        Doubles result = sums[r][v] * product->alpha;
        if (piece->first) result += (Doubles)vector_load_tail(output, halves);
        else if (product->bias) result += (Doubles)vector_load_tail(product->bias + at, halves);
        vector_store_tail(output, (Vector)result, halves);
    }
}

INLINE void multiply_piece(const DoubleProduct *product, const Piece *piece, int vectors) {
    int64_t row = 0;
    for (; row + HEIGHT <= product->rows; row += HEIGHT)
        multiply_tile(product, piece, row, HEIGHT, vectors);
    for (; row < product->rows; row++) multiply_tile(product, piece, row, 1, vectors);
}

static void multiply(const DoubleProduct *product) {
    Piece piece;
    for (piece.first = 0; piece.first < product->depth; piece.first += PIECE)
        for (piece.column = 0; piece.column < product->columns; piece.column += COLUMNS) {
            piece.depth = minimum(product->depth - piece.first, PIECE);
            piece.columns = minimum(product->columns - piece.column, COLUMNS);
            pack(product, &piece);
            if (piece.columns > DOUBLE_LANES) multiply_piece(product, &piece, WIDTH);
            else multiply_piece(product, &piece, 1);
        }
}

const DoubleKernels FOR_THIS_SET(doubles) = {multiply};
