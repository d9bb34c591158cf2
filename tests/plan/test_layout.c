// The workspace's layout, and reshaping by strides.
#include "plan/plan.h"
#include "support/trial.h"

enum { REGIONS = 200 };

static void regions_that_are_in_use_together_never_overlap(void **state) {
    Trial trial = {0};
    for (int round = 0; round < 40; round++) {
        Region *regions[REGIONS];
        for (int i = 0; i < REGIONS; i++) {
            regions[i] = ARENA_NEW(*state, Region);
            regions[i]->size = (size_t)trial_integer(&trial, 0, 9) * 1000;
            regions[i]->first_step = i / 2;
            regions[i]->last_step = i / 2 + (int)trial_integer(&trial, 0, 6);
        }
        size_t size = regions_lay_out(regions, REGIONS, REGIONS, round % 2, *state);
        assert_true(size < REGIONS * 4500 / 2); // Memory is used again.
        for (int i = 0; i < REGIONS; i++) {
            const Region *a = regions[i];
            assert_true(a->place % CACHE_LINE == 0 && a->place + a->size <= size);
            for (int j = i + 1; j < REGIONS && regions[j]->first_step <= a->last_step; j++) {
                const Region *b = regions[j];
                assert_true(!a->size || !b->size || a->place + a->size <= b->place ||
                            b->place + b->size <= a->place);
            }
        }
    }
}

// Two waves of thousands of regions, where each wave is in use at once.
static void a_very_wide_plan_uses_its_memory_again(void **state) {
    enum { WAVE = 3000, SIZE = CACHE_LINE };
    Region **regions = ARENA_ARRAY(*state, Region *, 2 * (size_t)WAVE);
    for (int i = 0; i < 2 * WAVE; i++) {
        regions[i] = ARENA_NEW(*state, Region);
        *regions[i] = (Region){.size = SIZE, .first_step = i / WAVE, .last_step = i / WAVE};
    }
    assert_int_equal(regions_lay_out(regions, 2 * (size_t)WAVE, 2, true, *state), WAVE * SIZE);
    for (int i = 0; i < 2 * WAVE; i++) assert_int_equal(regions[i]->place, i % WAVE * SIZE);
}

// Every second region of the first wave lasts, and the second wave takes the holes between them.
static void thousands_of_holes_lead_to_no_overlap(void **state) {
    enum { WAVE = 10000, SIZE = CACHE_LINE };
    Region **regions = ARENA_ARRAY(*state, Region *, 2 * (size_t)WAVE);
    for (int i = 0; i < 2 * WAVE; i++) {
        regions[i] = ARENA_NEW(*state, Region);
        *regions[i] =
            (Region){.size = SIZE, .first_step = i / WAVE, .last_step = i >= WAVE || i % 2};
    }
    size_t size = regions_lay_out(regions, 2 * (size_t)WAVE, 2, false, *state);
    assert_true(size <= (2 * WAVE - 4000) * (size_t)SIZE);
    int *users = ARENA_ARRAY(*state, int, size / SIZE);
    for (int i = 0; i < 2 * WAVE; i++)
        if (regions[i]->last_step) assert_int_equal(users[regions[i]->place / SIZE]++, 0);
}

// Deals the prime factors of 360 out to some axes.
static Tensor random_dims(Trial *trial) {
    static const int64_t factors[] = {2, 2, 2, 3, 3, 5};
    int rank = (int)trial_integer(trial, 1, 4);
    int64_t dims[] = {1, 1, 1, 1};
    for (size_t i = 0; i < COUNT_OF(factors); i++)
        dims[trial_integer(trial, 0, rank - 1)] *= factors[i];
    return tensor_dense(SARD_FLOAT32, rank, dims, NULL);
}

static void a_reshape_by_strides_keeps_every_element_in_its_place(void **state) {
    (void)state;
    Trial trial = {0};
    int views = 0;
    for (int round = 0; round < 3000; round++) {
        Tensor old = random_dims(&trial), wanted = random_dims(&trial);
        int order[] = {0, 1, 2, 3}, swapped = (int)trial_integer(&trial, 0, old.rank - 1);
        order[0] = swapped;
        order[swapped] = 0;
        tensor_set_order(&old, order);
        Tensor reshaped = old;
        if (!tensor_reshape(&reshaped, wanted.rank, wanted.dims)) {
            assert_false(tensor_is_dense(&old));
            continue;
        }
        views += !tensor_is_dense(&old);
        for (int64_t i = 0; i < old.count; i++)
            assert_int_equal(tensor_offset(&reshaped, i), tensor_offset(&old, i));
    }
    assert_true(views > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(regions_that_are_in_use_together_never_overlap),
        TEST(a_very_wide_plan_uses_its_memory_again),
        TEST(thousands_of_holes_lead_to_no_overlap),
        TEST(a_reshape_by_strides_keeps_every_element_in_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
