/* Which separator and decimal mark a table has: those that explain the most of its digits. Then,
 * what its columns are like. */
#include <ctype.h>
#include <math.h>
#include <string.h>

#include "tables/table.h"
#include "text/encoding.h"

enum { SAMPLE_ROWS = 128, MIN_SAMPLE_ROWS = 16, SAMPLE_BYTES = 1 << 18 };

/* In order of preference, where several explain as much. */
static const char SEPARATORS[] = "\t;|, ";

typedef struct {
    ub_bytes rows[SAMPLE_ROWS];
    size_t count;
} spread;

/* The same rows, split. */
typedef struct {
    size_t rows;
    size_t columns;
    ub_bytes *cells; /* rows x columns */
} sample;

static size_t digits_in(ub_bytes text) {
    size_t digits = 0;
    for (size_t i = 0; i < text.size; i++) {
        digits += isdigit((unsigned char)text.start[i]) != 0;
    }
    return digits;
}

/* A preamble would mislead, so the first quarter is passed over. The steps are uneven, so that they
 * cannot fall in with a sensor that fills every fourth row. */
static spread spread_rows(const ub_table *table) {
    const size_t affordable = SAMPLE_BYTES / (table->text.size / table->row_count + 1);
    const size_t first = table->row_count >= MIN_SAMPLE_ROWS ? table->row_count / 4 : 0;
    const size_t rows = table->row_count - first;
    const size_t wanted = ub_min(ub_min(ub_max(affordable, MIN_SAMPLE_ROWS), SAMPLE_ROWS), rows);
    spread picked = {.count = 0};
    for (size_t i = 0; i < wanted; i++) {
        const ub_bytes row = table->rows[first + i * rows / wanted + i * 7919 % (rows / wanted)];
        if (!ub_is_comment(row) && digits_in(row) > 0) {
            picked.rows[picked.count++] = row;
        }
    }
    return picked;
}

typedef struct {
    size_t cells;
    size_t filled;
    size_t last_filled; /* from 1 */
    size_t digits;      /* in its numbers and times */
    size_t worded;      /* the digits in its cells with letters, as in "Room 12" */
} split;

static bool has_letter(ub_bytes cell) {
    size_t i = 0;
    while (i < cell.size && !isalpha((unsigned char)cell.start[i])) {
        i++;
    }
    return i < cell.size;
}

static split try_row(ub_bytes row, char separator) {
    split found = {0};
    for (const char *next = row.start; next != NULL;) {
        const ub_bytes cell = ub_next_cell(&next, row.start + row.size, separator);
        double value = 0;
        found.cells++;
        found.filled += cell.size > 0;
        found.last_filled = cell.size > 0 ? found.cells : found.last_filled;
        if (ub_read_cell(cell, '.', &value) != UB_CELL_TEXT ||
            ub_read_cell(cell, ',', &value) != UB_CELL_TEXT) {
            found.digits += digits_in(cell);
        } else if (has_letter(cell)) {
            found.worded += digits_in(cell);
        }
    }
    return found;
}

typedef struct {
    char separator;
    size_t columns; /* the count that goes with the most digits */
    size_t widest;
    size_t digits;
    size_t worded;
} trial;

static trial try_separator(const spread *picked, char separator) {
    split rows[SAMPLE_ROWS], usual = {.cells = 1};
    for (size_t i = 0; i < picked->count; i++) {
        rows[i] = try_row(picked->rows[i], separator);
    }
    size_t most = 0;
    for (size_t i = 0; i < picked->count; i++) {
        size_t sum = 0;
        for (size_t j = 0; j < picked->count; j++) {
            sum += rows[j].cells == rows[i].cells ? rows[j].digits : 0;
        }
        usual = sum > most ? rows[i] : usual;
        most = ub_max(most, sum);
    }
    trial found = {separator, usual.cells, .widest = 1};
    for (const split *row = rows; row < rows + picked->count; row++) {
        /* Ragged rows are a fault to report, and no reason to split at spaces instead; but tabs may
         * come in runs that only align the columns. */
        const bool aligned = separator == '\t' && row->filled == usual.filled &&
                             row->last_filled != usual.last_filled;
        found.digits +=
            row->cells == usual.cells || (usual.cells > 1 && !aligned) ? row->digits : 0;
        found.worded += row->worded;
        found.widest = ub_max(found.widest, row->cells);
    }
    return found;
}

