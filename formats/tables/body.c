/* Where a table's data begin and end, and what the lines above them mean. */
#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "tables/table.h"
#include "text/encoding.h"

enum { MAX_FOOTER_ROWS = 8 };

typedef struct {
    const ub_input *input;
    ub_table *table;
    bool *numeric; /* columns: most of the sample's cells are numbers */
    size_t numeric_count;
    bool fractions;  /* some number of the sample is not whole */
    ub_bytes *cells; /* scratch for a row, with `room` */
    size_t room;
} layout;

static void study_sample(layout *found, const ub_sample *sample) {
    for (size_t c = 0; c < sample->columns; c++) {
        size_t counts[4] = {0};
        for (size_t i = 0; i < sample->rows; i++) {
            double value = 0;
            const ub_cell_kind kind = ub_read_cell(sample->cells[i * sample->columns + c],
                                                   found->table->marks[c], &value);
            counts[kind]++;
            found->fractions |= kind == UB_CELL_NUMBER && value != floor(value);
        }
        found->numeric[c] =
            counts[UB_CELL_NUMBER] > 0 && counts[UB_CELL_NUMBER] + counts[UB_CELL_MISSING] >=
                                              counts[UB_CELL_TEXT] + counts[UB_CELL_TIME];
        found->numeric_count += found->numeric[c];
        found->table->least_cells = found->numeric[c] ? c + 1 : found->table->least_cells;
    }
}

/* What a row has in the numeric columns. */
typedef struct {
    size_t cells;
    size_t numbers;
    size_t missing; /* marked so, rather than empty */
    size_t texts;
    size_t dashes;
    bool begins_with_name;
    bool counts_up; /* 0, 1, 2... or 1, 2, 3...: the names that pandas gives to columns */
} row_census;

/* "time" could, but not "about 12.5". */
static bool could_be_name(ub_bytes cell) {
    return isalpha((unsigned char)cell.start[0]) &&
           !isdigit((unsigned char)cell.start[cell.size - 1]);
}

static row_census examine(const layout *found, ub_bytes row) {
    const ub_table *table = found->table;
    row_census census = {.cells = ub_split_row(row, table->separator, found->cells, table->columns),
                         .counts_up = true};
    double expected = NAN;
    for (size_t c = 0; c < ub_min(census.cells, table->columns); c++) {
        double value = 0;
        const ub_bytes cell = found->cells[c];
        const ub_cell_kind kind = ub_read_cell(cell, table->marks[c], &value);
        if (!found->numeric[c] || cell.size == 0) {
            continue;
        }
        census.begins_with_name |=
            kind == UB_CELL_TEXT && census.numbers == 0 && could_be_name(cell);
        census.dashes +=
            kind == UB_CELL_MISSING && cell.start[0] == '-' && cell.start[cell.size - 1] == '-';
        census.counts_up &= cell.size <= 4 &&
                            memchr(cell.start, table->marks[c], cell.size) == NULL &&
                            (isnan(expected) ? value == 0 || value == 1 : value == expected);
        expected = value + 1;
        census.numbers += kind == UB_CELL_NUMBER;
        census.missing += kind == UB_CELL_MISSING;
        census.texts += kind >= UB_CELL_TIME;
    }
    return census;
}

static bool names_follow(const layout *found, size_t index) {
    for (size_t i = index + 1; i < ub_min(index + 16, found->table->row_count); i++) {
        if (2 * examine(found, found->table->rows[i]).texts > found->numeric_count) {
            return true;
        }
    }
    return false;
}

/* A first row of data with one bad cell must be reported, and not pass for a header. */
static bool looks_like_data(const layout *found, size_t index) {
    const ub_table *table = found->table;
    if (ub_is_comment(table->rows[index])) {
        return false;
    }
    const row_census row = examine(found, table->rows[index]);
    if (row.texts > 0) {
        const bool under_names =
            row.numbers > 0 && !row.counts_up && index > 0 &&
            !ub_is_comment(table->rows[index - 1]) &&
            examine(found, table->rows[index - 1]).texts == found->numeric_count &&
            !names_follow(found, index);
        return row.cells == table->columns &&
               (under_names || (row.numbers > row.texts && !row.begins_with_name));
    }
    if (index == 0 && row.counts_up && row.numbers > 1 && row.numbers + 1 >= found->numeric_count &&
        (found->fractions || found->cells[0].size == 0)) {
        return false;
    }
    if (index > 0 && row.dashes == found->numeric_count &&
        row.dashes > 1) { /* no units, or a rule */
        return false;
    }
    if (2 * (row.numbers + row.missing) > found->numeric_count) {
        return true;
    }
    return row.numbers > 0 && !names_follow(found, index); /* sparse data, or a title */
}

