// sard doctor: what this machine offers Sard, and how to get what is missing.
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "report.h"

static void show_finding(void *unused, const SardFinding *finding) {
    (void)unused;
    table_row(
        (Cell[]){cell_text(finding->name), cell_text(finding->value), cell_text(finding->advice)});
}

static bool examine(SardDeviceKind kind, const char *key, const char *title) {
    static const Column columns[] = {
        {"name", "What"}, {"value", "Found"}, {"advice", "Advice"}, {0}};
    table_begin(key, title, columns);
    bool usable = sard_probe(kind, show_finding, NULL);
    table_end();
    report_field(format("%s_usable", key), NULL, cell_flag(usable, ""));
    return usable;
}

int command_doctor(const Arguments *arguments) {
    sard_options_free(options_from(arguments)); // Refuses an unknown device.
    bool needs_gpu = false;
    for (size_t i = 0; i < arguments->options.count; i++)
        needs_gpu = strstr(arguments->options.items[i], "=cuda");

    report_begin(arguments->json);
    report_field("version", "Sard", cell_text(sard_version()));
    bool has_cpu = examine(SARD_CPU, "cpu", "Processor");
    bool has_gpu = examine(SARD_CUDA, "cuda", "NVIDIA GPU");
    report_remark("Models can run on the processor%s.",
                  has_gpu ? " and on the GPU" : ", but not on a GPU");
    report_end();
    return (needs_gpu ? has_gpu : has_cpu) ? EXIT_SUCCESS : EXIT_FAILURE;
}
