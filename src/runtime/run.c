// sard_run: checks what the caller gives, runs the program, and hands over what it gives back.
#include "runtime/api.h"
#include "runtime/execute.h"

#include <inttypes.h>
#include <string.h>

// ---- Inputs ----

static Label declared_dims_text(const SardType *type) {
    Label label = {"["};
    for (int i = 0; i < type->rank; i++) {
        label_append(&label, "%s", i ? ", " : "");
        if (type->dims[i] >= 0) label_append(&label, "%" PRId64, type->dims[i]);
        else label_append(&label, "%s", *type->dim_names[i] ? type->dim_names[i] : "?");
    }
    label_append(&label, "]");
    return label;
}

// Checks against what the graph was optimised for, which a fixed dimension may have narrowed.
static Status check_dims(const Tensor *tensor, const Shape *shape, const SardType *type,
                         Error *error) {
    if (shape->rank == RANK_UNKNOWN) return SARD_OK;
    REQUIRE_ARGUMENT(tensor->rank == shape->rank, error,
                     "has shape %s of rank %d, expected %s of rank %d",
                     dims_text(tensor->dims, tensor->rank).text, tensor->rank,
                     declared_dims_text(type).text, shape->rank);
    for (int i = 0; i < shape->rank; i++)
        REQUIRE_ARGUMENT(!dim_is_integer(shape->dims[i]) ||
                             shape->dims[i].number == tensor->dims[i],
                         error, "has shape %s, expected %s: axis %d must be %" PRId64,
                         dims_text(tensor->dims, tensor->rank).text, declared_dims_text(type).text,
                         i, shape->dims[i].number);
    return SARD_OK;
}

static Status check_input(const Datum *datum, const Shape *shape, const SardType *type,
                          Error *error) {
    REQUIRE_ARGUMENT(datum->kind == shape->kind, error, "is %s, expected %s",
                     datum_text(datum).text, shape_type_text(shape).text);
    if (datum->kind == SARD_TENSOR) {
        REQUIRE_ARGUMENT(datum->tensor.type == shape->type, error,
                         "has type tensor(%s), expected %s", element_name(datum->tensor.type),
                         shape_type_text(shape).text);
        return check_dims(&datum->tensor, shape, type, error);
    }
    if (datum->kind == SARD_MAP) {
        ElementType keys = datum->items[0]->tensor.type, values = datum->items[1]->tensor.type;
        REQUIRE_ARGUMENT(keys == shape->type && values == shape->item->type, error,
                         "is a map from %s to %s, expected %s", element_name(keys),
                         element_name(values), shape_type_text(shape).text);
        return SARD_OK;
    }
    for (size_t i = 0; i < datum->item_count; i++)
        if (check_input(datum->items[i], shape->item, type->item, error))
            return error_prefix(error, "has an item %zu that ", i);
    return SARD_OK;
}

// Kernels read what containers hold as dense host tensors.
static Status make_items_plain(Datum **datum, Arena *scratch, Error *error) {
    if ((*datum)->kind == SARD_TENSOR) return datum_place(scratch, *datum, NULL, datum, error);
    Datum **items =
        arena_copy(scratch, (const void *)(*datum)->items, (*datum)->item_count, sizeof(Datum *));
    for (size_t i = 0; i < (*datum)->item_count; i++)
        TRY(make_items_plain(&items[i], scratch, error));
    *datum = datum_container(scratch, (*datum)->kind, items, (*datum)->item_count);
    return SARD_OK;
}

// Programs often give a scalar as a list of one element, which ONNX Runtime accepts. The datum lies
// in the arena, so that a repeated run still allocates nothing, and its last reference stays there.
static Datum *as_scalar(Datum *given, Arena *scratch) {
    if (given->kind != SARD_TENSOR || given->tensor.rank == 0 || given->tensor.count != 1)
        return given;
    Datum *scalar = ARENA_NEW(scratch, Datum);
    *scalar = (Datum){.references = 1,
                      .tensor = tensor_dense(given->tensor.type, 0, NULL, given->tensor.data),
                      .device = given->device,
                      .storage = STORAGE_CALLER};
    return scalar;
}

