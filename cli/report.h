// What a command prints: fields and tables, written either for people or as one JSON object.
#ifndef SARD_CLI_REPORT_H
#define SARD_CLI_REPORT_H

#include "support.h"

// One piece of a report, in both forms.
typedef struct {
    const char *shown;
    const char *json;
    bool is_number;
} Cell;

// NULL is shown as nothing, and is null in JSON.
Cell cell_text(const char *text);
// NaN stands for a figure that is not known.
Cell cell_number(const char *pattern, double number);
Cell cell_count(uint64_t count);
Cell cell_bytes(uint64_t bytes);
Cell cell_milliseconds(double seconds);
Cell cell_flag(bool flag, const char *shown_if_set);
// An unnamed dynamic size is "?". names may be NULL, and a rank of -1 is not known.
Cell cell_shape(int rank, const int64_t *dims, const char *const *names);
Cell cell_device(SardDevice device);

typedef struct {
    const char *key;     // In JSON.
    const char *heading; // For people. NULL leaves the column to JSON.
} Column;

void report_begin(bool as_json);
void report_end(void);

// A NULL label leaves the field to JSON.
void report_field(const char *key, const char *label, Cell cell);

// Prints a line for people alone.
PRINTF_LIKE(1) void report_remark(const char *pattern, ...);

// columns ends with a zeroed entry, and each row has a cell for each.
void table_begin(const char *key, const char *title, const Column *columns);
void table_row(const Cell *cells);
void table_end(void);

#endif
