// Usage: run_models LIST
// Runs each model that the file lists on its default inputs, and writes a line of JSON for it.
// Under an emulator, one process for all is far quicker than `sard run` for each.
#include "../../cli/support.h"

#include <inttypes.h>
#include <string.h>

static void write_bytes(const void *bytes, size_t count) {
    putchar('"');
    for (const uint8_t *byte = bytes; count--; byte++) {
        putchar("0123456789abcdef"[*byte >> 4]);
        putchar("0123456789abcdef"[*byte & 15]);
    }
    putchar('"');
}

static void write_tensor(const SardValue *value) {
    SardTensor tensor;
    size_t count = 1;
    sard_tensor_describe(value, &tensor);
    printf("{\"type\": %d, \"dims\": [", tensor.type);
    for (int i = 0; i < tensor.rank; count *= (size_t)tensor.dims[i++])
        printf("%s%" PRId64, i ? ", " : "", tensor.dims[i]);
    printf("], \"pieces\": [");
    if (tensor.type != SARD_STRING)
        write_bytes(tensor.data, count * sard_element_size(tensor.type));
    else
        for (size_t i = 0; i < count; i++) {
            const SardString *string = (const SardString *)tensor.data + i;
            if (i) putchar(',');
            write_bytes(string->bytes, string->length);
        }
    printf("]}");
}

static void write_values(SardValue *const *values, size_t count);

static void write_value(const SardValue *value) {
    if (sard_value_kind(value) == SARD_TENSOR) {
        write_tensor(value);
        return;
    }
    size_t count;
    SardValue *const *items = sard_container_items(value, &count);
    if (sard_value_kind(value) != SARD_OPTIONAL) write_values(items, count);
    else if (count) write_value(items[0]);
    else printf("null");
}

static void write_values(SardValue *const *values, size_t count) {
    putchar('[');
    for (size_t i = 0; i < count; i++) {
        if (i) putchar(',');
        write_value(values[i]);
    }
    putchar(']');
}

static SardStatus run(SardEngine *engine, SardError *error) {
    const SardModelInfo *info = sard_engine_info(engine);
    SardValue **inputs = allocate(info->input_count + info->output_count, sizeof *inputs);
    SardValue **outputs = inputs + info->input_count;
    SardStatus status = sard_run(engine, inputs, outputs, NULL, error);
    if (!status) write_values(outputs, info->output_count);
    for (size_t i = 0; i < info->output_count; i++) sard_value_free(outputs[i]);
    free((void *)inputs);
    return status;
}

int main(int count, char **words) {
    if (count != 2) fail("expected the file that lists the models");
    for (char *rest = (char *)read_file(words[1]).bytes; rest; putchar('\n')) {
        SardEngine *engine;
        SardError error;
        if (sard_engine_load(cut_at(&rest, '\n'), NULL, &engine, &error) || run(engine, &error))
            write_bytes(error.message, strlen(error.message));
        sard_engine_free(engine);
    }
    close_file(stdout, "to standard output");
    return 0;
}
