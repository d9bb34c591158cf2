// Reading a tensor in each of the ways that ONNX can store one.
#include "onnx/reader.h"

#include <inttypes.h>

// A sparse tensor takes the room of a dense one, however small it is in the file.
#define MAX_SPARSE_BYTES ((int64_t)1 << 32)

// Types narrower than a byte form a stream of bits, lowest first.
static void unpack_bits(const uint8_t *stream, const Tensor *tensor) {
    size_t bits = element_infos[tensor->type].bits;
    uint8_t *target = tensor->data;
    for (size_t i = 0; i < (size_t)tensor->count; i++) {
        size_t byte = i * bits / 8, shift = i * bits % 8;
        unsigned window = stream[byte] | (shift + bits > 8 ? (unsigned)stream[byte + 1] << 8 : 0);
        target[i] = (uint8_t)(window >> shift & ((1u << bits) - 1));
    }
}

// `file` is the mapping that the bytes lie in, if there is one.
static Datum *from_raw(Reader *reader, Tensor tensor, const char *bytes, Datum *file) {
    size_t size = stored_size(tensor.type, tensor.count);
    bool is_narrow = element_infos[tensor.type].bits < 8;
    if (!is_narrow && tensor.type != SARD_BOOL && size > SMALL_TENSOR) {
        tensor.data = (void *)bytes;
        bool stays = file && file == reader->weights;
        return datum_borrow(reader->scratch, &tensor, stays ? STORAGE_SHARED : STORAGE_TRANSIENT,
                            file);
    }
    Datum *datum = datum_like(reader->scratch, &tensor, NULL);
    uint8_t *target = datum->tensor.data;
    if (is_narrow) unpack_bits((const uint8_t *)bytes, &datum->tensor);
    else if (tensor.type == SARD_BOOL)
        for (size_t i = 0; i < size; i++) target[i] = bytes[i] != 0;
    else if (size) memcpy(target, bytes, size);
    if (file && file->on_discard) file->on_discard((void *)bytes, size);
    return datum;
}

// Where a type's numbers are when they are not raw.
typedef struct {
    int field;
    WireType type;
    size_t size;    // What each number gives, in bytes.
    size_t count;   // How many the tensor needs.
    bool is_packed; // Each holds several elements.
} Listing;

static Listing listing_of(const Tensor *tensor) {
    size_t count = (size_t)tensor->count, size = element_size(tensor->type);
    switch (tensor->type) {
    case SARD_FLOAT32:
    case SARD_COMPLEX64:
        return (Listing){TENSOR_FLOAT_DATA, WIRE_FIXED32, 4, count * size / 4, false};
    case SARD_FLOAT64:
    case SARD_COMPLEX128:
        return (Listing){TENSOR_DOUBLE_DATA, WIRE_FIXED64, 8, count * size / 8, false};
    case SARD_INT64: return (Listing){TENSOR_INT64_DATA, WIRE_VARINT, size, count, false};
    case SARD_UINT32:
    case SARD_UINT64: return (Listing){TENSOR_UINT64_DATA, WIRE_VARINT, size, count, false};
    default:
        if (element_infos[tensor->type].bits > 4)
            return (Listing){TENSOR_INT32_DATA, WIRE_VARINT, size, count, false};
        return (Listing){TENSOR_INT32_DATA, WIRE_VARINT, 1,
                         stored_size(tensor->type, tensor->count), true};
    }
}

static bool take_listed(String *rest, const Listing *listing, String *numbers) {
    for (WireField field; wire_take_field(rest, &field);) {
        *numbers = field.bytes;
        if (field.number == (uint64_t)listing->field &&
            (field.type == WIRE_LENGTH || field.type == listing->type))
            return true;
    }
    return false;
}

// Stores as many numbers as the tensor needs, unless `target` is NULL. Returns how many there are.
static size_t copy_listed(String rest, const Listing *listing, ElementType type, char *target) {
    size_t count = 0, width = element_infos[type].bits;
    for (String numbers; take_listed(&rest, listing, &numbers);)
        for (uint64_t bits; wire_take_number(&numbers, listing->type, &bits); count++) {
            if (!target || count >= listing->count) continue;
            if (type == SARD_BOOL) bits = bits != 0;
            if (width < 8 && !listing->is_packed) bits &= (1u << width) - 1;
            memcpy(target + count * listing->size, &bits, listing->size);
        }
    return count;
}

