// ONNX's messages as structs, under onnx.proto's names, with only the fields that Sard uses.
#pragma once

#include "onnx/wire.h"

typedef struct GraphProto GraphProto;
typedef struct TensorProto TensorProto;
typedef struct TypeProto TypeProto;

typedef REPEATED(const char *) Names;
typedef REPEATED(int64_t) Sizes;

// The field numbers that code names, since their presence matters or no slot holds them.
enum {
    DIMENSION_VALUE = 1,
    MODEL_VERSION = 5,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_INT64_DATA = 7,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
};

enum { LOCATION_EXTERNAL = 1 };

typedef struct {
    Message message;
    const char *key, *value;
} EntryProto;
typedef REPEATED(EntryProto) Entries;

struct TensorProto {
    Message message;
    const char *name;
    int64_t data_type, data_location;
    Sizes dims;
    String raw_data;
    REPEATED(String) string_data;
    Entries external_data;
    TensorProto *packed; // In an engine alone: a back end's form of it, named after its layout.
    Datum *datum;        // Once it has been read, since a function's tensors serve every call.
};

typedef struct {
    Message message;
    TensorProto *values, *indices;
    Sizes dims;
    Datum *datum;
} SparseTensorProto;

typedef struct {
    Message message;
    int64_t dim_value;
    const char *dim_param;
} DimensionProto;

typedef struct {
    Message message;
    REPEATED(DimensionProto) dim;
} ShapeProto;

// What the kinds of type have between them.
typedef struct {
    Message message;
    int64_t elem_type; // A tensor's elements or a map's keys.
    ShapeProto *shape;
    TypeProto *item;
} KindProto;

struct TypeProto {
    Message message;
    KindProto *kinds[SARD_OPTIONAL + 1]; // One is set, unless the type is sparse or opaque.
};

typedef struct {
    Message message;
    const char *name;
    TypeProto *type;
} ValueInfoProto;
typedef REPEATED(ValueInfoProto) ValueInfos;

typedef struct {
    Message message;
    const char *name, *ref_attr_name;
    int64_t type;
    float f;
    int64_t i;
    String s;
    TensorProto *t;
    SparseTensorProto *sparse_tensor;
    GraphProto *g;
    TypeProto *tp;
    REPEATED(float) floats;
    Sizes ints;
    REPEATED(String) strings;
} AttributeProto;
typedef REPEATED(AttributeProto) AttributeProtos;

typedef struct {
    Message message;
    const char *name, *op_type, *domain, *overload;
    Names input, output;
    AttributeProtos attribute;
    String doc_string;
} NodeProto;
typedef REPEATED(NodeProto) NodeProtos;

typedef struct {
    Message message;
    String key, contents;
} CacheEntryProto;

struct GraphProto {
    Message message;
    const char *name, *doc_string;
    NodeProtos node;
    REPEATED(TensorProto) initializer;
    REPEATED(SparseTensorProto) sparse_initializer;
    ValueInfos input, output;
    Entries metadata_props;
    REPEATED(CacheEntryProto) cache; // In an engine alone.
    const Names *outer_names;        // What it uses of outer scopes, once that has been worked out.
};

typedef struct {
    Message message;
    const char *domain;
    int64_t version;
} OpsetProto;
typedef REPEATED(OpsetProto) OpsetProtos;

typedef struct {
    Message message;
    const char *name, *domain, *overload;
    Names input, output;
    AttributeProtos attribute_proto;
    NodeProtos node;
    OpsetProtos opset_import;
} FunctionProto;

typedef struct {
    Message message;
    int64_t ir_version, model_version;
    const char *producer_name, *producer_version, *domain, *doc_string;
    GraphProto *graph;
    OpsetProtos opset_import;
    Entries metadata_props;
    REPEATED(FunctionProto) functions;
} ModelProto;

extern const Layout model_layout;

// How each kind of attribute (by AttributeKind, up to ATTRIBUTE_TYPE) is stored.
typedef struct {
    int type;  // ONNX's number for it.
    int field; // The field that holds the value.
} AttributeStorage;

extern const AttributeStorage attribute_storages[];

// The value of the entry with that key, or NULL.
const char *entries_find(const Entries *entries, const char *key);
