// What JavaScript needs besides sard.h: memory, and C functions that call it back.
#include "sard.h"

#include <stdlib.h>

#define IMPORT(name) __attribute__((import_module("bridge"), import_name(name)))

IMPORT("log") void log_in_javascript(void *user, SardLogLevel level, const char *message);
IMPORT("observe") void observe_in_javascript(void *user, const SardStep *step);

void *bridge_allocate(size_t size) { return malloc(size); }
void bridge_free(void *memory) { free(memory); }

bool bridge_is_relaxed(void) {
#ifdef __wasm_relaxed_simd__
    return true;
#else
    return false;
#endif
}

void bridge_set_logger(SardOptions *options, void *user) {
    sard_options_set_logger(options, log_in_javascript, user);
}

SardStatus bridge_run(SardEngine *engine, SardValue *const *inputs, SardValue **outputs,
                      bool is_observed, SardError *error) {
    SardRunOptions observed = {.size = sizeof observed, .observer = observe_in_javascript};
    return sard_run(engine, inputs, outputs, is_observed ? &observed : NULL, error);
}
