// Gathers a model's inputs from the command line, and makes up those that are left out.
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "report.h"
#include "tensor.h"

typedef struct {
    const char *name;
    int64_t size;
} Dimension;

typedef struct {
    const SardEngine *engine;
    const SardModelInfo *info;
    SardValue **values;
    Shape **shapes;        // From --shape.
    Dimension *dimensions; // The sizes that given inputs and --shape imply for named dimensions.
    size_t dimension_count;
} Inputs;

static const SardType *tensor_type(const SardPort *port) {
    const SardType *type = port->type->kind == SARD_OPTIONAL ? port->type->item : port->type;
    if (type->kind != SARD_TENSOR || type->element == SARD_UNDEFINED)
        fail("input '%s' is a %s, and the command can feed only tensors", port->name,
             port->type_name);
    return type;
}

// ---- Shapes ----

static void learn_dimensions(Inputs *inputs, const SardType *type, int rank, const int64_t *dims) {
    for (int i = 0; rank == type->rank && i < rank; i++)
        if (*type->dim_names[i])
            *APPEND(inputs->dimensions, inputs->dimension_count) =
                (Dimension){type->dim_names[i], dims[i]};
}

static const Dimension *find_dimension(const Inputs *inputs, const char *name, size_t length) {
    for (size_t i = 0; i < inputs->dimension_count; i++) {
        const Dimension *dimension = &inputs->dimensions[i];
        if (strlen(dimension->name) == length && !strncmp(dimension->name, name, length))
            return dimension;
    }
    return NULL;
}

// A size that nothing fixes is 1. A name may be a sum, such as "past + 1".
static int64_t dimension_size(const Inputs *inputs, const char *name) {
    const Dimension *known = find_dimension(inputs, name, strlen(name));
    if (known) return known->size;
    uint64_t sum = 0;
    do {
        size_t length = strcspn(name += strspn(name, " "), "+"), trimmed = length;
        while (trimmed && name[trimmed - 1] == ' ') trimmed--;
        if ((known = find_dimension(inputs, name, trimmed))) sum += (uint64_t)known->size;
        else if (trimmed && strspn(name, "0123456789") == trimmed) sum += strtoull(name, NULL, 10);
        else sum += 1;
        name += length;
    } while (*name++);
    return (int64_t)sum;
}

static Shape shape_for(const Inputs *inputs, size_t index) {
    if (inputs->shapes[index]) return *inputs->shapes[index];
    const SardPort *port = &inputs->info->inputs[index];
    const SardType *type = tensor_type(port);
    if (type->rank < 0 || type->rank > MOST_AXES)
        fail("input '%s' declares no shape: give it, or give --shape %s=SIZES", port->name,
             port->name);
    Shape shape = {.rank = type->rank};
    for (int i = 0; i < type->rank; i++)
        shape.dims[i] =
            type->dims[i] >= 0 ? type->dims[i] : dimension_size(inputs, type->dim_names[i]);
    return shape;
}

static Shape *parse_sizes(const char *text) {
    Shape *shape = allocate(1, sizeof *shape);
    for (const char *next = text; *next;) {
        size_t digits = strspn(next, "0123456789");
        if (!digits || digits > 18 || shape->rank == MOST_AXES)
            fail_usage("the sizes in --shape are '%s', expected a form like 1x3x224x224", text);
        shape->dims[shape->rank++] = strtoll(next, NULL, 10);
        next += digits;
        if (*next && next[1] && strchr("xX,", *next)) next++;
    }
    return shape;
}

static bool has_dimension(const SardModelInfo *info, const char *name) {
    for (const SardPort *port = info->inputs; port < info->inputs + info->input_count; port++)
        for (int i = 0; port->type->kind == SARD_TENSOR && i < port->type->rank; i++)
            if (*name && !strcmp(port->type->dim_names[i], name)) return true;
    return false;
}

static void read_shape(Inputs *inputs, const char *word) {
    const char *equals = strrchr(word, '=');
    if (!equals) fail_usage("--shape is '%s', expected NAME=SIZES, such as x=1x128", word);
    char *name = format("%.*s", (int)(equals - word), word);
    Shape *shape = parse_sizes(range_point(equals + 1, USUAL));
    size_t index;
    SardError error;
    if (!sard_engine_find_input(inputs->engine, name, &index, &error)) {
        inputs->shapes[index] = shape;
        learn_dimensions(inputs, tensor_type(&inputs->info->inputs[index]), shape->rank,
                         shape->dims);
    } else if (shape->rank == 1 && has_dimension(inputs->info, name)) {
        *APPEND(inputs->dimensions, inputs->dimension_count) = (Dimension){name, shape->dims[0]};
    } else {
        fail("--shape names no input or dimension: %s", error.message);
    }
}

// ---- Made-up values ----

