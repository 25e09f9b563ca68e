/* A table's values, parsed in parallel, and what to make of rows of another length. */
#include <math.h>
#include <string.h>

#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

/* So many rows of one kind are a habit of the program that wrote them, and no accident. */
enum { TASK_BYTES = 1 << 17, MAX_CELLS_PER_BYTE = 8, RECURRING = 3 };

typedef struct {
    const ub_table *table;
    size_t per_task;
    ub_column_census *census; /* workers x columns; numbers are not counted */
    bool *overlong;           /* workers: some row has too many cells */
} parsing;

/* Whether more than empty cells or a comment follow. */
static bool has_more(const char *next, const char *end, char separator) {
    while (next != NULL) {
        const ub_bytes cell = ub_next_cell(&next, end, separator);
        if (cell.size > 0) {
            return cell.start[0] != '#';
        }
    }
    return false;
}

/* False if the row has too many cells. */
static bool parse_row(const ub_table *table, size_t index, ub_column_census *census) {
    const ub_bytes row = table->separator == ' ' ? ub_trim(table->rows[index]) : table->rows[index];
    const char *next = row.start, *end = row.start + row.size;
    double *values = table->values + index * table->columns;
    for (size_t c = 0; c < table->columns; c++) {
        c += ub_scan_numbers(&next, end, table->separator, table->marks + c, table->columns - c,
                             values + c);
        if (c == table->columns) {
            break;
        }
        census[c].absent += next == NULL;
        const ub_bytes cell =
            next != NULL ? ub_next_cell(&next, end, table->separator) : (ub_bytes){"", 0};
        values[c] = NAN;
        const ub_cell_kind kind =
            cell.size > 0 ? ub_read_cell(cell, table->marks[c], &values[c]) : UB_CELL_MISSING;
        census[c].counts[kind]++;
        if (kind >= UB_CELL_TIME) {
            census[c].first_text = ub_min(census[c].first_text, index);
        }
    }
    return !has_more(next, end, table->separator);
}

static void parse_rows(void *context, size_t index, size_t worker) {
    const parsing *job = context;
    const ub_table *table = job->table;
    const size_t end = ub_min((index + 1) * job->per_task, table->row_count);
    for (size_t row = index * job->per_task; row < end; row++) {
        if (!parse_row(table, row, job->census + worker * table->columns)) {
            job->overlong[worker] = true;
        }
    }
}

static unbraid_status parse(const ub_input *input, ub_table *table, parsing *job) {
    const size_t workers = ub_pool_size(input->pool), columns = table->columns,
                 rows = table->row_count;
    if (rows * columns / MAX_CELLS_PER_BYTE > table->text.size) {
        return UB_REFUSE(input, "most of its rows are far short of %zu cells", columns);
    }
    table->values = UB_NEW(input->arena, rows * columns, double);
    *job = (parsing){table, TASK_BYTES / (table->text.size / rows + 1) + 1,
                     UB_NEW(input->arena, workers * columns, ub_column_census),
                     UB_NEW(input->arena, workers, bool)};
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t i = 0; i < workers * columns; i++) {
        job->census[i].first_text = SIZE_MAX;
    }
    ub_parallel(input->pool, ub_divide_up(rows, job->per_task), parse_rows, job);
    for (size_t i = columns; i < workers * columns; i++) {
        ub_column_census *sum = &job->census[i % columns];
        for (size_t kind = UB_CELL_MISSING; kind <= UB_CELL_TEXT; kind++) {
            sum->counts[kind] += job->census[i].counts[kind];
        }
        sum->first_text = ub_min(sum->first_text, job->census[i].first_text);
        sum->absent += job->census[i].absent;
        job->overlong[0] |= job->overlong[i / columns];
    }
    for (size_t c = 0; c < columns; c++) {
        size_t *counts = job->census[c].counts;
        counts[UB_CELL_NUMBER] =
            rows - counts[UB_CELL_MISSING] - counts[UB_CELL_TIME] - counts[UB_CELL_TEXT];
        table->ragged |= job->census[c].absent > 0;
    }
    return UNBRAID_OK;
}

