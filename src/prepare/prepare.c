#include "prepare/prepare.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/linalg.h"
#include "model/finish.h"
#include "prepare/highpass.h"
#include "prepare/screen.h"

static unbraid_status check_amount(const ub_prepared *prepared, size_t sources,
                                   unbraid_error *error) {
    const size_t usable = prepared->moments.samples;
    if (usable >= ub_samples_needed(sources)) {
        return UNBRAID_OK;
    }
    if (usable == prepared->samples) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "too few samples: %zu for %zu channels, where at least %zu are needed",
                       usable, prepared->moments.channels, ub_samples_needed(sources));
    }
    return UB_FAIL(error, UNBRAID_BAD_DATA,
                   "too few samples: %zu of %zu are usable, where at least %zu are needed. %s",
                   usable, prepared->samples, ub_samples_needed(sources), prepared->notes.text[0]);
}

/* Notes the absent channels, or else the flat ones, by name. Returns their number. */
static size_t note_left_out(ub_prepared *prepared, const ub_channel_survey *survey, bool absent) {
    enum { NAMED = 8, NAME_BYTES = 28 };
    char list[NAMED * (NAME_BYTES + 2) + 1] = "";
    size_t count = 0;
    for (size_t c = 0; c < prepared->moments.channels; c++) {
        if (prepared->moments.deviation[c] > 0 || survey[c].absent != absent || count++ >= NAMED) {
            continue;
        }
        const char *name = prepared->names != NULL ? prepared->names[c] : NULL;
        const char *comma = count > 1 ? ", " : "";
        char *end = list + strlen(list);
        if (name != NULL && strlen(name) <= NAME_BYTES) {
            (void)snprintf(end, NAME_BYTES + 3, "%s%s", comma, name);
        } else {
            (void)snprintf(end, NAME_BYTES + 3, "%snumber %zu", comma, c);
        }
    }
    if (count > 0) {
        ub_note(&prepared->notes, "Left out %zu %s channel%s: %s%s.", count,
                absent ? "mostly missing" : "flat", count == 1 ? "" : "s", list,
                count > NAMED ? " and others" : "");
    }
    return count;
}

static void note_channels(ub_prepared *prepared, const ub_channel_survey *survey, size_t rank) {
    const size_t absent = note_left_out(prepared, survey, true);
    const size_t varying =
        prepared->moments.channels - absent - note_left_out(prepared, survey, false);
    if (rank < varying) {
        ub_note(&prepared->notes,
                "The %zu varying channels have rank %zu at their stored precision: some are "
                "combinations of others.",
                varying, rank);
    }
}

/* The strongest directions after a high-pass are not those before it. */
static size_t most_directions(const unbraid_settings *settings) {
    return settings->sources != UNBRAID_AUTO && settings->highpass == 0 ? (size_t)settings->sources
                                                                        : SIZE_MAX;
}

static unbraid_status find_sphere(ub_job *job, ub_prepared *prepared,
                                  const ub_channel_survey *survey, size_t *rows) {
    const int asked = job->settings.sources;
    ub_rank rank;
    UB_TRY(ub_whiten(job, &prepared->moments, most_directions(&job->settings), &rank,
                     prepared->sphere, prepared->unsphere));
    *rows = rank.kept;
    if (*rows == 0) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA, "every channel is constant");
    }
    UB_TRY(check_amount(prepared, asked != UNBRAID_AUTO ? (size_t)asked : *rows, job->error));
    note_channels(prepared, survey, rank.whole);
    if (asked != UNBRAID_AUTO && (size_t)asked > *rows) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "%d sources were asked for, but the channels have rank %zu; only the "
                       "factorial model finds more sources than that",
                       asked, *rows);
    }
    return UNBRAID_OK;
}

static unbraid_status take_given_sphere(ub_job *job, ub_prepared *prepared,
                                        const ub_channel_survey *survey, size_t *rows) {
    const unbraid_model *init = job->settings.init;
    *rows = init->sources;
    if (init->sources > init->channels) {
        return UB_FAIL(job->error, UNBRAID_BAD_MODEL,
                       "only the factorial model has more sources (%zu) than channels (%zu)",
                       init->sources, init->channels);
    }
    memcpy(prepared->sphere, init->unmixing, *rows * init->channels * sizeof(double));
    memcpy(prepared->unsphere, init->mixing, *rows * init->channels * sizeof(double));
    for (size_t c = 0; c < init->channels; c++) {
        if (survey[c].absent && !ub_column_is_zero(*rows, init->channels, prepared->sphere, c)) {
            return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                           "channel %zu is mostly missing, but the given model needs it", c);
        }
    }
    return UNBRAID_OK;
}

