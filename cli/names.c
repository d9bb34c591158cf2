// Names in the C library's balanced tree.
#include "names.h"

#include <search.h>
#include <string.h>

#include "support.h"

typedef struct {
    const char *name;
    void *value;
} Entry;

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const Entry *)a)->name, ((const Entry *)b)->name);
}

void **names_slot(Names *names, const char *name) {
    Entry **found = tfind(&(Entry){name, NULL}, &names->root, compare_entries);
    if (!found) {
        Entry *entry = allocate(1, sizeof *entry);
        entry->name = format("%s", name);
        if (!(found = tsearch(entry, &names->root, compare_entries))) fail("out of memory");
    }
    return &(*found)->value;
}
