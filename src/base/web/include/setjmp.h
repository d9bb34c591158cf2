// Debian's wasi-libc has no setjmp. The compiler turns these two into WebAssembly's exceptions,
// with the help of base/web/jumps.c.
#pragma once

typedef struct Landing {
    void *invocation; // Stands for the call of the function that holds the setjmp.
    unsigned label;   // Which of that function's it is.
    struct {
        struct Landing *landing;
        int value;
    } thrown;
} jmp_buf[1];

int setjmp(jmp_buf landing) __attribute__((returns_twice));
_Noreturn void longjmp(jmp_buf landing, int value);