/* The given sources were described around the given mean, so it stays, unless it is free and this
 * recording lies somewhere else altogether. */
static void take_given_mean(const unbraid_settings *settings, ub_moments *moments) {
    if (settings->init == NULL || settings->init->mean == NULL) {
        return;
    }
    bool near = true;
    for (size_t c = 0; c < moments->channels; c++) {
        const double distance = fabs(settings->init->mean[c] - moments->mean[c]);
        near = near && (moments->deviation[c] == 0 || distance < 3 * moments->deviation[c]);
    }
    if (near || (settings->fix & UNBRAID_FIX_MEAN) || settings->iterations == 0) {
        memcpy(moments->mean, settings->init->mean, moments->channels * sizeof(double));
    }
}

/* Replaces the moments by those of the signal, seen through the channels. */
static void moments_of_signal(ub_prepared *prepared, const double *covariance, double *scratch) {
    ub_moments *moments = &prepared->moments;
    const size_t channels = moments->channels;
    const size_t rows = prepared->signal.rows;
    ub_multiply(UB_NN, channels, rows, rows, prepared->unsphere, covariance, scratch);
    ub_multiply(UB_NT, channels, channels, rows, scratch, prepared->unsphere, moments->correlation);
    for (size_t c = 0; c < channels; c++) {
        const double deviation = sqrt(fmax(moments->correlation[c * channels + c], 0));
        moments->rounding[c] *= deviation > 0 ? pow(moments->deviation[c] / deviation, 2) : 0;
        moments->deviation[c] = deviation;
    }
    for (size_t i = 0; i < channels * channels; i++) {
        const double scale = moments->deviation[i / channels] * moments->deviation[i % channels];
        moments->correlation[i] = scale > 0 ? moments->correlation[i] / scale : 0;
    }
}

static unbraid_status whiten_again(ub_job *job, ub_prepared *prepared, ub_arena *arena) {
    const size_t channels = prepared->moments.channels;
    const size_t rows = prepared->signal.rows;
    const int asked = job->settings.sources;
    double *square = UB_NEW(arena, rows * rows, double);
    double *before = UB_NEW(arena, channels * rows, double);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_signal_covariance(job, &prepared->signal, square));
    moments_of_signal(prepared, square, before);
    memcpy(before, prepared->unsphere, channels * rows * sizeof *before);
    ub_rank rank;
    UB_TRY(ub_whiten(job, &prepared->moments, asked != UNBRAID_AUTO ? (size_t)asked : rows, &rank,
                     prepared->sphere, prepared->unsphere));
    const size_t kept = rank.kept;
    if (kept == 0 || (asked != UNBRAID_AUTO && kept < (size_t)asked)) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA,
                       "the high-pass at %g Hz leaves the channels only rank %zu",
                       job->settings.highpass, kept);
    }
    ub_multiply(UB_NN, kept, rows, channels, prepared->sphere, before, square);
    return ub_signal_transform(job, &prepared->signal, square, kept);
}

/* Replaces `*data` by a view of it, if its rows are sorted and nothing says that they are in time.
 */
