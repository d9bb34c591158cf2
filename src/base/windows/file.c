// Files on Windows.
#include "base/file_system.h"
#include "base/windows/wide.h"

#include <string.h>
#include <wchar.h>

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, PAGE = 4096 };

// Reports the thread's last error.
static Status fail(const char *action, const char *path, Error *error) {
    DWORD code = GetLastError();
    wchar_t wide[256] = L"";
    char reason[3 * COUNT_OF(wide)] = "";
    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS, NULL, code, 0, wide,
                   COUNT_OF(wide), NULL);
    narrow(wide, reason, sizeof reason);
    bool is_memory = code == ERROR_NOT_ENOUGH_MEMORY || code == ERROR_COMMITMENT_LIMIT;
    return error_set(error, is_memory ? SARD_NO_MEMORY : SARD_FILE_ERROR,
                     "cannot %s '%s': %.*s (error %lu)", action, path, (int)strcspn(reason, ".\r"),
                     reason, code);
}

// Whether a call that returns the length of a path had room for it.
static bool fits(DWORD length) {
    if (length >= PATH_CAPACITY) SetLastError(ERROR_FILENAME_EXCED_RANGE);
    return length > 0 && length < PATH_CAPACITY;
}

bool path_to_native(const char *path, WidePath *native) {
    WidePath full;
    if (!widen(path, native)) return false;
    DWORD length = GetFullPathNameW(native->text, PATH_CAPACITY, full.text, NULL);
    if (!length || !fits(length + 8)) return false;
    bool is_shared = full.text[0] == '\\';
    if (length < MAX_PATH - 12 || (is_shared && wcschr(L"?.", full.text[2]))) return true;
    wcscpy(native->text, is_shared ? L"\\\\?\\UNC" : L"\\\\?\\");
    wcscat(native->text, full.text + is_shared);
    return true;
}

static HANDLE open_entry(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    WidePath native;
    if (!path_to_native(path, &native)) return INVALID_HANDLE_VALUE;
    // Only a backup may open a folder.
    return CreateFileW(native.text, access, SHARE_ALL, NULL, disposition,
                       flags | FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static Entry entry_of(HANDLE handle, int64_t *size) {
    BY_HANDLE_FILE_INFORMATION facts;
    if (GetFileType(handle) != FILE_TYPE_DISK || !GetFileInformationByHandle(handle, &facts))
        return ENTRY_DEVICE;
    *size = (int64_t)facts.nFileSizeHigh << 32 | facts.nFileSizeLow;
    return facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? ENTRY_FOLDER : ENTRY_FILE;
}

Entry entry_at(const char *path) {
    HANDLE handle = open_entry(path, 0, OPEN_EXISTING, 0);
    bool is_broken = handle == INVALID_HANDLE_VALUE;
    if (is_broken) handle = open_entry(path, 0, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
    if (handle == INVALID_HANDLE_VALUE) return ENTRY_NONE;
    Entry entry = is_broken ? ENTRY_BROKEN_LINK : entry_of(handle, &(int64_t){0});
    CloseHandle(handle);
    return entry;
}

// ---- Reading ----

static void unmap(Datum *file) { UnmapViewOfFile(file->tensor.data); }

// Whole pages alone. Unlocking pages that are not locked takes them out of the working set.
static void discard_pages(void *start, size_t length) {
    size_t lead = -(uintptr_t)start % PAGE;
    if (length >= lead + PAGE) VirtualUnlock((char *)start + lead, (length - lead) / PAGE * PAGE);
}

static Status map_handle(HANDLE handle, const char *path, Datum *file, Error *error) {
    int64_t size;
    Entry entry = entry_of(handle, &size);
    if (entry != ENTRY_FILE) return report_no_file("read", path, entry, error);
    if (size == 0) return SARD_OK;
    HANDLE mapping = CreateFileMappingW(handle, NULL, PAGE_READONLY, 0, 0, NULL);
    if (!mapping) return fail("map", path, error);
    void *bytes = MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, (size_t)size);
    Status status = bytes ? SARD_OK : fail("map", path, error);
    CloseHandle(mapping);
    TRY(status);
    file->tensor = tensor_dense(SARD_UINT8, 1, &size, bytes);
    file->on_free = unmap;
    file->on_discard = discard_pages;
    return SARD_OK;
}

Status file_map_into(Datum *file, const char *path, Error *error) {
    HANDLE handle = open_entry(path, GENERIC_READ, OPEN_EXISTING, 0);
    if (handle == INVALID_HANDLE_VALUE) {
        DWORD code = GetLastError();
        bool is_missing = !*path || code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND;
        return is_missing ? SARD_NO_SUCH_FILE : fail("open", path, error);
    }
    Status status = map_handle(handle, path, file, error);
    CloseHandle(handle);
    return status;
}

// ---- Writing ----

static bool write_pieces(HANDLE handle, const Pieces *pieces) {
    for (size_t i = 0; i < pieces->count; i++)
        for (String rest = pieces->items[i]; rest.length;) {
            DWORD count = (DWORD)minimum((int64_t)rest.length, 1 << 30);
            if (!WriteFile(handle, rest.bytes, count, &count, NULL)) return false;
            rest = (String){rest.bytes + count, rest.length - count};
        }
    return FlushFileBuffers(handle);
}

Status file_write_through(const char *temporary, const char *path, const Pieces *pieces,
                          Error *error) {
    WidePath from, to;
    if (!path_to_native(temporary, &from) || !path_to_native(path, &to))
        return fail("write", path, error);
    HANDLE handle = open_entry(temporary, GENERIC_WRITE, CREATE_NEW, 0);
    if (handle == INVALID_HANDLE_VALUE) return fail("write", path, error);

    Status status = write_pieces(handle, pieces) ? SARD_OK : fail("write", path, error);
    CloseHandle(handle);
    if (!status && !MoveFileExW(from.text, to.text, MOVEFILE_REPLACE_EXISTING)) {
        status = fail("write", path, error);
        if (file_exists(path))
            error_append(error, "; Windows cannot replace a file that is in use");
    }
    if (status) DeleteFileW(from.text);
    return status;
}

Status folder_create_one(const char *path, Error *error) {
    WidePath native;
    bool created = path_to_native(path, &native) && CreateDirectoryW(native.text, NULL);
    return created ? SARD_OK : fail("create the folder", path, error);
}

// ---- Paths ----

// "C:a" and "\a" count too: joined to a folder, neither would lie in it.
bool path_is_absolute(const char *path) {
    return path[0] && (strchr(PATH_SEPARATORS, path[0]) || path[1] == ':');
}

const char *path_resolve(Arena *arena, const char *path) {
    HANDLE handle = open_entry(path, 0, OPEN_EXISTING, 0);
    if (handle == INVALID_HANDLE_VALUE) return NULL;
    WidePath wide;
    char text[PATH_CAPACITY];
    bool known = fits(GetFinalPathNameByHandleW(handle, wide.text, PATH_CAPACITY, 0)) &&
                 narrow(wide.text, text, sizeof text);
    CloseHandle(handle);
    if (!known) return NULL;
    // It comes as \\?\C:\a or \\?\UNC\server\a.
    bool is_shared = text_starts_with(text + 4, "UNC\\");
    return arena_format(arena, "%s%s", is_shared ? "\\" : "", text + (is_shared ? 7 : 4));
}
