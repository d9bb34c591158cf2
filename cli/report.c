// Lays out fields and tables on standard output.
#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "escape.h"

// ---- Cells ----

static const Cell absent = {"", "null", false};

Cell cell_text(const char *text) {
    return text ? (Cell){for_terminal(text), for_json(text), false} : absent;
}

Cell cell_number(const char *pattern, double number) {
    if (isnan(number)) return (Cell){"", "null", true};
    return (Cell){format(pattern, number), isinf(number) ? "null" : format("%.9g", number), true};
}

Cell cell_count(uint64_t count) {
    char *text = format("%" PRIu64, count);
    return (Cell){text, text, true};
}

Cell cell_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    size_t unit = 0;
    double size = (double)bytes;
    for (; size >= 1000 && unit + 1 < COUNT_OF(units); unit++) size /= 1000;
    return (Cell){format("%.*f %s", unit ? 1 : 0, size, units[unit]), cell_count(bytes).json, true};
}

Cell cell_milliseconds(double seconds) {
    return cell_number(seconds < 1e-5 ? "%.5f ms" : "%.3f ms", seconds * 1e3);
}

Cell cell_flag(bool flag, const char *shown_if_set) {
    return (Cell){flag ? shown_if_set : "", flag ? "true" : "false", false};
}

Cell cell_shape(int rank, const int64_t *dims, const char *const *names) {
    if (rank < 0) return absent;
    Text shown, json;
    fputc('[', text_start(&shown));
    fputc('[', text_start(&json));
    for (int i = 0; i < rank; i++) {
        Cell size = dims[i] >= 0         ? cell_count((uint64_t)dims[i])
                    : names && *names[i] ? cell_text(names[i])
                                         : (Cell){"?", "null", false};
        fprintf(shown.stream, "%s%s", i ? "," : "", size.shown);
        fprintf(json.stream, "%s%s", i ? ", " : "", size.json);
    }
    fputc(']', shown.stream);
    fputc(']', json.stream);
    return (Cell){text_finish(&shown), text_finish(&json), false};
}

Cell cell_device(SardDevice device) {
    return cell_text(device.kind == SARD_CPU ? "cpu" : format("cuda:%d", device.index));
}

// ---- The report ----

static bool is_json;
static enum { NOTHING, FIELD, TABLE } last_written;

void report_begin(bool as_json) {
    progress(NULL);
    is_json = as_json;
    if (is_json) putchar('{');
}

void report_end(void) {
    if (is_json) puts("\n}");
}

static void begin_member(const char *key) {
    printf("%s\n  \"%s\": ", last_written == NOTHING ? "" : ",", key);
}

void report_field(const char *key, const char *label, Cell cell) {
    if (is_json) {
        begin_member(key);
        fputs(cell.json, stdout);
    } else if (label && *cell.shown) {
        printf("%s%-14s %s\n", last_written == TABLE ? "\n" : "", label, cell.shown);
    } else {
        return;
    }
    last_written = FIELD;
}

void report_remark(const char *pattern, ...) {
    if (is_json) return;
    if (last_written != NOTHING) putchar('\n');
    va_list arguments;
    va_start(arguments, pattern);
    vprintf(pattern, arguments);
    va_end(arguments);
    putchar('\n');
    last_written = TABLE;
}

// ---- Tables ----

// The first row holds the headings.
static struct Table {
    const char *key, *title;
    const Column *columns;
    size_t width, cell_count;
    Cell *cells;
} table;

void table_begin(const char *key, const char *title, const Column *columns) {
    table = (struct Table){.key = key, .title = title, .columns = columns};
    for (; columns[table.width].key; table.width++)
        *APPEND(table.cells, table.cell_count) = cell_text(columns[table.width].heading);
}

void table_row(const Cell *cells) {
    for (size_t i = 0; i < table.width; i++) *APPEND(table.cells, table.cell_count) = cells[i];
}

static void write_table_as_json(void) {
    begin_member(table.key);
    putchar('[');
    for (size_t i = table.width; i < table.cell_count; i++) {
        size_t column = i % table.width;
        const char *before = column ? ", " : i == table.width ? "\n    {" : ",\n    {";
        printf("%s\"%s\": %s", before, table.columns[column].key, table.cells[i].json);
        if (column + 1 == table.width) putchar('}');
    }
    fputs(table.cell_count > table.width ? "\n  ]" : "]", stdout);
}

static int character_count(const char *text) {
    int count = 0;
    for (; *text; text++) count += (*text & 0xC0) != 0x80;
    return count;
}

// 0 for a column with nothing to show.
static int column_width(size_t column) {
    int width = 0;
    for (size_t i = table.width + column; i < table.cell_count; i += table.width)
        if (character_count(table.cells[i].shown) > width)
            width = character_count(table.cells[i].shown);
    if (!width || !table.columns[column].heading) return 0;
    int heading = character_count(table.columns[column].heading);
    return heading > width ? heading : width;
}

static void write_row(const Cell *row, const int *widths) {
    int owed = 0; // Spaces wait for the next text, so that no line ends in them.
    for (size_t column = 0; column < table.width; column++) {
        if (!widths[column]) continue;
        const char *text = row[column].shown;
        int padding = widths[column] - character_count(text);
        int before = table.cells[table.width + column].is_number ? padding : 0;
        owed += 2 + before;
        if (*text) printf("%*s%s", owed, "", text);
        owed = (*text ? 0 : owed) + padding - before;
    }
    putchar('\n');
}

static void write_table_for_people(void) {
    int *widths = allocate(table.width, sizeof *widths);
    for (size_t column = 0; column < table.width; column++) widths[column] = column_width(column);
    report_remark("%s", table.title);
    for (size_t i = 0; i < table.cell_count; i += table.width) write_row(&table.cells[i], widths);
    free(widths);
}

void table_end(void) {
    if (is_json) write_table_as_json();
    else if (table.cell_count > table.width) write_table_for_people();
    if (is_json) last_written = TABLE;
    free(table.cells);
}
