/* Which lines are the data: not the preamble, comments, later blocks' headings or a footer. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"

enum { MAX_FOOTER_ROWS = 8, MAX_KEYS = 128 };

void ub_set_aside(ub_arena *arena, ub_table *table, ub_aside aside) {
    ub_aside *list = ub_grow(arena, table->asides, table->aside_count, sizeof *list);
    if (list != NULL) {
        table->asides = list;
        list[table->aside_count++] = aside;
    }
}

static bool is_empty_row(ub_bytes row, char separator) {
    for (size_t i = 0; i < row.size; i++) {
        if (row.start[i] != separator && row.start[i] != '"' && (unsigned char)row.start[i] > ' ') {
            return false;
        }
    }
    return true;
}

static bool same_bytes(ub_bytes a, ub_bytes b) {
    return a.size == b.size && memcmp(a.start, b.start, a.size) == 0;
}

static ub_bytes first_cell(const ub_table *table, ub_bytes row) {
    const char *next = row.start;
    return ub_next_cell(&next, row.start + row.size, table->separator);
}

/* Whether two lines begin with the same words, as "Trial 1" and "Trial 2" do. */
static bool same_key(const ub_table *table, ub_bytes a, ub_bytes b) {
    ub_bytes keys[2] = {first_cell(table, a), first_cell(table, b)};
    for (ub_bytes *key = keys; key < keys + 2; key++) {
        size_t length = 0;
        while (length < key->size && !isdigit((unsigned char)key->start[length])) {
            length++;
        }
        key->size = length;
    }
    return keys[0].size > 0 && same_bytes(keys[0], keys[1]);
}

static bool begins_block(const ub_table *table, ub_bytes row) {
    if (same_bytes(row, table->names_line)) {
        return true;
    }
    const ub_habit *habit = table->habits;
    if (!(habit->numeric || habit->timed || !habit->full) || isdigit((unsigned char)row.start[0]) ||
        row.start[0] == '-' || row.start[0] == table->separator) {
        return false;
    }
    double value = 0;
    if (ub_read_cell(first_cell(table, row), table->marks[0], &value) != UB_CELL_TEXT) {
        return false;
    }
    for (size_t i = 0; i < ub_min(table->preamble_count, MAX_KEYS); i++) {
        if (same_key(table, row, table->preamble[i])) {
            return true;
        }
    }
    return false;
}

static bool is_in_preamble(const ub_table *table, ub_bytes row) {
    bool found = false;
    for (size_t i = 0; i < ub_min(table->preamble_count, MAX_KEYS); i++) {
        found |= same_bytes(ub_trim(row), ub_trim(table->preamble[i]));
    }
    return found;
}

static bool is_title(const ub_table *table, ub_bytes row) {
    const ub_row_census census = ub_examine_row(table, row);
    return is_in_preamble(table, row) ||
           (census.cells < table->least_cells && census.first_kind == UB_CELL_TEXT);
}

/* Blocks are segments of one recording, so they must agree in names, units and rate. */
static unbraid_status check_block(const ub_input *input, const ub_table *table, size_t first,
                                  size_t end, double rate) {
    for (size_t i = first; i < end; i++) {
        for (int units = 0; units < 2; units++) {
            const ub_bytes model = units ? table->units_line : table->names_line;
            const bool others = model.size > 0 && same_key(table, table->rows[i], model) &&
                                !is_in_preamble(table, table->rows[i]);
            if (others && ub_examine_row(table, table->rows[i]).first_kind == UB_CELL_TEXT &&
                !ub_is_comment(table->rows[i])) {
                return UB_REFUSE(input,
                                 "line %zu begins a block with other %s than line %zu has. Save "
                                 "the blocks apart",
                                 ub_line_number(table, table->rows[i]), units ? "units" : "columns",
                                 ub_line_number(table, model));
            }
        }
    }
    ub_arena scratch = {0};
    rate =
        rate > 0 ? rate : ub_declared_rate(&scratch, table, table->rows + first, end - first, NULL);
    input->arena->failed |= scratch.failed;
    ub_release(&scratch);
    if (rate > 0 && table->rate > 0 && fabs(rate / table->rate - 1) > 1e-3) {
        return UB_REFUSE(
            input, "line %zu begins a block at %g Hz, after one at %g Hz. Save the blocks apart",
            ub_line_number(table, table->rows[first]), rate, table->rate);
    }
    return UNBRAID_OK;
}

/* Sets the heading at row `*index` aside, with any of its lines that were kept just before it. */
static unbraid_status pass_heading(const ub_input *input, ub_table *table, size_t *index,
                                   size_t *kept) {
    double rate = 0;
    ub_start start;
    const size_t end = ub_skip_heading(table, *index + 1, &rate, &start);
    UB_TRY(check_block(input, table, *index, end, rate));
    size_t title = *kept;
    while (title > 1 && *kept - title < table->preamble_count - 1 &&
           is_title(table, table->rows[title - 1])) {
        title--;
    }
    for (size_t i = title; i < *kept; i++) {
        ub_set_aside(input->arena, table, (ub_aside){table->rows[i], UB_ASIDE_HEADING});
    }
    for (size_t i = *index; i < end; i++) {
        ub_set_aside(
            input->arena, table,
            (ub_aside){table->rows[i], i == *index ? UB_ASIDE_NEW_BLOCK : UB_ASIDE_HEADING});
    }
    *kept = title;
    *index = end - 1;
    return UNBRAID_OK;
}

