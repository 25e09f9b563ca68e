/* The columns' names and units: rows above the data, or lists that a key announces. */
#include <ctype.h>
#include <string.h>

#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

enum { MAX_LINES = 128, MAX_STACKED = 2, MAX_LIST_BYTES = 1 << 14 };

typedef struct {
    ub_arena *arena;
    ub_table *table;
    ub_bytes *cells; /* scratch, with the table's `room` */
} reader;

/* NUMBERS, such as wavelengths, serve as names where there are no others. */
typedef enum { NAMES, UNITS, NUMBERS, SETTINGS } heading_kind;

typedef struct {
    const char **texts; /* room + 1; NULL if the line is no such row */
    size_t count;
    ub_bytes line;
    heading_kind kind;
    bool axis; /* it begins with the name of a clock or a counter */
} heading;

/* From the cells in the scratch. */
static const char **texts_of(const reader *job, size_t count) {
    const char **texts = UB_NEW(job->arena, job->table->room + 1, const char *);
    for (size_t c = 0; c <= job->table->room && texts != NULL; c++) {
        texts[c] = c < count ? ub_cell_text(job->arena, job->cells[c]) : "";
    }
    return texts;
}

static size_t split(const reader *job, ub_bytes row, char separator, size_t wanted) {
    size_t count =
        ub_min(ub_split_row(row, separator, job->cells, job->table->room), job->table->room);
    while (count > wanted && job->cells[count - 1].size == 0) {
        count--;
    }
    return count;
}

/* Splits a line, if it has about a cell for each column; else gives 0. */
static size_t split_full_row(const reader *job, ub_bytes row) {
    const ub_table *table = job->table;
    if (ub_is_comment(row)) {
        row = ub_trim(row);
        const bool is_cell =
            table->separator != ' ' && row.size > 1 && row.start[1] == table->separator;
        while (!is_cell && row.size > 0 && strchr("#%/", row.start[0]) != NULL) {
            row = (ub_bytes){row.start + 1, row.size - 1};
        }
    }
    size_t count = split(job, row, table->separator, table->columns);
    if (table->separator == ' ' && count != table->columns) { /* names with spaces, between tabs */
        count = split(job, ub_trim(row), '\t', table->columns);
    }
    const bool exact = table->separator == ' ' || table->columns == 1;
    const bool may_lack_one = table->columns > 1 && (count > 1 || table->separator != ' ');
    return count + may_lack_one < table->least_cells || (exact && count > table->columns) ? 0
                                                                                          : count;
}

static bool is_blank(const char *text) {
    return text[strspn(text, "-*")] == '\0';
}

/* "250", "10.0 V" or a time. */
static bool is_quantity(const ub_table *table, const char *text) {
    const ub_bytes cell = {text, strcspn(text, " ")};
    double value = 0;
    const ub_cell_kind kind = ub_read_cell(cell, table->mark, &value);
    return kind == UB_CELL_NUMBER || kind == UB_CELL_TIME;
}

static ub_bytes bytes_of(const char *text) {
    return (ub_bytes){text, strlen(text)};
}

static bool ends_as_key(const char *text) {
    return text[0] != '\0' && strchr("=:", text[strlen(text) - 1]) != NULL;
}

/* Of a row's cells over the numeric columns. */
typedef struct {
    size_t cells;
    size_t units;
    size_t plain_units; /* that can be no names, as "a" and "ms" can */
    size_t quantities;
    size_t times;
    size_t words;
    size_t repeats; /* of the cell before */
} tally;

