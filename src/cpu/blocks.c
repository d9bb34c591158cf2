#include "cpu/blocks.h"

#include <string.h>

// A shorter run does not repay a call, and is gathered element by element.
enum { LEAST_RUN = 16 };

static const int64_t *list_offsets(Arena *arena, const Tensor *pattern, int rank) {
    int64_t *offsets = arena_reserve(arena, (size_t)count_before(pattern, rank), sizeof *offsets);
    offsets[0] = 0;
    for (int64_t axis = rank - 1, known = 1; axis >= 0; known *= pattern->dims[axis--])
        for (int64_t i = known; i < known * pattern->dims[axis]; i++)
            offsets[i] = offsets[i - known] + pattern->strides[axis];
    return offsets;
}

// The first block, without the axes before it.
static Tensor first_block(Tensor tensor, int axis, int64_t rows) {
    for (int i = 0; i < axis; i++) tensor.dims[i] = 1;
    tensor.dims[axis] = rows;
    return tensor;
}

static Blocked cut(Arena *arena, const Tensor *dense, const Tensor *tensor, int axis,
                   int64_t rows) {
    Blocked blocked = {.starts = *tensor};
    blocked.starts.rank = axis + 1;
    blocked.starts.dims[axis] = divide_up(tensor->dims[axis], rows);
    blocked.starts.strides[axis] *= rows;
    blocked.starts.count = count_from(&blocked.starts, 0);

    Tensor pair[] = {first_block(*dense, axis, rows), first_block(*tensor, axis, rows)};
    tensors_coalesce(pair, 2);
    int last = pair[1].rank - 1;
    bool has_runs = last == 0 || pair[1].dims[last] >= LEAST_RUN;
    blocked.run = has_runs ? pair[1].dims[last] : 1;
    blocked.stride = pair[1].strides[last];
    if (last > 0) blocked.offsets = list_offsets(arena, &pair[1], last + !has_runs);
    return blocked;
}

Blocks blocks_cut(Arena *arena, const Tensor *tensors, int count) {
    const int64_t *dims = tensors[0].dims;
    int axis = tensors[0].rank - 1;
    int64_t inner = 1;
    while (axis > 0 && inner * dims[axis] <= BLOCK) inner *= dims[axis--];
    int64_t rows = BLOCK / inner;
    rows = minimum(rows > PANEL ? rows - rows % PANEL : rows, dims[axis]); // Whole vectors.
    Blocks blocks = {arena_reserve(arena, (size_t)count, sizeof(Blocked)), rows * inner,
                     ((dims[axis] - 1) % rows + 1) * inner};
    for (int i = 0; i < count; i++)
        blocks.tensors[i] = cut(arena, tensors, &tensors[i], axis, rows);
    return blocks;
}

static inline __attribute__((always_inline)) void pick(const char *source, const int64_t *offsets,
                                                       char *target, int64_t count, int64_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++)
        memcpy(target + i * size, source + offsets[i] * size, (size_t)size);
}

const void *block_gather(const Blocked *tensor, int64_t start, int64_t count, void *room) {
    int64_t size = (int64_t)element_size(tensor->starts.type);
    const char *source = (const char *)tensor->starts.data + start * size;
    const int64_t *offsets = tensor->offsets;
    if (!offsets && tensor->stride == 1) return source;
    if (!offsets) line_copy(source, tensor->stride, room, count, size);
    else if (tensor->run > 1)
        for (int64_t done = 0; done < count; done += tensor->run)
            line_copy(source + *offsets++ * size, tensor->stride, (char *)room + done * size,
                      tensor->run, size);
    else if (size == 1) pick(source, offsets, room, count, 1);
    else if (size == 2) pick(source, offsets, room, count, 2);
    else if (size == 4) pick(source, offsets, room, count, 4);
    else pick(source, offsets, room, count, 8);
    return room;
}