static Status take_input(Context *context, size_t index, Datum **datum, Error *error) {
    const Model *model = &context->engine->model;
    Arena *scratch = &context->scratch;
    const SardPort *port = &model->info.inputs[index];
    const Shape *shape = &model->graph->inputs.items[index]->shape;
    if (!*datum) *datum = model->defaults[index];
    if (shape->kind == SARD_OPTIONAL && (!*datum || (*datum)->kind != SARD_OPTIONAL))
        *datum = datum_container(scratch, SARD_OPTIONAL, datum, *datum != NULL);
    REQUIRE_ARGUMENT(*datum, error, "input '%s' is missing, expected %s%s%s", port->name,
                     port->type_name, port->type->rank >= 0 ? " of shape " : "",
                     port->type->rank >= 0 ? declared_dims_text(port->type).text : "");
    if (shape->rank == 0) *datum = as_scalar(*datum, scratch);
    if (check_input(*datum, shape, port->type, error))
        return error_prefix(error, "input '%s' ", port->name);
    if (shape->kind == SARD_TENSOR) return SARD_OK;
    TRY(context_wait(context, error));
    return make_items_plain(datum, scratch, error);
}

// ---- Outputs ----

// The memory of some values. A training step has hundreds, so each is worked out once.
typedef struct {
    uintptr_t start, end;
    const Device *device;
} Span;
typedef LIST(Span) Spans;

static Span span_of(const Datum *tensor) {
    Tensor bytes = tensor_span(&tensor->tensor);
    return (Span){(uintptr_t)bytes.data, (uintptr_t)bytes.data + (uintptr_t)bytes.count,
                  tensor->device};
}

static void add_spans(Spans *spans, Datum *const *values, size_t count, Arena *scratch) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        if (values[i]->kind == SARD_TENSOR) LIST_PUSH(scratch, spans, span_of(values[i]));
        else add_spans(spans, values[i]->items, values[i]->item_count, scratch);
    }
}

static bool overlaps_any(const Datum *tensor, const Spans *spans) {
    Span own = span_of(tensor);
    for (size_t i = 0; i < spans->count; i++) {
        const Span *other = &spans->items[i];
        if (own.start < other->end && other->start < own.end && own.device == other->device)
            return true;
    }
    return false;
}

// Steps may write straight into the caller's tensor unless that would spoil an input.
static void choose_targets(const SardModelInfo *info, Datum *const *inputs, Datum *const *outputs,
                           Datum **targets, Arena *scratch) {
    Spans read = {0};
    for (size_t i = 0; i < info->output_count; i++) {
        Datum *given = outputs[i];
        if (!given || given->kind != SARD_TENSOR || !tensor_is_dense(&given->tensor)) continue;
        if (!read.count) add_spans(&read, inputs, info->input_count, scratch);
        if (!overlaps_any(given, &read)) targets[i] = given;
    }
}

static bool is_own(const Datum *datum) {
    if (datum->storage == STORAGE_SHARED) return datum->owner && is_own(datum->owner);
    return datum->storage == STORAGE_OWN;
}

// Replaces a result by one that the caller can keep and change: it shares no memory with an input,
// a constant or another output. Maps, which are only ever read, go on sharing their keys.
static Status detach(Datum **datum, bool shared, const Device *device, Arena *scratch,
                     Error *error) {
    Datum *old = *datum;
    shared |= !datum_is_unshared(old);
    if (old->kind == SARD_TENSOR) {
        if (!shared && old->storage == STORAGE_OWN && old->device == device &&
            tensor_is_dense(&old->tensor))
            return SARD_OK;
        *datum = datum_like(scratch, &old->tensor, device);
        return datum_assign(old, *datum, scratch, error);
    }
    if (old->kind == SARD_MAP && is_own(old->items[0]) && is_own(old->items[1])) return SARD_OK;
    Datum **items = arena_copy(scratch, (const void *)old->items, old->item_count, sizeof(Datum *));
    for (size_t i = 0; i < old->item_count; i++)
        TRY(detach(&items[i], shared, NULL, scratch, error));
    *datum = datum_container(scratch, old->kind, items, old->item_count);
    return SARD_OK;
}

static Status check_target(const Datum *result, const Datum *target, const char *name,
                           Error *error) {
    REQUIRE_ARGUMENT(result->kind == SARD_TENSOR && target->kind == SARD_TENSOR &&
                         result->tensor.type == target->tensor.type &&
                         tensor_same_dims(&result->tensor, &target->tensor),
                     error, "output '%s' is %s, but the value given for it is %s", name,
                     datum_text(result).text, datum_text(target).text);
    return SARD_OK;
}

