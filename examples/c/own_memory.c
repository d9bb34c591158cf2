// Runs a model on memory that the program owns: own_memory MODEL
//
// The model has one float input and one float output, each with the batch as its first axis and
// fixed sizes along the others. Nothing is copied in or out, and only the first run allocates.
#include <stdio.h>
#include <stdlib.h>

#include "sard.h"

enum { BATCH = 2, MOST_AXES = 8, RUNS = 3 };

// The program's memory, and the value through which Sard sees it.
typedef struct {
    float *numbers;
    size_t count;
    SardValue *value;
} Buffer;

static void show_message(void *user, SardLogLevel level, const char *message) {
    if (level == SARD_LOG_WARNING) fprintf(user, "warning: %s\n", message);
}

// Options are names and values, and may be freed once the engine is loaded.
static SardStatus load(const char *path, SardEngine **engine, SardError *error) {
    SardOptions *options;
    SardStatus status = sard_options_create(&options, error);
    if (status) return status;
    sard_options_set_logger(options, show_message, stderr);
    status = sard_options_set(options, "threads", "2", error);
    if (!status) status = sard_engine_load(path, options, engine, error);
    sard_options_free(options);
    return status;
}

static SardStatus refuse(const char *reason, SardError *error) {
    snprintf(error->message, sizeof error->message, "%s", reason);
    return error->code = SARD_UNSUPPORTED;
}

// A port's type holds the shape that the model declares, with -1 for a dynamic size.
static SardStatus buffer_create(const SardPort *port, Buffer *buffer, SardError *error) {
    const SardType *type = port->type;
    if (type->kind != SARD_TENSOR || type->element != SARD_FLOAT32 || type->rank < 1 ||
        type->rank > MOST_AXES)
        return refuse("this example takes only float tensors with a declared shape", error);
    int64_t dims[MOST_AXES];
    buffer->count = 1;
    for (int i = 0; i < type->rank; i++) {
        dims[i] = type->dims[i] < 0 ? BATCH : type->dims[i];
        buffer->count *= (size_t)dims[i];
    }
    buffer->numbers = calloc(buffer->count, sizeof(float));
    if (!buffer->numbers || !buffer->count) return refuse("no buffer could be made", error);

    // With data set, the value borrows the memory. The dimensions are copied.
    SardTensor tensor = {
        .type = SARD_FLOAT32, .rank = type->rank, .dims = dims, .data = buffer->numbers};
    return sard_tensor_create(&tensor, &buffer->value, error);
}

// The memory must outlast the value.
static void buffer_free(Buffer *buffer) {
    sard_value_free(buffer->value);
    free(buffer->numbers);
}

static SardStatus run(SardEngine *engine, Buffer *input, Buffer *output, SardError *error) {
    const SardModelInfo *info = sard_engine_info(engine);
    if (info->input_count != 1 || info->output_count != 1)
        return refuse("this example takes a model with one input and one output", error);
    SardStatus status = buffer_create(&info->inputs[0], input, error);
    if (!status) status = buffer_create(&info->outputs[0], output, error);

    for (int round = 0; !status && round < RUNS; round++) {
        // Write the next input in place, run, and read the answer in place.
        for (size_t i = 0; i < input->count; i++) input->numbers[i] = (float)round;
        status = sard_run(engine, &input->value, &output->value, NULL, error);
        if (!status) printf("all %d: %s[0] = %g\n", round, info->outputs[0].name, *output->numbers);
    }
    return status;
}

int main(int argument_count, char **arguments) {
    if (argument_count != 2) {
        fputs("usage: own_memory MODEL\n", stderr);
        return 2;
    }
    SardEngine *engine = NULL;
    Buffer input = {0}, output = {0};
    SardError error;
    SardStatus status = load(arguments[1], &engine, &error);
    if (!status) status = run(engine, &input, &output, &error);
    if (status) fprintf(stderr, "own_memory: %s\n", error.message);

    buffer_free(&output);
    buffer_free(&input);
    sard_engine_free(engine);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
