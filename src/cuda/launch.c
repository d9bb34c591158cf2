#include "cuda/launch.h"

#include "plan/plan.h"

#include <stdarg.h>
#include <string.h>

_Static_assert((int)AXES == (int)MAX_RANK, "kernels take tensors of any rank");

enum { PARAMETER_ALIGNMENT = 16, SMALL_PASSENGER = 64, LARGE_PASSENGER = 512 };

const char *cuda_type_name(ElementType type) {
    static const char *const names[ELEMENT_TYPE_COUNT] = {
        [SARD_UNDEFINED] = "absent", [SARD_BOOL] = "bool",       [SARD_FLOAT16] = "half",
        [SARD_BFLOAT16] = "bfloat",  [SARD_FLOAT32] = "float",   [SARD_FLOAT64] = "double",
        [SARD_INT2] = "int2_t",      [SARD_UINT2] = "uint2_t",   [SARD_INT4] = "int4_t",
        [SARD_UINT4] = "uint4_t",    [SARD_INT8] = "int8_t",     [SARD_UINT8] = "uint8_t",
        [SARD_INT16] = "int16_t",    [SARD_UINT16] = "uint16_t", [SARD_INT32] = "int32_t",
        [SARD_UINT32] = "uint32_t",  [SARD_INT64] = "int64_t",   [SARD_UINT64] = "uint64_t"};
    return names[type];
}

static void add_text(Label *label, size_t *length, const char *text, size_t count) {
    count = (size_t)minimum((int64_t)count, (int64_t)(sizeof label->text - 1 - *length));
    memcpy(label->text + *length, text, count);
    *length += count;
}

// printf is too slow for a decoder, which is bound anew at every step.
static void spell_list(Label *label, const char *format, va_list list) {
    size_t length = strlen(label->text);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        char digits[12] = "", *text = digits + sizeof digits - 1;
        if (mark[1] == 's') text = va_arg(list, char *);
        else
            for (unsigned number = va_arg(list, unsigned); number || !*text; number /= 10)
                *--text = (char)('0' + number % 10);
        add_text(label, &length, format, (size_t)(mark - format));
        add_text(label, &length, text, strlen(text));
    }
    add_text(label, &length, format, strlen(format));
    label->text[length] = '\0';
}

void cuda_spell(Label *label, const char *format, ...) {
    va_list list;
    va_start(list, format);
    spell_list(label, format, list);
    va_end(list);
}

void *cuda_launch(Binder *binder, const DeviceCode *code, Geometry geometry, size_t size,
                  const char *format, ...) {
    Label instance = {""};
    va_list list;
    va_start(list, format);
    spell_list(&instance, format, list);
    va_end(list);
    for (int i = 0; i < 3; i++) geometry.blocks[i] += !geometry.blocks[i];

    GpuStep *step = binder_add_step(binder, code->function, session_run_step, sizeof *step + size);
    Text source = {.arena = binder_arena(binder)};
    Label threads = {""};
    cuda_spell(&threads, "%u, %u", geometry.threads, geometry.resident ? geometry.resident : 1);
    const char *pieces[] = {
        "#include \"",  code->file,     "\"\n", code->preamble ? code->preamble : "",
        "KERNEL(sard_", code->function, ", ",   threads.text,
        ", ",           code->function, "<",    instance.text,
        ">)\n"};
    for (size_t i = 0; i < COUNT_OF(pieces); i++) text_add(&source, pieces[i], strlen(pieces[i]));
    step->launch = (Launch){.source = source.bytes,
                            .name = code->function,
                            .geometry = geometry,
                            .checks = code->checks,
                            .size = size};
    return step->arguments;
}

void cuda_link(Binder *binder, void **site, const Operand *operand) {
    const Region *region = operand->region;
    if (!tensor_is_present(&operand->tensor) || region->kind != REGION_FIXED || region->device ||
        region->size > LARGE_PASSENGER) {
        binder_link(binder, (void *)site, operand);
        return;
    }
    GpuStep *step = binder_newest_arguments(binder);
    Passenger *passenger = ARENA_NEW(binder_arena(binder), Passenger);
    *passenger =
        (Passenger){.site = (size_t)((char *)site - step->arguments),
                    .bytes = region->address,
                    .size = region->size,
                    .offset = operand->offset * (int64_t)element_size(operand->tensor.type),
                    .next = step->launch.passengers};
    step->launch.passengers = passenger;
}

void cuda_link_strided(Binder *binder, Strided *strided, const Operand *operand) {
    if (!tensor_is_present(&operand->tensor)) return;
    for (int i = 0; i < operand->tensor.rank; i++) strided->strides[i] = operand->tensor.strides[i];
    cuda_link(binder, &strided->data, operand);
}

void cuda_link_maps(Binder *binder, const TensorMap *maps, const Operand *operands, int count) {
    Launch *launch = &((GpuStep *)binder_newest_arguments(binder))->launch;
    launch->maps = arena_copy(binder_arena(binder), maps, (size_t)count, sizeof *maps);
    launch->map_count = count;
    for (int i = 0; i < count; i++)
        binder_link(binder, (void *)&launch->maps[i].address, &operands[i]);
}

