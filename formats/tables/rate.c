/* The sampling rate, where a line above the data states it or the interval. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "recording/names.h"
#include "tables/table.h"

enum { MAX_LINES = 256, MAX_LINE_BYTES = 2000, MAX_CELLS = 64, MAX_WORD = 24 };

typedef struct {
    const char *spellings; /* each after a space; the text may have spaces and dashes within */
    bool interval;
} key;

/* One of these before one of the next leaves no doubt, wherever it stands. */
static const char QUALIFIERS[] =
    " sampling sample samp acquisition measurement update scan frame data";
static const key QUALIFIED[] = {{" rate frequency freq", false}, {" interval period", true}};

/* These count only as a whole key: "Heart rate" is another thing. */
static const key BARE[] = {{" samplespersecond sampling frequency rate srate sfreq fs", false},
                           {" timeinterval interval increment xincrement wfincrement deltax deltat "
                            "delta dt timestep hresolution",
                            true}};

/* What follows the first of the spellings that the text begins with; or NULL. */
static const char *after_any(const char *text, const char *spellings) {
    for (const char *word = spellings; *word == ' '; word += strcspn(word, " ")) {
        const char *next = text;
        for (word++; *word > ' '; word++, next++) {
            next += next > text ? strspn(next, " _-.") : 0;
            if (tolower((unsigned char)*next) != *word) {
                break;
            }
        }
        if (*word <= ' ') {
            return next;
        }
    }
    return NULL;
}

static size_t word_length(const char *text) {
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || (unsigned char)text[length] >= 0x80 ||
           (length > 0 && (text[length] == '/' || isdigit((unsigned char)text[length])))) {
        length++;
    }
    return length;
}

/* Hz or seconds in one of it; both 0 for a word that is no unit, and Hz -1 for an unknown one. */
typedef struct {
    double hertz;
    double seconds;
} unit;

static unit read_unit(const char *text, size_t length) {
    static const char RATES[] = " hz hertz sps fps s/s sa/s samples/s samples/sec samples/second ";
    char word[MAX_WORD + 1] = "";
    memcpy(word, text, ub_min(length, MAX_WORD));
    if (ub_is_listed(RATES, word, length)) {
        return (unit){.hertz = 1};
    }
    if (length > 1 && strchr("kKmMgG", word[0]) != NULL &&
        ub_is_listed(RATES, word + 1, length - 1)) {
        const int prefix = tolower((unsigned char)word[0]);
        return (unit){.hertz = strcmp(word, "mHz") == 0 ? 1e-3
                               : prefix == 'k'          ? 1e3
                               : prefix == 'm'          ? 1e6
                                                        : 1e9};
    }
    char *slash = strchr(word, '/');
    if (slash != NULL) {
        *slash = '\0';
        const double per = ub_time_unit(slash + 1);
        if (strncasecmp(slash + 1, "sample", 6) != 0) {
            return (unit){.hertz = per > 0 && strncasecmp(word, "sample", 6) == 0 ? 1 / per : -1};
        }
    }
    return (unit){.seconds = ub_time_unit(word)};
}

static bool is_group(const char *text) {
    return strchr(" '", text[0]) != NULL && text[0] != '\0' && strspn(text + 1, "0123456789") == 3;
}

/* A number with the table's decimal mark, or else the other. A comma after a comma divides cells.
 */
static const char *read_number(const ub_table *table, const char *text, bool in_cell,
                               double *value) {
    const char *end = text;
    do {
        end += end > text;
        end += strspn(end, in_cell ? "0123456789." : "0123456789.,");
    } while (table->separator != ' ' && is_group(end));
    if (strchr("eE", *end) != NULL && *end != '\0' && strspn(end + 1, "+-0123456789") > 0) {
        end += 1 + strspn(end + 1, "+-0123456789");
    }
    while (end > text && strchr(".,", end[-1]) != NULL) {
        end--;
    }
    const ub_bytes cell = {text, (size_t)(end - text)};
    return ub_read_cell(cell, table->mark, value) == UB_CELL_NUMBER ||
                   ub_read_cell(cell, table->mark == '.' ? ',' : '.', value) == UB_CELL_NUMBER
               ? end
               : NULL;
}

/* The rate from what follows a key: " (kHz): 2", "=\t0.5 ms". `spare` words may come between that
 * are no unit, as in ":eeg_128". */
