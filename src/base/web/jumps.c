// What the compiler calls in place of setjmp and longjmp. Nothing is saved, so a guard is cheap.
#include <setjmp.h>

enum { LONGJMP_TAG = 1 };

void __wasm_setjmp(struct Landing *landing, unsigned label, void *invocation) {
    landing->invocation = invocation;
    landing->label = label;
}

// Each function with a setjmp catches the exception, and throws it on if this gives zero.
unsigned __wasm_setjmp_test(const struct Landing *landing, const void *invocation) {
    return landing->invocation == invocation ? landing->label : 0;
}

void __wasm_longjmp(struct Landing *landing, int value) {
    landing->thrown.landing = landing;
    landing->thrown.value = value ? value : 1;
    __builtin_wasm_throw(LONGJMP_TAG, &landing->thrown);
}