static unbraid_status refuse_row(const ub_input *input, const ub_table *table, ub_bytes row) {
    const size_t cells = ub_split_row(row, table->separator, NULL, 0);
    return UB_REFUSE(input, "line %zu has %zu %s, but the table has %zu columns",
                     ub_line_number(table, row), cells, cells == 1 ? "cell" : "cells",
                     table->columns);
}

typedef struct {
    size_t cells;   /* up to the last that is filled; 0 if there is none beyond the columns */
    bool marks;     /* that one is text, or a whole number beside fractions */
    bool split;     /* it is a number, and one before it lacks its decimals */
    bool thousands; /* a cell such as 002 shows that a number was split */
} surplus;

static surplus find_surplus(const ub_table *table, ub_bytes row) {
    surplus found = {0};
    bool bare = false;
    const char *next = row.start, *end = row.start + row.size;
    for (size_t c = 0;
         next != NULL && (c < table->columns || has_more(next, end, table->separator)); c++) {
        const ub_bytes cell = ub_next_cell(&next, end, table->separator);
        found.thousands |= table->separator == ',' && cell.size == 3 && cell.start[0] == '0' &&
                           strchr("0123456789", cell.start[1]) != NULL && c > 0 &&
                           !table->fractions;
        bare |= c > 0 && c < table->columns && table->habits[c].pointed && cell.size > 0 &&
                ub_decimals(cell, table->marks[c]) < 0;
        if (c >= table->columns) {
            double value = 0;
            const ub_cell_kind kind = ub_read_cell(cell, table->mark, &value);
            found.cells = c + 1;
            found.split = bare && kind == UB_CELL_NUMBER;
            found.marks = kind != UB_CELL_NUMBER || (table->fractions && value == floor(value));
        }
    }
    return found;
}

/* Recorders add a marker to the rows that have one. But a comma within a number makes a cell too,
 * and leaves one without its decimals. */
static unbraid_status widen(const ub_input *input, ub_table *table) {
    size_t count = 0, marked = 0, split = 0, widest = 0;
    const ub_bytes *first = NULL;
    for (const ub_bytes *row = table->rows; row < table->rows + table->row_count; row++) {
        const surplus found = find_surplus(table, *row);
        if (found.cells == 0) {
            continue;
        }
        if (found.cells > table->room || found.thousands) {
            return refuse_row(input, table, *row);
        }
        first = first != NULL ? first : row;
        count++;
        marked += found.marks;
        split += found.split;
        widest = ub_max(widest, found.cells);
    }
    if (first != NULL && (2 * split >= count || (count < RECURRING && marked < count))) {
        return refuse_row(input, table, *first);
    }
    table->columns = ub_max(table->columns, widest);
    return UNBRAID_OK;
}

/* The last cells are optional if many rows leave them off; a few short rows are damaged. */
static unbraid_status check_short_rows(const ub_input *input, const ub_table *table,
                                       const ub_column_census *census) {
    const size_t many = ub_max(table->row_count / 20, RECURRING);
    size_t needed = 0;
    for (size_t c = 0; c < table->least_cells; c++) {
        needed = census[c].absent > 0 && census[c].absent < many ? c + 1 : needed;
    }
    for (size_t i = 0; i < table->row_count && needed > 0; i++) {
        if (ub_split_row(table->rows[i], table->separator, NULL, 0) < needed) {
            return refuse_row(input, table, table->rows[i]);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_parse_rows(const ub_input *input, ub_table *table, ub_column_census **census) {
    parsing job;
    UB_TRY(parse(input, table, &job));
    UB_TRY(check_short_rows(input, table, job.census));
    if (job.overlong[0]) {
        UB_TRY(widen(input, table));
        UB_TRY(parse(input, table, &job));
    }
    *census = job.census;
    return UNBRAID_OK;
}
