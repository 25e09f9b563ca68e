#include "fit/linear.h"

#include <math.h>
#include <string.h>

#include "base/data.h"
#include "base/linalg.h"
#include "base/memory.h"
#include "model/type.h"
#include "prepare/baselines.h"

/* A round is the work between two looks at the progress callback. */
enum { CHUNK_VALUES = 1 << 14, LEAST_CHUNK = 128, CHUNKS_PER_ROUND = 1024 };

typedef struct {
    const unbraid_model *model;
    const unbraid_data *data;
    ub_levelled levelled;
    size_t count;             /* of the sources that take part */
    size_t *chosen;           /* their numbers */
    double *unmixing;         /* count x channels */
    double *patterns;         /* count x channels; NULL to write the sources themselves */
    bool *unread, *unreached; /* channels: their columns of those two are zero */
    const double *sources;
    unbraid_buffer result;
    size_t chunk, first_chunk;
    double *scratch; /* per worker: chunk x (2 channels + count) */
} product;

static void clear_columns(size_t samples, size_t channels, const bool *flagged, double *rows) {
    for (size_t c = 0; c < channels; c++) {
        for (size_t t = 0; flagged[c] && t < samples; t++) {
            rows[t * channels + c] = 0;
        }
    }
}

static void unmix_rows(const product *work, size_t first, size_t samples, const double *rows,
                       double *centred, double *sources) {
    const size_t channels = work->data->channels;
    for (size_t t = 0; t < samples; t++) {
        for (size_t c = 0; c < channels; c++) {
            const double value = rows[t * channels + c] - work->model->mean[c];
            /* Infinity is a missing value too: the second term turns it into NaN. */
            centred[t * channels + c] = value + 0 * value;
        }
    }
    if (work->levelled.baselines != NULL) {
        ub_level_rows(&work->levelled, first, samples, centred);
    }
    clear_columns(samples, channels, work->unread, centred);
    ub_multiply(UB_NT, samples, work->count, channels, centred, work->unmixing, sources);
}

static void multiply_chunk(void *context, size_t index, size_t worker) {
    const product *work = context;
    const size_t channels = work->data->channels;
    const size_t first = (work->first_chunk + index) * work->chunk;
    const size_t samples = ub_min(work->chunk, work->data->samples - first);
    double *rows = work->scratch + worker * work->chunk * (2 * channels + work->count);
    double *other = rows + work->chunk * channels;
    double *sources = other + work->chunk * channels;
    ub_data_read(work->data, first, samples, rows);
    for (size_t i = 0; work->sources != NULL && i < samples * work->count; i++) {
        sources[i] = work->sources[(first + i / work->count) * work->model->sources +
                                   work->chosen[i % work->count]];
    }
    if (work->sources == NULL && work->count > 0) {
        unmix_rows(work, first, samples, rows, other, sources);
    }
    if (work->patterns == NULL) {
        ub_buffer_write(work->result, first * work->count, samples * work->count, sources);
        return;
    }
    if (work->count > 0) {
        ub_multiply(UB_NN, samples, channels, work->count, sources, work->patterns, other);
        clear_columns(samples, channels, work->unreached, other);
        ub_add_scaled(samples * channels, -1, other, rows);
    }
    ub_buffer_write(work->result, first * channels, samples * channels, rows);
}

static unbraid_status run(ub_job *job, product *work, const bool *remove, ub_arena *arena) {
    const size_t channels = work->model->channels;
    const size_t sources = work->model->sources;
    ub_level(&work->levelled, arena, work->data, job->baselines, work->model->mean);
    work->chosen = UB_NEW(arena, sources, size_t);
    work->unmixing = UB_NEW(arena, sources * channels, double);
    work->patterns = remove != NULL ? UB_NEW(arena, sources * channels, double) : NULL;
    work->unread = UB_NEW(arena, channels, bool);
    work->unreached = UB_NEW(arena, channels, bool);
    work->chunk = ub_min(ub_max(CHUNK_VALUES / channels, LEAST_CHUNK), work->data->samples);
    work->scratch =
        UB_NEW(arena, ub_pool_size(job->pool) * work->chunk * (2 * channels + sources), double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0; i < sources; i++) {
        if (remove == NULL || remove[i]) {
            memcpy(work->unmixing + work->count * channels, work->model->unmixing + i * channels,
                   channels * sizeof(double));
            for (size_t c = 0; remove != NULL && c < channels; c++) {
                work->patterns[work->count * channels + c] = work->model->mixing[c * sources + i];
            }
            work->chosen[work->count++] = i;
        }
    }
    for (size_t c = 0; c < channels; c++) {
        work->unread[c] = ub_column_is_zero(work->count, channels, work->unmixing, c);
        work->unreached[c] =
            remove != NULL && ub_column_is_zero(work->count, channels, work->patterns, c);
    }
    const size_t chunks = ub_divide_up(work->data->samples, work->chunk);
    for (; work->first_chunk < chunks; work->first_chunk += CHUNKS_PER_ROUND) {
        UB_TRY(ub_job_checkpoint(job, "applying the model",
                                 0.3 * (double)work->first_chunk / (double)chunks));
        ub_parallel(job->pool, ub_min(CHUNKS_PER_ROUND, chunks - work->first_chunk), multiply_chunk,
                    work);
    }
    return UNBRAID_OK;
}

static unbraid_status multiply(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const bool *remove, const double *sources, unbraid_buffer cleaned) {
    ub_arena arena = {0};
    product work = {.model = model, .data = data, .sources = sources, .result = cleaned};
    const unbraid_status status = run(job, &work, remove, &arena);
    ub_release(&arena);
    return status;
}

unbraid_status ub_unmix(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                        unbraid_buffer sources) {
    return multiply(job, model, data, NULL, NULL, sources);
}

unbraid_status ub_linear_clean(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               const bool *remove, unbraid_buffer cleaned) {
    return multiply(job, model, data, remove, NULL, cleaned);
}

unbraid_status ub_clean_by_estimates(ub_job *job, const unbraid_model *model,
                                     const unbraid_data *data, const bool *remove,
                                     unbraid_buffer cleaned) {
    ub_arena arena = {0};
    unbraid_outputs outputs = {.sources.type = UNBRAID_FLOAT64};
    unbraid_status status = UNBRAID_OK;
    if (memchr(remove, true, model->sources) != NULL) {
        outputs.sources.values = UB_NEW(&arena, data->samples * model->sources, double);
        status = arena.failed ? UB_NO_MEMORY(job->error)
                              : ub_model_type_of(model->kind)->apply(job, model, data, &outputs);
    }
    if (status == UNBRAID_OK) {
        status = multiply(job, model, data, remove, outputs.sources.values, cleaned);
    }
    ub_release(&arena);
    return status;
}
