// Operators that look each element up among known categories.
#include "ops/infer.h"
#include "ops/ml/common.h"
#include "ops/ml/vocabulary.h"

#include <inttypes.h>
#include <string.h>

// ---- LabelEncoder and CategoryMapper ----

typedef struct {
    Integers keys_int64s, values_int64s;
    Numbers keys_floats, values_floats;
    Texts keys_strings, values_strings;
    Datum *keys_tensor, *values_tensor, *default_tensor;
    int64_t default_int64;
    float default_float;
    String default_string;

    Vocabulary keys;
    Tensor values;
    const void *fallback; // One element of the values' type.
} LabelEncoder;

#define ENCODER_DEFAULTS \
    .default_int64 = -1, .default_float = -0.0f, .default_string = {"_Unused", 7}

static const Field encoder_fields[] = {{FIELD(LabelEncoder, keys_int64s)},
                                       {FIELD(LabelEncoder, keys_floats)},
                                       {FIELD(LabelEncoder, keys_strings)},
                                       {FIELD(LabelEncoder, keys_tensor)},
                                       {FIELD(LabelEncoder, values_int64s)},
                                       {FIELD(LabelEncoder, values_floats)},
                                       {FIELD(LabelEncoder, values_strings)},
                                       {FIELD(LabelEncoder, values_tensor)},
                                       {FIELD(LabelEncoder, default_int64)},
                                       {FIELD(LabelEncoder, default_float)},
                                       {FIELD(LabelEncoder, default_string)},
                                       {FIELD(LabelEncoder, default_tensor)},
                                       {0}};

static Status choose_fallback(Arena *arena, LabelEncoder *encoder, Error *error) {
    ElementType type = encoder->values.type;
    if (encoder->default_tensor) {
        const Tensor *given = &encoder->default_tensor->tensor;
        REQUIRE(given->type == type && given->count == 1, error,
                "attribute 'default_tensor' is %s, expected one %s", tensor_text(given).text,
                element_name(type));
        encoder->fallback = given->data;
        return SARD_OK;
    }
    void *element = ARENA_NEW(arena, String);
    if (type == SARD_STRING) *(String *)element = encoder->default_string;
    else if (type_in(type, TYPES_FLOAT))
        elements_convert(SARD_FLOAT32, &encoder->default_float, type, element, 1);
    else elements_convert(SARD_INT64, &encoder->default_int64, type, element, 1);
    encoder->fallback = element;
    return SARD_OK;
}

static Status encoder_prepare(Arena *arena, void *attributes, Error *error) {
    LabelEncoder *encoder = attributes;
    Tensor *keys = &encoder->keys.words, *values = &encoder->values;
    TRY(CHOOSE_LIST("keys_*", keys, error, integers_tensor(encoder->keys_int64s),
                    numbers_tensor(encoder->keys_floats), texts_tensor(encoder->keys_strings),
                    attribute_tensor(encoder->keys_tensor)));
    TRY(CHOOSE_LIST("values_*", values, error, integers_tensor(encoder->values_int64s),
                    numbers_tensor(encoder->values_floats), texts_tensor(encoder->values_strings),
                    attribute_tensor(encoder->values_tensor)));
    TRY(require_entries("values_*", values->count, keys->count, error));
    TypeSet allowed = TYPES_NUMBER | TYPE_BIT(SARD_STRING);
    REQUIRE(type_in(keys->type, allowed) && type_in(values->type, allowed), error,
            "it maps %s to %s, expected numbers or strings", element_name(keys->type),
            element_name(values->type));
    vocabulary_index(arena, &encoder->keys);
    return choose_fallback(arena, encoder, error);
}

static Status encoder_type(const ShapeCall *call, Error *error) {
    const LabelEncoder *encoder = call->attributes;
    ElementType found = call->inputs[0].type, expected = encoder->keys.words.type;
    REQUIRE(element_infos[found].wide == element_infos[expected].wide, error,
            "its input holds %s, but its keys are %s", element_name(found), element_name(expected));
    call->outputs[0].type = encoder->values.type;
    return SARD_OK;
}

static Status encoder_reference(const RunCall *call, Error *error) {
    (void)error;
    const LabelEncoder *encoder = call->attributes;
    const int64_t *places = vocabulary_find_all(&encoder->keys, &call->inputs[0], call->scratch);
    size_t size = element_size(encoder->values.type);
    char *output = call->outputs[0].data;
    for (int64_t i = 0; i < call->inputs[0].count; i++, output += size) {
        const void *value = places[i] < 0 ? encoder->fallback
                                          : (char *)encoder->values.data + (size_t)places[i] * size;
        // A size that the compiler knows saves a call.
        if (size == sizeof(int64_t)) memcpy(output, value, sizeof(int64_t));
        else if (size == sizeof(float)) memcpy(output, value, sizeof(float));
        else memcpy(output, value, size);
    }
    return SARD_OK;
}

// These two map strings to integers or back, whichever the input calls for.
static const Field mapper_fields[] = {{FIELD_NAMED("cats_strings", LabelEncoder, keys_strings)},
                                      {FIELD_NAMED("cats_int64s", LabelEncoder, values_int64s)},
                                      {FIELD(LabelEncoder, default_int64)},
                                      {FIELD(LabelEncoder, default_string)},
                                      {0}};
