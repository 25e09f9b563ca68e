/* Tables of text. Reading goes rows -> layout -> values -> roles of the columns. */
#ifndef UB_TABLE_H
#define UB_TABLE_H

#include "text/date.h"
#include "writer.h"

typedef struct ub_table {
    ub_bytes text;
    ub_bytes *rows; /* the lines that are not blank; once the layout is known, the data's */
    size_t row_count;

    char separator; /* ' ' stands for any run of spaces and tabs */
    char mark;      /* the decimal mark of most columns */
    char *marks;    /* columns */
    size_t columns;
    size_t least_cells; /* a row may lack the cells after these, which hold no numbers */
    ub_bytes *preamble; /* the lines above the data */
    size_t preamble_count;
    const char **names; /* columns; or NULL */
    const char **units; /* from a row of their own; or NULL */
    const char *header; /* where the line with the names begins */
    bool names_lack_first;
    size_t *restarts; /* the rows before which the header came again */
    size_t restart_count;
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

/* ---- Layout ---- */

/* Some rows, spread over the file and split. */
typedef struct {
    size_t rows;
    size_t columns;
    ub_bytes *cells; /* rows x columns */
} ub_sample;

/* Sets `separator`, `columns`, `mark` and `marks`, and gives the rows that it went by. */
unbraid_status ub_find_dialect(const ub_input *input, ub_table *table, ub_sample *sample);

/* Finds the header and the units, and leaves only the data in `rows`. */
unbraid_status ub_find_body(const ub_input *input, ub_table *table, const ub_sample *sample);

/* The unit without its brackets, if the text looks like one; else NULL. */
const char *ub_as_unit(ub_arena *arena, const char *text);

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

/* ---- Roles ---- */

/* What a column's cells are. */
typedef struct {
    size_t counts[4];  /* by ub_cell_kind */
    size_t first_text; /* the row, if there is one */
} ub_column_census;

/* Sets each channel's type from its name and values, and the rate, start and breaks from a clock.
 */
void ub_assign_roles(const ub_input *input, const ub_table *table, const ub_column_census *census);
void ub_read_clock(const ub_input *input, const ub_table *table);

unbraid_status ub_read_table(const ub_input *input);
unbraid_status ub_write_table(ub_writer *writer);

#endif
