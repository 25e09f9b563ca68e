/* What a report will measure, and how much of it the page has room for. */
#include <math.h>

#include "prepare/highpass.h"
#include "prepare/screen.h"
#include "report/measure/montage.h"
#include "report/study.h"

/* Bytes before base64, which adds a third. The rest of 10 MB is for text, the script and styles. */
static const double PAGE_BYTES = 6.9e6, SOUND_BYTES = 4e6;

/* What a source's figures, and each of its states', take as text: in the same measure. */
enum { SOURCE_TEXT = 400, STATE_TEXT = 110, CLOSE_UP_TEXT = 90 };

/* The rates that browsers play. */
static const double SLOWEST_SOUND = 3000, FASTEST_SOUND = 384000;

static size_t within(double value, size_t least, size_t most) {
    return ub_min((size_t)fmin(fmax(value, (double)least), 1e15), most);
}

/* Clipped samples still show. Under `factorial`, so do those with only some values missing. */
static unbraid_status mark_samples(ub_job *job, ub_study *study, ub_arena *scratch) {
    const unbraid_data *data = study->data;
    ub_channel_survey *channels = UB_NEW(scratch, data->channels, ub_channel_survey);
    uint8_t *reasons = UB_NEW(scratch, data->samples, uint8_t);
    study->marks = UB_NEW(&study->arena, data->samples, uint8_t);
    if (scratch->failed || study->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_survey_channels(job, data, channels));
    UB_TRY(ub_screen(job, data, channels, study->marks, reasons));
    const bool bridged = study->model->kind == UNBRAID_MODEL_FACTORIAL;
    for (size_t t = 0; t < data->samples; t++) {
        const bool shown = reasons[t] == UB_KEPT || reasons[t] == UB_CLIPPED ||
                           (reasons[t] == UB_MISSING && bridged);
        study->marks[t] = (study->marks[t] ? UB_BEGINS : 0) | (shown ? 0 : UB_HIDDEN);
    }
    return UNBRAID_OK;
}

static unbraid_status place_sensors(ub_study *study, unbraid_error *error) {
    const size_t channels = study->data->channels;
    study->sensors = study->options->sensors != NULL
                         ? UB_COPY(&study->arena, study->options->sensors, channels, unbraid_sensor)
                         : UB_NEW(&study->arena, channels, unbraid_sensor);
    if (study->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    UB_TRY(ub_scalp_plan(&study->arena, study->sensors, channels, &study->scalp, error));
    if (study->scalp.count > 0 || study->names == NULL) {
        return UNBRAID_OK;
    }
    ub_locate_by_name(study->names, channels, study->sensors);
    return ub_scalp_plan(&study->arena, study->sensors, channels, &study->scalp, error);
}

/* A close-up shows some heartbeats or blinks, or a few syllables. */
static size_t choose_window(const ub_study *study) {
    const size_t samples = study->data->samples;
    const double wanted = study->rate * (study->options->audio ? 0.5 : 8);
    return within(fmin(study->rate > 0 ? fmax(wanted, 400) : 600, (double)samples / 3), 50,
                  ub_min(samples, 50000));
}

static ub_trace_sizes choose_sizes(const ub_study *study) {
    const unbraid_model *model = study->model;
    const double sources = (double)model->sources;
    ub_trace_sizes sizes = {.samples = study->data->samples, .window = choose_window(study)};
    if (study->options->audio && study->rate >= SLOWEST_SOUND && study->rate <= FASTEST_SOUND) {
        sizes.excerpt = within(SOUND_BYTES / 2 / sources, 1, sizes.samples);
    }
    double states = 0;
    for (size_t i = 0; i < model->sources; i++) {
        states += (double)unbraid_model_chain(model, ub_chain_of_source(model, i))->states;
    }
    states /= sources;
    double room = PAGE_BYTES / sources - SOURCE_TEXT - STATE_TEXT * states - UB_SPECTRUM_POINTS -
                  (study->scalp.count > 0 ? UB_MAP_PIXELS : 0) -
                  2 * (double)(sizes.excerpt + model->channels + study->reference_count);
    const double per_column = 3 * (states + UB_EXTRA_LABELS);
    sizes.columns = within(room / 2 / per_column, 50, ub_min(sizes.samples, 1000));
    room -= (double)sizes.columns * per_column;
    sizes.points = ub_min(2 * within(room / 8, 100, 1024), sizes.window);
    sizes.close_ups = within(room / (double)(2 * sizes.points + CLOSE_UP_TEXT), 1,
                             ub_min(ub_divide_up(sizes.samples, sizes.window), 48));
    return sizes;
}

/* Frames of 2 to 4 seconds part the rhythms of a body; those of sound are a tenth of a second. */
static size_t longest_frame(const ub_study *study) {
    return within(study->rate * (study->options->audio ? 0.1 : 4.2), 512, 8192);
}

static void allocate_measures(ub_study *study) {
    const unbraid_model *model = study->model;
    ub_arena *arena = &study->arena;
    study->sources = UB_NEW(arena, model->sources, ub_source_study);
    study->references = UB_NEW(arena, study->reference_count, ub_channel_study);
    for (size_t i = 0; !arena->failed && i < study->reference_count; i++) {
        study->references[i].level = NAN;
    }
    for (size_t i = 0; !arena->failed && i < model->sources; i++) {
        ub_source_study *source = &study->sources[i];
        source->signal.level = NAN;
        source->crossed = UB_NEW(arena, study->reference_count, ub_cross_sums);
        source->density = UB_NEW(arena, ub_welch_bins(&study->welch), double);
        source->traces = ub_traces_create(
            arena, &study->sizes, unbraid_model_chain(model, ub_chain_of_source(model, i))->states);
    }
}

unbraid_status ub_study_plan(ub_job *job, ub_study *study) {
    const unbraid_model *model = study->model;
    const unbraid_data *data = study->data;
    const unbraid_data *references = study->options->references;
    study->rate = data->rate > 0 ? data->rate : model->rate;
    study->names = model->channel_names != NULL ? (const char *const *)model->channel_names
                                                : data->channel_names;
    study->reference_count = references != NULL ? references->channels : 0;
    if (model->highpass > 0) {
        UB_TRY(ub_highpass_cutoff(model->highpass, study->rate, &study->cutoff, job->error));
    }
    ub_arena scratch = {0};
    const unbraid_status status = mark_samples(job, study, &scratch);
    ub_release(&scratch);
    UB_TRY(status);
    UB_TRY(place_sensors(study, job->error));
    study->welch = ub_welch_plan(&study->arena, study->marks, data->samples, longest_frame(study));
    study->beats = ub_plan_beats(data->samples, study->rate);
    study->sizes = choose_sizes(study);
    allocate_measures(study);
    return study->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}
