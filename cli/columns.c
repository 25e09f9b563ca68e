#include "columns.h"

#include <math.h>

#include "artefacts/active.h"
#include "decoded.h"
#include "files.h"
#include "pieces.h"
#include "shares.h"

/* Up to this many values, a room's sources are computed once and held: a quarter of a gigabyte. */
enum { MOST_HELD = 1 << 26 };

application application_of(session *self, const unbraid_model *model, ub_recording *recording) {
    const size_t samples = recording->data.samples;
    return (application){self, model, recording, .samples = samples,
                         .in_pieces = unbraid_model_margin(model) > 0 &&
                                      samples * model->sources > MOST_HELD};
}

static bool works_in_blocks(const application *work) {
    return work->model->kind != UNBRAID_MODEL_FACTORIAL && work->model->unmixing != NULL;
}

/* Sources keep the precision of the input. Those of a cyclic model have single precision. */
static unbraid_type real_type(const application *work) {
    const unbraid_type type =
        work->recording != NULL ? work->recording->data.type : UNBRAID_FLOAT64;
    return type == UNBRAID_FLOAT32 || type == UNBRAID_INT16 || work->model->cycles != NULL
               ? UNBRAID_FLOAT32
               : UNBRAID_FLOAT64;
}

static size_t column_count(const unbraid_model *model, output_kind kind) {
    return kind == SOURCES  ? model->sources
           : kind == STATES ? unbraid_model_chains(model)
                            : unbraid_model_states(model);
}

static const char *const *column_names(const application *work, output_kind kind) {
    session *self = work->session;
    const unbraid_model *model = work->model;
    const size_t count = column_count(model, kind);
    const char **names = UB_NEW(&self->arena, count, const char *);
    for (size_t c = 0, chain = 0, state = 0; names != NULL && c < count; c++) {
        const size_t source = kind == POSTERIORS ? chain : c;
        const char *name = model->source != NULL && model->kind != UNBRAID_MODEL_COUPLED
                               ? model->source[source].name
                               : NULL;
        if (kind != POSTERIORS) {
            names[c] =
                name != NULL ? name : text(self, kind == SOURCES ? "source%zu" : "state%zu", c);
            continue;
        }
        names[c] = model->kind == UNBRAID_MODEL_COUPLED ? text(self, "p_state%zu", state)
                   : name != NULL                       ? text(self, "p_%s_state%zu", name, state)
                                  : text(self, "p_source%zu_state%zu", chain, state);
        state = (state + 1) % unbraid_model_chain(model, chain)->states;
        chain += state == 0;
    }
    return names;
}

static ub_output new_columns(const application *work, output_kind kind) {
    return (ub_output){
        .recording = work->recording,
        .samples = work->samples,
        .columns = column_count(work->model, kind),
        .type = kind == SOURCES  ? real_type(work)
                : kind == STATES ? UNBRAID_INT16
                                 : UNBRAID_FLOAT32,
        .rate = work->model->rate,
        .any_scale = kind == SOURCES && work->model->room == NULL, /* a room's have true levels */
    };
}

unbraid_status check_columns(application *work, output_kind kind, const char *path) {
    const ub_output output = new_columns(work, kind);
    if (output.columns == 0) {
        return UB_FAIL(work->session->error, UNBRAID_BAD_SETTING,
                       "a cyclic model has beats in the place of states: see --beats-out");
    }
    return ub_check_output(&work->session->batch, path, &output, work->session->error);
}

static unbraid_buffer new_buffer(const application *work, size_t columns, unbraid_type type) {
    const size_t bytes = type == UNBRAID_FLOAT64 ? sizeof(double) : sizeof(float);
    return (unbraid_buffer){ub_allocate(&work->session->arena, work->samples, columns * bytes),
                            type};
}

static void release_beats(void *beats) {
    unbraid_beats_free(beats);
}

static unbraid_status decode_cycles(application *work, bool with_sources) {
    session *self = work->session;
    if (with_sources) {
        work->whole.sources = new_buffer(work, work->model->sources, real_type(work));
    }
    UB_TRY(check_memory(self));
    const unbraid_outputs outputs = {.sources = work->whole.sources, .beats = &work->beats};
    UB_TRY(about_input(self, unbraid_apply(work->model, &work->recording->data, &self->settings,
                                           &outputs, self->error)));
    return hold(self, work->beats, release_beats);
}

static unbraid_status find_baselines(application *work) {
    session *self = work->session;
    const unbraid_data *data = &work->recording->data;
    double *baselines = UB_NEW(&self->arena, data->segments * data->channels, double);
    work->block_lengths = UB_NEW(&self->arena, data->segments, size_t);
    work->baselines = baselines;
    UB_TRY(check_memory(self));
    return about_input(
        self, unbraid_find_baselines(work->model, data, &self->settings, baselines, self->error));
}

