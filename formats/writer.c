#include "writer.h"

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

unbraid_status ub_pull(ub_writer *writer, size_t first, size_t count) {
    const ub_output *output = writer->output;
    if (output->content != UB_CONVERTED) {
        UB_TRY(output->rows(output->context, first, count, writer->source_rows, writer->error));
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

unbraid_status ub_append_rows(ub_writer *writer, ub_staged *file, unbraid_type type, size_t first,
                              size_t count) {
    const size_t bytes = ub_type_bytes(type), row_bytes = writer->column_count * bytes;
    const unbraid_data *data = &writer->recording->data;
    if (writer->output->content == UB_CONVERTED && data->values != NULL && data->type == type &&
        data->channel_stride == (ptrdiff_t)bytes && data->sample_stride == (ptrdiff_t)row_bytes) {
        ub_append(file, (const char *)data->values + first * row_bytes, count * row_bytes);
        return ub_staged_status(file, writer->error);
    }
    void *narrowed =
        type != UNBRAID_FLOAT64 ? ub_allocate(writer->arena, writer->block, row_bytes) : NULL;
    if (writer->arena->failed) {
        return UB_NO_MEMORY(writer->error);
    }
    for (size_t done = 0; done < count && file->failure == 0; done += writer->block) {
        const size_t length = ub_min(writer->block, count - done);
        UB_TRY(ub_pull(writer, first + done, length));
        if (narrowed != NULL) {
            ub_narrow(type, length * writer->column_count, writer->rows, narrowed);
        }
        ub_append(file, narrowed != NULL ? narrowed : writer->rows, length * row_bytes);
    }
    return ub_staged_status(file, writer->error);
}
