// Values through sard.h.
#include "base/memory.h"
#include "support/harness.h"

#include <string.h>

static void free_value(void *value) { sard_value_free(value); }

static SardValue *two_strings(Arena *arena) {
    Error error;
    SardValue *value;
    SardTensor tensor = {.type = SARD_STRING, .rank = 1, .dims = (int64_t[]){2}};
    ASSERT_OK(sard_tensor_create(&tensor, &value, &error), &error);
    arena_defer(arena, free_value, value);
    return value;
}

static char *fill(SardValue *value, size_t index, size_t length, char letter) {
    Error error;
    char *bytes;
    ASSERT_OK(sard_tensor_resize_string(value, index, length, &bytes, &error), &error);
    return length ? memset(bytes, letter, length) : bytes;
}

static void refilling_strings_within_their_room_allocates_nothing(void **state) {
    SardValue *value = two_strings(*state);
    char *first = fill(value, 0, 5000, 'a'), *second = fill(value, 1, 3, 'b');
    uint64_t before = memory_allocation_count();
    for (size_t i = 0; i < 1000; i++) assert_ptr_equal(fill(value, 0, i * 977 % 5001, 'c'), first);
    assert_int_equal(memory_allocation_count(), before);
    assert_memory_equal(second, "bbb", 3);
}

static void a_string_that_cannot_be_resized_is_left_as_it_was(void **state) {
    SardValue *value = two_strings(*state);
    char *kept = fill(value, 0, 3, 'a'), *bytes;
    assert_int_equal(sard_tensor_resize_string(value, 0, SIZE_MAX, &bytes, NULL), SARD_NO_MEMORY);
    assert_int_equal(sard_tensor_resize_string(value, 2, 0, &bytes, NULL), SARD_INVALID_ARGUMENT);
    assert_int_equal(sard_tensor_resize_string(value, 0, 0, NULL, NULL), SARD_INVALID_ARGUMENT);
    assert_int_equal(sard_tensor_resize_string(NULL, 0, 0, &bytes, NULL), SARD_INVALID_ARGUMENT);
    SardTensor tensor;
    assert_true(sard_tensor_describe(value, &tensor));
    assert_ptr_equal(((SardString *)tensor.data)->bytes, kept);
    assert_int_equal(((SardString *)tensor.data)->length, 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(refilling_strings_within_their_room_allocates_nothing),
        TEST(a_string_that_cannot_be_resized_is_left_as_it_was),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
