#include "ops/custom.h"

#include "ops/builder.h"
#include "ops/infer.h"

#include <string.h>

enum { MAX_PORTS = 24 };

// A node's attributes.
typedef struct {
    const SardOperator *definition;
    Arena *arena; // Lasts as long as the engine.
    bool is_prepared;
    void *state;
    SardAttribute items[];
} Custom;

static const struct {
    AttributeKind kind;
    size_t offset;
} members[] = {
    [SARD_ATTRIBUTE_INTEGER] = {ATTRIBUTE_INTEGER, offsetof(SardAttribute, integer)},
    [SARD_ATTRIBUTE_NUMBER] = {ATTRIBUTE_NUMBER, offsetof(SardAttribute, number)},
    [SARD_ATTRIBUTE_TEXT] = {ATTRIBUTE_TEXT, offsetof(SardAttribute, text)},
    [SARD_ATTRIBUTE_INTEGERS] = {ATTRIBUTE_INTEGERS, offsetof(SardAttribute, integers)},
    [SARD_ATTRIBUTE_NUMBERS] = {ATTRIBUTE_NUMBERS, offsetof(SardAttribute, numbers)},
    [SARD_ATTRIBUTE_TEXTS] = {ATTRIBUTE_TEXTS, offsetof(SardAttribute, texts)},
    [SARD_ATTRIBUTE_TENSOR] = {ATTRIBUTE_TENSOR, offsetof(SardAttribute, tensor)},
};

// Makes sure that a failure of the caller's function has a code and a message.
static Status finish_callback(Status status, Error *error) {
    if (status && !*error->message) return error_set(error, status, "its own code failed");
    return error->code = status;
}

static SardCall start_call(const Custom *custom, const char *node, const SardTensor *inputs,
                           Error *error) {
    const SardOperator *definition = custom->definition;
    *error->message = '\0';
    return (SardCall){definition->user,
                      custom->state,
                      node,
                      custom->items,
                      definition->attribute_count,
                      inputs,
                      definition->input_count,
                      definition->output_count};
}

// ---- Shapes ----

// Tensors without data, with -1 for what is not known.
typedef struct {
    SardTensor tensors[MAX_PORTS];
    int64_t dims[MAX_PORTS][MAX_RANK];
    bool lacks_ranks, lacks_sizes;
} Outlines;

static void outline(Outlines *outlines, int index, const Shape *shape) {
    int rank = shape_is_present(shape) ? shape->rank : 0;
    int64_t *dims = outlines->dims[index];
    outlines->tensors[index] = (SardTensor){.type = shape->type, .rank = rank, .dims = dims};
    outlines->lacks_ranks |= rank == RANK_UNKNOWN;
    for (int axis = 0; axis < MAX_RANK; axis++) {
        bool is_known = axis < rank && dim_is_integer(shape->dims[axis]);
        dims[axis] = is_known ? shape->dims[axis].number : -1;
        outlines->lacks_sizes |= !is_known && axis < rank;
    }
}

static void release_state(void *attributes) {
    const Custom *custom = attributes;
    if (custom->state && custom->definition->release) custom->definition->release(custom->state);
}

static Status custom_lower(const LowerCall *call, Error *error) {
    Custom *custom = call->attributes;
    if (custom->is_prepared) return lower_keep(call);
    Outlines inputs = {0};
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i]) outline(&inputs, i, &call->inputs[i]->shape);
    custom->is_prepared = true;
    arena_defer(custom->arena, release_state, custom);
    const char *name = call->builder->name;
    SardCall request = start_call(custom, name ? name : "", inputs.tensors, error);
    TRY(finish_callback(custom->definition->prepare(&request, &custom->state, error), error));
    return lower_keep(call);
}

typedef struct {
    SardShape shapes[MAX_PORTS];
    int64_t dims[MAX_PORTS][MAX_RANK];
    bool knew_ranks, knew_sizes; // Of all the inputs.
} Answer;

