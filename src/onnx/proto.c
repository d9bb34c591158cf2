#include "onnx/proto.h"

#include "ops/attribute.h"

#define ONE(kind, Struct, member) {SLOT_##kind, false, offsetof(Struct, member), NULL}
#define MANY(kind, Struct, member) {SLOT_##kind, true, offsetof(Struct, member), NULL}
#define CHILD(layout, Struct, member) {SLOT_MESSAGE, false, offsetof(Struct, member), &(layout)}
#define CHILDREN(layout, Struct, member) {SLOT_MESSAGE, true, offsetof(Struct, member), &(layout)}
#define LAYOUT(Struct, ...) \
    {sizeof(Struct), (const Slot[]){__VA_ARGS__}, COUNT_OF(((const Slot[]){__VA_ARGS__}))}

static const Layout graph_layout, tensor_layout, type_layout;

// clang-format off
static const Layout entry_layout = LAYOUT(EntryProto,
    [1] = ONE(TEXT, EntryProto, key),
    [2] = ONE(TEXT, EntryProto, value));

static const Layout tensor_layout = LAYOUT(TensorProto,
    [1] = MANY(INTEGER, TensorProto, dims),
    [2] = ONE(INTEGER, TensorProto, data_type),
    [6] = MANY(BYTES, TensorProto, string_data),
    [8] = ONE(TEXT, TensorProto, name),
    [9] = ONE(BYTES, TensorProto, raw_data),
    [13] = CHILDREN(entry_layout, TensorProto, external_data),
    [14] = ONE(INTEGER, TensorProto, data_location),
    [31] = CHILD(tensor_layout, TensorProto, packed));

static const Layout sparse_layout = LAYOUT(SparseTensorProto,
    [1] = CHILD(tensor_layout, SparseTensorProto, values),
    [2] = CHILD(tensor_layout, SparseTensorProto, indices),
    [3] = MANY(INTEGER, SparseTensorProto, dims));

static const Layout dimension_layout = LAYOUT(DimensionProto,
    [DIMENSION_VALUE] = ONE(INTEGER, DimensionProto, dim_value),
    [2] = ONE(TEXT, DimensionProto, dim_param));

static const Layout shape_layout = LAYOUT(ShapeProto,
    [1] = CHILDREN(dimension_layout, ShapeProto, dim));

static const Layout tensor_type_layout = LAYOUT(KindProto,
    [1] = ONE(INTEGER, KindProto, elem_type),
    [2] = CHILD(shape_layout, KindProto, shape));

static const Layout map_type_layout = LAYOUT(KindProto,
    [1] = ONE(INTEGER, KindProto, elem_type),
    [2] = CHILD(type_layout, KindProto, item));

static const Layout holder_type_layout = LAYOUT(KindProto,
    [1] = CHILD(type_layout, KindProto, item));

static const Layout type_layout = LAYOUT(TypeProto,
    [1] = CHILD(tensor_type_layout, TypeProto, kinds[SARD_TENSOR]),
    [4] = CHILD(holder_type_layout, TypeProto, kinds[SARD_SEQUENCE]),
    [5] = CHILD(map_type_layout, TypeProto, kinds[SARD_MAP]),
    [9] = CHILD(holder_type_layout, TypeProto, kinds[SARD_OPTIONAL]));

static const Layout value_layout = LAYOUT(ValueInfoProto,
    [1] = ONE(TEXT, ValueInfoProto, name),
    [2] = CHILD(type_layout, ValueInfoProto, type));

static const Layout attribute_layout = LAYOUT(AttributeProto,
    [1] = ONE(TEXT, AttributeProto, name),
    [2] = ONE(FLOAT, AttributeProto, f),
    [3] = ONE(INTEGER, AttributeProto, i),
    [4] = ONE(BYTES, AttributeProto, s),
    [5] = CHILD(tensor_layout, AttributeProto, t),
    [6] = CHILD(graph_layout, AttributeProto, g),
    [7] = MANY(FLOAT, AttributeProto, floats),
    [8] = MANY(INTEGER, AttributeProto, ints),
    [9] = MANY(BYTES, AttributeProto, strings),
    [14] = CHILD(type_layout, AttributeProto, tp),
    [20] = ONE(INTEGER, AttributeProto, type),
    [21] = ONE(TEXT, AttributeProto, ref_attr_name),
    [22] = CHILD(sparse_layout, AttributeProto, sparse_tensor));