static Status output_device(const Context *context, size_t index, const Datum *result,
                            const Device **device, Error *error) {
    const SardDevice *wanted = context->options.output_devices;
    *device = NULL;
    if (!wanted || wanted[index].kind == SARD_CPU || result->tensor.type == SARD_STRING)
        return SARD_OK;
    const Backend *backend = context->device.backend;
    REQUIRE_ARGUMENT(backend && backend->device->identity.index == wanted[index].index, error,
                     "output '%s' is wanted on a device that the engine does not run on",
                     context->engine->model.info.outputs[index].name);
    *device = backend->device;
    return SARD_OK;
}

static Status hand_over(Context *context, Datum **results, Datum **outputs, Error *error) {
    const SardModelInfo *info = &context->engine->model.info;
    Spans written = {0};
    add_spans(&written, outputs, info->output_count, &context->scratch);
    for (size_t i = 0; i < info->output_count; i++) {
        if (context->only_queues && results[i] != outputs[i]) TRY(context_wait(context, error));
        const Device *device = NULL;
        if (outputs[i]) TRY(check_target(results[i], outputs[i], info->outputs[i].name, error));
        else TRY(output_device(context, i, results[i], &device, error));
        // A result that is an input passed through could be overwritten by filling another output.
        bool at_risk = outputs[i] && results[i] != outputs[i] && overlaps_any(results[i], &written);
        if (!outputs[i] || at_risk)
            TRY(detach(&results[i], at_risk, device, &context->scratch, error));
    }
    for (size_t i = 0; i < info->output_count; i++)
        if (outputs[i] && results[i] != outputs[i])
            TRY(datum_assign(results[i], outputs[i], &context->scratch, error));
    for (size_t i = 0; i < info->output_count; i++) {
        if (outputs[i]) continue;
        outputs[i] = datum_retain(results[i]);
        context_watch_result(context, results[i]);
    }
    return SARD_OK;
}

// ---- The run ----

static Status take_options(Context *context, const SardRunOptions *options, Error *error) {
    context->options = (SardRunOptions){0};
    if (!options) return SARD_OK;
    return take_sized(options, &context->options, sizeof *options, "SardRunOptions", error);
}

typedef struct {
    SardEngine *engine;
    Datum *const *inputs;
    Datum **outputs;
    const SardRunOptions *options;
    Context *context;
} Request;

static Status run(Request *request, Error *error) {
    REQUIRE_ARGUMENT(request->engine, error, "the engine may not be NULL");
    const Model *model = &request->engine->model;
    size_t input_count = model->info.input_count, output_count = model->info.output_count;
    REQUIRE_ARGUMENT((request->inputs || !input_count) && (request->outputs || !output_count),
                     error, "the lists of inputs and outputs may not be NULL");
    guard_charge(request->engine->budget);
    TRY(context_borrow(request->engine, &request->context, error));
    Context *context = request->context;
    TRY(take_options(context, request->options, error));

    Datum **inputs = ARENA_ARRAY(&context->scratch, Datum *, input_count + 2 * output_count);
    Datum **targets = inputs + input_count, **results = targets + output_count;
    for (size_t i = 0; i < input_count; i++) {
        inputs[i] = request->inputs[i];
        TRY(take_input(context, i, &inputs[i], error));
    }
    choose_targets(&model->info, inputs, request->outputs, targets, &context->scratch);
    context->only_queues = context->options.allocate_workspace && !context->options.observer &&
                           program_can_be_queued(request->engine->main, inputs, targets);
    // The caller's stream may still be making the inputs.
    if (!context->only_queues) TRY(context_wait(context, error));
    Status status = program_run(context, request->engine->main, inputs, targets, results,
                                &context->scratch, error);
    if (!status) status = hand_over(context, results, request->outputs, error);
    // The model passed its checks, so a rule that is broken now is broken by the inputs.
    return status == SARD_INVALID_MODEL ? error->code = SARD_INVALID_ARGUMENT : status;
}

static Status run_guarded(Request *request, Error *error) {
    RETURN_GUARDED(error, run(request, GUARDED_ERROR));
}

SardStatus sard_run(SardEngine *engine, SardValue *const *inputs, SardValue **outputs,
                    const SardRunOptions *options, SardError *error) {
    Request request = {sard_engine_retain(engine), inputs, outputs, options, NULL};
    Status status = run_guarded(&request, error);
    context_return(request.context, status != SARD_OK);
    sard_engine_free(engine);
    return status;
}