static tally count_cells(const reader *job, const heading *row) {
    const ub_table *table = job->table;
    tally sum = {0};
    for (size_t c = 0; c < ub_min(row->count, table->columns); c++) {
        const char *text = row->texts[c];
        if (table->habits[c].numeric) {
            const bool unit = ub_as_unit(job->arena, text) != NULL;
            const bool quantity = !unit && is_quantity(table, text);
            ub_start time;
            sum.cells++;
            sum.units += unit;
            sum.plain_units += unit && text[1] != 0 && ub_time_unit(text) == 0;
            sum.quantities += quantity;
            sum.times += ub_parse_time(bytes_of(text), &time);
            sum.words += !unit && !quantity && !is_blank(text);
            sum.repeats += c > 0 && text[0] != '\0' && strcmp(text, row->texts[c - 1]) == 0;
        }
    }
    return sum;
}

static heading_kind classify(const reader *job, const heading *row) {
    const ub_table *table = job->table;
    const char *first = row->texts[0];
    const tally sum = count_cells(job, row);
    const bool keyed = table->columns > 1
                           ? ends_as_key(first) && !ends_as_key(row->texts[1])
                           : table->preamble_count > 1 && strpbrk(first, ":=,\t") != NULL;
    if (keyed || sum.times > 0) {
        return SETTINGS;
    }
    if (sum.quantities > 0 && sum.quantities + 1 >= sum.cells && sum.words + sum.units <= 1) {
        const ub_row_census census = ub_examine_row(table, row->line);
        const bool numbered = census.counts_up && census.numbers > 1;
        if (sum.repeats > 0 || ub_names_a_setting(bytes_of(first)) ||
            (census.first_kind == UB_CELL_NUMBER && !numbered)) {
            return SETTINGS;
        }
        return row->axis ? NAMES : NUMBERS;
    }
    const bool timed = ub_type_from_name(first) == UB_CLOCK && ub_time_unit(first) == 0;
    const bool repeats = 2 * sum.repeats > sum.cells || (sum.repeats > 0 && sum.units > 0);
    return !timed && (sum.units + (sum.plain_units > 0) > sum.words ||
                      sum.words + sum.quantities == 0 || repeats)
               ? UNITS
               : NAMES;
}

static heading read_row(const reader *job, size_t index, bool nearest) {
    const ub_table *table = job->table;
    heading row = {.line = table->preamble[index],
                   .count = split_full_row(job, table->preamble[index])};
    size_t filled = 0, needed = 0;
    for (size_t c = 0; c < table->columns; c++) {
        filled += c < row.count && job->cells[c].size > 0;
        needed += table->habits[c].numeric && table->habits[c].full;
    }
    row.texts = filled > 0 ? texts_of(job, row.count) : NULL;
    if (row.texts == NULL ||
        (ub_is_comment(row.line) && (!nearest || row.count != table->columns || row.count == 1 ||
                                     strpbrk(row.texts[0], ":=") != NULL))) {
        return (heading){0};
    }
    row.axis = ub_names_an_axis(bytes_of(row.texts[0]));
    row.kind = classify(job, &row);
    const bool sparse = 2 * filled <= needed || (filled == 1 && table->columns > 2);
    const bool after_index = table->columns == 2 && row.texts[0][0] == '\0';
    return sparse && row.kind != UNITS && !after_index ? (heading){0} : row;
}

/* Loggers stack rows of odd units and of statistics under their names. Such a row has nothing, a
 * unit or an abbreviation over the clock. */
static void look_higher(const reader *job, size_t index, heading *names, heading *units) {
    for (size_t stacked = 0; index-- > 0 && stacked < MAX_STACKED; stacked++) {
        const char *first = names->texts[0];
        const heading row = read_row(job, index, false);
        if ((strlen(first) > 2 && ub_time_unit(first) == 0) || row.texts == NULL ||
            row.count != names->count || row.kind > UNITS) {
            return;
        }
        if (row.kind == UNITS) {
            *units = row;
        } else if (row.axis && (first[0] == '\0' || strlen(row.texts[0]) > strlen(first))) {
            *units = first[0] != '\0' ? *names : *units;
            *names = row;
        }
    }
}

