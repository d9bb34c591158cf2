// Declared types: from the file to sard.h's form, and between that and the graph's shapes.
#include "onnx/reader.h"

static int64_t read_dim(const ModelSource *source, const DimensionProto *proto, const char **name) {
    *name = "";
    if (message_has(&proto->message, DIMENSION_VALUE) && proto->dim_value >= 0)
        return proto->dim_value;
    for (size_t i = source->override_count; i-- > 0;)
        if (text_equal(source->overrides[i].name, proto->dim_param))
            return source->overrides[i].size;
    *name = proto->dim_param;
    return -1;
}

static void read_dims(const Reader *reader, const ShapeProto *proto, SardType *type) {
    size_t rank = proto->dim.count;
    int64_t *dims = ARENA_ARRAY(reader->arena, int64_t, rank);
    const char **names = ARENA_ARRAY(reader->arena, const char *, rank);
    for (size_t i = 0; i < rank; i++) {
        dims[i] = read_dim(reader->source, &proto->dim.items[i], &names[i]);
        names[i] = reader_keep(reader, names[i]);
    }
    type->rank = (int)rank;
    type->dims = dims;
    type->dim_names = names;
}

const SardType *type_read(const Reader *reader, const TypeProto *proto) {
    SardType *type = ARENA_NEW(reader->arena, SardType);
    type->rank = RANK_UNKNOWN;
    for (int kind = SARD_TENSOR; proto && kind <= SARD_OPTIONAL; kind++) {
        const KindProto *details = proto->kinds[kind];
        if (!details) continue;
        type->kind = (SardKind)kind;
        if (element_is_valid(details->elem_type)) type->element = (ElementType)details->elem_type;
        if (details->shape) read_dims(reader, details->shape, type);
        if (kind != SARD_TENSOR) type->item = type_read(reader, details->item);
        break;
    }
    return type;
}

Status type_to_shape(Arena *arena, const SardType *type, Shape *shape, Error *error) {
    *shape = (Shape){.kind = type->kind, .type = type->element, .rank = RANK_UNKNOWN};
    if (!type->element && (type->kind == SARD_TENSOR || type->kind == SARD_MAP))
        return error_set(error, SARD_UNSUPPORTED,
                         "its type is missing, sparse, opaque or newer than Sard; expected a "
                         "tensor, sequence, map or optional of a known element type");
    if (type->item) {
        Shape *item = ARENA_NEW(arena, Shape);
        shape->item = item;
        return type_to_shape(arena, type->item, item, error);
    }
    if (type->rank == RANK_UNKNOWN) return SARD_OK;
    TRY(rank_check(type->rank, error));
    int64_t least[MAX_RANK];
    shape->rank = type->rank;
    for (int i = 0; i < type->rank; i++) {
        least[i] = type->dims[i] < 0 ? 1 : type->dims[i];
        shape->dims[i] = type->dims[i] < 0 ? dim_unknown() : dim_integer(type->dims[i]);
    }
    return dims_check(least, type->rank, error);
}

const SardType *type_from_shape(Arena *arena, const Shape *shape) {
    size_t rank = (size_t)maximum(shape->rank, 0);
    int64_t *dims = ARENA_ARRAY(arena, int64_t, rank);
    const char **names = ARENA_ARRAY(arena, const char *, rank);
    for (size_t i = 0; i < rank; i++) {
        dims[i] = dim_is_integer(shape->dims[i]) ? shape->dims[i].number : -1;
        names[i] = "";
    }
    const SardType *item = shape->item ? type_from_shape(arena, shape->item) : NULL;
    SardType type = {shape->kind, shape->type, shape->rank, dims, names, item};
    return arena_copy(arena, &type, 1, sizeof type);
}

const char *type_name(Arena *arena, const SardType *type) {
    const char *element = type->element ? element_name(type->element) : "undefined";
    if (type->kind == SARD_TENSOR) return arena_format(arena, "tensor(%s)", element);
    const char *item = type_name(arena, type->item);
    if (type->kind == SARD_MAP) return arena_format(arena, "map(%s,%s)", element, item);
    return arena_format(arena, "%s(%s)", type->kind == SARD_SEQUENCE ? "seq" : "optional", item);
}
