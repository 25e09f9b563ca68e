/* Cutting text into rows and cells, and telling what a cell holds. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

/* A quote that stays open for longer is taken as a stray one. */
enum { MAX_QUOTED = 1 << 12, MAX_NUMBER = 96 };

/* Remembers where a character comes next, so that one that is rare is not sought for every row. */
static const char *find_from(const char *start, const char *end, char wanted, const char **known) {
    if (*known == NULL || *known < start) {
        *known = memchr(start, wanted, (size_t)(end - start));
        *known = *known != NULL ? *known : end;
    }
    return *known;
}

static bool is_space(char c) {
    return c == ' ' || c == '\t';
}

static bool may_divide(char c) {
    return is_space(c) || c == ',' || c == ';' || c == '|' || c == '\r' || c == '\n';
}

/* The quote that closes the cell which `open` begins, or NULL. */
static const char *closing_quote(const char *open, const char *end) {
    const char *limit = open + ub_min((size_t)(end - open), MAX_QUOTED);
    for (const char *next = open + 1; next < limit; next += 2) {
        next = memchr(next, *open, (size_t)(limit - next));
        if (next == NULL || next + 1 == end || next[1] != *open) {
            return next != NULL && (next + 1 == end || may_divide(next[1])) ? next : NULL;
        }
    }
    return NULL;
}

static const char *end_of_row(const char *start, const char *end, const char *known[3]) {
    for (const char *next = start;;) {
        const char *feed = find_from(next, end, '\n', &known[0]);
        const char *carriage = find_from(next, end, '\r', &known[1]);
        const char *quote = find_from(next, end, '"', &known[2]);
        const char *stop = carriage < feed ? carriage : feed;
        if (quote >= stop) {
            return stop;
        }
        const char *close =
            quote == start || may_divide(quote[-1]) ? closing_quote(quote, end) : NULL;
        /* The last quote of a cell follows its text; one after a line break or a separator opens
         * another cell, which shows that the first was stray. */
        next = close != NULL && (close < stop || !may_divide(close[-1])) ? close + 1 : quote + 1;
    }
}

unbraid_status ub_find_rows(const ub_input *input, ub_table *table) {
    const char *end = table->text.start + table->text.size, *known[3] = {NULL};
    ub_bytes *rows = NULL;
    size_t capacity = table->row_count = 0;
    for (const char *start = table->text.start; start < end;) {
        const ub_bytes row = {start, (size_t)(end_of_row(start, end, known) - start)};
        start += ub_min(row.size + 1, (size_t)(end - start));
        if (ub_trim(row).size == 0) {
            continue;
        }
        if (table->row_count == capacity) {
            capacity = ub_max(2 * capacity, 1024);
            ub_bytes *larger = realloc(rows, capacity * sizeof *rows);
            if (larger == NULL) {
                free(rows);
                return UB_NO_MEMORY(input->error);
            }
            rows = larger;
        }
        rows[table->row_count++] = row;
    }
    table->rows = rows;
    if (!ub_hold_memory(input->recording->holdings, rows)) {
        return UB_NO_MEMORY(input->error);
    }
    return table->row_count > 0 ? UNBRAID_OK : UB_REFUSE(input, "the file is blank");
}

size_t ub_line_number(const ub_table *table, ub_bytes row) {
    size_t line = 1;
    for (const char *next = table->text.start; next < row.start; next++) {
        line += *next == '\n' || (*next == '\r' && next[1] != '\n');
    }
    return line;
}

bool ub_is_comment(ub_bytes row) {
    row = ub_trim(row);
    if (row.size == 0 || row.start[0] != '#') {
        return row.size > 0 &&
               (row.start[0] == '%' || (row.size > 1 && memcmp(row.start, "//", 2) == 0));
    }
    size_t length = 0;
    while (length < row.size && !may_divide(row.start[length])) {
        length++;
    }
    double value = 0;
    return ub_read_cell((ub_bytes){row.start, length}, '.', &value) != UB_CELL_MISSING;
}

static const char *skip_spaces(const char *next, const char *end, char separator) {
    while (next < end && is_space(*next) && (*next != separator || separator == ' ')) {
        next++;
    }
    return next;
}

ub_bytes ub_next_cell(const char **next, const char *end, char separator) {
    const char *start = skip_spaces(*next, end, separator);
    const char *close =
        start < end && (*start == '"' || *start == '\'') ? closing_quote(start, end) : NULL;
    const char *stop = close != NULL ? close + 1 : start;
    while (stop < end && *stop != separator && !(separator == ' ' && *stop == '\t')) {
        stop++;
    }
    const ub_bytes cell = ub_trim((ub_bytes){start, (size_t)(stop - start)});
    *next = (separator == ' ' ? skip_spaces(stop, end, ' ') : stop) < end ? stop + 1 : NULL;
    const bool quoted = close != NULL && cell.start + cell.size == close + 1;
    return quoted ? ub_trim((ub_bytes){start + 1, cell.size - 2}) : cell;
}

size_t ub_split_row(ub_bytes row, char separator, ub_bytes *cells, size_t room) {
    size_t count = 0;
    for (const char *next = row.start; next != NULL; count++) {
        const ub_bytes cell = ub_next_cell(&next, row.start + row.size, separator);
        if (count < room) {
            cells[count] = cell;
        }
    }
    for (size_t c = count; c < room; c++) {
        cells[c] = (ub_bytes){"", 0};
    }
    return count;
}

