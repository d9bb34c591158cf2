#include "base/checksum.h"
#include "base/pool.h"
#include "support/harness.h"

enum { SIZE = (5 << 20) + 77 };

static char *make_bytes(Arena *arena) {
    char *bytes = ARENA_ARRAY(arena, char, SIZE);
    for (size_t i = 0; i < SIZE; i++) bytes[i] = (char)hash_mix(1, i);
    return bytes;
}

static void the_sum_depends_on_neither_pieces_nor_threads(void **state) {
    char *bytes = make_bytes(*state);
    uint64_t whole = checksum(*state, &(String){bytes, SIZE}, 1, 1);
    pool_retain();
    static const size_t steps[] = {1000, 32 << 10, 100001, 2 << 20, 3 << 20};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        Pieces pieces = {0};
        for (size_t at = 0; at < SIZE; at += steps[i]) {
            LIST_PUSH(*state, &pieces, (String){NULL, 0});
            size_t length = SIZE - at < steps[i] ? SIZE - at : steps[i];
            LIST_PUSH(*state, &pieces, (String){bytes + at, length});
        }
        assert_int_equal(checksum(*state, pieces.items, pieces.count, 3), whole);
    }
    pool_release();
}

static void a_flipped_bit_a_swap_or_an_added_zero_changes_the_sum(void **state) {
    char *bytes = make_bytes(*state);
    bytes[SIZE - 1] = 0;
    String all = {bytes, SIZE};
    uint64_t whole = checksum(*state, &all, 1, 1);
    for (size_t at = SIZE - 1; at; at = at * 3 / 4) {
        bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
        assert_int_not_equal(checksum(*state, &all, 1, 1), whole);
        bytes[at] = (char)(bytes[at] ^ 1 << at % 8);
    }
    size_t part = 1 << 20;
    String swapped[] = {{bytes + part, part}, {bytes, part}, {bytes + 2 * part, SIZE - 2 * part}};
    assert_int_not_equal(checksum(*state, swapped, COUNT_OF(swapped), 1), whole);
    assert_int_not_equal(checksum(*state, &(String){bytes, SIZE - 1}, 1, 1), whole);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(the_sum_depends_on_neither_pieces_nor_threads),
        TEST(a_flipped_bit_a_swap_or_an_added_zero_changes_the_sum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
