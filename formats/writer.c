#include "writer.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "platform/files.h"
#include "recording/signal.h"

/* Large enough that a call of the library and a write are worth their fixed costs. */
enum { BLOCK_VALUES = 1 << 19, MIN_BLOCK = 256, TASK_VALUES = 1 << 15 };

/* Whether the row source's columns are the file's, in order. */
static bool is_direct(const ub_writer *writer) {
    for (size_t c = 0; c < writer->column_count; c++) {
        if (writer->columns[c].carried || writer->columns[c].source != c) {
            return false;
        }
    }
    return true;
}

unbraid_status ub_prepare_blocks(ub_writer *writer, size_t multiple) {
    const size_t wanted = ub_max(BLOCK_VALUES / writer->column_count, MIN_BLOCK);
    writer->block = ub_divide_up(ub_min(wanted, writer->samples), multiple) * multiple;
    writer->rows = UB_NEW(writer->arena, writer->block * writer->column_count, double);
    writer->source_rows =
        is_direct(writer) ? writer->rows
                          : UB_NEW(writer->arena, writer->block * writer->source_columns, double);
    return writer->arena->failed ? UB_NO_MEMORY(writer->error) : UNBRAID_OK;
}

typedef struct {
    const ub_writer *writer;
    size_t first;
    size_t count;
    size_t per_task;
} assembly;

static void assemble(void *context, size_t index, size_t worker) {
    (void)worker;
    const assembly *job = context;
    const ub_writer *writer = job->writer;
    const size_t from = index * job->per_task, count = ub_min(job->per_task, job->count - from);
    double *source = writer->source_rows + from * writer->source_columns;
    double *rows = writer->rows + from * writer->column_count;
    if (writer->output->content == UB_CONVERTED) {
        ub_read_signal(writer->recording, job->first + from, count, source);
    }
    for (size_t c = 0; c < writer->column_count && writer->rows != writer->source_rows; c++) {
        const ub_column *column = &writer->columns[c];
        if (!column->carried) {
            for (size_t t = 0; t < count; t++) {
                rows[t * writer->column_count + c] =
                    source[t * writer->source_columns + column->source];
            }
        } else if (!ub_has_other_rate(writer, c)) {
            ub_read_channel(column->channel, job->first + from, count, rows + c,
                            writer->column_count);
        }
    }
}

static bool is_within(const double *values, size_t count, double limit, bool may_be_nan) {
    size_t outside = 0;
    for (size_t i = 0; i < count; i++) {
        outside += may_be_nan ? fabs(values[i]) > limit : !(fabs(values[i]) <= limit);
    }
    return outside == 0;
}

