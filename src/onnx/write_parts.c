// Writing tensors, types, attributes and the model's description.
#include "onnx/reader.h"
#include "onnx/writer.h"

static String pack_bits(Arena *arena, const Tensor *tensor) {
    size_t bits = element_infos[tensor->type].bits, size = stored_size(tensor->type, tensor->count);
    uint8_t *stream = arena_allocate(arena, size + 1, 1);
    const uint8_t *source = tensor->data;
    for (size_t i = 0; i < (size_t)tensor->count; i++) {
        unsigned window = (source[i] & ((1u << bits) - 1)) << (i * bits % 8);
        stream[i * bits / 8] |= (uint8_t)window;
        stream[i * bits / 8 + 1] |= (uint8_t)(window >> 8);
    }
    return (String){(const char *)stream, size};
}

TensorProto *write_tensor(Writer *writer, const char *name, const Tensor *tensor) {
    size_t rank = (size_t)tensor->rank;
    TensorProto *proto =
        WRITER_KEEP(writer, TensorProto, .name = name, .data_type = tensor->type,
                    .dims = {arena_copy(writer->arena, tensor->dims, rank, sizeof(int64_t)), rank});
    if (!tensor->data) return proto;
    if (tensor->type == SARD_STRING) {
        proto->string_data.items = tensor->data;
        proto->string_data.count = (size_t)tensor->count;
    } else if (element_infos[tensor->type].bits < 8) {
        proto->raw_data = pack_bits(writer->arena, tensor);
    } else {
        proto->raw_data = (String){tensor->data, tensor_bytes(tensor)};
    }
    return proto;
}

static ShapeProto *write_dims(Writer *writer, const SardType *type) {
    DimensionProto *dims = ARENA_ARRAY(writer->arena, DimensionProto, (size_t)type->rank);
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] >= 0)
            dims[i] =
                (DimensionProto){{.present = FIELD_BIT(DIMENSION_VALUE)}, type->dims[i], NULL};
        else if (*type->dim_names[i]) dims[i].dim_param = type->dim_names[i];
    }
    return WRITER_KEEP(writer, ShapeProto, .dim = {dims, (size_t)type->rank});
}

TypeProto *write_type(Writer *writer, const SardType *type) {
    KindProto *details = WRITER_KEEP(writer, KindProto, .elem_type = type->element);
    if (type->item) details->item = write_type(writer, type->item);
    else if (type->rank != RANK_UNKNOWN) details->shape = write_dims(writer, type);
    TypeProto *proto = ARENA_NEW(writer->arena, TypeProto);
    proto->kinds[type->kind] = details;
    return proto;
}

AttributeProto write_attribute(Writer *writer, const Attribute *attribute) {
    const AttributeStorage *storage = &attribute_storages[attribute->kind];
    AttributeProto proto = {.message.present = FIELD_BIT(storage->field),
                            .name = attribute->name,
                            .type = storage->type};
    switch (attribute->kind) {
    case ATTRIBUTE_INTEGER: proto.i = attribute->integer; break;
    case ATTRIBUTE_NUMBER: proto.f = attribute->number; break;
    case ATTRIBUTE_TEXT: proto.s = attribute->text; break;
    case ATTRIBUTE_INTEGERS:
        proto.ints = (Sizes){(int64_t *)attribute->integers.items, attribute->integers.count};
        break;
    case ATTRIBUTE_NUMBERS:
        proto.floats.items = (float *)attribute->numbers.items;
        proto.floats.count = attribute->numbers.count;
        break;
    case ATTRIBUTE_TEXTS:
        proto.strings.items = (String *)attribute->texts.items;
        proto.strings.count = attribute->texts.count;
        break;
    case ATTRIBUTE_TENSOR: proto.t = write_tensor(writer, NULL, &attribute->tensor->tensor); break;
    case ATTRIBUTE_TYPE:
        proto.tp = write_type(writer, type_from_shape(writer->arena, attribute->type));
        break;
    default: break;
    }
    return proto;
}