/* The names are the nearest full row that holds neither units nor numbers. */
static void find_rows(const reader *job, heading *names, heading *units, heading *numbers) {
    const size_t count = job->table->preamble_count;
    bool nearest = true, listing = false; /* two columns of keys and values may be all there is */
    for (size_t i = count; i-- > count - ub_min(count, MAX_LINES);) {
        const heading row = read_row(job, i, nearest);
        nearest &= row.texts != NULL && row.kind == UNITS;
        listing |= row.texts != NULL && row.kind == SETTINGS && row.count == 2 &&
                   isalpha((unsigned char)row.texts[0][0]);
        if (row.texts != NULL && row.kind == NAMES && (row.axis || !listing)) {
            *names = row;
            look_higher(job, i, names, units);
            return;
        }
        if (row.texts != NULL && row.kind == UNITS && units->texts == NULL) {
            *units = row;
        } else if (row.texts != NULL && row.kind == NUMBERS &&
                   i + 1 + (units->texts != NULL) == count) {
            *numbers = row;
        }
    }
}

/* What follows a key such as `UnitName=` or `"column": [`, up to any closing bracket. */
static ub_bytes list_after(const char *key_end, const char *end, char separator) {
    const char *next = key_end;
    while (next < end && (isalpha((unsigned char)*next) || strchr("_\" ", *next) != NULL)) {
        next++;
    }
    const char *opened = next;
    next += next < end && strchr(":=", *next) != NULL;
    while (next < end && *next == ' ') {
        next++;
    }
    next += next < end && *next == separator;
    if (next == opened || next == end || *next != '[') {
        return (ub_bytes){next, next > opened ? (size_t)(end - next) : 0};
    }
    const char *close = memchr(next, ']', (size_t)(end - next));
    return (ub_bytes){next + 1, (size_t)((close != NULL ? close : end) - next - 1)};
}

static bool list_suits(const reader *job, const heading *list, heading_kind kind) {
    if (list->texts == NULL || strpbrk(list->texts[list->count - 1], ":=") != NULL) {
        return false;
    }
    const tally sum = count_cells(job, list);
    return sum.quantities == 0 &&
           (kind == UNITS ? sum.units > 0 : sum.words > 0 && sum.repeats == 0);
}

/* One item for each column, or for each but the first. */
static heading split_list(const reader *job, ub_bytes list, heading_kind kind) {
    const ub_table *table = job->table;
    size_t columns = table->columns; /* a separator at the end of each row makes no column */
    while (columns > table->least_cells && !table->habits[columns - 1].numeric &&
           !table->habits[columns - 1].full) {
        columns--;
    }
    const char *comma = memchr(list.start, ',', list.size);
    const ub_bytes to_comma = {list.start,
                               comma != NULL ? (size_t)(comma - list.start) : list.size};
    const char separators[] = {table->separator, ',', ' '};
    for (size_t i = 0; i < sizeof separators && list.size > 0; i++) {
        const size_t count =
            split(job, i == 2 ? ub_trim(to_comma) : list, separators[i], columns - 1);
        if (count == columns || (count + 1 == columns && count > 0)) {
            memmove(job->cells + columns - count, job->cells, count * sizeof *job->cells);
            job->cells[0].size *= count == columns;
            const heading found = {.texts = texts_of(job, columns), .count = columns};
            if (list_suits(job, &found, kind)) {
                return found;
            }
        }
    }
    return (heading){0};
}

/* The first list of names or units after one of these words. The time's unit is another matter. */
static heading find_list(const reader *job, const char *words, heading_kind kind) {
    const ub_table *table = job->table;
    for (size_t i = 0; i < ub_min(table->preamble_count, MAX_LINES); i++) {
        const ub_bytes line = table->preamble[i];
        const size_t size = ub_min(line.size, MAX_LIST_BYTES);
        for (size_t place = 0, length = 0; place < size; place += length + 1) {
            const char *word = line.start + place;
            for (length = 0; place + length < size && isalpha((unsigned char)word[length]);) {
                length++;
            }
            if (kind == UNITS && ub_is_listed(" x horizontal time domain ", word, length)) {
                break;
            }
            if (!ub_is_listed(words, word, length)) {
                continue;
            }
            heading list = split_list(
                job, list_after(word + length, line.start + size, table->separator), kind);
            if (list.texts != NULL) {
                list.line = line;
                return list;
            }
        }
    }
    return (heading){0};
}

