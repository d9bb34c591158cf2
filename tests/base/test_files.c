// Files and paths behave alike on every system, whatever their letters and length.
#include "base/file.h"
#include "base/host.h"
#include "support/harness.h"
#include "support/scratch.h"

#include <string.h>

static Status write_text(const char *path, const char *text, Error *error) {
    String pieces[] = {{text, 1}, {"", 0}, {text + 1, strlen(text) - 1}};
    return file_write(path, &(Pieces){.items = pieces, .count = COUNT_OF(pieces)}, error);
}

static void assert_holds(const Datum *file, const char *text) {
    assert_int_equal(file_bytes(file).length, strlen(text));
    assert_memory_equal(file_bytes(file).bytes, text, strlen(text));
}

static void assert_file_holds(const char *path, const char *text) {
    Arena holder = {0};
    Datum *file;
    Error error;
    ASSERT_OK(file_map(&holder, path, &file, &error), &error);
    assert_holds(file, text);
    arena_free(&holder);
}

static void assert_fails(Status status, Status code, const Error *error, const char *part) {
    assert_int_equal(status, code);
    if (!strstr(error->message, part)) fail_msg("%s", error->message);
}

static void a_long_path_in_any_letters_is_written_replaced_and_read(void **state) {
    Error error;
    const char *folder = scratch_folder(*state);
    while (strlen(folder) < 600)
        folder = scratch_path(*state, folder, "modèles 模型 🙂 and a long name");
    ASSERT_OK(folder_create(folder, &error), &error);
    ASSERT_OK(folder_create(folder, &error), &error);
    const char *path = scratch_path(*state, folder, "модель.onnx");
    ASSERT_OK(write_text(path, "old", &error), &error);
    ASSERT_OK(write_text(path, "new\r\n\x1A\n", &error), &error);
    assert_file_holds(path, "new\r\n\x1A\n");
    assert_true(file_exists(path) && !folder_exists(path));
    assert_true(folder_exists(folder) && !file_exists(folder));

    FILE *stream = stream_open(path, false);
    assert_non_null(stream);
    assert_int_equal(stream_size(stream), 7);
    (void)fclose(stream);
}

// A system may refuse to replace a mapped file, but must not change it under its reader.
static void a_mapped_file_keeps_its_bytes_when_its_path_is_written(void **state) {
    Error error;
    Datum *file;
    const char *path = scratch_path(*state, scratch_folder(*state), "engine");
    ASSERT_OK(write_text(path, "old", &error), &error);
    ASSERT_OK(file_map(*state, path, &file, &error), &error);
    Status status = write_text(path, "newer", &error);
    if (status) assert_fails(status, SARD_FILE_ERROR, &error, "in use");
    assert_holds(file, "old");
    assert_file_holds(path, status ? "old" : "newer");
}

static void failures_name_the_path_and_the_cause(void **state) {
    Error error;
    Datum *file;
    const char *folder = scratch_folder(*state), *path = scratch_path(*state, folder, "é");
    assert_fails(file_map(*state, path, &file, &error), SARD_NO_SUCH_FILE, &error, path);
    assert_fails(file_map(*state, "absent/a", &file, &error), SARD_NO_SUCH_FILE, &error,
                 "the working directory is");
    assert_fails(file_map(*state, folder, &file, &error), SARD_FILE_ERROR, &error, "a folder");
    assert_fails(write_text(folder, "a", &error), SARD_FILE_ERROR, &error, "a folder");
    assert_fails(write_text(path_join(*state, path, "a"), "a", &error), SARD_FILE_ERROR, &error,
                 path);
    ASSERT_OK(write_text(path, "a", &error), &error);
    assert_fails(folder_create(path_join(*state, path, "a"), &error), SARD_FILE_ERROR, &error,
                 path);
}

static void a_path_is_inside_only_the_folders_above_it(void **state) {
    Error error;
    const char *root = scratch_folder(*state), *folder = scratch_path(*state, root, "模");
    const char *sibling = scratch_path(*state, root, "模型");
    ASSERT_OK(folder_create(folder, &error), &error);
    ASSERT_OK(write_text(sibling, "a", &error), &error);
    assert_string_equal(path_name(path_resolve(*state, sibling)), "模型");
    assert_false(path_is_inside(*state, sibling, folder));
    for (const char *separator = PATH_SEPARATORS; *separator; separator++) {
        const char *path = path_join(*state, folder, arena_format(*state, "..%c模型", *separator));
        assert_false(path_is_inside(*state, path, folder));
        assert_true(path_is_inside(*state, path, root));
        assert_true(path_is_absolute(arena_format(*state, "%ca", *separator)));
    }
    assert_true(path_is_absolute(path_resolve(*state, ".")));
}

static void streams_in_memory_keep_their_own_bytes(void **state) {
    (void)state;
    static const char *const texts[] = {"the longest\n", "short", ""};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        MemoryStream memory;
        assert_true(memory_stream_open(&memory));
        (void)fputs(texts[i], memory.stream);
        assert_true(memory_stream_close(&memory));
        assert_int_equal(memory.length, strlen(texts[i]));
        assert_string_equal(memory.bytes, texts[i]);
        free(memory.bytes);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_long_path_in_any_letters_is_written_replaced_and_read),
        TEST(a_mapped_file_keeps_its_bytes_when_its_path_is_written),
        TEST(failures_name_the_path_and_the_cause),
        TEST(a_path_is_inside_only_the_folders_above_it),
        TEST(streams_in_memory_keep_their_own_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
