// What file.c and each system's own file.c need of one another.
#pragma once

#include "base/file.h"

typedef enum { ENTRY_NONE, ENTRY_FILE, ENTRY_FOLDER, ENTRY_DEVICE, ENTRY_BROKEN_LINK } Entry;

// ---- From the system ----

Entry entry_at(const char *path); // Follows links.

// Gives an empty datum the file's bytes. SARD_NO_SUCH_FILE needs no message.
Status file_map_into(Datum *file, const char *path, Error *error);

// Writes a new file through to the disk and renames it, or else removes it.
Status file_write_through(const char *temporary, const char *path, const Pieces *pieces,
                          Error *error);

Status folder_create_one(const char *path, Error *error);

// ---- For the system ----

Status report_no_file(const char *action, const char *path, Entry entry, Error *error);