static Status read_listed(Reader *reader, const TensorProto *proto, const Tensor *tensor,
                          Datum **datum) {
    Listing listing = listing_of(tensor);
    String encoded = proto->message.encoded, rest = encoded, first, second;
    if (listing.type != WIRE_VARINT && take_listed(&rest, &listing, &first) &&
        first.length == tensor_bytes(tensor) && !take_listed(&rest, &listing, &second)) {
        *datum = from_raw(reader, *tensor, first.bytes, reader->file); // Packed floats are raw.
        return SARD_OK;
    }
    // A number takes a byte at least, so a false shape cannot make this allocate much.
    char *target = NULL;
    if (listing.count <= encoded.length) {
        *datum = datum_like(reader->scratch, tensor, NULL);
        target = listing.is_packed ? arena_allocate(reader->scratch, listing.count, 1)
                                   : (*datum)->tensor.data;
    }
    size_t count = copy_listed(encoded, &listing, tensor->type, target);
    REQUIRE(target && count == listing.count, reader->error,
            "it holds %zu numbers, expected %zu for %s", count, listing.count,
            tensor_text(tensor).text);
    if (listing.is_packed) unpack_bits((const uint8_t *)target, &(*datum)->tensor);
    return SARD_OK;
}

static Status read_strings(Reader *reader, const TensorProto *proto, Tensor tensor, Datum **datum) {
    REQUIRE(proto->string_data.count == (uint64_t)tensor.count, reader->error,
            "it holds %zu strings, expected %" PRId64 " for %s", proto->string_data.count,
            tensor.count, tensor_text(&tensor).text);
    tensor.data = proto->string_data.items;
    *datum = datum_copy(reader->scratch, &tensor);
    return SARD_OK;
}

Status tensor_describe(int64_t type, const Sizes *dims, Tensor *tensor, Error *error) {
    if (!element_is_valid(type))
        return error_set(error, type > 0 ? SARD_UNSUPPORTED : SARD_INVALID_MODEL,
                         "its element type is number %" PRId64 ", expected 1 to %d", type,
                         ELEMENT_TYPE_COUNT - 1);
    TRY(dims_check(dims->items, (int64_t)dims->count, error));
    *tensor = tensor_dense((ElementType)type, (int)dims->count, dims->items, NULL);
    return SARD_OK;
}

static Status read_dense(Reader *reader, const TensorProto *proto, Datum **datum) {
    Tensor tensor;
    TRY(tensor_describe(proto->data_type, &proto->dims, &tensor, reader->error));
    if (tensor.type == SARD_STRING) return read_strings(reader, proto, tensor, datum);

    size_t size = stored_size(tensor.type, tensor.count);
    const char *bytes = proto->raw_data.bytes;
    Datum *file = reader->file;
    if (proto->data_location == LOCATION_EXTERNAL)
        TRY(external_read(reader, proto, size, &bytes, &file));
    else if (proto->raw_data.length == 0) return read_listed(reader, proto, &tensor, datum);
    else
        REQUIRE(proto->raw_data.length == size, reader->error,
                "it holds %zu bytes, expected %zu for %s", proto->raw_data.length, size,
                tensor_text(&tensor).text);
    *datum = from_raw(reader, tensor, bytes, file);
    return SARD_OK;
}

Status tensor_read(Reader *reader, TensorProto *proto, Datum **datum) {
    if (!proto->datum) TRY(read_dense(reader, proto, &proto->datum));
    *datum = proto->datum;
    return SARD_OK;
}

