// A table from names to pointers, for graphs too large to search.
#ifndef SARD_CLI_NAMES_H
#define SARD_CLI_NAMES_H

// Starts zeroed.
typedef struct {
    void *root;
} Names;

// Gives the name's slot, which is NULL at first. The name is copied.
void **names_slot(Names *names, const char *name);

#endif