static Status ask_shapes(const ShapeCall *call, Answer *answer, Error *error) {
    const Custom *custom = call->attributes;
    Outlines inputs = {0};
    for (int i = 0; i < call->input_count; i++) outline(&inputs, i, &call->inputs[i]);
    *answer = (Answer){.knew_ranks = !inputs.lacks_ranks, .knew_sizes = !inputs.lacks_sizes};
    for (int i = 0; i < call->output_count; i++)
        answer->shapes[i] = (SardShape){.dims = answer->dims[i]};
    SardCall request = start_call(custom, call->node->name, inputs.tensors, error);
    return finish_callback(custom->definition->shape(&request, answer->shapes, error), error);
}

static Status custom_type(const ShapeCall *call, Error *error) {
    Answer answer;
    TRY(ask_shapes(call, &answer, error));
    for (int i = 0; i < call->output_count; i++) {
        REQUIRE(element_is_valid(answer.shapes[i].type), error,
                "its shape function gave output %d no element type", i);
        call->outputs[i].type = answer.shapes[i].type;
    }
    return SARD_OK;
}

static Status custom_shape(const ShapeCall *call, Error *error) {
    Answer answer;
    TRY(ask_shapes(call, &answer, error));
    for (int i = 0; i < call->output_count && answer.knew_ranks; i++) {
        const SardShape *given = &answer.shapes[i];
        int earlier_rank = call->node->outputs[i]->shape.rank;
        TRY(rank_check(given->rank, error));
        REQUIRE(given->type == call->outputs[i].type &&
                    (earlier_rank == RANK_UNKNOWN || earlier_rank == given->rank),
                error, "its shape function changed the type or rank of output %d", i);
        shape_set_unknown_dims(&call->outputs[i], given->rank);
        for (int axis = 0; axis < given->rank && answer.knew_sizes; axis++)
            call->outputs[i].dims[axis] = dim_integer(answer.dims[i][axis]);
    }
    return SARD_OK;
}

// ---- Running ----

static SardTensor describe_tensor(const Tensor *tensor) {
    if (!tensor || !tensor_is_present(tensor)) return (SardTensor){0};
    return (SardTensor){tensor->type,    tensor->rank, tensor->dims,
                        tensor->strides, tensor->data, {SARD_CPU, 0}};
}

static Status custom_reference(const RunCall *call, Error *error) {
    const Custom *custom = call->attributes;
    SardTensor inputs[MAX_PORTS], outputs[MAX_PORTS];
    for (int i = 0; i < call->input_count; i++) inputs[i] = describe_tensor(&call->inputs[i]);
    for (int i = 0; i < call->output_count; i++) {
        outputs[i] = describe_tensor(&call->outputs[i]);
        for (int64_t j = 0; outputs[i].type == SARD_STRING && j < call->outputs[i].count; j++)
            ((String *)outputs[i].data)[j] = (String){"", 0};
    }
    SardCall request = start_call(custom, call->node->name, inputs, error);
    return finish_callback(custom->definition->run(&request, outputs, error), error);
}

static void release_outputs(void *outputs) {
    for (int i = 0; i < MAX_PORTS; i++) datum_release(((Datum **)outputs)[i]);
}

static Status take_output(const DynamicCall *call, int index, Datum *made, Error *error) {
    const Value *output = call->node->outputs[index];
    call->outputs[index] = NULL;
    if (!output || output->use_count == 0) return SARD_OK;
    REQUIRE(made && made->kind == SARD_TENSOR && made->tensor.type == output->shape.type &&
                !made->device,
            error, "it gave %s as output %d, expected a tensor of %s on the CPU",
            made ? datum_text(made).text : "nothing", index, element_name(output->shape.type));
    // One that borrows may be over an input, which does not last.
    call->outputs[index] =
        made->storage == STORAGE_OWN ? made : datum_copy(call->scratch, &made->tensor);
    return SARD_OK;
}

