// Casts tensors and reads TensorProto files. The library knows every element type and encoding, so
// each job is handed to it as a model of one node.
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "tensor.h"

enum { IR_VERSION = 13, OPSET = 29 };

// The numbers of the fields in onnx.proto that are written here.
enum { MODEL_IR_VERSION = 1, MODEL_GRAPH = 7, MODEL_OPSET = 8, OPSET_VERSION = 2 };
enum { GRAPH_NODE = 1, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { ATTRIBUTE_NAME = 1, ATTRIBUTE_INTEGER = 3, ATTRIBUTE_TYPE = 20, TYPE_IS_INTEGER = 2 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TENSOR_ELEMENT = 1, TENSOR_NAME = 8 };

static void put_varint(FILE *message, uint64_t number) {
    for (; number >= 0x80; number >>= 7) fputc((int)(number & 0x7F) | 0x80, message);
    fputc((int)number, message);
}

static void put_integer(FILE *message, unsigned field, uint64_t number) {
    put_varint(message, field << 3);
    put_varint(message, number);
}

static void put_bytes(FILE *message, unsigned field, const char *bytes, size_t size) {
    put_varint(message, field << 3 | 2);
    put_varint(message, size);
    fwrite(bytes, 1, size, message);
}

static void put_text(FILE *message, unsigned field, const char *text) {
    put_bytes(message, field, text, strlen(text));
}

// Finishes and frees the inner message.
static void put_message(FILE *message, unsigned field, Text *inner) {
    text_finish(inner);
    put_bytes(message, field, inner->bytes, inner->length);
    free(inner->bytes);
}

static void put_port(FILE *graph, unsigned field, const char *name, SardElementType element) {
    Text port, type, tensor;
    put_text(text_start(&port), VALUE_NAME, name);
    if (element != SARD_UNDEFINED) {
        put_integer(text_start(&tensor), TENSOR_ELEMENT, element);
        put_message(text_start(&type), TYPE_TENSOR, &tensor);
        put_message(port.stream, VALUE_TYPE, &type);
    }
    put_message(graph, field, &port);
}

// y = Cast(x), or y = Identity(x) where there is no type to cast to.
static void put_node(FILE *graph, SardElementType cast_to) {
    Text node, attribute;
    put_text(text_start(&node), NODE_INPUT, "x");
    put_text(node.stream, NODE_OUTPUT, "y");
    put_text(node.stream, NODE_TYPE, cast_to ? "Cast" : "Identity");
    if (cast_to) {
        put_text(text_start(&attribute), ATTRIBUTE_NAME, "to");
        put_integer(attribute.stream, ATTRIBUTE_INTEGER, cast_to);
        put_integer(attribute.stream, ATTRIBUTE_TYPE, TYPE_IS_INTEGER);
        put_message(node.stream, NODE_ATTRIBUTE, &attribute);
    }
    put_message(graph, GRAPH_NODE, &node);
    put_port(graph, GRAPH_OUTPUT, "y", cast_to);
}

static SardStatus evaluate(Text *graph, SardValue *input, SardValue **output, SardError *error) {
    Text model, opset;
    put_integer(text_start(&model), MODEL_IR_VERSION, IR_VERSION);
    put_integer(text_start(&opset), OPSET_VERSION, OPSET);
    put_message(model.stream, MODEL_OPSET, &opset);
    put_message(model.stream, MODEL_GRAPH, graph);
    text_finish(&model);
    SardEngine *engine;
    *output = NULL;
    SardStatus status = sard_engine_load_bytes(model.bytes, model.length, NULL, &engine, error);
    if (!status) status = sard_run(engine, &input, output, NULL, error);
    sard_engine_free(engine);
    free(model.bytes);
    return status;
}

static SardElementType part_of(SardElementType complex) {
    return complex == SARD_COMPLEX64 ? SARD_FLOAT32 : SARD_FLOAT64;
}

// The same bytes, as another type whose last axis is added or removed.
static SardValue *regroup(SardValue *value, SardElementType type) {
    SardTensor tensor = tensor_of(value);
    int64_t dims[MOST_AXES + 1];
    for (int i = 0; i < tensor.rank; i++) dims[i] = tensor.dims[i];
    dims[tensor.rank] = 2;
    if (is_complex(type) && (tensor.rank == 0 || dims[tensor.rank - 1] != 2))
        fail("a complex number is written as a pair, [real, imaginary]");
    SardValue *result = tensor_new(type, tensor.rank + (is_complex(type) ? -1 : 1), dims);
    size_t size = element_count(&tensor) * sard_element_size(tensor.type);
    if (size) memcpy(tensor_of(result).data, tensor.data, size);
    sard_value_free(value);
    return result;
}

SardValue *tensor_cast(const SardValue *value, SardElementType type) {
    SardValue *input = tensor_clone(value), *output;
    SardElementType from = tensor_of(input).type, to = is_complex(type) ? part_of(type) : type;
    if (is_complex(from)) input = regroup(input, from = part_of(from));
    if (from == to) {
        output = input;
    } else {
        Text graph;
        put_port(text_start(&graph), GRAPH_INPUT, "x", from);
        put_node(graph.stream, to);
        REQUIRE(evaluate(&graph, input, &output, &error));
        sard_value_free(input);
    }
    return is_complex(type) ? regroup(output, type) : output;
}

SardValue *read_tensor_proto(const char *path) {
    SardString file = read_file(path);
    Text tensor, graph;
    fwrite(file.bytes, 1, file.length, text_start(&tensor));
    free((char *)file.bytes);
    put_text(tensor.stream, TENSOR_NAME, "x"); // A later field replaces an earlier one.
    put_message(text_start(&graph), GRAPH_INITIALIZER, &tensor);
    put_node(graph.stream, SARD_UNDEFINED);
    SardValue *value;
    SardError error;
    if (evaluate(&graph, NULL, &value, &error))
        fail("%s does not hold an ONNX TensorProto: %s", path, error.message);
    return value;
}
