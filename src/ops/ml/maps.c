// The operators that make and read maps.
#include "ops/ml/common.h"
#include "ops/ml/vocabulary.h"
#include "ops/tensor/lists.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A key with its place before sorting.
typedef struct {
    int64_t integer;
    String text;
    int64_t place;
} Key;

static int compare_keys(const void *first, const void *second) {
    const Key *a = first, *b = second;
    if (a->integer != b->integer) return a->integer < b->integer ? -1 : 1;
    size_t common = a->text.length < b->text.length ? a->text.length : b->text.length;
    int order = common ? memcmp(a->text.bytes, b->text.bytes, common) : 0;
    if (order) return order;
    if (a->text.length != b->text.length) return a->text.length < b->text.length ? -1 : 1;
    return a->place < b->place ? -1 : 1;
}

static Key *sort_keys(Arena *arena, const Tensor *keys) {
    Key *sorted = ARENA_ARRAY(arena, Key, (size_t)keys->count + 1);
    for (int64_t i = 0; i < keys->count; i++) {
        sorted[i].place = i;
        if (keys->type == SARD_STRING) sorted[i].text = ((const String *)keys->data)[i];
        else sorted[i].integer = ((const int64_t *)keys->data)[i];
    }
    qsort(sorted, (size_t)keys->count, sizeof(Key), compare_keys);
    return sorted;
}

// ---- ZipMap ----

typedef struct {
    Integers label_integers;
    Texts label_texts;
    Datum *keys; // Sorted, and shared by every map that it makes.
    const Key *order;
} ZipMap;

static const Field zip_fields[] = {LABEL_FIELDS(ZipMap, "classlabels_int64s"), {0}};

static Status zip_prepare(Arena *arena, void *attributes, Error *error) {
    ZipMap *zip = attributes;
    Tensor labels;
    TRY(choose_labels(zip->label_integers, zip->label_texts, &labels, error));
    zip->order = sort_keys(arena, &labels);
    zip->keys = datum_like(arena, &labels, NULL);
    for (int64_t i = 0; i < labels.count; i++) {
        if (labels.type == SARD_STRING) ((String *)zip->keys->tensor.data)[i] = zip->order[i].text;
        else ((int64_t *)zip->keys->tensor.data)[i] = zip->order[i].integer;
    }
    if (labels.type == SARD_STRING) datum_own_strings(zip->keys);
    return SARD_OK;
}

static Status zip_type(const ShapeCall *call, Error *error) {
    (void)error;
    Shape *items = ARENA_ARRAY(call->arena, Shape, 2);
    items[0] = shape_unranked(((const ZipMap *)call->attributes)->keys->tensor.type);
    items[0].kind = SARD_MAP;
    items[0].item = &items[1];
    items[1] = shape_unranked(SARD_FLOAT32);
    call->outputs[0] = (Shape){.kind = SARD_SEQUENCE, .rank = RANK_UNKNOWN, .item = items};
    return SARD_OK;
}

// The scores are copied once, and each map's values are a view of one row.
static Status zip_evaluate(const DynamicCall *call, Error *error) {
    const ZipMap *zip = call->attributes;
    const Tensor *table = &call->inputs[0]->tensor;
    int64_t columns = zip->keys->tensor.count;
    Shape shape = {0};
    shape_from_tensor(&shape, table);
    Dim rows;
    TRY(table_rows_of(&shape, dim_integer(columns), &rows, error));

    Datum *scores = datum_like(call->scratch, table, NULL);
    Datum **maps = ARENA_ARRAY(call->scratch, Datum *, (size_t)rows.number);
    Tensor view = tensor_dense(SARD_FLOAT32, 1, &columns, NULL);
    for (int64_t row = 0; row < rows.number; row++) {
        float *values = view.data = (float *)scores->tensor.data + row * columns;
        for (int64_t i = 0; i < columns; i++)
            values[i] = ((const float *)table->data)[row * columns + zip->order[i].place];
        Datum *items[] = {zip->keys, datum_borrow(call->scratch, &view, STORAGE_SHARED, scores)};
        maps[row] = datum_container(call->scratch, SARD_MAP, items, 2);
    }
    call->outputs[0] = datum_container(call->scratch, SARD_SEQUENCE, maps, (size_t)rows.number);
    return SARD_OK;
}

// ---- Reading maps ----

static Status require_map(const Shape *input, ElementType key_type, Error *error) {
    REQUIRE(input->kind == SARD_MAP && input->type == key_type &&
                input->item->kind == SARD_TENSOR &&
                type_in(input->item->type, TYPES_NUMBER | TYPE_BIT(SARD_STRING)),
            error, "its input is %s, expected a map from %s to numbers or strings",
            shape_type_text(input).text, element_name(key_type));
    return SARD_OK;
}

static Status open_map(const DynamicCall *call, Tensor *keys, Tensor *values, Error *error) {
    Datum *items[2];
    for (int i = 0; i < 2; i++)
        TRY(datum_place(call->scratch, call->inputs[0]->items[i], NULL, &items[i], error));
    *keys = items[0]->tensor;
    *values = items[1]->tensor;
    return SARD_OK;
}

// One row of zeros or empty strings.
static Datum *blank_row(const DynamicCall *call, ElementType type, int64_t columns) {
    Datum *row = datum_tensor(call->scratch, type, 2, (int64_t[]){1, columns});
    if (type != SARD_STRING) memset(row->tensor.data, 0, tensor_bytes(&row->tensor));
    return call->outputs[0] = row;
}

typedef struct {
    Integers int64_vocabulary;
    Texts string_vocabulary;
    Vocabulary vocabulary;
} DictVectorizer;

static const Field dict_fields[] = {
    {FIELD(DictVectorizer, int64_vocabulary)}, {FIELD(DictVectorizer, string_vocabulary)}, {0}};