/* Whether rows such as "12,5" are one number each, rather than two. */
static bool is_one_decimal_column(const ub_input *input, const ub_table *table,
                                  const spread *picked) {
    if (input->options->decimal != UB_DECIMAL_AUTO) {
        return input->options->decimal == UB_DECIMAL_COMMA;
    }
    const ub_bytes top = table->rows[0];
    double value = 0;
    const bool titled = ub_read_cell(ub_trim(top), ',', &value) == UB_CELL_TEXT;
    if (titled && memchr(top.start, ',', top.size) != NULL) {
        return false;
    }
    bool padded = false;
    for (size_t i = 0; i < picked->count; i++) {
        ub_bytes cells[2];
        ub_split_row(picked->rows[i], ',', cells, 2);
        padded |= cells[1].size > 1 && cells[1].start[0] == '0';
    }
    return padded || (titled && !ub_is_comment(top));
}

static trial find_separator(const ub_input *input, const ub_table *table, const spread *picked) {
    const ub_bytes top = table->rows[0];
    if (top.size == 5 && ub_spells((ub_bytes){top.start, 4}, "sep=")) { /* as Excel reads it */
        return try_separator(picked, top.start[4]);
    }
    const trial whole_lines = try_separator(picked, '\n');
    trial best = whole_lines;
    for (const char *separator = SEPARATORS; *separator != '\0'; separator++) {
        const trial next = try_separator(picked, *separator);
        const bool tie = next.digits == best.digits && best.columns == 1;
        /* Spaces within the text of tabs' or semicolons' cells divide nothing. */
        const bool has_text = *separator == ' ' && best.columns > 1 && best.separator != ',';
        if (next.columns > 1 && (next.digits > best.digits + has_text * best.worded || tie)) {
            best = next;
        }
    }
    const bool unsplit = best.columns == 1 || (best.separator == ',' && best.widest == 2 &&
                                               best.digits == whole_lines.digits &&
                                               is_one_decimal_column(input, table, picked));
    return unsplit ? (trial){';', 1, 1, whole_lines.digits, 0} : best;
}

typedef struct {
    size_t point; /* cells that are numbers with that decimal mark only */
    size_t comma;
    ub_bytes doubtful; /* one that is a different number with each, such as 1,234 */
} evidence;

static evidence weigh_column(const sample *cells, size_t column) {
    evidence found = {0};
    for (size_t i = 0; i < cells->rows; i++) {
        const ub_bytes cell = cells->cells[i * cells->columns + column];
        double with_point = 0, with_comma = 0;
        const bool point = ub_read_cell(cell, '.', &with_point) == UB_CELL_NUMBER;
        const bool comma = ub_read_cell(cell, ',', &with_comma) == UB_CELL_NUMBER;
        found.point += point && !comma;
        found.comma += comma && !point;
        found.doubtful = point && comma && with_point != with_comma ? cell : found.doubtful;
    }
    return found;
}

static unbraid_status find_marks(const ub_input *input, ub_table *table, const sample *cells) {
    const ub_decimal given = input->options->decimal;
    evidence all = {0};
    for (size_t c = 0; c < cells->columns && given == UB_DECIMAL_AUTO; c++) {
        const evidence own = weigh_column(cells, c);
        table->marks[c] = (char)(own.comma > own.point ? ',' : own.point > 0 ? '.' : 0);
        all.point += own.point;
        all.comma += own.comma;
        all.doubtful = own.doubtful.size > 0 ? own.doubtful : all.doubtful;
    }
    table->mark = given == UB_DECIMAL_COMMA || all.comma > all.point ? ',' : '.';
    if (all.point + all.comma == 0 && all.doubtful.size > 0) {
        /* Semicolons go with decimal commas, and other separators with points. */
        table->mark = table->separator == ';' && table->columns > 1 ? ',' : '.';
        if (memchr(all.doubtful.start, table->mark, all.doubtful.size) == NULL) {
            return UB_REFUSE(input,
                             "line %zu: %.*s may have decimals or thousands. Give --decimal point "
                             "or --decimal comma",
                             ub_line_number(table, all.doubtful), (int)all.doubtful.size,
                             all.doubtful.start);
        }
    }
    for (size_t c = 0; c < table->room; c++) {
        table->marks[c] = (char)(table->marks[c] != 0 ? table->marks[c] : table->mark);
    }
    return UNBRAID_OK;
}

