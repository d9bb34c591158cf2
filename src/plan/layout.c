// Lays out a plan's workspace, like an allocator that plays the run in advance. One pass over a
// short list of holes is all that it can afford, since a new shape must cost microseconds.
#include "plan/plan.h"

#include <string.h>

typedef struct {
    size_t start, end;
} Hole;

typedef struct {
    Hole *holes; // In order.
    size_t count;
    size_t top;
    bool keeps_sizes; // A hole is never split or joined.
} Heap;

// A device's captured graphs hold addresses, so there a small tensor that grows from one plan to
// the next should seldom move the others.
static size_t padded_size(const Region *region) {
    enum { DEVICE_SMALLEST = 1 << 16, DEVICE_LARGE = 1 << 20 };
    size_t size = DEVICE_SMALLEST;
    while (region->device && size < region->size && size < DEVICE_LARGE) size *= 2;
    if (region->device) return (size_t)round_up(maximum((int64_t)region->size, 1), (int64_t)size);
    return (size_t)round_up((int64_t)region->size, CACHE_LINE);
}

static void remove_hole(Heap *heap, Hole *hole) {
    heap->count--;
    memmove(hole, hole + 1, (size_t)(heap->holes + heap->count - hole) * sizeof(Hole));
}

static size_t take(Heap *heap, size_t size) {
    Hole *best = NULL;
    for (Hole *hole = heap->holes; hole < heap->holes + heap->count; hole++) {
        size_t room = hole->end - hole->start;
        if (heap->keeps_sizes ? room == size
                              : room >= size && (!best || room < best->end - best->start))
            best = hole;
    }
    if (best) {
        size_t start = best->start;
        best->start += size;
        if (best->start == best->end) remove_hole(heap, best);
        return start;
    }
    bool ends_in_hole =
        !heap->keeps_sizes && heap->count > 0 && heap->holes[heap->count - 1].end == heap->top;
    size_t start = ends_in_hole ? heap->holes[--heap->count].start : heap->top;
    heap->top = memory_size(start + size, 1);
    return start;
}

static void give_back(Heap *heap, size_t start, size_t size) {
    if (size == 0) return;
    Hole *hole = heap->holes + heap->count;
    while (hole > heap->holes && hole[-1].start > start) hole--;
    memmove(hole + 1, hole, (size_t)(heap->holes + heap->count++ - hole) * sizeof(Hole));
    *hole = (Hole){start, start + size};
    if (heap->keeps_sizes) return;
    if (hole + 1 < heap->holes + heap->count && hole[1].start == hole->end) {
        hole->end = hole[1].end;
        remove_hole(heap, hole + 1);
    }
    if (hole > heap->holes && hole[-1].end == hole->start) {
        hole[-1].end = hole->end;
        remove_hole(heap, hole);
    }
}

static void forget_smallest_hole(Heap *heap) {
    Hole *smallest = heap->holes;
    for (Hole *hole = heap->holes; hole < heap->holes + heap->count; hole++)
        if (hole->end - hole->start < smallest->end - smallest->start) smallest = hole;
    remove_hole(heap, smallest);
}

// Holes can pile up in a very wide graph, and would make the time quadratic. Then it gives up, with
// SIZE_MAX, if they keep their sizes, and otherwise leaves the smallest unused.
static size_t play(Region *const *regions, size_t count, size_t step_count, bool keep_sizes,
                   Arena *scratch) {
    enum { MOST_KEPT_HOLES = 1024, MOST_HOLES = 4096 };
    Heap heap = {.holes = arena_reserve(scratch, count + 1, sizeof(Hole)),
                 .keeps_sizes = keep_sizes};
    Region **finished_by = ARENA_ARRAY(scratch, Region *, step_count);
    int step = 0;
    for (size_t i = 0; i < count; i++) {
        Region *region = regions[i];
        if (region->kind != REGION_WORKSPACE) continue;
        for (; step < region->first_step; step++)
            for (const Region *done = finished_by[step]; done; done = done->next_finished) {
                if (keep_sizes && heap.count == MOST_KEPT_HOLES) return SIZE_MAX;
                if (heap.count == MOST_HOLES) forget_smallest_hole(&heap);
                give_back(&heap, done->place, padded_size(done));
            }
        region->place = take(&heap, padded_size(region));
        region->next_finished = finished_by[region->last_step];
        finished_by[region->last_step] = region;
    }
    return heap.top;
}

// Threads split tensors of one size in one way. If such tensors take turns in the same memory, each
// line stays in one core's cache; otherwise every write must first take its line from another core,
// which can double a run's time. That is worth some memory, up to about what the caches hold.
size_t regions_lay_out(Region *const *regions, size_t count, size_t step_count, bool threaded,
                       Arena *scratch) {
    enum { CACHED_WORKSPACE = 32 << 20 };
    size_t size = threaded ? play(regions, count, step_count, true, scratch) : SIZE_MAX;
    return size <= CACHED_WORKSPACE ? size : play(regions, count, step_count, false, scratch);
}