static unbraid_status keep_data_rows(const ub_input *input, ub_table *table) {
    size_t kept = 0, empty = 0, empty_inside = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const ub_bytes row = table->rows[i];
        const bool plain = isdigit((unsigned char)row.start[row.size > 1 && row.start[0] == '-']) &&
                           row.size != table->names_line.size;
        if (!plain && is_empty_row(row, table->separator)) {
            empty++;
        } else if (!plain && !same_bytes(row, table->names_line) && ub_is_comment(row)) {
            ub_set_aside(input->arena, table, (ub_aside){row, UB_ASIDE_COMMENT});
        } else if (!plain && kept > 0 && begins_block(table, row)) {
            UB_TRY(pass_heading(input, table, &i, &kept));
        } else {
            table->rows[kept++] = row;
            empty_inside = empty;
        }
    }
    table->row_count = kept;
    if (empty_inside > 0) {
        UB_NOTE(
            input,
            "Rows with nothing but separators are skipped (%zu); NaN would mark a missing sample.",
            empty_inside);
    }
    return UNBRAID_OK;
}

static bool is_footer(const ub_table *table, ub_bytes row) {
    static const char SUMMARIES[] = " total totals sum mean average median min max minimum maximum"
                                    " std stdev sd count ";
    const ub_row_census census = ub_examine_row(table, row);
    return ub_is_listed(SUMMARIES, census.first.start, census.first.size) ||
           (table->columns > 1 && census.first.size > 2 && census.first_kind == UB_CELL_TEXT &&
            (census.cells < table->least_cells ? census.keyed || census.cells == 1
                                               : census.numbers == 0 && census.texts > 0));
}

/* A log that was stopped ends with too few cells, or within a number and with no line break. */
static bool is_cut(const ub_table *table, ub_bytes row) {
    const char *end = row.start + row.size;
    const bool open = end == table->text.start + table->text.size;
    ub_bytes cell = {"", 0};
    size_t count = 0;
    for (const char *next = row.start; next != NULL; count++) {
        cell = ub_next_cell(&next, end, table->separator);
    }
    if (count < table->least_cells || !open || count > table->columns) {
        return count < table->least_cells;
    }
    const ub_habit *habit = &table->habits[count - 1];
    const char mark = table->marks[count - 1];
    double value = 0;
    if (ub_read_cell(cell, mark, &value) == UB_CELL_NUMBER) {
        return habit->decimals > 0 && ub_decimals(cell, mark) < habit->decimals;
    }
    size_t length = 0;
    while (length < cell.size && strchr("0123456789+-.,eE", cell.start[length]) != NULL) {
        length++;
    }
    return habit->numeric && habit->full && length == cell.size;
}

static void drop_ending(const ub_input *input, ub_table *table) {
    for (size_t i = 0; i < MAX_FOOTER_ROWS && table->row_count > 1 &&
                       is_footer(table, table->rows[table->row_count - 1]);
         i++) {
        UB_NOTE(input, "Line %zu is skipped as a footer.",
                ub_line_number(table, table->rows[--table->row_count]));
    }
    if (table->row_count > 2 && is_cut(table, table->rows[table->row_count - 1])) {
        UB_WARN(input, "it is cut short in line %zu, which is left out.",
                ub_line_number(table, table->rows[--table->row_count]));
    }
}

/* "a,b" over "1,5,2,25" was saved with commas for both jobs. */
static unbraid_status check_named(const ub_input *input, const ub_table *table) {
    const ub_bytes line = table->preamble[table->preamble_count - 1];
    const size_t names = ub_split_row(line, table->separator, NULL, 0);
    if (table->separator == ',' && !table->fractions && names > 1 && !ub_is_comment(line) &&
        names < table->least_cells && 2 * names >= table->columns && table->habits[0].numeric &&
        (table->names == NULL ? ub_examine_row(table, line).numbers == 0
                              : table->names[0][0] != '\0')) {
        return UB_REFUSE(input,
                         "line %zu names %zu columns, but the rows have %zu. With decimal commas, "
                         "save it with semicolons or tabs",
                         ub_line_number(table, line), names, table->columns);
    }
    return UNBRAID_OK;
}

static unbraid_status read_preamble(const ub_input *input, ub_table *table) {
    const size_t used = ub_read_header(input, table);
    size_t lines = 0;
    for (size_t i = 0; i < table->preamble_count; i++) {
        const ub_bytes line = table->preamble[i];
        const bool read =
            line.start == table->names_line.start || line.start == table->units_line.start;
        lines += read || (!ub_is_comment(line) && !is_empty_row(line, table->separator));
    }
    if (lines > used) {
        UB_NOTE(input, "%zu %s above the table %s skipped as a title or settings.", lines - used,
                lines - used == 1 ? "line" : "lines", lines - used == 1 ? "is" : "are");
    }
    if (table->rate == 0) {
        table->rate = ub_declared_rate(input->arena, table, table->preamble, table->preamble_count,
                                       ub_find_layout(input->arena, table)->rate_key);
    }
    return table->preamble_count > 0 ? check_named(input, table) : UNBRAID_OK;
}

unbraid_status ub_find_body(const ub_input *input, ub_table *table) {
    const size_t first = ub_skip_heading(table, 0, &table->rate, &table->start);
    if (first == table->row_count) {
        return UB_REFUSE(input, "it has no rows of numbers");
    }
    table->preamble = table->rows;
    table->preamble_count = first;
    table->rows += first;
    table->row_count -= first;
    UB_TRY(read_preamble(input, table));
    UB_TRY(keep_data_rows(input, table));
    drop_ending(input, table);
    return UNBRAID_OK;
}