// The caller's value in place of an initializer of that type and those dimensions.
static Status read_substitute(Reader *reader, const Datum *given, int64_t type, const Sizes *dims,
                              Datum **datum) {
    Tensor tensor;
    TRY(tensor_describe(type, dims, &tensor, reader->error));
    if (given->tensor.type != tensor.type || !tensor_same_dims(&given->tensor, &tensor))
        return error_set(reader->error, SARD_INVALID_ARGUMENT,
                         "the value given for it is %s, expected %s", datum_text(given).text,
                         tensor_text(&tensor).text);
    tensor.data = given->tensor.data;
    bool is_small = tensor.type == SARD_STRING || tensor_bytes(&tensor) <= SMALL_TENSOR;
    *datum = is_small ? datum_copy(reader->scratch, &tensor)
                      : datum_borrow(reader->scratch, &tensor, STORAGE_TRANSIENT, NULL);
    return SARD_OK;
}

Status initializer_read(Reader *reader, TensorProto *proto, Datum **datum) {
    const Datum *given = map_get_text(&reader->substitutes, proto->name);
    if (given && !proto->datum)
        TRY(read_substitute(reader, given, proto->data_type, &proto->dims, &proto->datum));
    return tensor_read(reader, proto, datum);
}

// The indices are positions in the flattened tensor, or else a row of coordinates for each value.
static Status scatter(Datum *values, Datum *indices, const Tensor *dense, Error *error) {
    const char *source = datum_data(values);
    const void *numbers = datum_data(indices);
    const Tensor *index = &indices->tensor;
    bool is_flat = index->rank == 1;
    int width = is_flat ? 1 : dense->rank;
    REQUIRE(type_in(index->type, TYPES_INTEGER) && index->count == values->tensor.count * width,
            error, "its indices are %s, which does not suit %" PRId64 " values in %s",
            tensor_text(index).text, values->tensor.count, tensor_text(dense).text);
    size_t size = element_size(dense->type), next = 0;
    for (size_t i = 0; i < (size_t)values->tensor.count; i++) {
        int64_t position = 0;
        for (int axis = 0; axis < width; axis++) {
            int64_t at = element_integer(index->type, numbers, next++);
            int64_t limit = is_flat ? dense->count : dense->dims[axis];
            REQUIRE(at >= 0 && at < limit, error,
                    "it has the index %" PRId64 ", expected 0 to %" PRId64, at, limit - 1);
            position = position * limit + at;
        }
        memcpy((char *)dense->data + (size_t)position * size, source + i * size, size);
    }
    return SARD_OK;
}

static Status read_sparse(Reader *reader, const SparseTensorProto *proto, Datum **datum) {
    REQUIRE(proto->values, reader->error, "it is sparse, and has no tensor of values");
    Datum *values, *indices;
    Tensor tensor;
    TRY(tensor_read(reader, proto->values, &values));
    TRY(tensor_describe(values->tensor.type, &proto->dims, &tensor, reader->error));
    if ((int64_t)tensor_bytes(&tensor) > MAX_SPARSE_BYTES)
        return error_set(reader->error, SARD_UNSUPPORTED,
                         "it is a sparse %s, and Sard's limit for one is %" PRId64
                         " GiB when made dense",
                         tensor_text(&tensor).text, MAX_SPARSE_BYTES >> 30);
    *datum = datum_like(reader->scratch, &tensor, NULL);
    if (tensor.type != SARD_STRING) memset((*datum)->tensor.data, 0, tensor_bytes(&tensor));
    if (values->tensor.count == 0) return SARD_OK;

    REQUIRE(proto->indices, reader->error, "it is sparse, and has no tensor of indices");
    TRY(tensor_read(reader, proto->indices, &indices));
    TRY(scatter(values, indices, &(*datum)->tensor, reader->error));
    if (tensor.type == SARD_STRING) datum_own_strings(*datum);
    return SARD_OK;
}

Status sparse_tensor_read(Reader *reader, SparseTensorProto *proto, Datum **datum) {
    if (!proto->datum) TRY(read_sparse(reader, proto, &proto->datum));
    *datum = proto->datum;
    return SARD_OK;
}

Status sparse_initializer_read(Reader *reader, SparseTensorProto *proto, Datum **datum) {
    const TensorProto *values = proto->values;
    const Datum *given = values ? map_get_text(&reader->substitutes, values->name) : NULL;
    if (given && !proto->datum)
        TRY(read_substitute(reader, given, values->data_type, &proto->dims, &proto->datum));
    return sparse_tensor_read(reader, proto, datum);
}