/* Gives a block that begins at sample `first` its share of the segments and their baselines. */
static void add_baselines(const application *work, size_t first, unbraid_data *block) {
    const unbraid_data *data = &work->recording->data;
    const size_t end = first + block->samples;
    block->segment_lengths = work->block_lengths;
    for (size_t s = 0, start = 0; start < end; start += data->segment_lengths[s++]) {
        const size_t stop = ub_min(start + data->segment_lengths[s], end);
        if (stop > first) {
            block->baselines =
                block->segments == 0 ? work->baselines + s * data->channels : block->baselines;
            work->block_lengths[block->segments++] = stop - ub_max(start, first);
        }
    }
}

unbraid_status decode(application *work, const bool wanted[OUTPUT_KINDS]) {
    session *self = work->session;
    const unbraid_model *model = work->model;
    unbraid_outputs *whole = &work->whole;
    if (work->in_pieces) {
        return UNBRAID_OK;
    }
    if (model->kind == UNBRAID_MODEL_CYCLIC) {
        return decode_cycles(work, wanted[SOURCES]);
    }
    UB_TRY(model->own_baselines ? find_baselines(work) : UNBRAID_OK);
    if (wanted[SOURCES] && (work->sources_whole || !works_in_blocks(work))) {
        whole->sources = new_buffer(work, model->sources, real_type(work));
    }
    work->decodes_later = works_in_blocks(work) && model->room == NULL && !work->sources_whole &&
                          are_too_many_to_hold(work, wanted);
    if (wanted[STATES] && !work->decodes_later) {
        whole->states = UB_NEW(&self->arena, work->samples * unbraid_model_chains(model), int16_t);
    }
    if (wanted[POSTERIORS] && !work->decodes_later) {
        whole->posteriors = new_buffer(work, unbraid_model_states(model), UNBRAID_FLOAT32);
    }
    if (splits_a_total(model)) {
        whole->shares = UB_NEW(&self->arena, model->sources, unbraid_share);
    }
    UB_TRY(check_memory(self));
    if (whole->sources.values == NULL && !wanted[STATES] && !wanted[POSTERIORS]) {
        return UNBRAID_OK;
    }
    unbraid_data data = work->recording->data;
    data.baselines = work->baselines;
    if (model->room == NULL && model->rate > 0 && data.rate > 0 &&
        fabs(data.rate / model->rate - 1) > 0.01) {
        remark(self, "warnings",
               text(self, "The states assume the model's rate of %g Hz, not the input's %g Hz.",
                    model->rate, data.rate));
    }
    if (work->decodes_later) {
        return UNBRAID_OK;
    }
    const char *caution = NULL;
    unbraid_outputs outputs = *whole;
    outputs.caution = &caution;
    UB_TRY(about_input(self, unbraid_apply(model, &data, &self->settings, &outputs, self->error)));
    if (caution != NULL) {
        remark(self, "warnings", caution);
    }
    if (whole->shares != NULL) {
        describe_shares(work);
    }
    return UNBRAID_OK;
}

static void show_writing(const application *work, size_t first) {
    const unbraid_progress progress = {"writing", 0, (double)first / (double)work->samples, NAN};
    progress_show(&progress, &work->session->bar);
}

/* A row source of cleaned samples if any sources are flagged, and else of the sources. */
static unbraid_status rows_from_blocks(void *context, size_t first, size_t count, double *rows,
                                       unbraid_error *error) {
    application *work = context;
    session *self = work->session;
    show_writing(work, first);
    const ub_window window = {work->recording, first};
    unbraid_data block = ub_signal_window(&window, count);
    if (work->baselines != NULL) {
        add_baselines(work, first, &block);
    }
    unbraid_settings settings = self->settings;
    settings.progress = NULL;
    unbraid_outputs outputs = {.sources.type = UNBRAID_FLOAT64};
    outputs.sources.values = rows;
    return work->remove != NULL
               ? unbraid_clean(work->model, &block, work->remove, &settings, outputs.sources, error)
               : unbraid_apply(work->model, &block, &settings, &outputs, error);
}

static unbraid_status rows_less_artefacts(void *context, size_t first, size_t count, double *rows,
                                          unbraid_error *error) {
    (void)error;
    const application *work = context;
    const double *waveforms = work->artefacts.values;
    show_writing(work, first);
    ub_read_signal(work->recording, first, count, rows);
    ub_subtract_artefacts(work->model, work->remove, count,
                          waveforms + first * work->artefacts.channels, rows);
    return UNBRAID_OK;
}

