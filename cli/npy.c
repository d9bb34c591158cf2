// numpy's .npy files: a Python dict of type, order and shape, followed by the elements.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"
#include "tensor.h"

static const char MAGIC[] = "\x93NUMPY";
enum { MAGIC_SIZE = 6, HEADER_ALIGNMENT = 64 };

// numpy's letter for each type. Its size tells apart those that share one.
static const char kinds[] = {
    [SARD_FLOAT16] = 'f',   [SARD_FLOAT32] = 'f',    [SARD_FLOAT64] = 'f', [SARD_INT8] = 'i',
    [SARD_INT16] = 'i',     [SARD_INT32] = 'i',      [SARD_INT64] = 'i',   [SARD_UINT8] = 'u',
    [SARD_UINT16] = 'u',    [SARD_UINT32] = 'u',     [SARD_UINT64] = 'u',  [SARD_BOOL] = 'b',
    [SARD_COMPLEX64] = 'c', [SARD_COMPLEX128] = 'c',
};

static char kind_of(SardElementType type) {
    return type < COUNT_OF(kinds) && kinds[type] ? kinds[type] : 'V';
}

static char host_order(void) { return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? '>' : '<'; }

// ---- Reading ----

typedef struct {
    const char *path;
    char order, kind;
    size_t item_size;
    bool is_column_major;
    Shape shape;
    char *data;
    size_t data_size;
} Array;

// Gives the text after the key's colon.
static const char *find_entry(const Array *array, const char *header, const char *key) {
    const char *entry = strstr(header, key);
    if (!entry || !(entry = strchr(entry, ':')))
        fail("%s is damaged: its header has no '%s'", array->path, key);
    return entry + 1 + strspn(entry + 1, " ");
}

static void parse_type(Array *array, const char *text) {
    if (*text != '\'' && *text != '"')
        fail("%s holds records with fields, expected plain numbers or strings", array->path);
    if (!(array->order = text[1]) || !(array->kind = text[2]) || strspn(text + 3, "0123456789") > 9)
        fail("%s is damaged: its header names no type", array->path);
    if (array->kind == 'O')
        fail("%s holds pickled Python objects; for strings, save array.astype(str)", array->path);
    array->item_size = (uint32_t)strtoul(text + 3, NULL, 10) * (size_t)(array->kind == 'U' ? 4 : 1);
}

static void parse_shape(Array *array, const char *text) {
    bool valid = *text++ == '(';
    while (valid && *(text += strspn(text, " ,L")) != ')') {
        char *end;
        long long size = strtoll(text, &end, 10);
        valid = end != text && size >= 0 && array->shape.rank < MOST_AXES;
        if (valid) array->shape.dims[array->shape.rank++] = size;
        text = end;
    }
    if (!valid) fail("%s is damaged: its header has no valid shape", array->path);
}

static Array parse_array(const char *path, SardString file) {
    const unsigned char *bytes = (const unsigned char *)file.bytes;
    if (file.length >= 2 && !memcmp(bytes, "PK", 2))
        fail("%s is a zip archive, such as .npz, expected one array from numpy.save", path);
    if (file.length < MAGIC_SIZE + 6 || memcmp(bytes, MAGIC, MAGIC_SIZE) != 0)
        fail("%s is not a .npy file (a TensorProto's name must end in .pb)", path);
    size_t start = MAGIC_SIZE + 2 + (bytes[MAGIC_SIZE] == 1 ? 2 : 4), length = 0;
    for (size_t i = start; i-- > MAGIC_SIZE + 2;) length = length << 8 | bytes[i];
    if (length > file.length - start) fail("%s is cut short, within its header", path);

    Array array = {.path = path,
                   .data = (char *)file.bytes + start + length,
                   .data_size = file.length - start - length};
    // It ends with a line break, which can make way for a NUL.
    char *header = array.data - length;
    if (!length) fail("%s is damaged: its header is empty", path);
    header[length - 1] = '\0';
    parse_type(&array, find_entry(&array, header, "descr"));
    parse_shape(&array, find_entry(&array, header, "shape"));
    array.is_column_major = *find_entry(&array, header, "fortran_order") == 'T';

    size_t needed = array.item_size ? array.item_size : 1;
    for (int i = 0; i < array.shape.rank; i++)
        if (__builtin_mul_overflow(needed, array.shape.dims[i], &needed))
            fail("%s is damaged: its shape is too large", path);
    if (needed > array.data_size)
        fail("%s is cut short: it has %zu bytes of elements, expected %zu", path, array.data_size,
             needed);
    return array;
}

