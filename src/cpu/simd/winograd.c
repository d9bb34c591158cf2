// Winograd's transforms for 3x3 filters, with a vector of channels in place of each number.
//
// A line of outputs is a polynomial product, evaluated at a few points and interpolated. Tiles of
// two use the points 0, 1, -1 and infinity. Tiles of four use 0, +-A, +-B and infinity, where A and
// B are exact in binary and spread so as to round several times better than the usual 1 and 2.
#include "cpu/simd/epilogue.h"

#define A WINOGRAD_A
#define B WINOGRAD_B

enum { SPAN = MAX_WINOGRAD_SPAN };

INLINE Vector add_scaled(Vector sum, float factor, Vector x) {
    return vector_fma(vector_broadcast(factor), x, sum);
}

// The filter's value at the points +-p, over the product of that point's distances to the others.
INLINE void evaluate_pair(const Vector *g, float p, float distances, Vector *pair) {
    Vector even = add_scaled(g[0], p * p, g[2]);
    pair[0] = add_scaled(even, p, g[1]) * (1 / distances);
    pair[1] = add_scaled(even, -p, g[1]) * (1 / distances);
}

INLINE void filter_line(int size, const Vector *g, Vector *line) {
    line[size + 1] = g[2];
    if (size == 2) {
        line[0] = -g[0];
        evaluate_pair(g, 1, 2, line + 1);
        return;
    }
    line[0] = g[0] * (1 / (A * A * B * B));
    evaluate_pair(g, A, 2 * A * A * (A * A - B * B), line + 1);
    evaluate_pair(g, B, 2 * B * B * (B * B - A * A), line + 3);
}

// For each point, the coefficients of the polynomial that is zero at all the others.
INLINE void input_line(int size, const Vector *d, Vector *line) {
    if (size == 2) {
        line[0] = d[2] - d[0];
        line[1] = d[2] + d[1];
        line[2] = d[2] - d[1];
        line[3] = d[3] - d[1];
        return;
    }
    line[0] = add_scaled(add_scaled(d[4], -(A * A + B * B), d[2]), A * A * B * B, d[0]);
    line[5] = add_scaled(add_scaled(d[5], -(A * A + B * B), d[3]), A * A * B * B, d[1]);
    Vector even = add_scaled(d[4], -B * B, d[2]), odd = add_scaled(d[3], -B * B, d[1]);
    line[1] = add_scaled(even, A, odd);
    line[2] = add_scaled(even, -A, odd);
    even = add_scaled(d[4], -A * A, d[2]), odd = add_scaled(d[3], -A * A, d[1]);
    line[3] = add_scaled(even, B, odd);
    line[4] = add_scaled(even, -B, odd);
}

// Output i sums the products, each times its point to the power i.
INLINE void output_line(int size, const Vector *m, Vector *line) {
    Vector even_a = m[1] + m[2], odd_a = m[1] - m[2];
    if (size == 2) {
        line[0] = m[0] + even_a;
        line[1] = odd_a + m[3];
        return;
    }
    Vector even_b = m[3] + m[4], odd_b = m[3] - m[4];
    line[0] = m[0] + even_a + even_b;
    line[1] = add_scaled(A * odd_a, B, odd_b);
    line[2] = add_scaled(A * A * even_a, B * B, even_b);
    line[3] = add_scaled(add_scaled(m[5], A * A * A, odd_a), B * B * B, odd_b);
}

#define FOR_EACH(i, count) UNROLLED for (int i = 0; i < (count); i++)

// Each transform goes along the rows and then along the columns of what that gives.
INLINE void transform_filters(int size, const float *taps, int64_t channels, float *transformed,
                              int64_t stride) {
    for (int64_t at = 0; at < channels * PANEL; at += LANES) {
        const float *filter = taps + at / PANEL * 9 * PANEL + at % PANEL;
        Vector half[3][SPAN], in[3], out[SPAN];
        FOR_EACH(y, 3) {
            FOR_EACH(x, 3) in[x] = vector_load(filter + (3 * y + x) * PANEL);
            filter_line(size, in, half[y]);
        }
        FOR_EACH(x, size + 2) {
            FOR_EACH(y, 3) in[y] = half[y][x];
            filter_line(size, in, out);
            FOR_EACH(y, size + 2)
            vector_store(transformed + (y * (size + 2) + x) * stride + at, out[y]);
        }
    }
}

INLINE void transform_input(int size, const float *const *pixels, int64_t channel, int64_t lanes,
                            float *transformed, int64_t stride) {
    const int span = size + 2;
    Vector half[SPAN][SPAN], in[SPAN], out[SPAN];
    FOR_EACH(y, span) {
        FOR_EACH(x, span) in[x] = load_lanes(pixels[y * span + x] + channel, lanes);
        input_line(size, in, half[y]);
    }
    FOR_EACH(x, span) {
        FOR_EACH(y, span) in[y] = half[y][x];
        input_line(size, in, out);
        FOR_EACH(y, span)
        store_lanes(transformed + (y * span + x) * stride + channel, out[y], lanes);
    }
}

INLINE void transform_output(int size, const float *products, int64_t stride, int64_t channel,
                             int64_t lanes, const WinogradTarget *target, Activation activation) {
    const int span = size + 2;
    const Epilogue *epilogue = &target->epilogue;
    Vector half[SPAN][SPAN], in[SPAN], out[SPAN];
    FOR_EACH(x, span) {
        FOR_EACH(y, span) in[y] = load_lanes(products + (y * span + x) * stride + channel, lanes);
        output_line(size, in, half[x]);
    }
    Vector bias = epilogue->bias ? load_lanes(epilogue->bias + channel, lanes) : vector_zero();
    for (int64_t y = 0; y < target->rows; y++) {
        FOR_EACH(x, span) in[x] = half[x][y];
        output_line(size, in, out);
        FOR_EACH(x, size) {
            if (x >= target->columns) break;
            int64_t pixel = y * target->down + x * target->across;
            Vector result = out[x] + bias;
            if (epilogue->residual)
                result += load_lanes(
                    epilogue->residual + pixel * epilogue->residual_stride + channel, lanes);
            store_lanes(target->output + pixel * target->pixel_stride + channel,
                        vector_clamp(result, activation.low, activation.high), lanes);
        }
    }
}

static void filters(int size, const float *taps, int64_t channels, float *transformed,
                    int64_t stride) {
    if (size == 2) transform_filters(2, taps, channels, transformed, stride);
    else transform_filters(4, taps, channels, transformed, stride);
}

static void input(int size, const float *const *pixels, int64_t channels, float *transformed,
                  int64_t stride) {
    if (size == 2)
        FOR_EACH_VECTOR(channels, transform_input(2, pixels, i, lanes, transformed, stride));
    else FOR_EACH_VECTOR(channels, transform_input(4, pixels, i, lanes, transformed, stride));
}

static void output(int size, const float *products, int64_t stride, int64_t channels,
                   const WinogradTarget *target) {
    Activation activation = activation_of(&target->epilogue.activation);
    if (size == 2)
        FOR_EACH_VECTOR(channels,
                        transform_output(2, products, stride, i, lanes, target, activation));
    else
        FOR_EACH_VECTOR(channels,
                        transform_output(4, products, stride, i, lanes, target, activation));
    for (int64_t y = 0; activation.afterwards && y < target->rows; y++)
        activate_rows(activation.afterwards, &target->epilogue.activation,
                      target->output + y * target->down * target->pixel_stride, target->columns,
                      channels, target->across * target->pixel_stride);
}

const WinogradKernels FOR_THIS_SET(winograd) = {filters, input, output};
