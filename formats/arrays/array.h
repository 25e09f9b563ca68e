/* Plain arrays as recordings: which axis is time, and which variable of a file is meant. */
#ifndef UB_ARRAY_H
#define UB_ARRAY_H

#include "recording/names.h"

enum { UB_MAX_AXES = 8 };

typedef struct {
    const char *start;
    ub_storage storage;
    bool big_endian;
    bool column_major;
    size_t axes;
    size_t shape[UB_MAX_AXES];
} ub_array;

/* The number of elements; SIZE_MAX if it overflows. */
size_t ub_array_size(const ub_array *array);

/* Element `index`, in the order of storage. */
double ub_array_value(const ub_array *array, size_t index);

/* Such as "64 x 1000". */
const char *ub_array_shape(const ub_array *array, ub_arena *arena);

/* Whether the first of two axes counts the channels. `known` is their number, or 0. */
unbraid_status ub_orient(const ub_input *input, size_t rows, size_t columns, size_t known,
                         bool *channels_first);

/* Makes the array the recording. Of three axes the first counts epochs, as in MNE; or the last, as
 * in EEGLAB. `known` is the number of channels, or 0. */
unbraid_status ub_read_array(const ub_input *input, const ub_array *array, bool epochs_last,
                             size_t known, double rate);

typedef struct {
    const char *name;
    ub_array array; /* its shape at least */
    void *handle;
} ub_variable;

/* The one that --variable names; else the only array that is much larger than all others. */
unbraid_status ub_choose_variable(const ub_input *input, const ub_variable *variables, size_t count,
                                  const ub_variable **chosen);

/* Whether a variable of this name gives the sampling rate, or the channels' names. */
bool ub_names_a_rate(const char *name);
bool ub_names_the_labels(const char *name);

#endif
