/* Where the lines above the data end. They may hold numbers too: settings, counts, start times. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"

enum { LOOK_AHEAD = 64, MAX_NUMERIC_LINES = 4, KEY_BYTES = 64 };

static void count_number(ub_row_census *census, const ub_habit *habit, int decimals, double value) {
    census->counts_up &= decimals < 0 && (census->numbers == 0 ? value == 0 || value == 1
                                                               : value == census->high + 1);
    census->rising &= value > census->high;
    census->whole &= value == floor(value);
    census->misshapen += habit->pointed && decimals < 0;
    census->low = fmin(census->low, value);
    census->high = fmax(census->high, value);
    census->numbers++;
}

ub_row_census ub_examine_row(const ub_table *table, ub_bytes row) {
    ub_row_census census = {
        .counts_up = true, .whole = true, .rising = true, .low = INFINITY, .high = -INFINITY};
    const char *next = row.start;
    for (size_t c = 0; next != NULL || c < table->columns; c++) {
        census.cells += next != NULL;
        const ub_bytes cell = next != NULL
                                  ? ub_next_cell(&next, row.start + row.size, table->separator)
                                  : (ub_bytes){"", 0};
        if (c >= table->columns) {
            continue;
        }
        const ub_habit *habit = &table->habits[c];
        double value = 0;
        const ub_cell_kind kind = ub_read_cell(cell, table->marks[c], &value);
        if (c == 0) {
            census.first = cell;
            census.first_kind = kind;
            census.keyed = kind == UB_CELL_TEXT && (habit->numeric || habit->timed || !habit->full);
        }
        census.gaps += cell.size == 0 && habit->full && (habit->numeric || habit->timed);
        if (!habit->numeric || cell.size == 0) {
            continue;
        }
        if (kind == UB_CELL_NUMBER) {
            count_number(&census, habit, ub_decimals(cell, table->marks[c]), value);
        }
        census.missing += kind == UB_CELL_MISSING;
        census.dashes += kind == UB_CELL_MISSING && cell.start[cell.size - 1] == '-';
        census.texts += kind >= UB_CELL_TIME;
    }
    return census;
}

static const char *as_key(ub_bytes cell, char key[KEY_BYTES]) {
    snprintf(key, KEY_BYTES, "%.*s", (int)ub_min(cell.size, KEY_BYTES), cell.start);
    return key;
}

bool ub_names_an_axis(ub_bytes cell) {
    char key[KEY_BYTES];
    const ub_channel_type type = ub_type_from_name(as_key(cell, key));
    return (type == UB_CLOCK || type == UB_COUNTER) && strpbrk(key, "=") == NULL;
}

bool ub_names_a_setting(ub_bytes cell) {
    static const char WORDS[] = " gain offset range scale resolution rate frequency interval count"
                                " samples points length min max minimum maximum channel channels"
                                " calibration sensitivity factor position ";
    char key[KEY_BYTES];
    return (cell.size > 0 && strchr("=:", cell.start[cell.size - 1]) != NULL) ||
           ub_has_word(as_key(cell, key), WORDS);
}

static bool lies_under_names(const ub_table *table, size_t index) {
    if (index == 0 || ub_is_comment(table->rows[index - 1])) {
        return false;
    }
    const ub_row_census above = ub_examine_row(table, table->rows[index - 1]);
    return above.numbers == 0 && above.texts + above.dashes + 1 >= table->numeric_columns &&
           above.texts + above.dashes > 0;
}

/* A first row of data with a word in it must be reported, and not pass for a header or a setting.
 */
static bool is_faulty_data(const ub_table *table, size_t index, const ub_row_census *row) {
    if (row->keyed && !table->habits[0].full) { /* an oscilloscope's settings, beside the data */
        return row->gaps == 0 && row->numbers > 0;
    }
    if (row->numbers == 0 || row->cells < table->least_cells || row->cells > table->room ||
        (row->counts_up && row->numbers > 1)) {
        return false;
    }
    const bool named = lies_under_names(table, index);
    const bool alike = row->gaps == 0 && row->misshapen == 0 &&
                       !(row->rising && row->numbers > (table->fractions ? 5 : 2)) &&
                       !(row->counts_up && row->whole && table->fractions);
    if (!row->keyed) {
        return named || row->numbers > row->texts || (row->numbers == row->texts && alike);
    }
    return !ub_names_a_setting(row->first) && !ub_names_an_axis(row->first) &&
           !(row->numbers > 1 && row->low == row->high) && (named || alike);
}

static bool looks_like_data(const ub_table *table, size_t index) {
    if (ub_is_comment(table->rows[index])) {
        return false;
    }
    const ub_row_census row = ub_examine_row(table, table->rows[index]);
    if (table->habits[0].timed && row.first_kind == UB_CELL_TIME &&
        row.cells >= table->least_cells && row.numbers + row.missing + row.texts > 0) {
        return true;
    }
    if (row.texts > 0 || row.keyed) {
        return is_faulty_data(table, index, &row);
    }
    if (index == 0 && row.counts_up && row.numbers > 1 &&
        row.numbers + 1 >= table->numeric_columns && (table->fractions || row.first.size == 0)) {
        return false;
    }
    if (row.numbers == 0) { /* dashes are no units, or a rule */
        return 2 * row.missing > table->numeric_columns &&
               !(index > 0 && row.dashes == row.missing && table->columns > 1);
    }
    /* A capture from a serial port begins within a row. */
    return row.cells >= table->least_cells || lies_under_names(table, index);
}