static unbraid_status rows_of_states(void *context, size_t first, size_t count, double *rows,
                                     unbraid_error *error) {
    (void)error;
    const application *work = context;
    const size_t chains = unbraid_model_chains(work->model);
    const int16_t *states = work->whole.states + first * chains;
    show_writing(work, first);
    for (size_t i = 0; i < count * chains; i++) {
        rows[i] = states[i] < 0 ? NAN : (double)states[i];
    }
    return UNBRAID_OK;
}

static bool any_state_unknown(const application *work) {
    const size_t count = work->samples * unbraid_model_chains(work->model);
    bool unknown = false;
    for (size_t i = 0; i < count; i++) {
        unknown |= work->whole.states[i] < 0;
    }
    return unknown;
}

static unbraid_status write_buffer(const application *work, const char *path, ub_output output,
                                   unbraid_buffer buffer, size_t columns) {
    unbraid_data data = {buffer.values, buffer.type, work->samples, .channels = columns};
    output.rows = ub_rows_of_data;
    output.context = &data;
    return write_output(work->session, path, &output);
}

static unbraid_status write_pieces(const char *path, ub_output output, pieces way) {
    output.rows = rows_from_pieces;
    output.context = &way;
    const unbraid_status status = write_output(way.work->session, path, &output);
    ub_release(&way.arena);
    return status;
}

unbraid_status write_columns(application *work, output_kind kind, const char *path) {
    ub_output output = new_columns(work, kind);
    output.names = column_names(work, kind);
    if (work->in_pieces) {
        output.type = kind == STATES && has_gaps(work->recording) ? UNBRAID_FLOAT32 : output.type;
        return write_pieces(path, output,
                            (pieces){work, kind, output.columns, .taken = output.columns});
    }
    if (work->decodes_later && kind != SOURCES) {
        return write_decoded(work, kind, path, output);
    }
    const unbraid_buffer whole = kind == SOURCES ? work->whole.sources : work->whole.posteriors;
    if (kind != STATES && whole.values != NULL) {
        return write_buffer(work, path, output, whole, output.columns);
    }
    if (kind == STATES && any_state_unknown(work)) {
        output.type = UNBRAID_FLOAT32;
    }
    output.rows = kind == STATES ? rows_of_states : rows_from_blocks;
    output.context = work;
    return write_output(work->session, path, &output);
}

unbraid_status write_one_source(application *work, size_t source, const char *path) {
    session *self = work->session;
    ub_output output = new_columns(work, SOURCES);
    output.columns = 1;
    output.type = UNBRAID_FLOAT32;
    if (work->in_pieces) {
        return write_pieces(
            path, output,
            (pieces){work, SOURCES, work->model->sources, .column = source, .taken = 1});
    }
    const unbraid_buffer *sources = &work->whole.sources;
    const size_t bytes = sources->type == UNBRAID_FLOAT64 ? sizeof(double) : sizeof(float);
    unbraid_data column = {(const char *)sources->values + source * bytes,
                           sources->type,
                           work->samples,
                           1,
                           (ptrdiff_t)(work->model->sources * bytes),
                           .channel_stride = (ptrdiff_t)bytes};
    output.rows = ub_rows_of_data;
    output.context = &column;
    return write_output(self, path, &output);
}

static ub_output cleaned_output(application *work) {
    const bool whole = work->artefacts.values == NULL;
    return (ub_output){UB_CLEANED,
                       work->recording,
                       whole ? rows_from_blocks : rows_less_artefacts,
                       .context = work,
                       .as_recorded = work->as_recorded,
                       .decomposition = {work->model, work->remove, whole}};
}

unbraid_status check_cleaned(application *work, const char *path) {
    const ub_output output = cleaned_output(work);
    return ub_check_output(&work->session->batch, path, &output, work->session->error);
}

unbraid_status write_cleaned(application *work, const char *path) {
    session *self = work->session;
    const ub_output output = cleaned_output(work);
    if (works_in_blocks(work) || work->artefacts.values != NULL) {
        UB_TRY(work->artefacts.values == NULL ? find_baselines(work) : UNBRAID_OK);
        return write_output(self, path, &output);
    }
    const size_t channels = work->model->channels;
    if (unbraid_model_margin(work->model) > 0) {
        return write_pieces(path, output, (pieces){work, SOURCES, channels, .taken = channels});
    }
    const unbraid_buffer cleaned = new_buffer(work, channels, UNBRAID_FLOAT64);
    UB_TRY(check_memory(self));
    const unbraid_data *data = &work->recording->data;
    UB_TRY(about_input(self, work->keep != NULL
                                 ? unbraid_keep(work->model, data, work->keep, &self->settings,
                                                cleaned, self->error)
                                 : unbraid_clean(work->model, data, work->remove, &self->settings,
                                                 cleaned, self->error)));
    return write_buffer(work, path, output, cleaned, channels);
}