void cuda_call_library(Binder *binder, const char *name, LibraryCall call,
                       const Operand *operands) {
    GpuStep *step = BINDER_STEP(binder, name, session_run_step, GpuStep);
    step->call = call;
    for (int i = 0; i < CALL_POINTERS; i++) {
        if (!tensor_is_present(&operands[i].tensor)) continue;
        binder_link(binder, (void *)&step->call.pointers[i], &operands[i]);
        if (operands[i].region->kind == REGION_WORKSPACE &&
            !binder_cuda(binder)->options.asynchronous)
            operands[i].region->stays = true;
    }
}

Geometry cuda_spread(Binder *binder, int64_t tasks, int per_block, unsigned threads) {
    enum { FEWEST = 16, GROWTH = 4, RESIDENT_THREADS = 2048, WAVES = 2 };
    int64_t most =
        (int64_t)binder_cuda(binder)->gpu->multiprocessors * WAVES * RESIDENT_THREADS / threads;
    int64_t blocks = FEWEST;
    while (blocks < most && blocks * per_block < tasks) blocks *= GROWTH;
    return (Geometry){.blocks = {(unsigned)minimum(blocks, most)}, .threads = threads};
}

// There are two sizes of seat, so that a passenger that grows seldom moves what lies behind it.
static size_t seat_size(const Passenger *passenger) {
    return passenger->size <= SMALL_PASSENGER ? SMALL_PASSENGER : LARGE_PASSENGER;
}

size_t launch_parameter_size(const Launch *launch) {
    size_t size = (size_t)round_up((int64_t)launch->size, PARAMETER_ALIGNMENT);
    for (const Passenger *passenger = launch->passengers; passenger; passenger = passenger->next)
        size += seat_size(passenger);
    return size + (launch->maps ? (size_t)(launch->map_count + 1) * TENSOR_MAP_BYTES : 0);
}

static void add_padded(Text *text, const void *bytes, size_t size, size_t room) {
    static const char zeros[LARGE_PASSENGER];
    text_add(text, bytes, size);
    text_add(text, zeros, room - size);
}

// The block is aligned as the maps must be, and they have room for one more to find their place.
static Status write_maps(const Launch *launch, size_t start, char *address, Text *parameters,
                         Error *error) {
    size_t gap = -parameters->length % TENSOR_MAP_BYTES;
    add_padded(parameters, "", 0, gap);
    char *first = address + parameters->length;
    memcpy(parameters->bytes + start, (void *)&first, sizeof first);
    for (int i = 0; i < launch->map_count; i++) {
        TRY(tensor_map_encode(&launch->maps[i], error));
        text_add(parameters, launch->maps[i].encoded, TENSOR_MAP_BYTES);
    }
    add_padded(parameters, "", 0, TENSOR_MAP_BYTES - gap);
    return SARD_OK;
}

Status launch_write_parameters(const GpuStep *step, FaultSite site, char *address, Text *parameters,
                               Error *error) {
    const Launch *launch = &step->launch;
    size_t start = parameters->length;
    add_padded(parameters, step->arguments, launch->size,
               (size_t)round_up((int64_t)launch->size, PARAMETER_ALIGNMENT));
    if (launch->checks) memcpy(parameters->bytes + start, &site, sizeof site);
    for (const Passenger *passenger = launch->passengers; passenger; passenger = passenger->next) {
        char *seat = address + parameters->length + passenger->offset;
        memcpy(parameters->bytes + start + passenger->site, (void *)&seat, sizeof seat);
        add_padded(parameters, passenger->bytes, passenger->size, seat_size(passenger));
    }
    return launch->maps ? write_maps(launch, start, address, parameters, error) : SARD_OK;
}

Status step_enqueue(const GpuStep *step, Session *session, Queue queue, Error *error) {
    if (step->call.enqueue) return step->call.enqueue(&step->call, session, queue.stream, error);
    const Geometry *geometry = &step->launch.geometry;
    LaunchAttribute attributes[2];
    unsigned count = 0;
    if (queue.overlaps && session->backend->gpu->architecture >= HOPPER)
        attributes[count++] =
            (LaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, {1}};
    if (geometry->cluster > 1)
        attributes[count++] =
            (LaunchAttribute){CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, {1, 1, geometry->cluster}};
    LaunchConfiguration configuration = {
        .blocks = {geometry->blocks[0], geometry->blocks[1], geometry->blocks[2]},
        .threads = {geometry->threads, 1, 1},
        .shared_bytes = geometry->shared_bytes,
        .stream = queue.stream,
        .attributes = attributes,
        .attribute_count = count};
    void *arguments[] = {(void *)&queue.parameters, &queue.condition};
    int result = driver.launch(&configuration, step->launch.function, arguments, NULL);
    return cuda_check(result, "launching a kernel", error);
}