static const Field classes_fields[] = {{FIELD_NAMED("classes_strings", LabelEncoder, keys_strings)},
                                       {FIELD(LabelEncoder, default_int64)},
                                       {FIELD(LabelEncoder, default_string)},
                                       {0}};

static Status number_classes(Arena *arena, void *attributes, Error *error) {
    (void)error;
    LabelEncoder *encoder = attributes;
    int64_t *numbers = ARENA_ARRAY(arena, int64_t, encoder->keys_strings.count);
    for (size_t i = 0; i < encoder->keys_strings.count; i++) numbers[i] = (int64_t)i;
    encoder->values_int64s = (Integers){numbers, encoder->keys_strings.count};
    return SARD_OK;
}

static Status mapper_lower(const LowerCall *call, Error *error) {
    (void)error;
    LabelEncoder encoder = *(const LabelEncoder *)call->attributes;
    if (call->inputs[0]->shape.type != SARD_STRING) {
        encoder.keys_int64s = encoder.values_int64s;
        encoder.values_strings = encoder.keys_strings;
        encoder.values_int64s = (Integers){0};
        encoder.keys_strings = (Texts){0};
    }
    return lower_to(call, VALUES(call->inputs[0]), "LabelEncoder", &encoder);
}

// ---- OneHotEncoder ----

typedef struct {
    Integers cats_int64s;
    Texts cats_strings;
    bool zeros;
    Vocabulary categories;
} OneHotEncoder;

static const Field one_hot_fields[] = {{FIELD(OneHotEncoder, cats_int64s)},
                                       {FIELD(OneHotEncoder, cats_strings)},
                                       {FIELD(OneHotEncoder, zeros)},
                                       {0}};

static Status one_hot_prepare(Arena *arena, void *attributes, Error *error) {
    OneHotEncoder *encoder = attributes;
    TRY(CHOOSE_LIST("cats_*", &encoder->categories.words, error,
                    integers_tensor(encoder->cats_int64s), texts_tensor(encoder->cats_strings)));
    vocabulary_index(arena, &encoder->categories);
    return SARD_OK;
}

static Status one_hot_shape(const ShapeCall *call, Error *error) {
    const Tensor *categories = &((const OneHotEncoder *)call->attributes)->categories.words;
    const Shape *input = &call->inputs[0];
    Shape *output = &call->outputs[0];
    REQUIRE((input->type == SARD_STRING) == (categories->type == SARD_STRING), error,
            "its input holds %s, but its categories are %s", element_name(input->type),
            element_name(categories->type));
    TRY(rank_check(input->rank + 1, error));
    shape_copy_dims(output, input);
    output->dims[output->rank++] = dim_integer(categories->count);
    return SARD_OK;
}

static Label element_text(const Tensor *tensor, int64_t index) {
    if (tensor->type != SARD_STRING)
        return number_text(element_number(tensor->type, tensor->data, (size_t)index), 17);
    String text = ((const String *)tensor->data)[index];
    Label label = {""};
    label_append(&label, "'%.*s'", (int)minimum((int64_t)text.length, 100), text.bytes);
    return label;
}

static Status one_hot_reference(const RunCall *call, Error *error) {
    const OneHotEncoder *encoder = call->attributes;
    const Tensor *input = &call->inputs[0];
    float *output = call->outputs[0].data;
    memset(output, 0, tensor_bytes(&call->outputs[0]));
    const int64_t *places = vocabulary_find_all(&encoder->categories, input, call->scratch);
    for (int64_t i = 0; i < input->count; i++) {
        int64_t place = places[i];
        REQUIRE(place >= 0 || encoder->zeros, error,
                "element %" PRId64 " is %s, which is not one of its categories", i,
                element_text(input, i).text);
        if (place >= 0) output[i * encoder->categories.words.count + place] = 1;
    }
    return SARD_OK;
}

#define TYPES_KEY (TYPE_BIT(SARD_STRING) | TYPE_BIT(SARD_INT64))

const Operator encoder_operators[] = {
    {"LabelEncoder", DOMAIN_ML, .opsets = {1, 1}, .signature = "X:T -> own", .types = TYPES_KEY,
     ATTRIBUTES(LabelEncoder, classes_fields, ENCODER_DEFAULTS), .prepare = number_classes,
     .lower = mapper_lower},
    {"LabelEncoder", DOMAIN_ML, .opsets = {2, OPSET_LATEST}, .signature = "X:T -> own",
     .types = TYPES_NUMBER | TYPE_BIT(SARD_STRING),
     ATTRIBUTES(LabelEncoder, encoder_fields, ENCODER_DEFAULTS), .prepare = encoder_prepare,
     .type = encoder_type, .shape = shape_like_input, .reference = encoder_reference},
    {"CategoryMapper", DOMAIN_ML, .signature = "X:T -> own", .types = TYPES_KEY,
     ATTRIBUTES(LabelEncoder, mapper_fields, ENCODER_DEFAULTS), .lower = mapper_lower},
    {"OneHotEncoder", DOMAIN_ML, .signature = "X:T -> float",
     .types = TYPES_FEATURE | TYPE_BIT(SARD_STRING),
     ATTRIBUTES(OneHotEncoder, one_hot_fields, .zeros = true), .prepare = one_hot_prepare,
     .shape = one_hot_shape, .reference = one_hot_reference},
    {0},
};
