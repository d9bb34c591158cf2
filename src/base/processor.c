// What the processor can do.
#include "base/system.h"

#if defined(__x86_64__) // -------------------------------------------------------------------------

#include <cpuid.h>

static void detect(Features *features) {
    // These built-ins also check that the operating system saves the registers.
    features->avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    features->avx512 = features->avx2 && __builtin_cpu_supports("avx512f") &&
                       __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                       __builtin_cpu_supports("avx512vl");
    features->avx512_vnni = features->avx512 && __builtin_cpu_supports("avx512vnni");
    // Intel's have it too, but multiply floats faster.
    features->avx512_bf16 =
        features->avx512 && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
    unsigned a, b, c, d;
    if (__get_cpuid(0x80000006, &a, &b, &c, &d) && c >> 16)
        features->level2_cache = (size_t)(c >> 16) << 10;
}

#elif defined(__aarch64__) && defined(__linux__) // ------------------------------------------------

#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

static void detect(Features *features) {
    features->neon_dot = getauxval(AT_HWCAP) & 1u << 20;   // HWCAP_ASIMDDP
    features->neon_i8mm = getauxval(AT_HWCAP2) & 1u << 13; // HWCAP2_I8MM, which old headers lack.
    FILE *file = fopen("/sys/devices/system/cpu/cpu0/cache/index2/size", "re");
    if (!file) return;
    char line[32], *unit;
    size_t size = fgets(line, sizeof line, file) ? strtoul(line, &unit, 10) : 0;
    if (size && *unit == 'K') features->level2_cache = size << 10;
    (void)fclose(file);
}

#elif defined(__aarch64__) && defined(__APPLE__) // ------------------------------------------------

#include <sys/sysctl.h>

// Zero if the system does not know the name.
static uint64_t system_number(const char *name) {
    uint64_t number = 0;
    return sysctlbyname(name, &number, &(size_t){sizeof number}, NULL, 0) ? 0 : number;
}

static void detect(Features *features) {
    features->neon_dot = true; // Since the M1.
    features->neon_i8mm = system_number("hw.optional.arm.FEAT_I8MM");
    uint64_t size = system_number("hw.perflevel0.l2cachesize"),
             sharers = system_number("hw.perflevel0.cpusperl2");
    if (size && sharers) features->level2_cache = size / sharers;
}

#else // -------------------------------------------------------------------------------------------

static void detect(Features *features) { (void)features; }

#endif // ------------------------------------------------------------------------------------------

Features processor_features(void) {
    Features features = {.level2_cache = 512 << 10};
    detect(&features);
    return features;
}
