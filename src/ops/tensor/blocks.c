// DepthToSpace and SpaceToDepth, as a transposition between two reshapes.
#include "ops/builder.h"
#include "ops/compose.h"

#include <inttypes.h>

// Where a pixel's place in its block stands among the channels: first (DCR) or last (CRD).
typedef enum { BLOCK_FIRST, BLOCK_LAST } BlockOrder;

typedef struct {
    int64_t blocksize;
    BlockOrder mode;
} Blocks;

static const char *const block_orders[] = {"DCR", "CRD", NULL};
static const Field blocks_fields[] = {{FIELD(Blocks, blocksize), .required = true},
                                      {CHOICE("mode", Blocks, mode, block_orders)},
                                      {0}};

static Status blocks_prepare(Arena *arena, void *attributes, Error *error) {
    (void)arena;
    int64_t size = ((const Blocks *)attributes)->blocksize;
    REQUIRE(size >= 1 && size <= INT32_MAX, error, "blocksize is %" PRId64 ", expected 1 to %d",
            size, INT32_MAX);
    return SARD_OK;
}

enum { BATCH, CHANNELS, HEIGHT, WIDTH, IMAGE_RANK };

// Each of the image's sizes as a vector of one, divided by what is about to move out of that axis.
static Status emit_sizes(const LowerCall *call, const int64_t *divisors, Value **sizes,
                         Error *error) {
    Builder *builder = call->builder;
    const Shape *image = &call->inputs[0]->shape;
    REQUIRE(image->rank == RANK_UNKNOWN || image->rank == IMAGE_RANK, error,
            "the input has the shape %s, expected batch, channels, height and width",
            shape_text(image).text);
    for (int i = 0; i < IMAGE_RANK; i++) {
        bool is_known = image->rank == IMAGE_RANK && dim_is_integer(image->dims[i]);
        REQUIRE(!is_known || image->dims[i].number % divisors[i] == 0, error,
                "the input has the shape %s, expected a multiple of %" PRId64 " in axis %d",
                shape_text(image).text, divisors[i], i);
        sizes[i] = emit(builder, VALUES(call->inputs[0]), "Shape start=%d end=%d", i, i + 1);
        if (divisors[i] > 1)
            sizes[i] = emit(builder, VALUES(sizes[i], EMIT_INTEGERS(builder, divisors[i])), "Div");
    }
    return SARD_OK;
}

static Status depth_to_space_lower(const LowerCall *call, Error *error) {
    const Blocks *blocks = call->attributes;
    Builder *builder = call->builder;
    Value *sizes[IMAGE_RANK], *block = EMIT_INTEGERS(builder, blocks->blocksize);
    TRY(emit_sizes(call, (int64_t[]){1, blocks->blocksize * blocks->blocksize, 1, 1}, sizes,
                   error));
    Value *n = sizes[BATCH], *c = sizes[CHANNELS], *h = sizes[HEIGHT], *w = sizes[WIDTH];
    bool first = blocks->mode == BLOCK_FIRST;
    Value *split = compose_reshape(builder, call->inputs[0],
                                   first ? VALUES(n, block, block, c, h, w)
                                         : VALUES(n, c, block, block, h, w));
    Value *moved =
        emit(builder, VALUES(split), "Transpose perm=[%s]", first ? "0,3,4,1,5,2" : "0,1,4,2,5,3");
    h = emit(builder, VALUES(h, block), "Mul");
    w = emit(builder, VALUES(w, block), "Mul");
    call->outputs[0] = compose_reshape(builder, moved, VALUES(n, c, h, w));
    return SARD_OK;
}

static Status space_to_depth_lower(const LowerCall *call, Error *error) {
    const Blocks *blocks = call->attributes;
    Builder *builder = call->builder;
    int64_t size = blocks->blocksize;
    Value *sizes[IMAGE_RANK], *block = EMIT_INTEGERS(builder, size);
    TRY(emit_sizes(call, (int64_t[]){1, 1, size, size}, sizes, error));
    Value *n = sizes[BATCH], *c = sizes[CHANNELS], *h = sizes[HEIGHT], *w = sizes[WIDTH];
    Value *split = compose_reshape(builder, call->inputs[0], VALUES(n, c, h, block, w, block));
    Value *moved = emit(builder, VALUES(split), "Transpose perm=[%s]",
                        blocks->mode == BLOCK_FIRST ? "0,3,5,1,2,4" : "0,1,3,5,2,4");
    c = emit(builder, VALUES(c, EMIT_INTEGERS(builder, size * size)), "Mul");
    call->outputs[0] = compose_reshape(builder, moved, VALUES(n, c, h, w));
    return SARD_OK;
}

#define BLOCKS \
    .signature = "input:T -> T", ATTRIBUTES(Blocks, blocks_fields, 0), .prepare = blocks_prepare

const Operator blocks_operators[] = {
    {"DepthToSpace", BLOCKS, .lower = depth_to_space_lower},
    {"SpaceToDepth", BLOCKS, .lower = space_to_depth_lower},
    {0},
};