static ValueInfos write_ports(Writer *writer, const SardPort *ports, size_t count,
                              bool with_defaults) {
    ValueInfos list = {ARENA_ARRAY(writer->arena, ValueInfoProto, count), 0};
    for (size_t i = 0; i < count; i++)
        if (with_defaults || !ports[i].has_default)
            list.items[list.count++] =
                (ValueInfoProto){.name = ports[i].name, .type = write_type(writer, ports[i].type)};
    return list;
}

Entries write_properties(Writer *writer, const SardProperty *properties, size_t count) {
    Entries entries = {ARENA_ARRAY(writer->arena, EntryProto, count), count};
    for (size_t i = 0; i < count; i++)
        entries.items[i] = (EntryProto){.key = properties[i].key, .value = properties[i].value};
    return entries;
}

void write_description(Writer *writer, bool with_defaults) {
    const SardModelInfo *info = &writer->model->info;
    bool has_version = info->model_version != INT64_MAX;
    writer->proto = (ModelProto){
        .message.present = has_version ? FIELD_BIT(MODEL_VERSION) : 0,
        .model_version = has_version ? info->model_version : 0,
        .producer_name = info->producer_name,
        .producer_version = info->producer_version,
        .domain = info->domain,
        .doc_string = info->description,
        .metadata_props = write_properties(writer, info->metadata, info->metadata_count),
        .graph = WRITER_KEEP(
            writer, GraphProto, .name = info->graph_name, .doc_string = info->graph_description,
            .input = write_ports(writer, info->inputs, info->input_count, with_defaults),
            .output = write_ports(writer, info->outputs, info->output_count, true)),
    };
}

size_t pieces_pad(Arena *arena, Pieces *pieces, size_t size, size_t alignment) {
    size_t length = (size_t)round_up((int64_t)size, (int64_t)alignment) - size;
    if (length) LIST_PUSH(arena, pieces, (String){arena_allocate(arena, length, 1), length});
    return size + length;
}

// Returns the new size of the weights.
static size_t move_bytes(Writer *writer, TensorProto *tensor, const char *location, Pieces *weights,
                         size_t size) {
    if (!tensor || tensor->raw_data.length <= SMALL_TENSOR) return size;
    Arena *arena = writer->arena;
    size_t offset = pieces_pad(arena, weights, size, CACHE_LINE), length = tensor->raw_data.length;
    LIST_PUSH(arena, weights, tensor->raw_data);
    SardProperty entries[] = {{"location", location},
                              {"offset", arena_format(arena, "%zu", offset)},
                              {"length", arena_format(arena, "%zu", length)}};
    tensor->external_data = write_properties(writer, entries, COUNT_OF(entries));
    tensor->data_location = LOCATION_EXTERNAL;
    tensor->raw_data = (String){0};
    return offset + length;
}

void write_weights_apart(Writer *writer, const char *location, Pieces *weights) {
    size_t size = 0;
    for (size_t i = 0; i < writer->initializers.count; i++) {
        size = move_bytes(writer, &writer->initializers.items[i], location, weights, size);
        size = move_bytes(writer, writer->initializers.items[i].packed, location, weights, size);
    }
}

int64_t write_opset(Writer *writer, const char *domain, int64_t least) {
    for (size_t i = 0; i < writer->opsets.count; i++) {
        OpsetProto *opset = &writer->opsets.items[i];
        if (text_equal(opset->domain, domain))
            return opset->version = maximum(opset->version, least);
    }
    LIST_PUSH(writer->arena, &writer->opsets,
              (OpsetProto){.domain = domain, .version = maximum(least, 1)});
    return maximum(least, 1);
}

Pieces write_encoded(Writer *writer) {
    // The oldest version of the format that has all the element types of the opset.
    int64_t opset = write_opset(writer, "", OLDEST_WRITTEN_OPSET);
    writer->proto.ir_version = 10 + (opset >= 23) + (opset >= 24) + (opset >= 25) + (opset >= 28);
    writer->proto.opset_import = (OpsetProtos){writer->opsets.items, writer->opsets.count};
    Pieces pieces = {0};
    wire_encode(writer->arena, &model_layout, &writer->proto, &pieces);
    return pieces;
}
