/* The outputs of a model whose filters reach over time, for a recording too long to hold them: they
 * are computed in overlapping pieces, as they are written. */
#ifndef CLI_PIECES_H
#define CLI_PIECES_H

#include "columns.h"

/* One output file's way through the recording. Set the first fields, and leave the others 0. */
typedef struct {
    application *work;
    output_kind kind;     /* SOURCES are the cleaned channels if the work removes any */
    size_t columns;       /* that the model gives */
    size_t column, taken; /* the first of those that are written, and their number */

    ub_arena arena; /* release it afterwards */
    void *values;
    size_t start;      /* the sample at which `values` begin */
    size_t first, end; /* the samples for which they hold */
} pieces;

/* A row source. */
unbraid_status rows_from_pieces(void *context, size_t first, size_t count, double *rows,
                                unbraid_error *error);

/* Whether any value of the recording is missing. */
bool has_gaps(const ub_recording *recording);

#endif
