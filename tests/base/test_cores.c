// The count of cores, on this machine and on made-up ones.
#include "base/file.h"
#include "base/system.h"
#include "support/harness.h"
#include "support/scratch.h"

#ifdef __linux__
#include "base/posix/cores.h"

#include <limits.h>
#include <sched.h>
#include <string.h>

// The file and its folders go when the test ends.
static void put(Arena *arena, const char *root, const char *name, const char *text) {
    Error error;
    for (const char *end = name; (end = strchr(end + 1, '/'));)
        scratch_path(arena, root, arena_text(arena, name, (size_t)(end - name)));
    const char *path = scratch_path(arena, root, name);
    ASSERT_OK(folder_create(path_folder(arena, path), &error), &error);
    Pieces pieces = {.items = &(String){text, strlen(text)}, .count = 1};
    ASSERT_OK(file_write(path, &pieces, &error), &error);
}

static void processors_that_share_a_core_count_once(void **state) {
    // Either way of numbering pairs, a core with one processor, and one that tells nothing.
    static const char *const siblings[] = {"0,2\n", "1,3\n", "0,2\n", "1,3\n",
                                           "4-5\n", "4-5\n", "6\n"};
    const char *root = scratch_folder(*state);
    for (size_t i = 0; i < COUNT_OF(siblings); i++)
        put(*state, root,
            arena_format(*state, "sys/devices/system/cpu/cpu%zu/topology/thread_siblings_list", i),
            siblings[i]);
    assert_int_equal(cores_behind(root, (bool[]){1, 1, 1, 1, 1, 1, 1, 1}, 8), 5);
    assert_int_equal(cores_behind(root, (bool[]){1, 0, 1, 0}, 4), 1);
    assert_int_equal(cores_behind(root, (bool[]){0, 0, 1, 1, 0, 1}, 6), 3);
}

static void the_least_quota_of_a_group_and_those_above_it_counts(void **state) {
    const char *root = scratch_folder(*state);
    assert_int_equal(cores_in_quota(root), INT_MAX);
    put(*state, root, "proc/self/cgroup", "0::/pods/a:b/own\n");
    put(*state, root, "sys/fs/cgroup/pods/other/cpu.max", "1000 100000\n");
    put(*state, root, "sys/fs/cgroup/pods/a:b/own/cpu.max", "max 100000\n");
    assert_int_equal(cores_in_quota(root), INT_MAX);
    put(*state, root, "sys/fs/cgroup/pods/a:b/own/cpu.max", "750000 100000\n");
    assert_int_equal(cores_in_quota(root), 8);
    put(*state, root, "sys/fs/cgroup/pods/cpu.max", "200000 50000\n");
    assert_int_equal(cores_in_quota(root), 4);
    put(*state, root, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(cores_in_quota(root), 1);
}

static void put_old_quota(Arena *arena, const char *root, const char *group, const char *quota) {
    put(arena, root, arena_format(arena, "sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", group), quota);
    put(arena, root, arena_format(arena, "sys/fs/cgroup/cpu%s/cpu.cfs_period_us", group), "1000\n");
}

static void the_first_version_of_control_groups_counts_too(void **state) {
    const char *root = scratch_folder(*state);
    put(*state, root, "proc/self/cgroup", "3:cpuacct,cpu:/jobs/own\n2:cpuset:/other\n0::/other\n");
    put_old_quota(*state, root, "/other", "1000\n");
    put_old_quota(*state, root, "/jobs/own", "-1\n");
    assert_int_equal(cores_in_quota(root), INT_MAX);
    put_old_quota(*state, root, "/jobs", "3000\n");
    assert_int_equal(cores_in_quota(root), 3);
}

static void a_container_may_see_its_own_group_as_the_top(void **state) {
    const char *root = scratch_folder(*state);
    put(*state, root, "proc/self/cgroup", "1:cpu:/docker/0a1b\n");
    put_old_quota(*state, root, "", "2000\n");
    assert_int_equal(cores_in_quota(root), 2);
}

static void the_count_follows_a_change_of_affinity(void **state) {
    (void)state;
    cpu_set_t all, one;
    int count = processor_count();
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(processor_count(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
    assert_int_equal(processor_count(), count);
    assert_true(count <= CPU_COUNT(&all));
}
#endif

static void every_machine_has_a_core(void **state) {
    (void)state;
    assert_true(processor_count() >= 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(every_machine_has_a_core),
#ifdef __linux__
        TEST(processors_that_share_a_core_count_once),
        TEST(the_least_quota_of_a_group_and_those_above_it_counts),
        TEST(the_first_version_of_control_groups_counts_too),
        TEST(a_container_may_see_its_own_group_as_the_top),
        TEST(the_count_follows_a_change_of_affinity),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
