/* A table's values, parsed in parallel. */
#include <math.h>
#include <string.h>

#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

enum { TASK_BYTES = 1 << 17, MAX_CELLS_PER_BYTE = 8 };

typedef struct {
    const ub_table *table;
    size_t per_task;
    double *values;           /* rows x columns */
    ub_column_census *census; /* workers x columns; numbers are not counted */
    size_t *ragged;           /* workers: the first row with too few or too many cells */
} parsing;

/* False if the row has too few or too many cells. */
static bool parse_row(const ub_table *table, size_t index, double *values,
                      ub_column_census *census) {
    const ub_bytes row = table->separator == ' ' ? ub_trim(table->rows[index]) : table->rows[index];
    const char *next = row.start, *end = row.start + row.size;
    for (size_t c = 0; c < table->columns; c++) {
        c += ub_scan_numbers(&next, end, table->separator, table->marks + c, table->columns - c,
                             values + c);
        if (c == table->columns) {
            break;
        }
        if (next == NULL && c < table->least_cells) {
            return false;
        }
        const ub_bytes cell =
            next != NULL ? ub_next_cell(&next, end, table->separator) : (ub_bytes){"", 0};
        const ub_cell_kind kind = ub_read_cell(cell, table->marks[c], &values[c]);
        census[c].counts[kind]++;
        if (kind >= UB_CELL_TIME) {
            census[c].first_text = ub_min(census[c].first_text, index);
        }
    }
    while (next != NULL) {
        const ub_bytes cell = ub_next_cell(&next, end, table->separator);
        if (cell.size > 0) {
            return cell.start[0] == '#'; /* a comment */
        }
    }
    return true;
}

static void parse_rows(void *context, size_t index, size_t worker) {
    const parsing *job = context;
    const ub_table *table = job->table;
    const size_t end = ub_min((index + 1) * job->per_task, table->row_count);
    for (size_t row = index * job->per_task; row < end; row++) {
        if (!parse_row(table, row, job->values + row * table->columns,
                       job->census + worker * table->columns)) {
            job->ragged[worker] = ub_min(job->ragged[worker], row);
            return;
        }
    }
}

static unbraid_status parse(const ub_input *input, parsing *job) {
    const ub_table *table = job->table;
    const size_t workers = ub_pool_size(input->pool), columns = table->columns,
                 rows = table->row_count;
    if (rows * columns / MAX_CELLS_PER_BYTE > table->text.size) {
        return UB_REFUSE(input, "most of its rows are far short of %zu cells", columns);
    }
    job->per_task = TASK_BYTES / (table->text.size / rows + 1) + 1;
    job->values = UB_NEW(input->arena, rows * columns, double);
    job->census = UB_NEW(input->arena, workers * columns, ub_column_census);
    job->ragged = UB_NEW(input->arena, workers, size_t);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t i = 0; i < workers * columns; i++) {
        job->ragged[i / columns] = job->census[i].first_text = SIZE_MAX;
    }
    ub_parallel(input->pool, ub_divide_up(rows, job->per_task), parse_rows, job);
    for (size_t i = columns; i < workers * columns; i++) {
        ub_column_census *sum = &job->census[i % columns];
        for (size_t kind = UB_CELL_MISSING; kind <= UB_CELL_TEXT; kind++) {
            sum->counts[kind] += job->census[i].counts[kind];
        }
        sum->first_text = ub_min(sum->first_text, job->census[i].first_text);
        job->ragged[0] = ub_min(job->ragged[0], job->ragged[i / columns]);
    }
    for (size_t c = 0; c < columns; c++) {
        size_t *counts = job->census[c].counts;
        counts[UB_CELL_NUMBER] =
            rows - counts[UB_CELL_MISSING] - counts[UB_CELL_TIME] - counts[UB_CELL_TEXT];
    }
    if (job->ragged[0] == SIZE_MAX) {
        return UNBRAID_OK;
    }
    const ub_bytes row = table->rows[job->ragged[0]];
    const size_t cells = ub_split_row(row, table->separator, NULL, 0);
    return UB_REFUSE(input, "%sline %zu has %zu %s, but the table has %zu columns",
                     job->ragged[0] + 1 == rows && cells < columns ? "truncated: " : "",
                     ub_line_number(table, row), cells, cells == 1 ? "cell" : "cells", columns);
}

