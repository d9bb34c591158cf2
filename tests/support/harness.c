#include "support/harness.h"

#include <stdlib.h>

int harness_set_up(void **state) {
    *state = calloc(1, sizeof(Arena));
    return *state ? 0 : 1;
}

int harness_tear_down(void **state) {
    arena_free(*state);
    free(*state);
    return 0;
}