/* A model with huge numbers can be consistent, and still overflow. States may be unknown. */
static unbraid_status check_finite(const ub_writer *writer, size_t first, size_t count) {
    const size_t columns = writer->source_columns, channels = writer->recording->data.channels;
    const double limit = writer->type == UNBRAID_FLOAT32 ? FLT_MAX : DBL_MAX;
    const bool may_be_nan = writer->output->content != UB_CLEANED;
    if (channels == 0 || is_within(writer->source_rows, count * columns, limit, may_be_nan)) {
        return UNBRAID_OK;
    }
    double *input = UB_NEW(writer->arena, channels, double);
    for (size_t t = 0; t < count && input != NULL; t++) {
        if (is_within(writer->source_rows + t * columns, columns, limit, may_be_nan)) {
            continue;
        }
        ub_read_signal(writer->recording, first + t, 1, input);
        if (is_within(input, channels, DBL_MAX, false)) {
            return UB_FAIL(writer->error, UNBRAID_NUMERICAL,
                           "%s: the result overflows at sample %zu, as the model's numbers are too "
                           "large for this recording",
                           writer->path, first + t);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_pull(ub_writer *writer, size_t first, size_t count) {
    const ub_output *output = writer->output;
    if (output->content != UB_CONVERTED) {
        UB_TRY(output->rows(output->context, first, count, writer->source_rows, writer->error));
        UB_TRY(output->from_model ? check_finite(writer, first, count) : UNBRAID_OK);
    }
    if (output->content == UB_CONVERTED || writer->rows != writer->source_rows) {
        assembly job = {writer, first, count, ub_max(TASK_VALUES / writer->column_count, 32)};
        ub_parallel(writer->pool, ub_divide_up(count, job.per_task), assemble, &job);
    }
    return UNBRAID_OK;
}

unbraid_status ub_visit_blocks(ub_writer *writer, ub_block_visitor visit, void *context) {
    for (size_t first = 0; first < writer->samples; first += writer->block) {
        const size_t count = ub_min(writer->block, writer->samples - first);
        UB_TRY(ub_pull(writer, first, count));
        UB_TRY(visit(writer, first, count, context));
    }
    return UNBRAID_OK;
}

typedef struct {
    ub_staged *file;
    char *bytes;   /* a block, as it is written */
    size_t length; /* of an epoch, if columns come one after another */
    int64_t start; /* of the values in the file */
} appender;

static unbraid_status append_rows(ub_writer *writer, size_t first, size_t count, void *context) {
    (void)first;
    const appender *job = context;
    const size_t values = count * writer->column_count;
    if (writer->type != UNBRAID_FLOAT64) {
        ub_narrow(writer->type, values, writer->rows, job->bytes);
    }
    ub_append(job->file, writer->type != UNBRAID_FLOAT64 ? (void *)job->bytes : writer->rows,
              values * ub_type_bytes(writer->type));
    return ub_staged_status(job->file, writer->error);
}

static unbraid_status append_blocks(ub_writer *writer, ub_block_visitor append, appender *job) {
    job->bytes = ub_allocate(writer->arena, writer->block * writer->column_count,
                             ub_type_bytes(writer->type));
    return job->bytes != NULL ? ub_visit_blocks(writer, append, job) : UB_NO_MEMORY(writer->error);
}

typedef struct {
    const ub_writer *writer;
    ub_staged *file;
    size_t per_task;
    double *rows; /* workers x per_task x columns, and as much again for their narrow form */
} converter;

static double *rows_of_worker(const converter *job, size_t worker, bool narrow) {
    const size_t size = job->per_task * job->writer->column_count;
    return job->rows + (2 * worker + (narrow && job->writer->type != UNBRAID_FLOAT64)) * size;
}

static size_t samples_of_task(const converter *job, size_t index) {
    return ub_min(job->per_task, job->writer->samples - index * job->per_task);
}

static void convert_rows(void *context, size_t index, size_t worker) {
    const converter *job = context;
    const ub_writer *writer = job->writer;
    double *rows = rows_of_worker(job, worker, false);
    ub_read_signal(writer->recording, index * job->per_task, samples_of_task(job, index), rows);
    if (writer->type != UNBRAID_FLOAT64) {
        ub_narrow(writer->type, samples_of_task(job, index) * writer->column_count, rows,
                  rows_of_worker(job, worker, true));
    }
}

static void commit_rows(void *context, size_t index, size_t worker) {
    const converter *job = context;
    ub_append(job->file, rows_of_worker(job, worker, true),
              samples_of_task(job, index) * job->writer->column_count *
                  ub_type_bytes(job->writer->type));
}

/* Linux starts a write again at each page of its source that is not mapped in yet, which doubles
 * the time. So the pages are touched first. */
static void append_mapped(ub_staged *file, const char *bytes, size_t size) {
    enum { PAGE = 4096, SLICE = 1 << 21 };
    for (size_t done = 0; done < size && file->failure == 0; done += SLICE) {
        const size_t length = ub_min(SLICE, size - done);
        const volatile char *slice = bytes + done;
        for (size_t i = 0; i < length; i += PAGE) {
            (void)slice[i];
        }
        (void)slice[length - 1];
        ub_append(file, bytes + done, length);
    }
}

/* A conversion needs no row source, so one worker can decode while another writes, all in cache. */
unbraid_status ub_append_rows(ub_writer *writer, ub_staged *file) {
    const size_t bytes = ub_type_bytes(writer->type), row_bytes = writer->column_count * bytes;
    const unbraid_data *data = &writer->recording->data;
    ub_reserve(file, writer->samples * row_bytes);
    if (writer->output->content != UB_CONVERTED) {
        return append_blocks(writer, append_rows, &(appender){.file = file});
    }
    if (data->values != NULL && data->channel_stride == (ptrdiff_t)bytes &&
        data->sample_stride == (ptrdiff_t)row_bytes) {
        append_mapped(file, data->values, writer->samples * row_bytes);
        return ub_staged_status(file, writer->error);
    }
    converter job = {writer, file, .per_task = ub_max(2 * TASK_VALUES / writer->column_count, 32)};
    job.rows = UB_NEW(writer->arena,
                      2 * ub_pool_size(writer->pool) * job.per_task * writer->column_count, double);
    if (job.rows == NULL) {
        return UB_NO_MEMORY(writer->error);
    }
    ub_parallel_ordered(writer->pool, ub_divide_up(writer->samples, job.per_task), convert_rows,
                        commit_rows, &job);
    return ub_staged_status(file, writer->error);
}

/* Lays out some rows column after column. */
static void transpose(const ub_writer *writer, const double *rows, size_t count, char *bytes) {
    enum { RUN = 64 };
    const size_t columns = writer->column_count, size = ub_type_bytes(writer->type);
    double run[RUN];
    for (size_t first = 0; first < count; first += RUN) {
        const size_t length = ub_min(RUN, count - first);
        for (size_t c = 0; c < columns; c++) {
            for (size_t t = 0; t < length; t++) {
                run[t] = rows[(first + t) * columns + c];
            }
            ub_narrow(writer->type, length, run, bytes + (c * count + first) * size);
        }
    }
}

/* An epoch that a block holds only in part has each column written at its own place. */
static unbraid_status append_columns(ub_writer *writer, size_t first, size_t count, void *context) {
    const appender *job = context;
    const size_t columns = writer->column_count, size = ub_type_bytes(writer->type);
    for (size_t done = 0, part = 0; done < count; done += part) {
        const size_t within = (first + done) % job->length,
                     before = (first + done - within) * columns;
        part = ub_min(count - done, job->length - within);
        transpose(writer, writer->rows + done * columns, part, job->bytes);
        const size_t together = part == job->length ? columns : 1;
        for (size_t c = 0; c < columns; c += together) {
            ub_seek(job->file, job->start + (int64_t)((before + c * job->length + within) * size),
                    SEEK_SET);
            ub_append(job->file, job->bytes + c * part * size, together * part * size);
        }
    }
    return ub_staged_status(job->file, writer->error);
}

unbraid_status ub_append_columns(ub_writer *writer, ub_staged *file, size_t length) {
    ub_reserve(file, writer->samples * writer->column_count * ub_type_bytes(writer->type));
    return append_blocks(
        writer, append_columns,
        &(appender){.file = file, .length = length, .start = ub_seek(file, 0, SEEK_CUR)});
}

ub_origin ub_shape_to_keep(const ub_writer *writer) {
    const ub_origin *origin = writer->recording->origin;
    return writer->output->content == UB_CLEANED && origin->array ? *origin : (ub_origin){0};
}

unbraid_status ub_check_companion(const ub_writer *writer, const char *path) {
    UB_TRY(ub_batch_check(writer->batch, path, writer->error));
    if (ub_os_exists(path) && !ub_os_exists(writer->path)) {
        return UB_CANNOT_HOLD(writer,
                              "it would replace %s, which belongs to something else: move that, or "
                              "choose another name",
                              path);
    }
    return UNBRAID_OK;
}
