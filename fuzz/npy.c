// Fuzzes the command's reader of .npy files. What it accepts must survive being written and read.
#include "../cli/tensor.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// The command refuses a file by exiting, and leaves its memory to the system. So the linker sends
// these calls here, where a refusal can come back and free what the reader held.
static jmp_buf refusal;
static SardString file;
static SardValue *made;

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
SardString __real_read_file(const char *path);
SardValue *__real_tensor_new(SardElementType type, int rank, const int64_t *dims);

void __wrap_fail(const char *pattern, ...) {
    (void)pattern;
    longjmp(refusal, 1);
}

SardString __wrap_read_file(const char *path) { return file = __real_read_file(path); }

SardValue *__wrap_tensor_new(SardElementType type, int rank, const int64_t *dims) {
    return made = __real_tensor_new(type, rank, dims);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

static SardValue *read_or_null(const char *path) {
    made = NULL;
    if (!setjmp(refusal)) return npy_read(path, SARD_BFLOAT16);
    free((char *)file.bytes);
    sard_value_free(made);
    return NULL;
}

// Text that is not UTF-8 is mended in writing, so strings are compared by shape alone.
static bool are_equal(const SardValue *one, const SardValue *other) {
    SardTensor a = tensor_of(one), b = tensor_of(other);
    size_t size = a.type == SARD_STRING ? 0 : element_count(&a) * sard_element_size(a.type);
    return a.type == b.type && a.rank == b.rank &&
           !memcmp(a.dims, b.dims, (size_t)a.rank * sizeof *a.dims) &&
           (size == 0 || !memcmp(a.data, b.data, size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int descriptor;
    static const char *path;
    if (!path) path = format("/proc/self/fd/%d", descriptor = memfd_create("npy", 0));
    if (ftruncate(descriptor, 0) || pwrite(descriptor, data, size, 0) != (ssize_t)size) abort();
    SardValue *value = read_or_null(path);
    if (!value) return 0;
    npy_write(path, value);
    SardValue *again = read_or_null(path);
    if (!again || !are_equal(value, again)) abort();
    sard_value_free(value);
    sard_value_free(again);
    return 0;
}