static ub_habit find_habit(ub_table *table, const sample *cells, size_t column) {
    enum { MAX_DECIMALS = 20 };
    size_t counts[4] = {0}, empty = 0, with_decimals[MAX_DECIMALS + 2] = {0}; /* from -1 on */
    ub_habit habit = {.decimals = -1};
    for (size_t i = 0; i < cells->rows; i++) {
        const ub_bytes cell = cells->cells[i * cells->columns + column];
        double value = 0;
        const ub_cell_kind kind = ub_read_cell(cell, table->marks[column], &value);
        counts[kind]++;
        empty += cell.size == 0;
        if (kind == UB_CELL_NUMBER) {
            table->fractions |= value != floor(value);
            habit.peak = fmax(habit.peak, fabs(value));
            with_decimals[ub_min(ub_decimals(cell, table->marks[column]) + 1, MAX_DECIMALS + 1)]++;
        }
    }
    const size_t numbers = counts[UB_CELL_NUMBER], times = counts[UB_CELL_TIME];
    habit.numeric =
        numbers > 0 && numbers + counts[UB_CELL_MISSING] >= counts[UB_CELL_TEXT] + times;
    habit.timed = !habit.numeric && times > 0 && times >= counts[UB_CELL_TEXT];
    habit.full = empty <= ub_max(cells->rows / 20, 2) && 2 * empty < cells->rows;
    habit.pointed = numbers > 10 * with_decimals[0];
    for (int decimals = 0; decimals < MAX_DECIMALS; decimals++) {
        habit.decimals =
            20 * with_decimals[decimals + 1] > 19 * numbers ? decimals : habit.decimals;
    }
    return habit;
}

unbraid_status ub_find_dialect(const ub_input *input, ub_table *table) {
    const spread picked = spread_rows(table);
    const trial best = find_separator(input, table, &picked);
    if (best.digits == 0) {
        const ub_bytes last = table->rows[table->row_count - 1];
        return UB_REFUSE(
            input, "it has no rows of numbers; line %zu is \"%s\"", ub_line_number(table, last),
            ub_decode_field(input->arena, (ub_bytes){last.start, ub_min(last.size, 60)}));
    }
    if (best.widest > UB_MAX_FILE_CHANNELS) {
        return UB_FAIL(
            input->error, UNBRAID_TOO_LARGE,
            "%s: %zu columns are past the limit of %d (a table has a row for each sample)",
            input->path, best.widest, UB_MAX_FILE_CHANNELS);
    }
    table->separator = best.separator;
    table->columns = best.columns;
    table->room = best.columns + UB_EXTRA_CELLS;
    table->marks = UB_NEW(input->arena, table->room, char);
    table->habits = UB_NEW(input->arena, table->room, ub_habit);
    sample cells = {0, best.columns, UB_NEW(input->arena, picked.count * best.columns, ub_bytes)};
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t i = 0; i < picked.count; i++) {
        ub_bytes *row = cells.cells + cells.rows * best.columns;
        cells.rows +=
            2 * ub_split_row(picked.rows[i], best.separator, row, best.columns) > best.columns;
    }
    UB_TRY(find_marks(input, table, &cells));
    table->least_cells = 1;
    for (size_t c = 0; c < table->columns; c++) {
        const ub_habit habit = table->habits[c] = find_habit(table, &cells, c);
        table->numeric_columns += habit.numeric;
        table->least_cells = habit.numeric && habit.full ? c + 1 : table->least_cells;
    }
    return UNBRAID_OK;
}
