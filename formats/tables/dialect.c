/* Which separator and decimal mark a table has: those that explain the most of its digits. */
#include <ctype.h>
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

static size_t digits_in(ub_bytes text) {
    size_t digits = 0;
    for (size_t i = 0; i < text.size; i++) {
        digits += isdigit((unsigned char)text.start[i]) != 0;
    }
    return digits;
}

static spread spread_rows(const ub_table *table) {
    const size_t affordable = SAMPLE_BYTES / (table->text.size / table->row_count + 1);
    const size_t wanted =
        ub_min(ub_min(ub_max(affordable, MIN_SAMPLE_ROWS), SAMPLE_ROWS), table->row_count);
    spread picked = {.count = 0};
    for (size_t i = 0; i < wanted; i++) {
        const ub_bytes row = table->rows[(2 * i + 1) * table->row_count / (2 * wanted)];
        if (!ub_is_comment(row) && digits_in(row) > 0) {
            picked.rows[picked.count++] = row;
        }
    }
    return picked;
}

typedef struct {
    char separator;
    size_t columns; /* the count that goes with the most digits */
    size_t widest;
    size_t digits; /* in the numbers and times of all rows with that count */
} trial;

static trial try_separator(const spread *picked, char separator) {
    size_t counts[SAMPLE_ROWS] = {0}, digits[SAMPLE_ROWS] = {0};
    for (size_t i = 0; i < picked->count; i++) {
        const ub_bytes row = picked->rows[i];
        size_t cells = 0;
        for (const char *next = row.start; next != NULL; cells++) {
            const ub_bytes cell = ub_next_cell(&next, row.start + row.size, separator);
            double value = 0;
            if (ub_read_cell(cell, '.', &value) != UB_CELL_TEXT ||
                ub_read_cell(cell, ',', &value) != UB_CELL_TEXT) {
                digits[i] += digits_in(cell);
            }
        }
        counts[i] = cells;
    }
    trial best = {separator, 1, 1, 0};
    size_t all = 0;
    for (size_t i = 0; i < picked->count; i++) {
        size_t sum = 0;
        for (size_t j = 0; j < picked->count; j++) {
            sum += counts[j] == counts[i] ? digits[j] : 0;
        }
        if (sum > best.digits) {
            best.columns = counts[i];
            best.digits = sum;
        }
        best.widest = ub_max(best.widest, counts[i]);
        all += digits[i];
    }
    /* Ragged rows are a fault to report, and no reason to split at spaces instead; but tabs may
     * come in runs that only align the columns. */
    best.digits = separator != '\t' && best.columns > 1 ? all : best.digits;
    return best;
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
        if (next.columns > 1 && (next.digits > best.digits || tie)) {
            best = next;
        }
    }
    const bool unsplit = best.columns == 1 || (best.separator == ',' && best.widest == 2 &&
                                               best.digits == whole_lines.digits &&
                                               is_one_decimal_column(input, table, picked));
    return unsplit ? (trial){';', 1, 1, whole_lines.digits} : best;
}

typedef struct {
    size_t point; /* cells that are numbers with that decimal mark only */
    size_t comma;
    ub_bytes doubtful; /* one that is a different number with each, such as 1,234 */
} evidence;

static evidence weigh_column(const ub_sample *sample, size_t column) {
    evidence found = {0};
    for (size_t i = 0; i < sample->rows; i++) {
        const ub_bytes cell = sample->cells[i * sample->columns + column];
        double with_point = 0, with_comma = 0;
        const bool point = ub_read_cell(cell, '.', &with_point) == UB_CELL_NUMBER;
        const bool comma = ub_read_cell(cell, ',', &with_comma) == UB_CELL_NUMBER;
        found.point += point && !comma;
        found.comma += comma && !point;
        found.doubtful = point && comma && with_point != with_comma ? cell : found.doubtful;
    }
    return found;
}

static unbraid_status find_marks(const ub_input *input, ub_table *table, const ub_sample *sample) {
    const ub_decimal given = input->options->decimal;
    evidence all = {0};
    for (size_t c = 0; c < sample->columns && given == UB_DECIMAL_AUTO; c++) {
        const evidence own = weigh_column(sample, c);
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
    for (size_t c = 0; c < sample->columns; c++) {
        table->marks[c] = (char)(table->marks[c] != 0 ? table->marks[c] : table->mark);
    }
    return UNBRAID_OK;
}

unbraid_status ub_find_dialect(const ub_input *input, ub_table *table, ub_sample *sample) {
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
    table->marks = UB_NEW(input->arena, best.columns, char);
    *sample =
        (ub_sample){0, best.columns, UB_NEW(input->arena, picked.count * best.columns, ub_bytes)};
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    for (size_t i = 0; i < picked.count; i++) {
        sample->rows +=
            ub_split_row(picked.rows[i], best.separator,
                         sample->cells + sample->rows * best.columns, best.columns) >= best.columns;
    }
    return find_marks(input, table, sample);
}
