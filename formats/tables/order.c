/* The order of a date's parts, and of the rows. */
#include <math.h>
#include <string.h>

#include "recording/names.h"
#include "tables/table.h"

/* Reads a column's dates in one order, into the values if `keep`. Returns the sum of the squared
 * steps, which is least for the order that makes them small and even; or infinity if a date does
 * not exist. */
static double read_dates(ub_table *table, size_t column, ub_date_order order, ub_bytes *cells,
                         bool keep) {
    double sum = 0, previous = NAN;
    for (size_t t = 0; t < table->row_count; t++) {
        double *value = &table->values[t * table->columns + column];
        ub_split_row(table->rows[t], table->separator, cells, column + 1);
        ub_start time;
        if (!ub_parse_ordered_time(cells[column], order, &time)) {
            if (ub_parse_time(cells[column], &time)) {
                return INFINITY;
            }
            continue;
        }
        const double seconds = ub_seconds_of(time);
        sum += isnan(previous) ? 0 : (seconds - previous) * (seconds - previous);
        previous = seconds;
        *value = keep ? seconds : *value;
    }
    return sum;
}

static void settle_dates(ub_table *table, size_t column, size_t first_row, ub_bytes *cells) {
    ub_start either, ordered;
    ub_split_row(table->rows[first_row], table->separator, cells, column + 1);
    if (!ub_parse_time(cells[column], &either) || either.known ||
        (ub_parse_ordered_time(cells[column], UB_DAY_FIRST, &ordered) && !ordered.known)) {
        return;
    }
    const double by_day = read_dates(table, column, UB_DAY_FIRST, cells, false);
    const double by_month = read_dates(table, column, UB_MONTH_FIRST, cells, false);
    const ub_date_order order = by_day < by_month ? UB_DAY_FIRST : UB_MONTH_FIRST;
    if (isfinite(fmin(by_day, by_month))) {
        read_dates(table, column, order, cells, true);
        table->habits[column].order = isinf(by_day + by_month) ? order : UB_EITHER_FIRST;
    }
}

typedef struct {
    size_t rises;
    size_t falls;
    size_t even_falls; /* within half of the fall before */
} direction;

static direction find_direction(const ub_table *table, size_t column) {
    enum { STUDIED_ROWS = 4096 };
    direction found = {0};
    double fall = 0;
    for (size_t t = 1; t < ub_min(table->row_count, STUDIED_ROWS); t++) {
        const double *value = &table->values[t * table->columns + column];
        const double step = *value - *(value - table->columns);
        found.rises += step > 0;
        found.falls += step < 0;
        found.even_falls += step < 0 && (fall == 0 || fabs(step / fall - 1) <= 0.5);
        fall = step < 0 ? step : fall;
    }
    return found;
}

/* "T" may be a temperature that falls, but not from start to end in even steps. */
static bool runs_backwards(const ub_recording *recording, const ub_table *table,
                           const ub_column_census *census) {
    direction finest = {0};
    for (size_t c = 0; c < recording->channel_count; c++) {
        const char *name = recording->channels[c].name;
        const bool dates = 2 * census[c].counts[UB_CELL_TIME] > table->row_count;
        const bool named = ub_type_from_name(name) == UB_CLOCK;
        const bool unix_time = table->values[c] > 1e9 && (named || c == 0);
        const direction found =
            dates || named || unix_time ? find_direction(table, c) : (direction){0};
        const bool even = 10 * found.even_falls >= 8 * found.falls && strcmp(name, "T") != 0;
        const bool is_clock = dates || unix_time || even || found.falls < found.rises / 8;
        if (is_clock && found.rises + found.falls > finest.rises + finest.falls) {
            finest = found;
        }
    }
    return finest.falls > 1 && finest.falls > 8 * finest.rises;
}

static void reverse(ub_table *table) {
    for (size_t a = 0, b = table->row_count - 1; a < b; a++, b--) {
        const ub_bytes row = table->rows[a];
        table->rows[a] = table->rows[b];
        table->rows[b] = row;
        double *left = table->values + a * table->columns,
               *right = table->values + b * table->columns;
        for (size_t c = 0; c < table->columns; c++) {
            const double value = left[c];
            left[c] = right[c];
            right[c] = value;
        }
    }
    table->reversed = true;
}

void ub_put_in_order(const ub_input *input, ub_table *table, const ub_column_census *census) {
    ub_bytes *cells = UB_NEW(input->arena, table->columns, ub_bytes);
    for (size_t c = 0, settled = 0; c < table->columns && cells != NULL && settled < 4; c++) {
        if (2 * census[c].counts[UB_CELL_TIME] > table->row_count) {
            settle_dates(table, c, census[c].first_text, cells);
            settled++;
        }
    }
    if (runs_backwards(input->recording, table, census)) {
        reverse(table);
        UB_NOTE(input, "The rows are listed newest first, and are read and written oldest first.");
    }
}
