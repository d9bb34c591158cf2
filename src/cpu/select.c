// Picks the kernels for this machine's instruction set.
#include "base/system.h"
#include "cpu/backend.h"
#include "cpu/cpu.h"

extern const Kernels kernels_avx512_vnni, kernels_avx512, kernels_avx2, kernels_portable;
extern const Kernels kernels_neon_i8mm, kernels_neon_dot, kernels_neon;

typedef struct {
    const Kernels *kernels;
    bool available;
} Candidate;

// Best first; NULL kernels beyond the last.
static Candidate candidate(int index) {
    Features features = processor_features();
    const Candidate candidates[] = {
#if defined(__x86_64__)
        {&kernels_avx512_vnni, features.avx512 && features.avx512_vnni},
        {&kernels_avx512, features.avx512},
        {&kernels_avx2, features.avx2},
#elif defined(__aarch64__)
        {&kernels_neon_i8mm, features.neon_dot && features.neon_i8mm},
        {&kernels_neon_dot, features.neon_dot},
        {&kernels_neon, true},
#endif
        {&kernels_portable, true},
    };
    (void)features;
    return index < (int)COUNT_OF(candidates) ? candidates[index] : (Candidate){NULL, false};
}

Status kernels_select(const char *limit, const Kernels **kernels, Error *error) {
    const char *origin = limit ? "the option 'instruction_set'" : "SARD_ISA";
    if (!limit) limit = environment_get("SARD_ISA");
    bool allowed = !limit;
    Candidate next;
    for (int i = 0; (next = candidate(i)).kernels; i++) {
        allowed = allowed || text_equal(next.kernels->name, limit);
        *kernels = next.kernels;
        if (allowed && next.available) return SARD_OK;
    }
    error_format(error, SARD_INVALID_ARGUMENT, "%s is '%s', expected one of ", origin, limit);
    for (int i = 0; (next = candidate(i)).kernels; i++)
        error_append(error, "%s%s", i ? ", " : "", next.kernels->name);
    return error->code;
}

const GemmKernels *kernels_for_pairs(const Kernels *kernels) {
#ifdef __x86_64__
    extern const GemmKernels gemm_avx512_bf16;
    if (kernels == &kernels_avx512_vnni && processor_features().avx512_bf16)
        return &gemm_avx512_bf16;
#endif
    (void)kernels;
    return NULL;
}

const char *cpu_instruction_set(int index) {
    Candidate next;
    for (int i = 0; (next = candidate(i)).kernels; i++)
        if (next.available && index-- == 0) return next.kernels->name;
    return NULL;
}

const char *cpu_default_instruction_set(void) {
    const Kernels *kernels;
    Error error;
    return kernels_select(NULL, &kernels, &error) ? NULL : kernels->name;
}