static Status custom_evaluate(const DynamicCall *call, Error *error) {
    const Custom *custom = call->attributes;
    SardTensor inputs[MAX_PORTS];
    for (int i = 0; i < call->input_count; i++)
        inputs[i] = describe_tensor(call->inputs[i] ? &call->inputs[i]->tensor : NULL);
    Datum **made = ARENA_ARRAY(call->scratch, Datum *, MAX_PORTS);
    arena_defer(call->scratch, release_outputs, (void *)made);
    SardCall request = start_call(custom, call->node->name, inputs, error);
    TRY(finish_callback(custom->definition->evaluate(&request, made, error), error));
    for (int i = 0; i < call->output_count; i++) TRY(take_output(call, i, made[i], error));
    return SARD_OK;
}

// ---- Definitions ----

static const char *copy_text(Arena *arena, const char *text) {
    return arena_text(arena, text, strlen(text));
}

static String copy_string(Arena *arena, String text) {
    return (String){arena_text(arena, text.bytes, text.length), text.length};
}

static SardAttribute copy_attribute(Arena *arena, SardAttribute attribute) {
    attribute.name = copy_text(arena, attribute.name);
    attribute.text = copy_string(arena, attribute.text);
    attribute.integers.items =
        arena_copy(arena, attribute.integers.items, attribute.integers.count, sizeof(int64_t));
    attribute.numbers.items =
        arena_copy(arena, attribute.numbers.items, attribute.numbers.count, sizeof(float));
    String *texts = ARENA_ARRAY(arena, String, attribute.texts.count);
    for (size_t i = 0; i < attribute.texts.count; i++)
        texts[i] = copy_string(arena, attribute.texts.items[i]);
    attribute.texts.items = texts;
    attribute.tensor = NULL;
    return attribute;
}

static SardOperator copy_definition(Arena *arena, SardOperator definition) {
    definition.domain = copy_text(arena, definition.domain);
    definition.name = copy_text(arena, definition.name);
    SardAttribute *attributes = ARENA_ARRAY(arena, SardAttribute, definition.attribute_count);
    for (size_t i = 0; i < definition.attribute_count; i++)
        attributes[i] = copy_attribute(arena, definition.attributes[i]);
    definition.attributes = attributes;
    return definition;
}

static const char *find_fault(const CustomOperators *operators, const SardOperator *definition) {
    if (!definition->domain || !definition->name || !definition->run == !definition->evaluate)
        return "it needs a domain, a name, and either a run or an evaluate function";
    if (definition->input_count > MAX_PORTS || definition->output_count > MAX_PORTS ||
        definition->optional_input_count > definition->input_count ||
        !(definition->output_count || definition->is_open))
        return "it needs 0 to 24 inputs, the optional ones included, and 1 to 24 outputs";
    if (!definition->shape &&
        (definition->is_open || definition->input_count == definition->optional_input_count))
        return "if it is open or has no required input, it needs a shape function";
    for (size_t i = 0; i < definition->attribute_count; i++)
        if (!definition->attributes || !definition->attributes[i].name ||
            (size_t)definition->attributes[i].kind >= COUNT_OF(members))
            return "each attribute needs a name and a kind";
    for (size_t i = 0; i < operators->count; i++)
        if (text_equal(operators->items[i].domain, definition->domain) &&
            text_equal(operators->items[i].name, definition->name))
            return "one of that domain and name has been added already";
    return NULL;
}

Status custom_add(Arena *arena, CustomOperators *operators, const SardOperator *definition,
                  Error *error) {
    const char *fault = find_fault(operators, definition);
    if (fault) return error_set(error, SARD_INVALID_ARGUMENT, "cannot add the operator: %s", fault);
    LIST_PUSH(arena, operators, copy_definition(arena, *definition));
    return SARD_OK;
}

// ---- Rows ----

static Status type_like_input(const ShapeCall *call, Error *error) {
    (void)error;
    for (int i = 0; i < call->output_count; i++) call->outputs[i].type = call->inputs[0].type;
    return SARD_OK;
}