static double read_value(const ub_table *table, const char *text, bool interval, int spare) {
    static const char DIVIDERS[] = " \t:=,;|\"'()[]_";
    unit given = {0};
    const char *next = text + strspn(text, DIVIDERS);
    for (size_t length = 0; (length = word_length(next)) > 0;
         next += length + strspn(next + length, DIVIDERS)) {
        const unit found = read_unit(next, length);
        if (found.hertz != 0 || found.seconds != 0) {
            given = found;
        } else if (!ub_is_listed(" in of is ", next, length) && spare-- == 0) {
            return 0;
        }
    }
    const bool in_cell = table->separator == ',' &&
                         memchr(text, ',', (size_t)(next - text)) != NULL && next[-1] != '"';
    double value = 0;
    if (!isdigit((unsigned char)*next) ||
        (next = read_number(table, next, in_cell, &value)) == NULL) {
        return 0;
    }
    next += strspn(next, " \t,;\"([");
    const unit after = read_unit(next, word_length(next));
    given = after.hertz != 0 || after.seconds != 0 ? after : given;
    /* A bare interval of 1 or more may be in any unit. */
    const double rate = given.hertz != 0    ? value * given.hertz
                        : given.seconds > 0 ? 1 / (value * given.seconds)
                        : !interval         ? value
                        : value < 0.9       ? 1 / value
                                            : 0;
    return rate > 1e-9 && rate < 1e12 ? rate : 0;
}

static double after_keys(const ub_table *table, const char *text, const key keys[2], int spare) {
    double rate = 0;
    for (size_t i = 0; i < 2 && rate == 0 && text != NULL; i++) {
        const char *rest = after_any(text + strspn(text, " _-."), keys[i].spellings);
        rate = rest != NULL ? read_value(table, rest, keys[i].interval, spare) : 0;
    }
    return rate;
}

static double qualified_rate(const ub_table *table, const char *text, const char *own_key) {
    double rate = 0;
    for (const char *next = text; *next != '\0' && rate == 0; next++) {
        if (next == text || !isalpha((unsigned char)next[-1])) {
            rate = after_keys(table, after_any(next, QUALIFIERS), QUALIFIED, 1);
            if (rate == 0 && own_key != NULL && strncmp(next, own_key, strlen(own_key)) == 0) {
                rate = read_value(table, next + strlen(own_key), false, 0);
            }
        }
    }
    return rate;
}

/* A key begins the line, or follows a comma if a colon ends it. "0.5 msec/sample" needs none. */
static double bare_rate(const ub_table *table, const char *text) {
    text += strspn(text, "#%/\" ");
    const char *word = text + strspn(text, "0123456789., ");
    const size_t length = word_length(word);
    if (word > text && (memchr(word, '/', length) != NULL ||
                        (read_unit(word, length).hertz > 0 && word[length] == '\0'))) {
        const unit given = read_unit(word, length);
        return given.hertz > 0 || given.seconds > 0 ? read_value(table, text, false, 0) : 0;
    }
    double rate = after_keys(table, text, BARE, 0);
    for (const char *next = text; rate == 0 && (next = strchr(next, ',')) != NULL;) {
        next++;
        rate =
            strchr(":=", next[strcspn(next, ",:=")]) != NULL ? after_keys(table, next, BARE, 0) : 0;
    }
    return rate;
}

/* A key in one line, with its value in the cell below. */
static double rate_below(ub_arena *arena, const ub_table *table, const ub_bytes lines[2]) {
    ub_bytes keys[MAX_CELLS], values[MAX_CELLS];
    ub_split_row(lines[1], table->separator, values, MAX_CELLS);
    const size_t count =
        ub_min(ub_split_row(lines[0], table->separator, keys, MAX_CELLS), MAX_CELLS);
    double rate = 0;
    for (size_t c = 0; c < count && rate == 0 && count > 1; c++) {
        if (keys[c].size > 0 && keys[c].size < 64 && values[c].size > 0 && values[c].size < 64 &&
            isdigit((unsigned char)values[c].start[0])) {
            const char *text = ub_print(arena, "%.*s:%.*s", (int)keys[c].size, keys[c].start,
                                        (int)values[c].size, values[c].start);
            rate = qualified_rate(table, text, NULL);
            rate = rate > 0 ? rate : after_keys(table, text, BARE, 0);
        }
    }
    return rate;
}

double ub_declared_rate(ub_arena *arena, const ub_table *table, const ub_bytes *lines, size_t count,
                        const char *own_key) {
    double sure = 0, likely = 0;
    for (size_t i = 0; i < ub_min(count, MAX_LINES) && sure == 0; i++) {
        const char *text =
            ub_print(arena, "%.*s", (int)ub_min(lines[i].size, MAX_LINE_BYTES), lines[i].start);
        sure = qualified_rate(table, text, own_key);
        likely = likely > 0 ? likely : bare_rate(table, text);
        likely = likely > 0 || i + 1 == count ? likely : rate_below(arena, table, lines + i);
    }
    return sure > 0 ? sure : likely;
}