const AttributeStorage attribute_storages[] = {
    [ATTRIBUTE_NUMBER] = {1, 2},  [ATTRIBUTE_INTEGER] = {2, 3},  [ATTRIBUTE_TEXT] = {3, 4},
    [ATTRIBUTE_TENSOR] = {4, 5},  [ATTRIBUTE_GRAPH] = {5, 6},    [ATTRIBUTE_TYPE] = {13, 14},
    [ATTRIBUTE_NUMBERS] = {6, 7}, [ATTRIBUTE_INTEGERS] = {7, 8}, [ATTRIBUTE_TEXTS] = {8, 9},
};

static const Layout node_layout = LAYOUT(NodeProto,
    [1] = MANY(TEXT, NodeProto, input),
    [2] = MANY(TEXT, NodeProto, output),
    [3] = ONE(TEXT, NodeProto, name),
    [4] = ONE(TEXT, NodeProto, op_type),
    [5] = CHILDREN(attribute_layout, NodeProto, attribute),
    [6] = ONE(BYTES, NodeProto, doc_string),
    [7] = ONE(TEXT, NodeProto, domain),
    [8] = ONE(TEXT, NodeProto, overload));

static const Layout cache_entry_layout = LAYOUT(CacheEntryProto,
    [1] = ONE(BYTES, CacheEntryProto, key),
    [2] = ONE(BYTES, CacheEntryProto, contents));

static const Layout graph_layout = LAYOUT(GraphProto,
    [1] = CHILDREN(node_layout, GraphProto, node),
    [2] = ONE(TEXT, GraphProto, name),
    [5] = CHILDREN(tensor_layout, GraphProto, initializer),
    [10] = ONE(TEXT, GraphProto, doc_string),
    [11] = CHILDREN(value_layout, GraphProto, input),
    [12] = CHILDREN(value_layout, GraphProto, output),
    [15] = CHILDREN(sparse_layout, GraphProto, sparse_initializer),
    [16] = CHILDREN(entry_layout, GraphProto, metadata_props),
    [31] = CHILDREN(cache_entry_layout, GraphProto, cache));

static const Layout opset_layout = LAYOUT(OpsetProto,
    [1] = ONE(TEXT, OpsetProto, domain),
    [2] = ONE(INTEGER, OpsetProto, version));

static const Layout function_layout = LAYOUT(FunctionProto,
    [1] = ONE(TEXT, FunctionProto, name),
    [4] = MANY(TEXT, FunctionProto, input),
    [5] = MANY(TEXT, FunctionProto, output),
    [7] = CHILDREN(node_layout, FunctionProto, node),
    [9] = CHILDREN(opset_layout, FunctionProto, opset_import),
    [10] = ONE(TEXT, FunctionProto, domain),
    [11] = CHILDREN(attribute_layout, FunctionProto, attribute_proto),
    [13] = ONE(TEXT, FunctionProto, overload));

const Layout model_layout = LAYOUT(ModelProto,
    [1] = ONE(INTEGER, ModelProto, ir_version),
    [2] = ONE(TEXT, ModelProto, producer_name),
    [3] = ONE(TEXT, ModelProto, producer_version),
    [4] = ONE(TEXT, ModelProto, domain),
    [MODEL_VERSION] = ONE(INTEGER, ModelProto, model_version),
    [6] = ONE(TEXT, ModelProto, doc_string),
    [7] = CHILD(graph_layout, ModelProto, graph),
    [8] = CHILDREN(opset_layout, ModelProto, opset_import),
    [14] = CHILDREN(entry_layout, ModelProto, metadata_props),
    [25] = CHILDREN(function_layout, ModelProto, functions));
// clang-format on

const char *entries_find(const Entries *entries, const char *key) {
    for (size_t i = 0; i < entries->count; i++)
        if (text_equal(entries->items[i].key, key)) return entries->items[i].value;
    return NULL;
}