/* "3 channels", and then a line for each one's name and one for its unit. */
static size_t read_vertical_list(const reader *job) {
    ub_table *table = job->table;
    for (size_t i = 0; i < ub_min(table->preamble_count, MAX_LINES); i++) {
        const ub_bytes line = ub_trim(table->preamble[i]);
        double number = 0;
        const char *rest = ub_scan_number(line.start, line.start + line.size, '.', &number);
        const ub_bytes word = {rest, rest != NULL ? (size_t)(line.start + line.size - rest) : 0};
        if (!(ub_spells(word, " channels") || ub_spells(word, " channel")) ||
            !(number >= 1 && number <= (double)table->least_cells)) {
            continue;
        }
        const size_t count = (size_t)number, header = i + 1 + 2 * count;
        if (header >= table->preamble_count ||
            table->preamble[header].start != table->names_line.start ||
            (table->units == NULL && (table->units = texts_of(job, 0)) == NULL)) {
            return 0;
        }
        for (size_t c = table->least_cells - count; c < table->least_cells; c++) {
            table->names[c] = ub_decode_field(job->arena, table->preamble[++i]);
            table->units[c] = ub_decode_field(job->arena, table->preamble[++i]);
        }
        return 2 * count;
    }
    return 0;
}

/* R leaves the column of row names, which are text or count the rows, without a name. */
static bool lacks_first(const ub_table *table, const heading *names) {
    if (names->count >= table->least_cells) {
        return false;
    }
    double values[2] = {0};
    for (size_t i = 0; i < ub_min(table->row_count, 2); i++) {
        ub_read_cell(ub_examine_row(table, table->rows[i]).first, table->mark, &values[i]);
    }
    const bool counts = values[1] == values[0] + 1 && !table->habits[0].pointed;
    const bool quoted = ub_trim(table->rows[0]).start[0] == '"';
    return quoted || (table->habits[0].numeric ? counts && !names->axis : !names->axis);
}

size_t ub_read_header(const ub_input *input, ub_table *table) {
    const reader job = {input->arena, table, UB_NEW(input->arena, table->room + 1, ub_bytes)};
    if (job.cells == NULL) {
        return 0;
    }
    heading names = {0}, units = {0}, numbers = {0};
    find_rows(&job, &names, &units, &numbers);
    static const char *const KEYS[] = {" column columns ", " channeltitle labels names ",
                                       " channels label name "};
    heading listed = {0};
    for (size_t i = 0; i < sizeof KEYS / sizeof *KEYS && listed.texts == NULL; i++) {
        listed = find_list(&job, KEYS[i], NAMES);
    }
    if (names.texts == NULL ||
        (listed.line.start == names.line.start && strchr(names.texts[0], ':') != NULL)) {
        names = listed;
    }
    names = names.texts != NULL ? names : numbers;
    if (names.texts == NULL) { /* "a,c,t" are names, if there are no others */
        names = units;
        units = (heading){0};
    }
    if (names.texts == NULL) {
        return 0;
    }
    if (units.texts == NULL || units.line.start < names.line.start) {
        units = find_list(&job, " unit units unitname ", UNITS);
        units = units.line.start != names.line.start ? units : (heading){0};
    }
    if (lacks_first(table, &names)) {
        memmove(names.texts + 1, names.texts, names.count++ * sizeof *names.texts);
        names.texts[0] = "";
    }
    table->columns = ub_max(table->columns, names.count); /* the last ones are mostly left off */
    table->names = names.texts;
    table->units = units.texts;
    table->names_line = names.line;
    table->units_line = units.line;
    return 1 + (units.texts != NULL) + read_vertical_list(&job);
}
