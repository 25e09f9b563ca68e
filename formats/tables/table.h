/* Tables of text. Reading goes rows -> dialect -> body -> values -> roles of the columns -> clock.
 */
#ifndef UB_TABLE_H
#define UB_TABLE_H

#include "text/date.h"
#include "writer.h"

/* How many cells a row may have beyond the usual number. */
enum { UB_EXTRA_CELLS = 16 };

/* What a column's cells are like in a sample of the rows. */
typedef struct {
    bool numeric; /* mostly numbers, where it has anything */
    bool timed;   /* mostly dates or times */
    bool full;    /* hardly ever empty or left off */
    bool pointed; /* nearly all its numbers have a decimal mark */
    int decimals; /* that nearly all its numbers have; else -1 */
    double peak;
    ub_date_order order; /* that all its dates agree on */
} ub_habit;

/* A line among the data that is no sample. */
typedef struct {
    ub_bytes line;
    enum { UB_ASIDE_COMMENT, UB_ASIDE_NEW_BLOCK, UB_ASIDE_HEADING, UB_ASIDE_EVENT } kind;
} ub_aside;

typedef struct ub_table {
    ub_bytes text;
    ub_bytes *rows; /* the lines that are not blank; once the body is known, the samples' */
    size_t row_count;
    double *values; /* rows x columns */

    char separator; /* ' ' stands for any run of spaces and tabs */
    char mark;      /* the decimal mark of most columns */
    size_t columns;
    size_t room;      /* the most that `columns` can grow to */
    char *marks;      /* room */
    ub_habit *habits; /* room */
    size_t numeric_columns;
    bool fractions;     /* some number of the sample is not whole */
    size_t least_cells; /* a row may lack the cells after these */
    bool ragged;        /* some rows do */

    ub_bytes *preamble; /* the lines above the data */
    size_t preamble_count;
    const char **names; /* room; or NULL */
    const char **units; /* room, from a line of their own; or NULL */
    ub_bytes names_line;
    ub_bytes units_line;
    double rate; /* Hz, that the preamble states; or 0 */
    ub_start start;

    ub_aside *asides; /* in the file's order */
    size_t aside_count;
    bool reversed; /* the file has the newest row first */
} ub_table;

/* ---- Rows and cells ---- */

/* Fills `rows` from `text`. A line break within quotes ends no row. */
unbraid_status ub_find_rows(const ub_input *input, ub_table *table);

/* The number of the line that a row begins on, from 1. It is counted, so use it for messages. */
size_t ub_line_number(const ub_table *table, ub_bytes row);

/* Whether the line begins with #, % or //, and not with a value such as #N/A. */
bool ub_is_comment(ub_bytes row);

/* Takes the cell at `*next`, without its spaces and quotes. `*next` becomes NULL after the last. */
ub_bytes ub_next_cell(const char **next, const char *end, char separator);

/* Stores up to `room` cells, and returns how many the row has. */
size_t ub_split_row(ub_bytes row, char separator, ub_bytes *cells, size_t room);

typedef enum { UB_CELL_NUMBER, UB_CELL_MISSING, UB_CELL_TIME, UB_CELL_TEXT } ub_cell_kind;

/* `value` becomes the number, a time's seconds, or NaN. */
ub_cell_kind ub_read_cell(ub_bytes cell, char mark, double *value);

/* A cell as a string: doubled quotes are undone, and so is the apostrophe that guards a formula. */
const char *ub_cell_text(ub_arena *arena, ub_bytes cell);

/* The digits after a number's decimal mark; -1 if it has no mark. */
int ub_decimals(ub_bytes cell, char mark);

/* ---- Units ---- */

/* The unit without its brackets, if the text looks like one; else NULL. */
const char *ub_as_unit(ub_arena *arena, const char *text);

/* The seconds in a unit of time that is a word of the text, as in "time_ms"; else 0. */
double ub_time_unit(const char *text);

/* ---- Layout ---- */

/* Sets `separator`, `columns`, the marks and the habits. */
unbraid_status ub_find_dialect(const ub_input *input, ub_table *table);

/* How a line compares with the rows of data. Counts are of the numeric columns' cells. */
typedef struct {
    size_t cells;
    size_t numbers;
    size_t missing; /* marked so, rather than empty */
    size_t dashes;
    size_t texts;
    size_t gaps;      /* empty, though the column is full */
    size_t misshapen; /* numbers that lack the decimal mark that their column has */
    ub_bytes first;   /* the first cell */
    ub_cell_kind first_kind;
    bool keyed;     /* that is text, where the data have none */
    bool counts_up; /* 0, 1, 2... or 1, 2, 3...: the names that pandas gives to columns */
    bool whole;     /* these three are of the numbers */
    bool rising;
    double low;
    double high;
} ub_row_census;

ub_row_census ub_examine_row(const ub_table *table, ub_bytes row);

/* Whether the cell names a clock or a counter, as the first of a header often does. */
bool ub_names_an_axis(ub_bytes cell);

/* Whether it is a key such as "Gain" or "Range=". */
bool ub_names_a_setting(ub_bytes cell);

/* The first row of data from `from` on, or `row_count`. Sets `rate` and `start` if rows of bare
 * numbers before it give them. */
size_t ub_skip_heading(const ub_table *table, size_t from, double *rate, ub_start *start);

/* Finds the names and units in the preamble. Returns how many of its lines hold them. */
size_t ub_read_header(const ub_input *input, ub_table *table);

/* The rate that one of these lines states, in Hz; else 0. `own_key` is one more word for it, or
 * NULL. */
double ub_declared_rate(ub_arena *arena, const ub_table *table, const ub_bytes *lines, size_t count,
                        const char *own_key);

/* Reads the preamble, and leaves only the data in `rows`. */
unbraid_status ub_find_body(const ub_input *input, ub_table *table);

void ub_set_aside(ub_arena *arena, ub_table *table, ub_aside aside);

/* A maker's export, known by a word of its first line. The other fields may be 0. */
typedef struct {
    const char *word;           /* between spaces */
    const char *eeg_unit;       /* unnamed signals are EEG, and EEG is in this unit */
    size_t last_accelerometers; /* but for so many at the end */
    const char *rate_key;       /* a word before the rate that elsewhere means no such thing */
} ub_layout;

/* Never NULL. */
const ub_layout *ub_find_layout(ub_arena *arena, const ub_table *table);
void ub_apply_layout(const ub_layout *layout, ub_recording *recording);

/* ---- Values ---- */

/* What a column's cells are. */
typedef struct {
    size_t counts[4];  /* by ub_cell_kind */
    size_t first_text; /* the row, if there is one */
    size_t absent;     /* the rows that end before it */
} ub_column_census;

/* Fills `values`, and gives a census of each column. */
unbraid_status ub_parse_rows(const ub_input *input, ub_table *table, ub_column_census **census);

/* Reads dates such as 01/03/2024 in the order that suits their whole column, and turns the rows
 * round if they are listed newest first. */
void ub_put_in_order(const ub_input *input, ub_table *table, const ub_column_census *census);

/* Sets each channel's type from its name and values. */
void ub_assign_roles(const ub_input *input, const ub_table *table, const ub_column_census *census);

/* Takes the rows that only tell of an event out of the samples. Their onsets count samples. */
void ub_take_out_events(const ub_input *input, ub_table *table, const ub_column_census *census);

/* Sets the rate, the start and the breaks, and turns onsets into seconds. */
void ub_read_clock(const ub_input *input, const ub_table *table);

unbraid_status ub_read_table(const ub_input *input);
unbraid_status ub_write_table(ub_writer *writer);

#endif
