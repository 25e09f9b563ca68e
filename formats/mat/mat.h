/* MATLAB's MAT files as a tree of values, each read when it is first asked for. EEGLAB's .set is
 * such a file too. */
#ifndef UB_MAT_H
#define UB_MAT_H

#include "arrays/array.h"
#include "writer.h"

typedef enum { UB_MAT_OTHER, UB_MAT_NUMBERS, UB_MAT_TEXT, UB_MAT_CELLS, UB_MAT_STRUCT } ub_mat_kind;

/* It lasts as long as the recording. The file itself is a struct of its variables. */
typedef struct ub_mat_value {
    ub_mat_kind kind;
    ub_array array; /* the shape; and the numbers or characters, once they are loaded */
    size_t bytes;   /* of those. Characters are UTF-16 units, or bytes of UTF-8 */
    const char **fields;
    size_t field_count;

    struct ub_mat_file *file;
    void *handle;
} ub_mat_value;

/* What each version of the format provides. Both give false or NULL for what is damaged. */
typedef struct ub_mat_file {
    ub_arena *arena;
    bool (*load)(ub_mat_value *value);
    /* A field of a struct's element, or with field 0 a cell. */
    ub_mat_value *(*child)(ub_mat_value *parent, size_t field, size_t index);
} ub_mat_file;

unbraid_status ub_open_mat5(const ub_input *input, ub_mat_value **root);
unbraid_status ub_open_mat73(const ub_input *input, ub_mat_value **root);

/* Picks the version, and sets the recording's format. */
unbraid_status ub_open_mat(const ub_input *input, ub_mat_value **root);

/* The following take NULL for a value that is not there. */

/* The number of elements of a value of this kind; else 0. */
size_t ub_mat_size(const ub_mat_value *value, ub_mat_kind kind);

/* Whether it is an array of real numbers, which `value->array` then holds. */
bool ub_mat_load_numbers(ub_mat_value *value);

/* A field of element `index` of a struct, or NULL. */
ub_mat_value *ub_mat_field(ub_mat_value *parent, size_t index, const char *name);

/* The first element, or NaN. */
double ub_mat_number(ub_mat_value *value);

/* The number of rows of characters, or of cells. */
size_t ub_mat_texts(const ub_mat_value *value);

/* Row `index` of characters, or cell `index`, or a number as text; else "". */
const char *ub_mat_text(ub_mat_value *value, size_t index);

unbraid_status ub_read_mat(const ub_input *input);
unbraid_status ub_write_mat(ub_writer *writer);

#endif