static bool marks_missing(ub_bytes cell) {
    static const char *const MARKS[] = {
        "",       "nan",    "-nan",    "+nan",     "-nan(ind)", "nan(ind)", "na",
        "n/a",    "n.a.",   "<na>",    "null",     "none",      "nil",      "missing",
        "-",      "--",     "---",     "\u2013",   "\u2014",    "?",        ".",
        "#n/a",   "#na",    "#nv",     "#num!",    "#value!",   "#div/0!",  "#ref!",
        "#null!", "#name?", "1.#qnan", "-1.#qnan", "1.#ind",    "-1.#ind",  "\\n"};
    for (size_t i = 0; i < sizeof MARKS / sizeof *MARKS && cell.size < 10; i++) {
        if (ub_spells(cell, MARKS[i])) {
            return true;
        }
    }
    return false;
}

/* The length of a mark between thousands at the start of the text, or 0. */
static size_t group_mark(ub_bytes text, char decimal_mark) {
    static const char *const MARKS[] = {",", ".", " ", "'", "\u00A0", "\u202F", "\u2009", "\u2019"};
    for (size_t i = 0; i < sizeof MARKS / sizeof *MARKS; i++) {
        const size_t length = strlen(MARKS[i]);
        if (MARKS[i][0] != decimal_mark && text.size > length &&
            memcmp(text.start, MARKS[i], length) == 0) {
            return length;
        }
    }
    return 0;
}

/* Copies the whole part without its marks between thousands, if they are well placed. */
static char *ungroup(ub_bytes *cell, char mark, char *plain) {
    const char *first = plain;
    for (size_t groups = 0, digits = 0;; groups++, digits = 0) {
        for (; cell->size > 0 && isdigit((unsigned char)*cell->start); cell->size--, digits++) {
            *plain++ = *cell->start++;
        }
        const size_t length = group_mark(*cell, mark);
        if (groups > 0 ? digits != 3 : length > 0 && (digits == 0 || digits > 3 || *first == '0')) {
            return NULL;
        }
        if (length == 0) {
            return plain;
        }
        *cell = (ub_bytes){cell->start + length, cell->size - length};
    }
}

/* Numbers as people write them: 1,234.5, a typographic or trailing minus, (1.5), Fortran's 1D3. */
static bool read_dressed_number(ub_bytes cell, char mark, double *value) {
    if (cell.size < 2 || cell.size > MAX_NUMBER) {
        return false;
    }
    const char last = cell.start[cell.size - 1];
    const bool bracketed = cell.start[0] == '(' && last == ')';
    const size_t lead = bracketed || cell.start[0] == '-' || cell.start[0] == '+' ? 1
                        : cell.size > 3 && memcmp(cell.start, "\u2212", 3) == 0   ? 3
                                                                                  : 0;
    const bool trails = bracketed || (lead == 0 && last == '-');
    const double sign = trails || (lead > 0 && cell.start[0] != '+') ? -1 : 1;
    cell = ub_trim((ub_bytes){cell.start + lead, cell.size - lead - trails});
    if (ub_spells(cell, "inf") || ub_spells(cell, "infinity") || ub_spells(cell, "1.#inf")) {
        *value = sign * INFINITY;
        return true;
    }
    char plain[MAX_NUMBER], *end = ungroup(&cell, mark, plain);
    if (end == NULL || (end == plain && (cell.size == 0 || cell.start[0] != mark))) {
        return false;
    }
    for (size_t i = 0; i < cell.size; i++) {
        const bool fortran =
            i > 0 && cell.start[0] == mark && toupper((unsigned char)cell.start[i]) == 'D';
        *end++ = (char)(fortran ? 'e' : cell.start[i]);
    }
    const bool whole = ub_scan_number(plain, end, mark, value) == end;
    *value *= sign;
    return whole;
}

ub_cell_kind ub_read_cell(ub_bytes cell, char mark, double *value) {
    const char *end = cell.start + cell.size;
    ub_start time;
    if (cell.size > 0 && ub_scan_number(cell.start, end, mark, value) == end) {
        return UB_CELL_NUMBER;
    }
    if (cell.size > 3 && ub_parse_time(cell, &time)) {
        *value = ub_seconds_of(time);
        return UB_CELL_TIME;
    }
    if (read_dressed_number(cell, mark, value)) {
        return UB_CELL_NUMBER;
    }
    *value = NAN;
    return marks_missing(cell) ? UB_CELL_MISSING : UB_CELL_TEXT;
}

int ub_decimals(ub_bytes cell, char mark) {
    const char *place = memchr(cell.start, mark, cell.size), *next = place;
    while (place != NULL && ++next < cell.start + cell.size && isdigit((unsigned char)*next)) {
    }
    return place != NULL ? (int)(next - place) - 1 : -1;
}

const char *ub_cell_text(ub_arena *arena, ub_bytes cell) {
    const bool guarded =
        cell.size > 1 && cell.start[0] == '\'' && strchr("=+-@", cell.start[1]) != NULL;
    char *text =
        (char *)ub_decode_field(arena, (ub_bytes){cell.start + guarded, cell.size - guarded});
    char *to = strstr(text, "\"\"");
    for (const char *from = to; from != NULL; from++) {
        from += from[0] == '"' && from[1] == '"';
        if ((*to++ = *from) == '\0') {
            break;
        }
    }
    return text;
}