static const char *make_signature(Arena *arena, const SardOperator *definition) {
    Text text = {.arena = arena};
    size_t required_count = definition->input_count - definition->optional_input_count;
    for (size_t i = 0; i < definition->input_count; i++)
        text_format(&text, "%zu:tensor%s ", i, i < required_count ? "" : "?");
    text_format(&text, "->");
    for (size_t i = 0; i < definition->output_count; i++) text_format(&text, " own");
    return text.bytes;
}

static Operator make_row(Arena *arena, const SardOperator *definition) {
    size_t count = definition->attribute_count;
    size_t size = sizeof(Custom) + count * sizeof(SardAttribute);
    Custom *defaults = arena_allocate(arena, 1, size);
    Field *fields = ARENA_ARRAY(arena, Field, count + 1);
    defaults->definition = definition;
    defaults->arena = arena;
    for (size_t i = 0; i < count; i++) {
        const SardAttribute *attribute = &definition->attributes[i];
        defaults->items[i] = *attribute;
        fields[i] = (Field){.name = attribute->name,
                            .kind = members[attribute->kind].kind,
                            .offset = offsetof(Custom, items) + i * sizeof(SardAttribute) +
                                      members[attribute->kind].offset,
                            .required = attribute->required};
    }
    // Nothing says that the caller's code gives the same answer twice.
    return (Operator){.name = definition->name,
                      .domain = definition->domain,
                      .signature = make_signature(arena, definition),
                      .flags = OPERATOR_CUSTOM | OPERATOR_RANDOM,
                      .attributes_size = size,
                      .fields = fields,
                      .defaults = defaults,
                      .type = definition->shape ? custom_type : type_like_input,
                      .lower = definition->prepare ? custom_lower : NULL,
                      .shape = definition->evaluate ? NULL
                               : definition->shape  ? custom_shape
                                                    : shape_like_input,
                      .reference = definition->run ? custom_reference : NULL,
                      .evaluate = definition->evaluate ? custom_evaluate : NULL};
}

const Operator *custom_table(Arena *arena, const CustomOperators *operators) {
    Operator *table = ARENA_ARRAY(arena, Operator, operators->count + 1);
    for (size_t i = 0; i < operators->count; i++) {
        SardOperator copy = copy_definition(arena, operators->items[i]);
        table[i] = make_row(arena, arena_copy(arena, &copy, 1, sizeof copy));
    }
    return table;
}

static bool declares(const SardOperator *definition, const char *name) {
    for (size_t i = 0; i < definition->attribute_count; i++)
        if (text_equal(definition->attributes[i].name, name)) return true;
    return false;
}

// What sard.h has no kind or room for is left for the row to refuse.
const Operator *custom_specialize(const Operator *entry, const Attribute *attributes,
                                  size_t attribute_count, size_t input_count, size_t output_count) {
    const Custom *general = entry->flags & OPERATOR_CUSTOM ? entry->defaults : NULL;
    if (!general || !general->definition->is_open) return entry;
    Arena *arena = general->arena;
    SardOperator *own = arena_copy(arena, general->definition, 1, sizeof *own);
    own->input_count = own->optional_input_count =
        input_count < MAX_PORTS ? input_count : MAX_PORTS;
    own->output_count = output_count < MAX_PORTS ? output_count : MAX_PORTS;
    SardAttribute *all = ARENA_ARRAY(arena, SardAttribute, own->attribute_count + attribute_count);
    for (size_t i = 0; i < own->attribute_count; i++) all[i] = own->attributes[i];
    own->attributes = all;
    for (const Attribute *given = attributes; given < attributes + attribute_count; given++)
        for (size_t kind = 0; kind < COUNT_OF(members); kind++)
            if (members[kind].kind == given->kind && !declares(general->definition, given->name))
                all[own->attribute_count++] = (SardAttribute){
                    copy_text(arena, given->name), (SardAttributeKind)kind, .required = true};
    Operator row = make_row(arena, own);
    return arena_copy(arena, &row, 1, sizeof row);
}
