// Recognising the files that people end up with in place of a model or its weights.
#include "onnx/reader.h"

#define DOWNLOAD_AGAIN "download the file again, by the link to its raw contents"
#define PICKLE "it is a Python pickle; convert the model in it to ONNX"
#define TENSORRT "it is a TensorRT engine; load the .onnx file that it was built from"
#define MAGIC(offset, text) (offset), {(text), sizeof(text) - 1}

static const struct {
    size_t offset;
    String magic;
    const char *explanation;
} binary_formats[] = {
    {MAGIC(0, "PK\3\4"), "it is a zip archive, as PyTorch checkpoints and Keras models are; unpack "
                         "it if it holds an .onnx file, or else export the model to ONNX "
                         "(torch.onnx.export, tf2onnx)"},
    {MAGIC(0, "\x1F\x8B"), "it is compressed with gzip; unpack it with gunzip or tar"},
    {MAGIC(0, "BZh"), "it is compressed with bzip2; unpack it with bunzip2 or tar"},
    {MAGIC(0, "\3757zXZ"), "it is compressed with xz; unpack it with unxz or tar"},
    {MAGIC(0, "\x28\xB5\x2F\xFD"), "it is compressed with zstd; unpack it with unzstd or tar"},
    {MAGIC(0, "7z\xBC\xAF"), "it is a 7-Zip archive; unpack it and load the .onnx file inside"},
    {MAGIC(257, "ustar"), "it is a tar archive; unpack it and load the .onnx file inside"},
    {MAGIC(0, "GGUF"), "it is a GGUF file, for llama.cpp; get an ONNX export of the same model"},
    {MAGIC(4, "TFL3"), "it is a TensorFlow Lite model; convert it with tf2onnx --tflite"},
    {MAGIC(4, "ORTM"), "it is in ONNX Runtime's own .ort format; load the .onnx file that it was "
                       "converted from"},
    {MAGIC(8, "{\""), "it is a safetensors file, which holds weights but no graph; export the "
                      "model to ONNX (optimum-cli export onnx, torch.onnx.export)"},
    {MAGIC(0, "\x89HDF"), "it is an HDF5 file, as older Keras models are; convert it with tf2onnx"},
    {MAGIC(0, "\x93NUMPY"), "it is a NumPy array; give it as an input, not as the model"},
    {MAGIC(0, "\x80\2"), "it is a Python pickle, as older PyTorch checkpoints are; load it in "
                         "PyTorch and save it with torch.onnx.export"},
    {MAGIC(0, "\x80\3"), PICKLE},
    {MAGIC(0, "\x80\4"), PICKLE},
    {MAGIC(0, "\x80\5"), PICKLE},
    {MAGIC(0, "ftrt"), TENSORRT},
    {MAGIC(0, "ptrt"), TENSORRT},
    {MAGIC(0, "\xFF\xFE"), "it is UTF-16 text, which is what PowerShell's > makes of a download; "
                           "download it again with curl -o or -OutFile"},
};

enum { BYTES_SAMPLED = 256, BYTES_QUOTED = 60 };

// The start of a text file, past a byte-order mark and blank space. NULL for any other file.
static const char *start_of_text(Arena *arena, String bytes) {
    size_t length = bytes.length < BYTES_SAMPLED ? bytes.length : BYTES_SAMPLED;
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)bytes.bytes[i];
        if (byte < ' ' && byte != '\t' && byte != '\r' && byte != '\n') return NULL;
    }
    const char *text = arena_text(arena, bytes.bytes, length);
    if (text_starts_with(text, "\xEF\xBB\xBF")) text += 3;
    text += strspn(text, " \t\r\n");
    return (uint8_t)*text < 0x7F ? text : NULL;
}

static const char *explain_text(Arena *arena, const char *text) {
    if (!*text) return "it is empty; download or export it again";
    if (text_starts_with(text, "version https://git-lfs"))
        return "it is a Git LFS pointer, which stands in for the real file; fetch that with "
               "'git lfs pull'";
    if (text_starts_with(text + strspn(text, "< \t\r\n"), "ir_version:"))
        return "it is ONNX in text form; save it in binary form with onnx.save";
    if (*text == '<') return "it is a web page (HTML or XML); " DOWNLOAD_AGAIN;
    if (*text == '{')
        return "it is JSON text, such as a configuration or a server's error; load the .onnx file "
               "instead, or " DOWNLOAD_AGAIN;
    // A server's error, or a link that was copied as text, explains itself.
    int length = 0;
    while (length < BYTES_QUOTED && (uint8_t)text[length] >= ' ' && (uint8_t)text[length] < 0x7F)
        length++;
    return arena_format(arena, "it is text that starts with \"%.*s\"; " DOWNLOAD_AGAIN, length,
                        text);
}

const char *foreign_format(Arena *arena, String bytes) {
    // Text comes first, since JSON could pass for safetensors.
    const char *text = start_of_text(arena, bytes);
    if (text) return explain_text(arena, text);
    for (size_t i = 0; i < COUNT_OF(binary_formats); i++) {
        String magic = binary_formats[i].magic;
        size_t offset = binary_formats[i].offset;
        if (bytes.length >= offset + magic.length &&
            memcmp(bytes.bytes + offset, magic.bytes, magic.length) == 0)
            return binary_formats[i].explanation;
    }
    return NULL;
}
