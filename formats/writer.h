/* What every format's writer is given: the columns of the file, and their rows block by block. */
#ifndef UB_WRITER_H
#define UB_WRITER_H

#include "files/batch.h"
#include "recording/recording.h"

typedef struct {
    const char *name;
    const char *unit;
    const ub_channel *channel; /* that it comes from, or NULL */
    unbraid_type type;         /* the precision to keep */
    bool carried;              /* copied from `channel`, rather than taken from the row source */
    size_t source;             /* else its column there */
} ub_column;

typedef struct {
    const char *path;
    const ub_output *output;
    const ub_recording *recording; /* never NULL: an empty one stands in */
    ub_batch *batch;
    ub_pool *pool;
    unbraid_error *error;
    ub_arena *arena; /* lasts for this write */

    size_t samples;
    double rate;
    ub_column *columns;
    size_t column_count;
    unbraid_type type; /* holds every column */

    size_t block;          /* the most samples that ub_pull gives at once */
    size_t source_columns; /* of the row source */
    double *source_rows;
    double *rows;
} ub_writer;

/* Refuses an output that the format cannot hold. */
#define UB_CANNOT_HOLD(writer, format, ...)                                                        \
    UB_FAIL((writer)->error, UNBRAID_BAD_DATA, "%s: " format, (writer)->path, ##__VA_ARGS__)

#define UB_WRITER_NOTE(writer, format, ...)                                                        \
    ub_add_line(&(writer)->batch->arena, &(writer)->batch->notes,                                  \
                ub_print(&(writer)->batch->arena, "%s: " format, (writer)->path, ##__VA_ARGS__))

static inline bool ub_has_other_rate(const ub_writer *writer, size_t column) {
    const ub_column *chosen = &writer->columns[column];
    return chosen->channel != NULL && chosen->channel->samples != writer->samples;
}

/* The name to write: the file's own where it was numbered to be unique. */
static inline const char *ub_written_name(const ub_column *column) {
    const char *given = column->channel != NULL ? column->channel->given_name : NULL;
    return given != NULL && given[0] != '\0' ? given : column->name;
}

/* Makes room for blocks of a whole number of `multiple` samples. Call it before the functions
 * below. */
unbraid_status ub_prepare_blocks(ub_writer *writer, size_t multiple);

/* Fills `writer->rows` (count x column_count). Columns at other rates are left as they are. */
unbraid_status ub_pull(ub_writer *writer, size_t first, size_t count);

/* Gets each block in turn, in `writer->rows`. */
typedef unbraid_status (*ub_block_visitor)(ub_writer *writer, size_t first, size_t count,
                                           void *context);
unbraid_status ub_visit_blocks(ub_writer *writer, ub_block_visitor visit, void *context);

/* Appends all values in the writer's type, sample after sample. */
unbraid_status ub_append_rows(ub_writer *writer, ub_staged *file);

/* The same, but column after column within each epoch of `length` samples. */
unbraid_status ub_append_columns(ub_writer *writer, ub_staged *file, size_t length);

/* The layout of the input, for a cleaned array; else the plain one: samples x channels. */
ub_origin ub_shape_to_keep(const ub_writer *writer);

/* Checks a file that goes beside the writer's own. The user named only that one, so a file that
 * belongs to no header of that name is someone else's. */
unbraid_status ub_check_companion(const ub_writer *writer, const char *path);

#endif