static unbraid_status shuffle_sorted(ub_job *job, ub_prepared *prepared,
                                     const ub_channel_survey *survey, const unbraid_data **data) {
    ub_arena *arena = &prepared->arena;
    const unbraid_settings *settings = &job->settings;
    const size_t channel = ub_sorting_channel(*data, survey);
    const bool timed = settings->structure == UNBRAID_STRUCTURE_TIME || settings->order > 0 ||
                       (*data)->rate > 0 || settings->model == UNBRAID_MODEL_COUPLED ||
                       settings->init != NULL;
    if (channel < (*data)->channels && !timed) {
        ub_note(&prepared->notes,
                "The rows are sorted by channel number %zu, so their order was not taken for time. "
                "If that channel is a clock or a counter, leave it out.",
                channel);
        *data = ub_shuffle(&prepared->shuffled, arena, *data);
    }
    return arena->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

/* Replaces `*data` by a view of it, if its segments have baselines of their own. */
static unbraid_status level_segments(ub_job *job, ub_prepared *prepared,
                                     const unbraid_data **data) {
    ub_arena *arena = &prepared->arena;
    const size_t segments = ub_count_segments(*data);
    if (segments == 1 || (job->settings.fix & UNBRAID_FIX_MEAN)) {
        return UNBRAID_OK;
    }
    double *baselines = UB_NEW(arena, segments * (*data)->channels, double);
    UB_TRY(baselines == NULL ? UB_NO_MEMORY(job->error)
                             : ub_measure_baselines(job, *data, prepared->skipped, NULL, baselines,
                                                    &prepared->own_baselines));
    if (prepared->own_baselines) {
        ub_note(&prepared->notes,
                "The %zu segments lie at different levels, so each has its own baseline.",
                segments);
        *data = ub_level(&prepared->levelled, arena, *data, baselines, baselines);
    }
    return arena->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

static unbraid_status prepare_with(ub_job *job, const unbraid_data *data, ub_prepared *prepared,
                                   ub_arena *scratch) {
    const unbraid_settings *settings = &job->settings;
    ub_channel_survey *survey = UB_NEW(scratch, data->channels, ub_channel_survey);
    uint8_t *starts = UB_NEW(scratch, data->samples, uint8_t);
    if (scratch->failed || prepared->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    double cutoff = 0;
    if (settings->highpass > 0) {
        UB_TRY(ub_highpass_cutoff(settings->highpass, data->rate, &cutoff, job->error));
    }
    UB_TRY(ub_survey_channels(job, data, survey));
    UB_TRY(shuffle_sorted(job, prepared, survey, &data));
    UB_TRY(ub_screen(job, data, survey, starts, prepared->skipped));
    ub_note_skipped(&prepared->notes, prepared->skipped, data->samples);
    UB_TRY(ub_job_checkpoint(job, "preparing", 0.02));
    UB_TRY(level_segments(job, prepared, &data));
    UB_TRY(ub_measure_moments(job, data, prepared->skipped, survey, &prepared->moments));
    UB_TRY(check_amount(prepared, 1, job->error));
    for (size_t c = 0; c < data->channels; c++) {
        prepared->rounding_deviation[c] = survey[c].step / sqrt(12);
    }
    size_t rows = 0;
    UB_TRY(prepared->given ? take_given_sphere(job, prepared, survey, &rows)
                           : find_sphere(job, prepared, survey, &rows));
    take_given_mean(settings, &prepared->moments);
    UB_TRY(ub_job_checkpoint(job, "preparing", 0.05));
    const ub_packing packing = {.starts = starts,
                                .skipped = prepared->skipped,
                                .mean = prepared->moments.mean,
                                .matrix = prepared->sphere,
                                .rows = rows,
                                .whole = cutoff > 0};
    UB_TRY(ub_signal_pack(job, data, &packing, &prepared->signal));
    if (prepared->shuffled.order != NULL) {
        ub_unshuffle(&prepared->shuffled, prepared->skipped, starts);
    }
    if (cutoff > 0) {
        UB_TRY(ub_signal_highpass(job, &prepared->signal, cutoff));
        UB_TRY(prepared->given ? UNBRAID_OK : whiten_again(job, prepared, scratch));
    }
    return ub_job_checkpoint(job, "preparing", 0.1);
}

unbraid_status ub_prepare(ub_job *job, const unbraid_data *data, ub_prepared *prepared) {
    const size_t channels = data->channels;
    const unbraid_model *init = job->settings.init;
    *prepared = (ub_prepared){.samples = data->samples, .names = data->channel_names};
    ub_arena *arena = &prepared->arena;
    prepared->given = init != NULL && init->mixing != NULL;
    const bool factored = !prepared->given && data->samples < channels &&
                          ub_finds_leading_axes(channels, most_directions(&job->settings));
    prepared->moments = ub_moments_create(arena, channels, factored ? data->samples : 0);
    prepared->rounding_deviation = UB_NEW(arena, channels, double);
    prepared->sphere = UB_NEW(arena, channels * channels, double);
    prepared->unsphere = UB_NEW(arena, channels * channels, double);
    prepared->skipped = UB_NEW(arena, data->samples, uint8_t);
    ub_arena scratch = {0};
    const unbraid_status status = prepare_with(job, data, prepared, &scratch);
    ub_release(&scratch);
    return status;
}

void ub_prepared_free(ub_prepared *prepared) {
    ub_signal_free(&prepared->signal);
    ub_release(&prepared->arena);
}

unbraid_status ub_prepared_reduce(ub_job *job, ub_prepared *prepared, const double *directions,
                                  size_t rows) {
    const size_t channels = prepared->moments.channels;
    const size_t before = prepared->signal.rows;
    double *sphere = UB_NEW(&prepared->arena, rows * channels, double);
    double *unsphere = UB_NEW(&prepared->arena, channels * rows, double);
    if (prepared->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_multiply(UB_NN, rows, channels, before, directions, prepared->sphere, sphere);
    ub_multiply(UB_NT, channels, rows, before, prepared->unsphere, directions, unsphere);
    prepared->start = NULL;
    prepared->sphere = sphere;
    prepared->unsphere = unsphere;
    return ub_signal_transform(job, &prepared->signal, directions, rows);
}

static void restore_noise(const ub_prepared *prepared, unbraid_model *model, double *scratch) {
    const size_t channels = prepared->moments.channels;
    const size_t rows = prepared->signal.rows;
    ub_multiply(UB_NN, channels, rows, rows, prepared->unsphere, model->noise_covariance, scratch);
    model->noise_covariance = UB_NEW(ub_model_arena(model), channels * channels, double);
    if (model->noise_covariance != NULL) {
        ub_multiply(UB_NT, channels, channels, rows, scratch, prepared->unsphere,
                    model->noise_covariance);
        ub_mirror_lower(channels, model->noise_covariance);
    }
}

/* The sources' deviations, from the channels' moments. */
static void measure_sources(ub_pool *pool, const ub_moments *moments, const unbraid_model *model,
                            double *scratch, double *deviations) {
    const size_t channels = moments->channels;
    double *weighted = scratch + model->sources * channels;
    for (size_t i = 0; i < model->sources * channels; i++) {
        scratch[i] = model->unmixing[i] * moments->deviation[i % channels];
    }
    ub_times_correlation(pool, moments, model->sources, scratch,
                         weighted + model->sources * channels, weighted);
    for (size_t i = 0; i < model->sources; i++) {
        deviations[i] = sqrt(ub_dot(channels, scratch + i * channels, weighted + i * channels));
    }
}

static unbraid_status restore_with(ub_job *job, const ub_prepared *prepared, unbraid_model *model,
                                   ub_arena *arena) {
    const size_t channels = prepared->moments.channels;
    const size_t sources = model->sources;
    ub_arena *own = ub_model_arena(model);
    const double *unmixing = model->unmixing;
    double *inverse = UB_COPY(arena, unmixing, sources * sources, double);
    double *scratch = UB_NEW(arena, 3 * sources * channels, double);
    double *deviations = UB_NEW(arena, sources, double);
    model->channels = channels;
    model->own_baselines = prepared->own_baselines;
    model->highpass = job->settings.highpass;
    model->mean = UB_COPY(own, prepared->moments.mean, channels, double);
    model->mixing = UB_NEW(own, channels * sources, double);
    model->unmixing = UB_NEW(own, sources * channels, double);
    if (arena->failed || own->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_invert(sources, inverse, job->error));
    ub_multiply(UB_NN, sources, channels, sources, unmixing, prepared->sphere, model->unmixing);
    ub_multiply(UB_NN, channels, sources, sources, prepared->unsphere, inverse, model->mixing);
    if (model->noise_covariance != NULL) {
        restore_noise(prepared, model, scratch);
    }
    memcpy(scratch, prepared->sphere, sources * channels * sizeof *scratch);
    model->fit.log_likelihood +=
        (double)model->fit.samples * ub_log_volume(sources, channels, scratch);
    ub_model_set_notes(model, &prepared->notes);
    ub_record_glitches(prepared->skipped, prepared->samples, model);
    measure_sources(job->pool, &prepared->moments, model, scratch, deviations);
    const unbraid_model *init = job->settings.init;
    return ub_model_finish(model, deviations, prepared->moments.deviation,
                           prepared->given || (init != NULL && init->source != NULL), job->error);
}

unbraid_status ub_prepared_restore(ub_job *job, const ub_prepared *prepared, unbraid_model *model) {
    ub_arena arena = {0};
    const unbraid_status status = restore_with(job, prepared, model, &arena);
    ub_release(&arena);
    return status;
}
