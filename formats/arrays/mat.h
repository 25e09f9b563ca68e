/* MATLAB's MAT files, read through matio. EEGLAB's .set is one too. */
#ifndef UB_MAT_H
#define UB_MAT_H

#include "arrays/array.h"
#include "modules/matio_calls.h"
#include "writer.h"

/* The variables of a file, which last as long as the recording. */
typedef struct {
    const ub_input *input;
    const ub_matio *api;
    mat_t *file;
    matvar_t **variables;
    size_t count;
    const char *format;
} ub_mat;

/* Lists the variables. Their values are read when they are first asked for. */
unbraid_status ub_open_mat(const ub_input *input, ub_mat **mat);

/* Reads the values of a variable or field, unless that is done. False if they are damaged. */
bool ub_load_mat(const ub_mat *mat, matvar_t *variable);

/* A field of element `index` of a struct, or a variable if `parent` is NULL; or NULL. It is not
 * loaded. */
matvar_t *ub_mat_field(const ub_mat *mat, matvar_t *parent, size_t index, const char *name);

/* These take NULL, and load what they need. */

size_t ub_mat_size(const matvar_t *variable);

/* The shape of an array of real numbers, and its values if they are loaded. False for all else. */
bool ub_mat_array(const matvar_t *variable, ub_array *array);

/* The first element, or NaN. */
double ub_mat_number(const ub_mat *mat, matvar_t *variable);

/* Row `index` of characters, or element `index` of a cell array of them, or a number as text; else
 * "". */
const char *ub_mat_text(const ub_mat *mat, matvar_t *variable, size_t index);

unbraid_status ub_read_mat(const ub_input *input);
unbraid_status ub_write_mat(ub_writer *writer);

#endif
