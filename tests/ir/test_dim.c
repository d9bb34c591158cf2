// Symbolic dimensions prove what holds for every size, and nothing more.
#include "ir/dim.h"
#include "support/harness.h"

static Dim times(int64_t factor, Dim dim) { return dim_multiply(dim_integer(factor), dim); }
static Dim plus(Dim dim, int64_t number) { return dim_add(dim, dim_integer(number)); }

static void equal_polynomials_are_equal_however_they_were_built(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim a = dim_symbol(symbols), b = dim_symbol(symbols);
    Dim factored = dim_multiply(dim_add(a, b), dim_subtract(a, b));
    assert_true(dim_equal(factored, dim_subtract(dim_multiply(a, a), dim_multiply(b, b))));
    assert_true(dim_is(dim_subtract(plus(a, 3), a), 3));
    assert_true(dim_equal(dim_divide(times(768, dim_multiply(a, b)), times(64, a)), times(12, b)));
    assert_true(dim_equal(dim_divide(plus(times(4, a), 3), dim_integer(2)), plus(times(2, a), 1)));
    assert_false(dim_equal(times(2, dim_divide(a, dim_integer(2))), a));
}

static void two_symbols_are_neither_equal_nor_different(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim a = dim_symbol(symbols), b = dim_symbol(symbols);
    assert_false(dim_equal(a, b) || dim_differs(a, b) || dim_at_most(a, b));
    assert_false(dim_differs(a, dim_integer(0)));
    assert_true(dim_differs(a, dim_integer(-1)));
    assert_true(dim_differs(a, plus(dim_add(a, b), 1)));
    assert_true(dim_equal(dim_minimum(a, dim_integer(INT64_MAX)), a));
    assert_false(dim_equal(dim_minimum(a, dim_integer(512)), a));
}

static void broadcasting_the_same_sizes_again_changes_nothing(void **state) {
    Symbols *symbols = symbols_create(*state);
    Dim a = dim_symbol(symbols), b = dim_symbol(symbols), joined = a, again = b,
        three = dim_integer(3);
    assert_true(dim_broadcast(&joined, b) && dim_broadcast(&again, joined));
    assert_false(dim_equal(joined, a) || dim_equal(joined, b));
    assert_true(dim_equal(joined, again));
    assert_true(dim_broadcast(&joined, three) && dim_is(joined, 3));
    assert_false(dim_broadcast(&three, dim_integer(2)));
}

static void overflow_is_reported_and_the_unknown_equals_nothing(void **state) {
    Dim a = dim_symbol(symbols_create(*state));
    assert_true(dim_is_invalid(plus(times(INT64_MAX, dim_integer(2)), -5)));
    assert_true(dim_is_invalid(dim_divide(a, dim_integer(0))));
    assert_true(dim_is_unknown(times(2, times(INT64_MAX, a))));
    assert_false(dim_equal(dim_unknown(), dim_unknown()));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(equal_polynomials_are_equal_however_they_were_built),
        TEST(two_symbols_are_neither_equal_nor_different),
        TEST(broadcasting_the_same_sizes_again_changes_nothing),
        TEST(overflow_is_reported_and_the_unknown_equals_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
