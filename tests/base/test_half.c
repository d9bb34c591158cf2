// The quick conversions of 16-bit floats give the same bits as the general ones.
#include "base/half.h"

#include "support/harness.h"

#include <string.h>

static const ElementType types[] = {SARD_FLOAT16, SARD_BFLOAT16};

enum { PATTERNS = 1 << 16, COUNT = PATTERNS + 3 }; // Not a whole number of vectors.

static void every_half_widens_as_it_does_through_double(void **state) {
    uint16_t *halves = ARENA_ARRAY(*state, uint16_t, COUNT);
    float *floats = ARENA_ARRAY(*state, float, COUNT);
    for (int i = 0; i < COUNT; i++) halves[i] = (uint16_t)i;
    for (const ElementType *type = types; type < types + COUNT_OF(types); type++) {
        assert_true(halves_convert(*type, halves, SARD_FLOAT32, floats, COUNT));
        for (int i = 0; i < COUNT; i++) {
            float expected = (float)small_float_decode(*type, halves[i]);
            assert_memory_equal(&floats[i], &expected, sizeof expected);
        }
    }
}

static void floats_narrow_as_they_do_through_double_on_each_side_of_every_tie(void **state) {
    static const uint32_t low_bits[] = {0,      1,      0x0FFF, 0x1000, 0x1001, 0x2000, 0x3000,
                                        0x4000, 0x7FFF, 0x8000, 0x8001, 0xEFFF, 0xF000, 0xFFFF};
    uint16_t *halves = ARENA_ARRAY(*state, uint16_t, COUNT);
    float *floats = ARENA_ARRAY(*state, float, COUNT);
    for (size_t low = 0; low < COUNT_OF(low_bits); low++) {
        for (uint32_t i = 0; i < COUNT; i++)
            memcpy(&floats[i], &(uint32_t){i << 16 | low_bits[low]}, sizeof(float));
        for (const ElementType *type = types; type < types + COUNT_OF(types); type++) {
            assert_true(halves_convert(SARD_FLOAT32, floats, *type, halves, COUNT));
            for (int i = 0; i < COUNT; i++)
                assert_int_equal(halves[i], small_float_encode(*type, floats[i], false));
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_half_widens_as_it_does_through_double),
        TEST(floats_narrow_as_they_do_through_double_on_each_side_of_every_tie),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