static Status dict_prepare(Arena *arena, void *attributes, Error *error) {
    DictVectorizer *dict = attributes;
    TRY(CHOOSE_LIST("*_vocabulary", &dict->vocabulary.words, error,
                    integers_tensor(dict->int64_vocabulary),
                    texts_tensor(dict->string_vocabulary)));
    vocabulary_index(arena, &dict->vocabulary);
    return SARD_OK;
}

static Status dict_type(const ShapeCall *call, Error *error) {
    const DictVectorizer *dict = call->attributes;
    TRY(require_map(&call->inputs[0], dict->vocabulary.words.type, error));
    call->outputs[0].type = call->inputs[0].item->type;
    return SARD_OK;
}

static Status dict_shape(const ShapeCall *call, Error *error) {
    (void)error;
    const DictVectorizer *dict = call->attributes;
    SHAPE_SET(&call->outputs[0], dim_integer(1), dim_integer(dict->vocabulary.words.count));
    return SARD_OK;
}

static Status dict_evaluate(const DynamicCall *call, Error *error) {
    const Vocabulary *vocabulary = &((const DictVectorizer *)call->attributes)->vocabulary;
    Tensor keys, values;
    TRY(open_map(call, &keys, &values, error));
    Datum *row = blank_row(call, values.type, vocabulary->words.count);
    for (int64_t i = 0; i < keys.count; i++) {
        int64_t place = vocabulary_find(vocabulary, &keys, i);
        if (place >= 0) elements_move(&values, i, &row->tensor, place, 1);
    }
    if (values.type == SARD_STRING) datum_own_strings(row);
    return SARD_OK;
}

// CastMap becomes Sard's MapValues, which lays the values out in a row, and a Cast.
typedef enum { MAP_DENSE, MAP_SPARSE } MapForm;
typedef struct {
    int cast_to;
    MapForm map_form;
    int64_t max_map;
} CastMap;

static const char *const cast_names[] = {"TO_FLOAT", "TO_STRING", "TO_INT64", NULL};
static const char *const form_names[] = {"DENSE", "SPARSE", NULL};
static const Field cast_map_fields[] = {{CHOICE("cast_to", CastMap, cast_to, cast_names)},
                                        {CHOICE("map_form", CastMap, map_form, form_names)},
                                        {FIELD(CastMap, max_map)},
                                        {0}};

static Status cast_map_lower(const LowerCall *call, Error *error) {
    (void)error;
    static const ElementType types[] = {SARD_FLOAT32, SARD_STRING, SARD_INT64};
    const CastMap *cast = call->attributes;
    Value *row = emit_with(call->builder, VALUES(call->inputs[0]), "MapValues", cast);
    call->outputs[0] = emit(call->builder, VALUES(row), "Cast to=%d", types[cast->cast_to]);
    return call->builder->status;
}

static Status values_type(const ShapeCall *call, Error *error) {
    const CastMap *cast = call->attributes;
    REQUIRE(cast->map_form == MAP_DENSE || (cast->max_map > 0 && cast->max_map <= MAX_ELEMENTS),
            error, "max_map is %" PRId64 ", expected a positive size", cast->max_map);
    TRY(require_map(&call->inputs[0], SARD_INT64, error));
    call->outputs[0].type = call->inputs[0].item->type;
    return SARD_OK;
}

static Status values_shape(const ShapeCall *call, Error *error) {
    (void)error;
    const CastMap *cast = call->attributes;
    SHAPE_SET(&call->outputs[0], dim_integer(1),
              cast->map_form == MAP_SPARSE ? dim_integer(cast->max_map) : dim_unknown());
    return SARD_OK;
}

static Status values_evaluate(const DynamicCall *call, Error *error) {
    const CastMap *cast = call->attributes;
    bool sparse = cast->map_form == MAP_SPARSE;
    Tensor keys, values;
    TRY(open_map(call, &keys, &values, error));
    Datum *row = blank_row(call, values.type, sparse ? cast->max_map : keys.count);
    if (values.type == SARD_STRING)
        for (int64_t i = 0; i < row->tensor.count; i++)
            ((String *)row->tensor.data)[i] = (String){"0", 1};
    const Key *sorted = sort_keys(call->scratch, &keys);
    for (int64_t i = 0; i < keys.count; i++) {
        int64_t place = sparse ? sorted[i].integer : i;
        REQUIRE(place >= 0, error, "the map has the key %" PRId64 ", expected none below 0", place);
        if (place < row->tensor.count)
            elements_move(&values, sorted[i].place, &row->tensor, place, 1);
    }
    if (values.type == SARD_STRING) datum_own_strings(row);
    return SARD_OK;
}

const Operator map_operators[] = {
    {"ZipMap", DOMAIN_ML, .signature = "X:float -> own",
     ATTRIBUTES(ZipMap, zip_fields, .keys = NULL), .prepare = zip_prepare, .type = zip_type,
     .evaluate = zip_evaluate},
    {"DictVectorizer", DOMAIN_ML, .signature = "X:any -> own",
     ATTRIBUTES(DictVectorizer, dict_fields, .int64_vocabulary = {0}), .prepare = dict_prepare,
     .type = dict_type, .shape = dict_shape, .evaluate = dict_evaluate},
    {"CastMap", DOMAIN_ML, .signature = "X:any -> own",
     ATTRIBUTES(CastMap, cast_map_fields, .max_map = 1), .lower = cast_map_lower},
    {"MapValues", DOMAIN_SARD, .signature = "X:any -> own",
     ATTRIBUTES(CastMap, cast_map_fields, .max_map = 1), .type = values_type, .shape = values_shape,
     .evaluate = values_evaluate},
    {0},
};
