/* What a report will measure, and how much of it the page has room for. */
#include <math.h>

#include "prepare/highpass.h"
#include "report/measure/marks.h"
#include "report/measure/montage.h"
#include "report/measure/spectrogram.h"
#include "report/study.h"

/* Bytes before base64, which adds a third. The rest of 10 MB is for text, the script and styles. */
static const double PAGE_BYTES = 6.9e6, SOUND_BYTES = 4e6;

/* What a source's figures, and each of its states', take as text: in the same measure. */
enum { SOURCE_TEXT = 400, STATE_TEXT = 110, CLOSE_UP_TEXT = 90, LABEL_TEXT = 200 };

/* The rates that browsers play. */
static const double SLOWEST_SOUND = 3000, FASTEST_SOUND = 384000;

static size_t within(double value, size_t least, size_t most) {
    return ub_min((size_t)fmin(fmax(value, (double)least), 1e15), most);
}

static unbraid_status plan_maps(ub_study *study, unbraid_error *error) {
    const size_t channels = study->data->channels;
    study->sensors =
        ub_sensors_of(&study->arena, study->model, study->data, study->options->sensors);
    unbraid_sensor *unmapped = UB_COPY(&study->arena, study->sensors, channels, unbraid_sensor);
    if (study->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    for (; study->scalp_count < UB_MOST_MAPS; study->scalp_count++) {
        ub_scalp *scalp = &study->scalps[study->scalp_count];
        UB_TRY(ub_scalp_plan(&study->arena, unmapped, channels, scalp, error));
        if (scalp->count == 0) {
            break;
        }
        for (size_t c = 0; c < channels; c++) {
            unmapped[c].located &= !ub_same_unit(&unmapped[c], &unmapped[scalp->channels[0]]);
        }
    }
    return UNBRAID_OK;
}

/* To a reader, "quiet" and "blink" say more than the states that separated the source. */
static unbraid_status choose_states(ub_job *job, ub_study *study) {
    const unbraid_model *model = study->model;
    bool *intermittent = UB_NEW(&study->arena, model->sources, bool);
    for (size_t i = 0; intermittent != NULL && model->labels != NULL && i < model->sources; i++) {
        intermittent[i] = model->labels[i].activity.chain.states > 0 && study->rate > 0;
        study->event_count += intermittent[i];
    }
    study->events = UB_NEW(&study->arena, study->data->samples * study->event_count, int16_t);
    study->sources = UB_NEW(&study->arena, model->sources, ub_source_study);
    if (study->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    for (size_t i = 0, column = 0; i < model->sources; i++) {
        study->sources[i].events = intermittent[i] ? study->events + column++ : NULL;
        study->sources[i].states =
            intermittent[i] ? 2 : unbraid_model_chain(model, ub_chain_of_source(model, i))->states;
    }
    unbraid_settings settings = job->settings;
    settings.progress = NULL;
    return study->event_count == 0
               ? UNBRAID_OK
               : unbraid_find_artefacts(model, study->data, intermittent, &settings,
                                        &(unbraid_artefacts){.states = study->events}, job->error);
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
        states += (double)study->sources[i].states;
    }
    states /= sources;
    double room = PAGE_BYTES / sources - SOURCE_TEXT - STATE_TEXT * states - UB_SPECTRUM_POINTS -
                  (double)(study->scalp_count * UB_MAP_PIXELS) - (model->labels ? LABEL_TEXT : 0) -
                  2 * (double)(sizes.excerpt + model->channels + study->reference_count);
    room -= model->room != NULL ? UB_SPECTROGRAM_COLUMNS * UB_SPECTROGRAM_ROWS : 0;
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
    study->references = UB_NEW(arena, study->reference_count, ub_channel_study);
    for (size_t i = 0; !arena->failed && i < study->reference_count; i++) {
        study->references[i].level = NAN;
    }
    for (size_t i = 0; !arena->failed && i < model->sources; i++) {
        ub_source_study *source = &study->sources[i];
        source->signal.level = NAN;
        source->crossed = UB_NEW(arena, study->reference_count, ub_cross_sums);
        source->density = UB_NEW(arena, ub_welch_bins(&study->welch), double);
        source->traces = ub_traces_create(arena, &study->sizes, source->states);
    }
}

unbraid_status ub_study_plan(ub_job *job, ub_study *study) {
    const unbraid_model *model = study->model;
    const unbraid_data *data = study->data;
    const unbraid_data *references = study->options->references;
    study->rate = data->rate > 0 ? data->rate : model->rate;
    study->names = ub_names_of(model, data);
    study->reference_count = references != NULL ? references->channels : 0;
    if (model->highpass > 0) {
        UB_TRY(ub_highpass_cutoff(model->highpass, study->rate, &study->cutoff, job->error));
    }
    study->marks = UB_NEW(&study->arena, data->samples, uint8_t);
    UB_TRY(ub_mark_samples(job, model, data, study->marks));
    UB_TRY(plan_maps(study, job->error));
    UB_TRY(choose_states(job, study));
    study->welch = ub_welch_plan(&study->arena, study->marks, data->samples, longest_frame(study));
    study->beats = ub_plan_beats(data->samples, study->rate);
    study->sizes = choose_sizes(study);
    allocate_measures(study);
    return study->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}