static bool came_before(const ub_table *table, size_t from, size_t to, ub_bytes first_cell) {
    for (size_t i = to - ub_min(to - from, LOOK_AHEAD); i < to; i++) {
        ub_bytes cell;
        ub_split_row(table->rows[i], table->separator, &cell, 1);
        if (cell.size == first_cell.size && memcmp(cell.start, first_cell.start, cell.size) == 0) {
            return true;
        }
    }
    return false;
}

/* The row of names that shows those from `first` on to be settings after all; else `first`. */
static size_t later_names(const ub_table *table, size_t from, size_t first) {
    size_t plain = 0;
    for (size_t i = first; i + 1 < table->row_count && i < first + LOOK_AHEAD; i++) {
        const ub_row_census row = ub_examine_row(table, table->rows[i]);
        plain += row.numbers > 0 && row.texts + row.gaps == 0 && !row.keyed;
        if (i == first || row.numbers > 0 || 2 * row.texts <= table->numeric_columns ||
            row.first_kind == UB_CELL_TIME || ub_is_comment(table->rows[i])) {
            continue;
        }
        const bool heads =
            ub_names_an_axis(row.first) || (first == from && plain <= 2 && row.texts > 1);
        if (plain == 0 || (heads && 4 * plain < table->row_count - i &&
                           !came_before(table, from, first, row.first))) {
            return i;
        }
    }
    return first;
}

/* Whether it is so many times as large as any sample. */
static bool is_beyond(const ub_table *table, double value, double times) {
    for (size_t c = 0; c < table->columns; c++) {
        if (!(value > times * table->habits[c].peak)) {
            return false;
        }
    }
    return true;
}

static bool counts_the_rows(const ub_table *table, size_t index, const ub_row_census *row) {
    if (!row->whole || row->low < 2) {
        return false;
    }
    const bool alike = row->low == row->high && row->numbers > 1;
    const bool untimed = row->first.size == 0 && table->habits[0].full && row->gaps == 1;
    const bool matches = row->high == (double)(table->row_count - index - 1) && row->high > 10;
    return (untimed || matches) && (alike || row->misshapen == row->numbers);
}

static bool is_uniform(const ub_table *table, const ub_row_census *row) {
    return row->numbers == table->columns && row->low == row->high && row->low > 0;
}

/* One whole number over every column, such as a rate or a gain. A simulation may start so too, but
 * then its next row is near. */
static bool is_setting(const ub_table *table, size_t index, const ub_row_census *row) {
    const ub_row_census next = ub_examine_row(table, table->rows[index + 1]);
    const bool apart = row->low > 2 * fmax(next.high, -next.low) || row->low < next.low / 2;
    const bool bare =
        row->misshapen == row->numbers && (row->low < next.low || is_beyond(table, row->low, 1));
    return row->whole && row->numbers > 1 && table->fractions &&
           ((bare && apart) || is_beyond(table, row->low, 10));
}

/* A wearable heads each column with its start time, and then its rate. */
static bool follows_a_date(const ub_table *table, size_t index, const ub_row_census *row,
                           ub_start *start) {
    if (index == 0) {
        return false;
    }
    const ub_row_census above = ub_examine_row(table, table->rows[index - 1]);
    const double next = ub_examine_row(table, table->rows[index + 1]).high;
    return above.texts == table->columns && row->whole &&
           (table->columns > 1 || (table->fractions && fabs(next - row->high) > row->high / 2)) &&
           ub_parse_time(above.first, start);
}

static size_t skip_numeric_lines(const ub_table *table, size_t first, double *rate,
                                 ub_start *start) {
    const size_t end = first + MAX_NUMERIC_LINES;
    for (bool started = false; first < end && first + MAX_NUMERIC_LINES < table->row_count;
         first++) {
        const ub_row_census row = ub_examine_row(table, table->rows[first]);
        const bool uniform = is_uniform(table, &row);
        if (uniform && row.low > 1e9 && row.low < 4e9 && is_beyond(table, row.low, 10)) {
            *start = ub_start_at(row.low);
            started = true;
        } else if (uniform && *rate == 0 &&
                   (started || follows_a_date(table, first, &row, start))) {
            *rate = row.low;
        } else if (row.numbers == 0 || !(counts_the_rows(table, first, &row) ||
                                         (uniform && is_setting(table, first, &row)))) {
            break;
        }
    }
    return first;
}

size_t ub_skip_heading(const ub_table *table, size_t from, double *rate, ub_start *start) {
    size_t first = from;
    for (size_t names = from; first < table->row_count; first = names) {
        while (first < table->row_count && !looks_like_data(table, first)) {
            first++;
        }
        if ((names = later_names(table, from, first)) == first) {
            break;
        }
        names++;
    }
    return skip_numeric_lines(table, first, rate, start);
}
