// What this machine offers.
#include "base/system.h"
#include "base/text.h"
#include "sard.h"

bool sard_probe(SardDeviceKind kind, void (*report)(void *user, const SardFinding *finding),
                void *user) {
    if (kind != SARD_CPU) return false;
    Label threads = {""};
    label_append(&threads, "%d", processor_count());
    if (report) report(user, &(SardFinding){"threads", threads.text, NULL});
    return true;
}
