// Doubles, which classical models use: the commonest functions, and a plain matrix product.
#include "cpu/simd/table.h"

// The compiler vectorises these loops.
#define LOOP(name, Operand, Result, expression)                                           \
    static void name(const void *const *operands, void *output, int64_t count) {          \
        const Operand *xs = operands[0], *ys = operands[1];                               \
        (void)ys;                                                                         \
        for (int64_t i = 0; i < count; i++) ((Result *)output)[i] = (Result)(expression); \
    }

// clang-format off
#define EACH_FUNCTION(X)                   \
    X(IDENTITY, xs[i])                     \
    X(NEG, -xs[i])                         \
    X(ABS, __builtin_fabs(xs[i]))          \
    X(SQRT, __builtin_sqrt(xs[i]))         \
    X(RELU, xs[i] < 0 ? 0 : xs[i])         \
    X(ADD, xs[i] + ys[i])                  \
    X(SUB, xs[i] - ys[i])                  \
    X(MUL, xs[i] * ys[i])                  \
    X(DIV, xs[i] / ys[i])
// clang-format on

#define DEFINE_LOOP(NAME, expression) LOOP(double_##NAME, double, double, expression)
#define LIST_LOOP(NAME, expression) [FUNCTION_##NAME] = double_##NAME,

EACH_FUNCTION(DEFINE_LOOP)
LOOP(to_float, double, float, xs[i])
LOOP(from_float, float, double, xs[i])

typedef double Doubles __attribute__((vector_size(4 * LANES)));
enum { DOUBLE_LANES = LANES / 2, HEIGHT = 4, WIDTH = 2 };

#define FOR_EACH_SUM(rows, vectors) \
    UNROLLED for (int r = 0; r < (rows); r++) UNROLLED for (int v = 0; v < (vectors); v++)

INLINE void multiply_tile(const DoubleProduct *product, int64_t row, int64_t column, int rows,
                          int vectors, int64_t lanes) {
    const double *left = product->left + row * product->left_stride,
                 *right = product->right + column;
    Doubles sums[HEIGHT][WIDTH] = {0};
    for (int64_t k = 0; k < product->depth; k++, right += product->columns)
        FOR_EACH_SUM (rows, vectors)
            sums[r][v] += left[r * product->left_stride + k] *
                          (Doubles)load_lanes(right + v * DOUBLE_LANES, 2 * lanes);
    FOR_EACH_SUM (rows, vectors) {
        int64_t at = column + v * DOUBLE_LANES;
        Doubles result = sums[r][v] * product->alpha;
        if (product->bias) result += (Doubles)load_lanes(product->bias + at, 2 * lanes);
        store_lanes(product->output + (row + r) * product->columns + at, (Vector)result, 2 * lanes);
    }
}

INLINE void multiply_rows(const DoubleProduct *product, int64_t row, int rows) {
    int64_t column = 0;
    for (; column + WIDTH * DOUBLE_LANES <= product->columns; column += WIDTH * DOUBLE_LANES)
        multiply_tile(product, row, column, rows, WIDTH, DOUBLE_LANES);
    for (; column < product->columns; column += DOUBLE_LANES)
        multiply_tile(product, row, column, rows, 1,
                      minimum(product->columns - column, DOUBLE_LANES));
}

static void multiply(const DoubleProduct *product, int64_t first, int64_t end) {
    for (; first + HEIGHT <= end; first += HEIGHT) multiply_rows(product, first, HEIGHT);
    for (; first < end; first++) multiply_rows(product, first, 1);
}

const DoubleKernels FOR_THIS_SET(doubles) = {
    {EACH_FUNCTION(LIST_LOOP)}, to_float, from_float, multiply};
