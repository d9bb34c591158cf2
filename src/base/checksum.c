#include "base/checksum.h"

#include "base/pool.h"

#include <string.h>

// Blocks are summed apart, so threads can share them out. Lanes hide the multiplier's latency.
enum { BLOCK = 32 << 10, LANES = 8, STRIPE = LANES * sizeof(uint64_t), BLOCKS_IN_TASK = 64 };

// For given words each step is one-to-one, and so for a given state: no single change gets lost.
static inline uint64_t absorb(uint64_t state, uint64_t word) {
    state = (state ^ word) * 0xD6E8FEB86659FD93u;
    return state ^ (state >> 32);
}

static uint64_t sum_block(const char *bytes, uint64_t index) {
    uint64_t lanes[LANES] = {1, 2, 3, 4, 5, 6, 7, 8};
    for (const char *stripe = bytes; stripe < bytes + BLOCK; stripe += STRIPE) {
        __builtin_prefetch(stripe + 2048);
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES; i++) {
            uint64_t word;
            memcpy(&word, stripe + i * sizeof word, sizeof word);
            lanes[i] = absorb(lanes[i], word);
        }
    }
    uint64_t sum = absorb(0, index);
    for (size_t i = 0; i < LANES; i++) sum = absorb(absorb(sum, lanes[i]), 0);
    return sum;
}

typedef struct {
    size_t piece, offset;
} Place;

typedef struct {
    const String *pieces;
    size_t count, block_count;
    const Place *starts; // Of each task.
    uint64_t *sums;
} Job;

// The next block, gathered in `spare` if it spans pieces. Zeros follow the end.
static const char *next_block(const Job *job, Place *place, char *spare) {
    size_t filled = 0;
    for (; filled < BLOCK && place->piece < job->count; *place = (Place){place->piece + 1, 0}) {
        const String *piece = &job->pieces[place->piece];
        size_t length =
            (size_t)minimum((int64_t)(piece->length - place->offset), BLOCK - (int64_t)filled);
        if (length == 0) continue;
        const char *start = piece->bytes + place->offset;
        place->offset += length;
        if (length == BLOCK) return start;
        memcpy(spare + filled, start, length);
        filled += length;
        if (filled == BLOCK) return spare;
    }
    memset(spare + filled, 0, BLOCK - filled);
    return spare;
}

static void sum_task(const void *argument, int64_t task, int thread) {
    (void)thread;
    const Job *job = argument;
    char spare[BLOCK];
    Place place = job->starts[task];
    size_t first = (size_t)task * BLOCKS_IN_TASK;
    for (size_t i = first; i < first + BLOCKS_IN_TASK && i < job->block_count; i++)
        job->sums[task] += sum_block(next_block(job, &place, spare), i);
}

uint64_t checksum(Arena *scratch, const String *pieces, size_t count, int threads) {
    LIST(Place) starts = {0};
    size_t size = 0;
    for (size_t i = 0; i < count; size += pieces[i++].length)
        for (size_t next; (next = starts.count * BLOCKS_IN_TASK * BLOCK) < size + pieces[i].length;)
            LIST_PUSH(scratch, &starts, (Place){i, next - size});

    Job job = {pieces, count, (size_t)divide_up((int64_t)size, BLOCK), starts.items,
               ARENA_ARRAY(scratch, uint64_t, starts.count)};
    pool_run((int)maximum(threads, 1), (int64_t)starts.count, sum_task, &job);
    uint64_t sum = 0;
    for (size_t i = 0; i < starts.count; i++) sum += job.sums[i];
    return absorb(absorb(sum, size), 0);
}
