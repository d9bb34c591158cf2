// What this machine offers.
#include "base/system.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

typedef void (*Report)(void *user, const SardFinding *finding);

static void report_processor(Report report, void *user) {
    const char *chosen = cpu_default_instruction_set();
    report(user, &(SardFinding){"instruction set", chosen ? chosen : "none",
                                chosen ? NULL : "SARD_ISA names no instruction set: unset it"});
    Label all = {""}, threads = {""}, cache = {""};
    for (int i = 0; cpu_instruction_set(i); i++)
        label_append(&all, "%s%s", i ? ", " : "", cpu_instruction_set(i));
    label_append(&threads, "%d", processor_count());
    label_append(&cache, "%zu KiB for each core", processor_features().level2_cache >> 10);
    report(user, &(SardFinding){"instruction sets found", all.text, NULL});
    report(user, &(SardFinding){"threads", threads.text, NULL});
    report(user, &(SardFinding){"second-level cache", cache.text, NULL});
}

bool sard_probe(SardDeviceKind kind, Report report, void *user) {
    if (kind != SARD_CPU) return kind == SARD_CUDA && cuda_probe(report, user);
    if (report) report_processor(report, user);
    return cpu_default_instruction_set() != NULL;
}