const char *ub_as_unit(ub_arena *arena, const char *text) {
    static const char UNITS[] = " v a s g m n t c k w hz pa ohm db deg rad rad/s deg/s dps m/s "
                                "m/s2 m/s^2 m/s\u00B2 % \u00B0 \u00B0c degc bpm"
                                " mmhg au a.u. sec secs second seconds min minutes h hours volt "
                                "volts counts adc lsb samples unit units wh ";
    static const char *const PREFIXES[] = {"",  "m", "u",      "n",      "k",     "p",
                                           "f", "c", "\u00B5", "\u03BC", "milli", "micro"};
    const size_t length = strlen(text);
    if (length > 1 && ((text[0] == '[' && text[length - 1] == ']') ||
                       (text[0] == '(' && text[length - 1] == ')'))) {
        return ub_print(arena, "%.*s", (int)length - 2, text + 1);
    }
    for (size_t i = 0; i < sizeof PREFIXES / sizeof *PREFIXES && length > 0 && length < 16; i++) {
        const size_t prefix = strlen(PREFIXES[i]);
        if (length > prefix && strncasecmp(text, PREFIXES[i], prefix) == 0 &&
            strcasestr(UNITS, ub_print(arena, " %s ", text + prefix)) != NULL) {
            return text;
        }
    }
    return NULL;
}

/* The texts of a line above the data, if it has about a cell for each column; else NULL. */
static const char **texts_of(const layout *found, ub_bytes row, size_t *count, size_t *filled) {
    const ub_table *table = found->table;
    if (ub_is_comment(row)) {
        row = ub_trim(row);
        const bool is_cell =
            table->separator != ' ' && row.size > 1 && row.start[1] == table->separator;
        while (!is_cell && row.size > 0 && strchr("#%/", row.start[0]) != NULL) {
            row = (ub_bytes){row.start + 1, row.size - 1};
        }
    }
    *count = ub_min(ub_split_row(row, table->separator, found->cells, found->room), found->room);
    if (table->separator == ' ' && *count != table->columns) { /* names with spaces, between tabs */
        *count = ub_min(ub_split_row(ub_trim(row), '\t', found->cells, found->room), found->room);
    }
    const bool exact = table->separator == ' ' || table->columns == 1;
    while (*count > table->columns && found->cells[*count - 1].size == 0) {
        --*count;
    }
    if (*count + (table->columns > 1) < table->least_cells || (exact && *count > table->columns)) {
        return NULL;
    }
    const char **texts = UB_NEW(found->input->arena, found->room + 1, const char *);
    *filled = 0;
    for (size_t c = 0; c <= found->room && texts != NULL; c++) {
        texts[c] = c < *count ? ub_cell_text(found->input->arena, found->cells[c]) : "";
        *filled += texts[c][0] != '\0';
    }
    return texts;
}

static bool holds_units(const layout *found, const char **texts, size_t count) {
    size_t units = 0, others = 0, repeats = 0;
    for (size_t c = 0; c < count; c++) {
        const bool is_unit = ub_as_unit(found->input->arena, texts[c]) != NULL;
        units += is_unit;
        others += !is_unit && texts[c][strspn(texts[c], "-")] != '\0';
        repeats += c > 0 && texts[c][0] != '\0' && strcmp(texts[c], texts[c - 1]) == 0;
    }
    return units > others || 2 * repeats > count;
}

static void adopt_names(const layout *found, const char **names, size_t count) {
    ub_table *table = found->table;
    table->names_lack_first = count < table->least_cells; /* as R writes its row names */
    if (table->names_lack_first) {
        memmove(names + 1, names, count * sizeof *names);
        names[0] = "";
    }
    table->names = names;
    if (count > table->columns) { /* the last columns are mostly left off */
        char *marks = UB_NEW(found->input->arena, count, char);
        if (marks != NULL) {
            memset(marks, table->mark, count);
            table->marks = memcpy(marks, table->marks, table->columns);
            table->columns = count;
        }
    }
}

/* The names are the nearest full line above the data, unless that one holds units. Returns how
 * many lines lie above them. */
static size_t find_names(const layout *found) {
    ub_table *table = found->table;
    const char **units = NULL;
    size_t unit_count = 0;
    for (size_t i = table->preamble_count, looked = 0; i-- > 0 && looked++ < 16;) {
        const bool comment = ub_is_comment(table->preamble[i]);
        size_t count = 0, filled = 0;
        const char **texts = texts_of(found, table->preamble[i], &count, &filled);
        const bool near = i + 1 + (units != NULL) == table->preamble_count;
        if (texts == NULL || filled == 0 ||
            (comment &&
             (!near || count != table->columns || count == 1 || strpbrk(texts[0], ":=")))) {
            continue;
        }
        if (units == NULL && i > 0 && holds_units(found, texts, count)) {
            units = texts;
            unit_count = count;
        } else if (2 * filled > found->numeric_count && (filled > 1 || table->columns <= 2) &&
                   (count >= table->least_cells || count > 1 || table->separator != ' ')) {
            adopt_names(found, texts, count);
            table->header = table->preamble[i].start;
            table->units = units;
            return i;
        }
    }
    if (units != NULL) { /* "a,c,t" under a title */
        adopt_names(found, units, unit_count);
    }
    return table->preamble_count - (units != NULL);
}

