// Lets the float kernels of a forest take doubles and integers. A tree asks only where a number
// lies among its feature's thresholds, so a float that counts those can stand in for it.
#include "cpu/tree_layout.h"

#include <math.h>
#include <stdlib.h>

static int compare_marks(const void *left, const void *right) {
    const Mark *a = left, *b = right;
    if (a->feature != b->feature) return a->feature < b->feature ? -1 : 1;
    return (a->threshold > b->threshold) - (a->threshold < b->threshold);
}

const Marks *marks_create(Arena *arena, const Forest *forest) {
    Marks *marks = ARENA_NEW(arena, Marks);
    Arena *scratch = arena_child(arena);
    LIST(Mark) all = {0};
    for (int32_t i = 0; i < forest->split_count; i++) {
        int32_t count;
        const double *values = split_values(forest, &forest->splits[i], &count);
        for (int32_t k = 0; k < count; k++)
            if (!isnan(values[k]))
                LIST_PUSH(scratch, &all, ((Mark){values[k], forest->splits[i].feature}));
    }
    if (all.count > 1) qsort(all.items, all.count, sizeof(Mark), compare_marks);
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || compare_marks(&all.items[i - 1], &all.items[i]) != 0)
            all.items[marks->count++] = all.items[i];
    marks->items = arena_copy(arena, all.items, (size_t)marks->count, sizeof(Mark));
    arena_free(scratch);
    return marks;
}

static int64_t count_before_feature(const Marks *marks, int64_t feature) {
    int64_t low = 0;
    for (int64_t high = marks->count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (marks->items[middle].feature < feature) low = middle + 1;
        else high = middle;
    }
    return low;
}

Marks marks_of_feature(const Marks *marks, int32_t feature) {
    int64_t first = count_before_feature(marks, feature);
    int64_t count = count_before_feature(marks, (int64_t)feature + 1) - first;
    return (Marks){count ? marks->items + first : NULL, count};
}

// It is odd at a threshold and even between two, and is given by its bits, which have room for all.
float marks_stand_in(Marks marks, double number) {
    if (isnan(number)) return NAN;
    const Mark *at = marks.items;
    for (int64_t count = marks.count, half; (half = count / 2) > 0; count -= half)
        at += at[half].threshold <= number ? half : 0;
    int64_t place =
        marks.count ? 2 * (at - marks.items) + (at->threshold <= number) + (at->threshold < number)
                    : 0;
    union {
        int32_t bits;
        float number;
    } stand_in = {0x800000 + (int32_t)place};
    return stand_in.number;
}