static SardElementType element_type(const Array *array, SardElementType expected) {
    if (array->kind == 'U' || array->kind == 'S') return SARD_STRING;
    for (SardElementType type = 0; type < COUNT_OF(kinds); type++)
        if (kinds[type] == array->kind && sard_element_size(type) == array->item_size) return type;
    // ml_dtypes saves most of its types as raw bytes, and one as a float of one byte.
    if ((array->kind == 'V' || array->kind == 'f') && kind_of(expected) == 'V' &&
        expected != SARD_STRING && sard_element_size(expected) == array->item_size)
        return expected;
    fail("%s holds numpy's type '%c%zu', which ONNX does not have", array->path, array->kind,
         array->item_size);
}

static void reverse_bytes(char *bytes, size_t size, size_t unit) {
    for (char *word = bytes; word < bytes + size; word += unit)
        for (size_t i = 0; i < unit / 2; i++) {
            char byte = word[i];
            word[i] = word[unit - 1 - i];
            word[unit - 1 - i] = byte;
        }
}

// Where the file keeps the element that is at this index when the last axis is fastest.
static size_t stored_index(const Array *array, size_t index) {
    if (!array->is_column_major) return index;
    size_t stored = 0;
    for (int i = array->shape.rank - 1; i >= 0; i--) {
        size_t size = (size_t)array->shape.dims[i];
        stored = stored * size + index % size;
        index /= size;
    }
    return stored;
}

// numpy pads a string with zeros. UTF-8 is never longer than UTF-32, so it is written in place.
static SardString decode_string(const Array *array, char *item) {
    size_t length = array->item_size;
    if (array->kind == 'U') {
        length = 0;
        for (size_t i = 0; i < array->item_size; i += 4) {
            uint32_t character;
            memcpy(&character, item + i, 4);
            if (character > 0x10FFFF) fail("%s is damaged: a string is not Unicode", array->path);
            length += utf8_encode(character, item + length);
        }
    }
    while (length && !item[length - 1]) length--;
    return (SardString){item, length};
}

SardValue *npy_read(const char *path, SardElementType expected) {
    SardString file = read_file(path);
    Array array = parse_array(path, file);
    SardValue *value =
        tensor_new(element_type(&array, expected), array.shape.rank, array.shape.dims);
    SardTensor tensor = tensor_of(value);
    size_t count = element_count(&tensor), size = array.item_size;
    if (array.order == (host_order() == '<' ? '>' : '<') && array.kind != 'S')
        reverse_bytes(array.data, count * size,
                      array.kind == 'U' ? 4 : size / (array.kind == 'c' ? 2 : 1));
    for (size_t i = 0; i < count; i++) {
        char *item = array.data + stored_index(&array, i) * size;
        if (tensor.type == SARD_STRING) tensor_set_string(value, i, decode_string(&array, item));
        else memcpy((char *)tensor.data + i * size, item, size);
    }
    free((char *)file.bytes);
    return value;
}

// ---- Writing ----

static void write_header(FILE *file, const SardTensor *tensor, char kind, size_t size) {
    Text header;
    fprintf(text_start(&header), "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
            host_order(), kind, size);
    for (int i = 0; i < tensor->rank; i++) fprintf(header.stream, "%" PRId64 ",", tensor->dims[i]);
    fputs(")}", header.stream);
    text_finish(&header);
    size_t start = MAGIC_SIZE + 4;
    size_t length = ((start + header.length) / HEADER_ALIGNMENT + 1) * HEADER_ALIGNMENT - start;
    fprintf(file, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, (int)(length & 0xFF), (int)(length >> 8),
            (int)length - 1, header.bytes);
    free(header.bytes);
}

// Returns the number of characters. characters may be NULL.
static size_t to_utf32(SardString string, uint32_t *characters) {
    size_t count = 0;
    for (const char *next = string.bytes; string.length && next < string.bytes + string.length;
         count++) {
        uint32_t character = utf8_decode(&next, string.bytes + string.length);
        if (characters) characters[count] = character;
    }
    return count;
}

static void write_strings(FILE *file, const SardTensor *tensor) {
    const SardString *strings = tensor->data;
    size_t count = element_count(tensor), longest = 1;
    for (size_t i = 0; i < count; i++) {
        size_t length = to_utf32(strings[i], NULL);
        if (length > longest) longest = length;
    }
    write_header(file, tensor, 'U', longest);
    for (size_t i = 0; i < count; i++) {
        uint32_t *characters = allocate(longest, sizeof *characters);
        to_utf32(strings[i], characters);
        fwrite(characters, sizeof *characters, longest, file);
        free(characters);
    }
}

void npy_write(const char *path, const SardValue *value) {
    SardTensor tensor = tensor_of(value);
    FILE *file = create_file(path);
    if (tensor.type == SARD_STRING) {
        write_strings(file, &tensor);
    } else {
        size_t size = sard_element_size(tensor.type), count = element_count(&tensor);
        write_header(file, &tensor, kind_of(tensor.type), size);
        if (count) fwrite(tensor.data, size, count, file);
    }
    close_file(file, path);
}