static SardValue *filled_with(SardValue *scalar, const Shape *shape) {
    static const int64_t no_steps[MOST_AXES];
    SardTensor tensor = tensor_of(scalar);
    tensor = (SardTensor){tensor.type, shape->rank, shape->dims, no_steps, .data = tensor.data};
    SardValue *repeated;
    REQUIRE(sard_tensor_create(&tensor, &repeated, &error));
    SardValue *value = tensor_clone(repeated);
    sard_value_free(repeated);
    sard_value_free(scalar);
    return value;
}

// The same numbers on every machine, from 0 up to 1.
static double next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (double)(state >> 40) / (1 << 24);
}

// Integers are usually indices, masks or lengths, for all of which 1 is valid. Bytes are usually
// pixels.
static SardValue *make_up(const SardPort *port, const Shape *shape) {
    SardElementType type = tensor_type(port)->element;
    bool is_byte = type == SARD_UINT8 || type == SARD_INT8;
    if (type == SARD_STRING) return filled_with(literal_parse("'text'", type, port->name), shape);
    if (is_complex(type)) return filled_with(literal_parse("[1,1]", type, port->name), shape);
    if (is_integer(type) && !is_byte)
        return filled_with(literal_parse("1", type, port->name), shape);
    SardValue *numbers = tensor_new(SARD_FLOAT32, shape->rank, shape->dims);
    SardTensor tensor = tensor_of(numbers);
    for (size_t i = 0, count = element_count(&tensor); i < count; i++)
        ((float *)tensor.data)[i] = (float)(is_byte ? 128 * next_random() : 2 * next_random() - 1);
    if (type == SARD_FLOAT32) return numbers;
    SardValue *value = tensor_cast(numbers, type);
    sard_value_free(numbers);
    return value;
}

// ---- Given values ----

// A name may hold '=' itself. A word without one is for the first input that has no value yet.
static size_t find_named_input(const Inputs *inputs, const char *word, const char **source) {
    size_t index = 0;
    if (!strchr(word, '=') || *word == '[') {
        while (index < inputs->info->input_count && inputs->values[index]) index++;
        if (index == inputs->info->input_count) fail("the model has no input left for '%s'", word);
        *source = word;
        return index;
    }
    SardError first, later;
    for (const char *equals = strchr(word, '='); equals; equals = strchr(equals + 1, '=')) {
        char *name = format("%.*s", (int)(equals - word), word);
        *source = equals + 1;
        if (!sard_engine_find_input(inputs->engine, name, &index,
                                    strchr(name, '=') ? &later : &first))
            return index;
    }
    fail("%s", first.message);
}

// Returns whether the word was one value, which stands for a tensor full of it.
static bool read_input(Inputs *inputs, const char *word, size_t *index) {
    const char *source;
    *index = find_named_input(inputs, word, &source);
    const SardPort *port = &inputs->info->inputs[*index];
    const SardType *type = tensor_type(port);
    if (inputs->values[*index]) fail("input '%s' is given twice", port->name);
    const char *suffix = strrchr(source, '.');
    SardValue *value = is_literal(source) ? literal_parse(source, type->element, port->name)
                       : suffix && !strcasecmp(suffix, ".pb") ? read_tensor_proto(source)
                                                              : npy_read(source, type->element);
    inputs->values[*index] = value;
    SardTensor tensor = tensor_of(value);
    learn_dimensions(inputs, type, tensor.rank, tensor.dims);
    bool is_filler = is_literal(source) && tensor.rank == 0;
    if (!is_filler && inputs->shapes[*index])
        fail("input '%s' has both a tensor and a --shape: give one of them", port->name);
    return is_filler && (type->rank > 0 || inputs->shapes[*index]);
}

static void complete_input(Inputs *inputs, size_t index, bool is_filler) {
    const SardPort *port = &inputs->info->inputs[index];
    SardValue **value = &inputs->values[index];
    bool is_optional = port->type->kind == SARD_OPTIONAL;
    if (is_filler) {
        Shape shape = shape_for(inputs, index);
        *value = filled_with(*value, &shape);
    } else if (!*value && (inputs->shapes[index] || !(port->has_default || is_optional))) {
        Shape shape = shape_for(inputs, index);
        *value = make_up(port, &shape);
        note("input '%s' is made up, as %s%s", port->name,
             sard_element_name(tensor_of(*value).type),
             cell_shape(shape.rank, shape.dims, NULL).shown);
    }
}

SardValue **gather_inputs(const Arguments *arguments, const SardEngine *engine) {
    const SardModelInfo *info = sard_engine_info(engine);
    Inputs inputs = {engine, info, .values = allocate(info->input_count, sizeof(SardValue *)),
                     .shapes = allocate(info->input_count, sizeof(Shape *))};
    bool *is_filler = allocate(info->input_count, sizeof *is_filler);
    for (size_t i = 0; i < arguments->shapes.count; i++)
        read_shape(&inputs, arguments->shapes.items[i]);
    for (size_t i = 0, index; i < arguments->inputs.count; i++)
        if (read_input(&inputs, arguments->inputs.items[i], &index)) is_filler[index] = true;
    for (size_t i = 0; i < info->input_count; i++) complete_input(&inputs, i, is_filler[i]);
    free(is_filler);
    return inputs.values;
}