static bool is_empty_row(ub_bytes row, char separator) {
    for (size_t i = 0; i < row.size; i++) {
        if (row.start[i] != separator && row.start[i] != '"' && (unsigned char)row.start[i] > ' ') {
            return false;
        }
    }
    return true;
}

static bool repeats_preamble(const ub_table *table, ub_bytes row) {
    for (size_t i = table->preamble_count, looked = 0; i-- > 0 && looked++ < 8;) {
        if (table->preamble[i].size == row.size &&
            memcmp(table->preamble[i].start, row.start, row.size) == 0) {
            return true;
        }
    }
    return false;
}

static void keep_data_rows(const ub_input *input, ub_table *table) {
    size_t kept = 0, empty = 0, empty_inside = 0;
    for (size_t i = 0; i < table->row_count; i++) {
        const ub_bytes row = table->rows[i];
        if (is_empty_row(row, table->separator)) {
            empty++;
        } else if (repeats_preamble(table, row)) {
            size_t *list =
                ub_grow(input->arena, table->restarts, table->restart_count, sizeof *list);
            if (list != NULL) {
                table->restarts = list;
                list[table->restart_count++] = kept;
            }
        } else if (!ub_is_comment(row)) {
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
}

static bool is_footer(const layout *found, ub_bytes row) {
    static const char *const SUMMARIES[] = {"total", "totals", "sum", "mean", "average"};
    const row_census census = examine(found, row);
    for (size_t i = 0; i < sizeof SUMMARIES / sizeof *SUMMARIES; i++) {
        if (ub_spells(found->cells[0], SUMMARIES[i])) {
            return true;
        }
    }
    double value = 0;
    return found->table->columns > 1 && census.numbers == 0 && found->cells[0].size > 2 &&
           ub_read_cell(found->cells[0], found->table->mark, &value) == UB_CELL_TEXT &&
           (census.texts > 0 || census.cells == 1);
}

/* "a,b" over "1,5,2,25" was saved with commas for both jobs. */
static unbraid_status check_unnamed(const layout *found, ub_bytes line) {
    const ub_table *table = found->table;
    const size_t names = ub_split_row(line, table->separator, NULL, 0);
    if (table->separator == ',' && !found->fractions && names > 1 && !ub_is_comment(line) &&
        names < table->columns && 2 * names >= table->columns) {
        return UB_REFUSE(found->input,
                         "line %zu names %zu columns, but the rows have %zu. With decimal commas, "
                         "save it with semicolons or tabs",
                         ub_line_number(table, line), names, table->columns);
    }
    return UNBRAID_OK;
}

unbraid_status ub_find_body(const ub_input *input, ub_table *table, const ub_sample *sample) {
    layout found = {.input = input, .table = table, .room = table->columns + 16};
    found.numeric = UB_NEW(input->arena, found.room, bool);
    found.cells = UB_NEW(input->arena, found.room, ub_bytes);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    study_sample(&found, sample);
    size_t first = 0;
    while (first < table->row_count && !looks_like_data(&found, first)) {
        first++;
    }
    if (first == table->row_count) {
        return UB_REFUSE(input, "it has no rows of numbers");
    }
    table->preamble = table->rows;
    table->preamble_count = first;
    table->rows += first;
    table->row_count -= first;
    keep_data_rows(input, table);
    for (size_t i = 0; i < MAX_FOOTER_ROWS && table->row_count > 1 &&
                       is_footer(&found, table->rows[table->row_count - 1]);
         i++) {
        UB_NOTE(input, "Line %zu is skipped as a footer.",
                ub_line_number(table, table->rows[--table->row_count]));
    }
    size_t titles = 0;
    for (size_t i = find_names(&found); i-- > 0;) {
        titles += !ub_is_comment(table->preamble[i]) &&
                  !is_empty_row(table->preamble[i], table->separator);
    }
    if (titles > 0) {
        UB_NOTE(input, "%zu %s above the table %s skipped as a title.", titles,
                titles == 1 ? "line" : "lines", titles == 1 ? "is" : "are");
    }
    const bool unnamed = first > 0 && (table->names == NULL || table->names_lack_first);
    return unnamed && !(table->names_lack_first && !found.numeric[0])
               ? check_unnamed(&found, table->preamble[first - 1])
               : UNBRAID_OK;
}
