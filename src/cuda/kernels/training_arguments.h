// The arguments of the kernels for training. They follow arguments.h, and keep its conventions.
#pragma once

// ---- dropout.cuh ----

typedef struct {
    void *seed;
    int64_t stream;
    uint32_t threshold;
    float boost; // What the kept elements are multiplied by.
} Dropout;

typedef struct {
    Dropout dropout;
    int64_t rows, width;
    void *mask; // Dense.
} MaskArguments;

// Stands in place of a Strided, for a mask that flat_pointwise works out as it goes.
typedef struct {
    Dropout dropout;
    int64_t width;
} InlineMask;

// ---- training_attention.cuh ----

// A block holds this many queries or keys. A mask is summed up in squares of the same size.
enum { HELD_TOKENS = 64 };

// What a square of the weights needs.
enum { SQUARE_HIDDEN, SQUARE_PLAIN, SQUARE_MASKED };

// Which pairs of a square the mask does not hide: a bit for each key of each query, and the
// reverse.
typedef struct {
    uint64_t by_query[HELD_TOKENS], by_key[HELD_TOKENS];
    int64_t kind;
} Square;

// A tensor [sequence, token, head, depth] whose vectors are dense and aligned.
typedef struct {
    void *data;
    int64_t sequence, token, head;
} Heads;

// A tensor that broadcasts to the weights [sequence, head, query, key], or to their squares.
typedef struct {
    void *data;
    int64_t sequence, head, query, key;
} Scores;

typedef struct {
    int64_t dims[4]; // Of the mask, with one for each axis along which it repeats.
    Scores mask;
    void *squares; // Dense.
} SquareArguments;

// What the gradient of the queries leaves, for each of them, to that of the keys and values.
typedef struct __attribute__((aligned(16))) {
    float log_sum, mean;
    uint64_t dropout_key;
} QueryNote;

typedef struct {
    int sequences, heads, group, queries, keys, depth, value_depth;
    int laps;    // How many heads of the queries one block of keys takes: `group`, or one.
    int section; // How many heads are worked on together.
    Heads query, key, value, y, dy, dquery, dkey, dvalue;
    Scores mask, squares;
    void *log_sum, *notes; // Dense.
    Dropout dropout;
    float scale;
    bool causal;
} TrainingAttentionArguments;

// ---- matrices.cuh and its users ----

// A matrix whose rows are dense.
typedef struct {
    void *data;
    int64_t pitch;
} Rows;

// For column_sums, the output has a row for each part of the input's. For add_pieces, each
// row of the input is several of the output's, end to end.
typedef struct {
    int64_t rows, width;
    Rows input, output;
} MatrixArguments;

enum { SUMMED_COLUMNS = 32 }; // By one block.

// The last two have a row for each block.
typedef struct {
    int64_t rows, width;
    Rows dy, x, scale, addend, dx, dscale, dbias;
    float epsilon;
} NormalizationGradientArguments;

// The vectors are dense.
typedef struct {
    FaultSite site;
    int64_t rows, width, ignore_index;
    Rows logits, dlogits;
    void *labels, *losses, *log_sum; // For the gradient, `losses` are the losses' gradients.
} EntropyArguments;
