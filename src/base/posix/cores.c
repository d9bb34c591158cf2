#include "base/posix/cores.h"

#include "base/map.h"
#include "base/path.h"
#include "base/system.h"

#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/sysctl.h>
#endif

enum { MAX_PROCESSORS = 1024 }; // As many as an affinity mask holds.

static FILE *open_in(const char *root, const char *folder, const char *name) {
    char path[PATH_CAPACITY];
    int length = snprintf(path, sizeof path, "%s%s/%s", root, folder, name);
    return length < PATH_CAPACITY ? fopen(path, "re") : NULL;
}

// The file's first or second integer, or -1 if there is none.
static int64_t read_integer(const char *root, const char *folder, const char *name, int position) {
    char line[64], *start, *end = line;
    FILE *file = open_in(root, folder, name);
    if (!file) return -1;
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    (void)fclose(file);
    int64_t integer;
    do integer = strtoll(start = end, &end, 10);
    while (position-- > 0);
    return end == start ? -1 : integer;
}

int cores_behind(const char *root, const bool *allowed, int count) {
    bool seen[MAX_PROCESSORS] = {0}; // A core goes by the first of its processors.
    int cores = 0;
    for (int i = 0; i < count && i < MAX_PROCESSORS; i++) {
        if (!allowed[i]) continue;
        char folder[64];
        (void)snprintf(folder, sizeof folder, "/sys/devices/system/cpu/cpu%d/topology", i);
        int64_t first = read_integer(root, folder, "thread_siblings_list", 0);
        if (first < 0 || first > i) first = i;
        cores += !seen[first];
        seen[first] = true;
    }
    return cores;
}

// Where each version of control groups keeps a quota and its period.
typedef struct {
    const char *controller; // As /proc/self/cgroup lists it, between commas.
    const char *mount, *quota_file, *period_file;
    int period_position;
} Hierarchy;

static const Hierarchy hierarchies[] = {
    {",,", "/sys/fs/cgroup", "cpu.max", "cpu.max", 1},
    {",cpu,", "/sys/fs/cgroup/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", 0},
};

// The folder of the process's own group. Each line of the list reads NUMBER:CONTROLLERS:GROUP.
static void find_group(const char *root, const Hierarchy *hierarchy, char folder[PATH_CAPACITY]) {
    (void)snprintf(folder, PATH_CAPACITY, "%s", hierarchy->mount);
    FILE *list = open_in(root, "/proc/self", "cgroup");
    for (char line[PATH_CAPACITY]; list && fgets(line, sizeof line, list);) {
        char *controllers = strchr(line, ':');
        char *end = controllers ? strchr(controllers + 1, ':') : NULL;
        if (!end) continue;
        *controllers = *end = ',';
        const char *found = strstr(controllers, hierarchy->controller), *group = end + 1;
        if (found && found < end)
            (void)snprintf(folder, PATH_CAPACITY, "%s%.*s", hierarchy->mount,
                           (int)strcspn(group, "\n"), group);
    }
    if (list) (void)fclose(list);
}

// A container may see its own group at the mount, and then no folder beneath that exists.
int cores_in_quota(const char *root) {
    int64_t cores = INT_MAX;
    for (const Hierarchy *kind = hierarchies; kind < hierarchies + COUNT_OF(hierarchies); kind++) {
        char folder[PATH_CAPACITY];
        for (find_group(root, kind, folder); strlen(folder) >= strlen(kind->mount);
             *strrchr(folder, '/') = '\0') {
            int64_t quota = read_integer(root, folder, kind->quota_file, 0);
            if (quota <= 0) continue;
            int64_t period = read_integer(root, folder, kind->period_file, kind->period_position);
            if (period > 0) cores = minimum(cores, divide_up(quota, period));
        }
    }
    return (int)cores;
}

static int count_online(void) {
#ifdef __APPLE__
    int cores;
    if (!sysctlbyname("hw.physicalcpu", &cores, &(size_t){sizeof cores}, NULL, 0)) return cores;
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

static void find_allowed(bool allowed[MAX_PROCESSORS]) {
#ifdef __linux__
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0) {
        for (int i = 0; i < MAX_PROCESSORS; i++) allowed[i] = CPU_ISSET(i, &set);
        return;
    }
#endif
    for (int i = 0, online = count_online(); i < MAX_PROCESSORS; i++) allowed[i] = i < online;
}

// A file for each processor is too much to read at each call, so the count is remembered beside a
// hash of the process and its affinity.
int processor_count(void) {
    static _Atomic uint64_t remembered;
    bool allowed[MAX_PROCESSORS];
    find_allowed(allowed);
    uint64_t key = hash_bytes(process_identity(), allowed, sizeof allowed) << 16,
             known = remembered;
    if (known >> 16 << 16 != key || !known) {
        int count = (int)minimum(cores_behind("", allowed, MAX_PROCESSORS), cores_in_quota(""));
        remembered = known = key | (uint64_t)maximum(count, 1);
    }
    return (uint16_t)known;
}
