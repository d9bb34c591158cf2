// Makes a C test a program that programs.js can run.
#include "base/file_system.h"
#include "base/web/imports.h"

#include <stdio.h>

__attribute__((import_module("test"), import_name("file_write"))) void
host_file_write(const char *path, const String *pieces, size_t count);

int main(void);

FOR_HOST("run") int run(void) {
    int failures = main();
    (void)fflush(NULL);
    return failures;
}

// Tests write the models that they load, so the linker puts this in place of the library's refusal.
Status __wrap_file_write_through(const char *temporary, const char *path, const Pieces *pieces,
                                 Error *error) {
    (void)temporary, (void)error;
    host_file_write(path, pieces->items, pieces->count);
    return SARD_OK;
}