/* Parts "Fz [uV]" or "Fz (uV)" into name and unit. */
static void name_channel(const ub_input *input, const ub_table *table, size_t column) {
    ub_channel *channel = &input->recording->channels[column];
    channel->name = table->names[column];
    if (table->units != NULL) {
        const char *text = table->units[column], *unit = ub_as_unit(input->arena, text);
        channel->unit = unit != NULL ? unit : text[strspn(text, "-")] != '\0' ? text : "";
        return;
    }
    const char *square = strrchr(channel->name, '['),
               *open = square ? square : strrchr(channel->name, '(');
    const char *unit = open != NULL && open > channel->name ? ub_as_unit(input->arena, open) : NULL;
    const bool spaced = unit != NULL && square != NULL && open[-1] == ' '; /* "x[0]" is a name */
    if (unit != NULL && (spaced || ub_as_unit(input->arena, unit) != NULL)) {
        channel->name = ub_decode_field(input->arena,
                                        (ub_bytes){channel->name, (size_t)(open - channel->name)});
        channel->unit = unit;
    }
}

/* A column with text may still be left out, so its fault waits until the signal is chosen. Only the
 * first few get a line number, as each costs a pass through the file. */
static void describe_flaws(const ub_input *input, const ub_table *table,
                           const ub_column_census *census) {
    ub_bytes *cells = UB_NEW(input->arena, table->columns, ub_bytes);
    size_t counted = 0;
    for (size_t c = 0; c < input->recording->channel_count && cells != NULL; c++) {
        ub_channel *channel = &input->recording->channels[c];
        channel->wordy = census[c].first_text != SIZE_MAX;
        if (!channel->wordy) {
            continue;
        }
        const ub_bytes row = table->rows[census[c].first_text];
        const char *name =
            channel->name[0] != '\0' ? channel->name : ub_print(input->arena, "ch%zu", c);
        if (counted++ >= 16) {
            channel->flaw =
                ub_print(input->arena, "%s: the column %s holds text", input->path, name);
            continue;
        }
        ub_split_row(row, table->separator, cells, c + 1);
        channel->flaw = ub_print(
            input->arena,
            "%s: line %zu, column %s: \"%s\" is not a number. Mend it, mark it as NaN, or "
            "--exclude the column",
            input->path, ub_line_number(table, row), name,
            ub_decode_field(input->arena, (ub_bytes){cells[c].start, ub_min(cells[c].size, 40)}));
    }
}

unbraid_status ub_read_table(const ub_input *input) {
    ub_table *table = UB_NEW(input->arena, 1, ub_table);
    if (table == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    ub_sample sample;
    UB_TRY(ub_decode_file(input, input->bytes, &table->text));
    UB_TRY(ub_find_rows(input, table));
    UB_TRY(ub_find_dialect(input, table, &sample));
    UB_TRY(ub_find_body(input, table, &sample));
    if (table->row_count == 0) {
        return UB_REFUSE(input, "it has no rows of numbers");
    }
    parsing job = {.table = table};
    UB_TRY(parse(input, &job));

    size_t channels = table->columns; /* a separator at the end of each row makes no column */
    while (channels > 1 && job.census[channels - 1].counts[UB_CELL_MISSING] == table->row_count &&
           (table->names == NULL ? channels > table->least_cells
                                 : table->names[channels - 1][0] == '\0')) {
        channels--;
    }
    UB_TRY(ub_add_channels(input, channels, table->row_count, 0));
    ub_recording *recording = input->recording;
    ub_lay_out(recording,
               (ub_piece){.start = (const char *)job.values,
                          .storage = UB_F64,
                          .stride = (ptrdiff_t)(table->columns * sizeof(double)),
                          .table = table},
               sizeof(double));
    for (size_t c = 0; c < channels; c++) {
        recording->channels[c].pieces->column = c;
        if (table->names != NULL) {
            name_channel(input, table, c);
        }
    }
    recording->format = "table";
    recording->named = table->names != NULL;
    recording->origin->table = table;
    describe_flaws(input, table, job.census);
    ub_assign_roles(input, table, job.census);
    ub_apply_layout(ub_find_layout(input->arena, table), recording);
    ub_read_clock(input, table);
    return UNBRAID_OK;
}
