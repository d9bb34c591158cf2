// What every C test starts from: cmocka, and an arena that is freed after each test.
#pragma once

#include "base/arena.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

int harness_set_up(void **state);
int harness_tear_down(void **state);

// An entry for cmocka's list. The test's *state is its Arena.
#define TEST(function) cmocka_unit_test_setup_teardown(function, harness_set_up, harness_tear_down)

// Fails the test with the error's message unless the call succeeds.
#define ASSERT_OK(call, error)                      \
    do {                                            \
        if (call) fail_msg("%s", (error)->message); \
    } while (0)
