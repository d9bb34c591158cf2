// StringConcat, RegexFullMatch and StringNormalizer.
#include "base/map.h"
#include "ops/infer.h"
#include "ops/text/pattern.h"
#include "ops/text/unicode.h"

// ---- StringConcat ----

static Status concat_shape(const ShapeCall *call, Error *error) {
    shape_copy_dims(&call->outputs[0], &call->inputs[0]);
    return shape_broadcast(&call->outputs[0], &call->inputs[1], error);
}

static Status concat_reference(const RunCall *call, Error *error) {
    (void)error;
    const Tensor *output = &call->outputs[0];
    Tensor parts[2] = {call->inputs[0], call->inputs[1]};
    for (int side = 0; side < 2; side++) tensor_broadcast(&parts[side], output->rank, output->dims);
    for (int64_t i = 0; i < output->count; i++) {
        Text joined = {.arena = call->scratch};
        for (int side = 0; side < 2; side++) {
            String part = ((const String *)parts[side].data)[tensor_offset(&parts[side], i)];
            text_add(&joined, part.bytes, part.length);
        }
        ((String *)output->data)[i] = (String){joined.bytes, joined.length};
    }
    return SARD_OK;
}

// ---- RegexFullMatch ----

typedef struct {
    String pattern;
    const Pattern *compiled;
} RegexFullMatch;

static const Field regex_fields[] = {{FIELD(RegexFullMatch, pattern)}, {0}};

static Status regex_prepare(Arena *arena, void *attributes, Error *error) {
    RegexFullMatch *regex = attributes;
    return pattern_compile(arena, regex->pattern, &regex->compiled, error);
}

static Status regex_reference(const RunCall *call, Error *error) {
    const RegexFullMatch *regex = call->attributes;
    Matcher *matcher = matcher_create(call->scratch, regex->compiled);
    const String *texts = call->inputs[0].data;
    for (int64_t i = 0; i < call->inputs[0].count; i++) {
        TRY(text_check_encoding(texts[i], error));
        TRY(matcher_matches_all(matcher, texts[i], (bool *)call->outputs[0].data + i, error));
    }
    return SARD_OK;
}

// ---- StringNormalizer ----

typedef enum { CASE_KEPT, CASE_LOWER, CASE_UPPER } CaseChange;

typedef struct {
    CaseChange change;
    bool is_case_sensitive;
    Texts stopwords;
    Map stopped;
} StringNormalizer;

static const char *const case_names[] = {"NONE", "LOWER", "UPPER", NULL};
static const Field normalizer_fields[] = {
    {CHOICE("case_change_action", StringNormalizer, change, case_names)},
    {FIELD(StringNormalizer, is_case_sensitive)},
    {FIELD(StringNormalizer, stopwords)},
    {IGNORED("locale")},
    {0}};

static String comparable(const StringNormalizer *normalizer, Arena *arena, String word) {
    return normalizer->is_case_sensitive ? word : text_in_case(arena, word, false);
}

static Status normalizer_prepare(Arena *arena, void *attributes, Error *error) {
    (void)error;
    StringNormalizer *normalizer = attributes;
    normalizer->stopped = (Map){0};
    for (size_t i = 0; i < normalizer->stopwords.count; i++) {
        String key = comparable(normalizer, arena, normalizer->stopwords.items[i]);
        *map_insert(arena, &normalizer->stopped, key.bytes, key.length) = normalizer;
    }
    return SARD_OK;
}

static Status normalizer_shape(const ShapeCall *call, Error *error) {
    const Shape *input = &call->inputs[0];
    REQUIRE(input->rank == 1 || (input->rank == 2 && !dim_differs(input->dims[0], dim_integer(1))),
            error, "its input has shape %s, expected [words] or [1, words]",
            shape_text(input).text);
    shape_copy_dims(&call->outputs[0], input);
    call->outputs[0].dims[input->rank - 1] = dim_unknown();
    return SARD_OK;
}

static bool is_stopword(const StringNormalizer *normalizer, Arena *scratch, String word) {
    if (normalizer->stopwords.count == 0) return false;
    String key = comparable(normalizer, scratch, word);
    return map_get(&normalizer->stopped, key.bytes, key.length);
}

static Status normalizer_evaluate(const DynamicCall *call, Error *error) {
    const StringNormalizer *normalizer = call->attributes;
    Tensor words = call->inputs[0]->tensor;
    Shape shapes[2] = {0};
    shape_from_tensor(&shapes[0], &words);
    TRY(normalizer_shape(&(ShapeCall){.inputs = &shapes[0], .outputs = &shapes[1]}, error));

    LIST(String) kept = {0};
    for (int64_t i = 0; i < words.count; i++) {
        String word = ((const String *)words.data)[i];
        if (is_stopword(normalizer, call->scratch, word)) continue;
        if (normalizer->change)
            word = text_in_case(call->scratch, word, normalizer->change == CASE_UPPER);
        LIST_PUSH(call->scratch, &kept, word);
    }
    if (kept.count == 0) LIST_PUSH(call->scratch, &kept, (String){"", 0});
    words.dims[words.rank - 1] = (int64_t)kept.count;
    Tensor output = tensor_dense(SARD_STRING, words.rank, words.dims, kept.items);
    call->outputs[0] = datum_copy(call->scratch, &output);
    return SARD_OK;
}

const Operator string_operators[] = {
    {"StringConcat", .opsets = {20, OPSET_LATEST}, .signature = "X:string Y:string -> string",
     .shape = concat_shape, .reference = concat_reference},
    {"RegexFullMatch", .opsets = {20, OPSET_LATEST}, .signature = "X:string -> bool",
     ATTRIBUTES(RegexFullMatch, regex_fields, .pattern = {"", 0}), .prepare = regex_prepare,
     .shape = shape_like_input, .reference = regex_reference},
    {"StringNormalizer", .opsets = {10, OPSET_LATEST}, .signature = "X:string -> string",
     .flags = OPERATOR_KEEPS_RANK,
     ATTRIBUTES(StringNormalizer, normalizer_fields, .change = CASE_KEPT),
     .prepare = normalizer_prepare, .shape = normalizer_shape, .evaluate = normalizer_evaluate},
    {0},
};
