#include "unmix/decode.h"

#include <math.h>

#include "base/linalg.h"
#include "prepare/baselines.h"
#include "prepare/highpass.h"

/* A piece is at least a whole block. */
enum { LEAST_PIECE = UB_BLOCK_STEPS * UB_LANES };

/* Where the cuts lie must not depend on the threads, so memory is counted for so many. */
enum { CHAINS_AT_ONCE = 4 };

/* One call's way through the pieces. */
typedef struct {
    ub_job *job;
    ub_decoder *decoder;
    const ub_packer *packer;
    double cutoff;         /* of the high-pass, or 0 */
    size_t done, to_do;    /* pieces, for the progress; with none to do, it cannot be stopped */
    size_t live;           /* samples in the log-likelihood */
    double log_likelihood; /* without the unmixing's volume */
} sweeper;

/* For a packed place: its sources, age and paths; and for each chain in hand its emissions,
 * backpointers and ages. */
static size_t bytes_per_place(const unbraid_model *model) {
    const size_t chains = unbraid_model_chains(model);
    size_t states = 0;
    for (size_t i = 0; i < chains; i++) {
        states = ub_max(states, unbraid_model_chain(model, i)->states);
    }
    return chains +
           sizeof(float) * (model->sources + 1 + ub_min(chains, CHAINS_AT_ONCE) * (states + 2));
}

static void create_cuts(ub_decoder *self) {
    const unbraid_model *model = self->model;
    const size_t chains = unbraid_model_chains(model);
    const size_t states = unbraid_model_states(model);
    self->cuts = UB_NEW(&self->arena, self->pieces + 1, ub_cut);
    float *messages = UB_NEW(&self->arena, (self->pieces + 1) * 3 * states, float);
    uint8_t *paths = UB_NEW(&self->arena, (self->pieces + 1) * (states + chains), uint8_t);
    for (size_t i = 0; i <= self->pieces && !self->arena.failed; i++) {
        float *own = messages + i * 3 * states;
        uint8_t *origins = paths + i * (states + chains);
        self->cuts[i] = (ub_cut){own, own + states, own + 2 * states, origins, origins + states};
        for (size_t chain = 0, column = 0; chain < chains; chain++) {
            const size_t count = unbraid_model_chain(model, chain)->states;
            for (size_t k = 0; k < count; k++, column++) {
                self->cuts[i].entering[column] = 1 / (float)count;
                self->cuts[i].beyond[column] = 1;
            }
        }
    }
}

/* Cuts the timeline into pieces of `length` places at most. */
static unbraid_status cut_into_pieces(ub_job *job, ub_decoder *self, size_t length) {
    self->pieces = ub_divide_up(self->timeline.length, length);
    if (self->pieces == 0) {
        return UNBRAID_OK;
    }
    self->length = ub_divide_up(self->timeline.length, self->pieces * UB_LANES) * UB_LANES;
    self->pieces = ub_divide_up(self->timeline.length, self->length);
    ub_signal *sources = &self->sources;
    sources->timeline = ub_timeline_piece(&self->timeline, 0, self->length);
    sources->timeline.age = UB_NEW(&sources->arena, self->length + UB_LANES, float);
    ub_signal_allocate(sources, self->model->sources);
    if (self->pieces > 1) {
        create_cuts(self);
    }
    return sources->arena.failed || self->arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

/* Half the allowance, since a recording that is this long has more beside it. */
static size_t piece_length(const ub_job *job, size_t bytes) {
    return ub_max(job->allowance / 2 / bytes, LEAST_PIECE);
}

static unbraid_status visit(sweeper *work, size_t index, ub_piece piece) {
    ub_decoder *decoder = work->decoder;
    ub_signal *sources = &decoder->sources;
    float *ages = sources->timeline.age;
    sources->timeline =
        ub_timeline_piece(&decoder->timeline, index * decoder->length, decoder->length);
    sources->timeline.age = ages;
    ub_signal_fill(work->job->pool, work->packer, sources);
    UB_TRY(work->cutoff > 0 ? ub_signal_highpass(work->job, sources, work->cutoff) : UNBRAID_OK);
    if (work->to_do > 0) {
        const double fraction = ((double)work->done++ + 0.5) / (double)work->to_do;
        UB_TRY(ub_job_checkpoint(work->job, "decoding", 0.3 + 0.7 * fraction));
    }
    piece.model = decoder->model;
    piece.sources = sources;
    piece.cuts = decoder->cuts != NULL ? decoder->cuts + index : NULL;
    return ub_decode_piece(work->job, &piece);
}

static unbraid_status find_paths(sweeper *work) {
    ub_decoder *decoder = work->decoder;
    for (size_t i = 0; i < decoder->pieces; i++) {
        UB_TRY(visit(work, i, (ub_piece){.goal = UB_FIND_PATHS}));
    }
    for (const ub_cut *cut = decoder->cuts + decoder->pieces; cut > decoder->cuts; cut--) {
        const uint8_t *origins = cut->origins;
        for (size_t chain = 0; chain < unbraid_model_chains(decoder->model); chain++) {
            cut[-1].path[chain] = origins[cut->path[chain]];
            origins += unbraid_model_chain(decoder->model, chain)->states;
        }
    }
    decoder->knows_paths = true;
    return UNBRAID_OK;
}

static unbraid_status find_beyond(sweeper *work) {
    for (size_t i = work->decoder->pieces; i-- > 1;) {
        UB_TRY(visit(work, i, (ub_piece){.goal = UB_FIND_BEYOND}));
    }
    work->decoder->knows_beyond = true;
    return UNBRAID_OK;
}

/* Decodes the pieces from `first` to before `end`, after the sweeps that they still need. */
static unbraid_status decode_pieces(sweeper *work, size_t first, size_t end, ub_destination outputs,
                                    bool likelihood) {
    ub_decoder *decoder = work->decoder;
    const bool posteriors = outputs.posteriors.values != NULL;
    const bool paths = decoder->pieces > 1 && outputs.states != NULL && !decoder->knows_paths;
    const bool beyond = decoder->pieces > 1 && posteriors && !decoder->knows_beyond;
    work->to_do += work->to_do > 0 ? ((size_t)paths + beyond) * decoder->pieces : 0;
    UB_TRY(paths ? find_paths(work) : UNBRAID_OK);
    UB_TRY(beyond ? find_beyond(work) : UNBRAID_OK);
    double part = 0;
    for (; posteriors && decoder->entered < first; decoder->entered++) {
        UB_TRY(visit(work, decoder->entered, (ub_piece){.log_likelihood = &part}));
    }
    for (size_t i = first; i < end; i++) {
        UB_TRY(visit(work, i,
                     (ub_piece){.outputs = outputs, .log_likelihood = likelihood ? &part : NULL}));
        work->log_likelihood += part;
        work->live +=
            ub_timeline_live_samples(&decoder->sources.timeline, ub_model_warmup(decoder->model));
        decoder->entered += posteriors && decoder->entered == i;
    }
    return UNBRAID_OK;
}

/* The log-likelihood of the channels, from that of the sources. */
static unbraid_status add_volume(const sweeper *work, const unbraid_model *model, double *total) {
    ub_arena arena = {0};
    double *unmixing = UB_COPY(&arena, model->unmixing, model->sources * model->channels, double);
    if (unmixing == NULL) {
        return UB_NO_MEMORY(work->job->error);
    }
    *total = work->log_likelihood +
             (double)work->live * ub_log_volume(model->sources, model->channels, unmixing);
    ub_release(&arena);
    return UNBRAID_OK;
}

static unbraid_status decode_recording(sweeper *work, const unbraid_data *data, size_t first,
                                       size_t end, ub_destination outputs, bool likelihood) {
    ub_job *job = work->job;
    const unbraid_model *model = work->decoder->model;
    if (model->highpass > 0) {
        UB_TRY(ub_highpass_cutoff(model->highpass, data->rate > 0 ? data->rate : model->rate,
                                  &work->cutoff, job->error));
    }
    ub_arena arena = {0};
    ub_levelled view;
    work->packer = ub_packer_create(
        &arena, job->pool, ub_level(&view, &arena, data, job->baselines, model->mean),
        &work->decoder->timeline, model->mean, model->unmixing, model->sources);
    work->to_do = end - first;
    const unbraid_status status = arena.failed
                                      ? UB_NO_MEMORY(job->error)
                                      : decode_pieces(work, first, end, outputs, likelihood);
    ub_release(&arena);
    return status;
}

unbraid_status ub_decoder_open(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                               size_t kept, ub_decoder *decoder) {
    *decoder = (ub_decoder){.model = model};
    ub_arena *arena = &decoder->arena;
    uint8_t *starts = UB_NEW(arena, data->samples, uint8_t);
    decoder->missing = UB_NEW(arena, data->samples, uint8_t);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_data_segment_starts(data, starts);
    UB_TRY(ub_find_missing(job, data, model->unmixing, model->sources, decoder->missing));
    decoder->timeline = ub_timeline_outline(arena, data->samples, starts, decoder->missing);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    /* The high-pass runs both ways over whole segments. */
    const size_t bytes = bytes_per_place(model) + kept;
    const bool whole = model->highpass > 0 || decoder->timeline.length <= job->allowance / bytes;
    return cut_into_pieces(job, decoder, whole ? data->samples : piece_length(job, bytes));
}

void ub_decoder_close(ub_decoder *decoder) {
    ub_signal_free(&decoder->sources);
    ub_release(&decoder->arena);
}

unbraid_status ub_decoder_run(ub_job *job, const unbraid_data *data, ub_decoder *decoder,
                              size_t index, ub_destination outputs) {
    return decode_recording(&(sweeper){.job = job, .decoder = decoder}, data, index, index + 1,
                            outputs, false);
}

static unbraid_status decode_all(sweeper *work, const unbraid_data *data,
                                 const unbraid_outputs *outputs) {
    const ub_decoder *decoder = work->decoder;
    const bool likelihood = outputs->log_likelihood != NULL;
    ub_blank_outputs(decoder->model, decoder->missing, data->samples, outputs);
    if (decoder->pieces == 0) {
        return UNBRAID_OK;
    }
    const ub_destination arrays = {.states = outputs->states, .posteriors = outputs->posteriors};
    UB_TRY(decode_recording(work, data, 0, decoder->pieces, arrays, likelihood));
    return likelihood ? add_volume(work, decoder->model, outputs->log_likelihood) : UNBRAID_OK;
}

unbraid_status ub_decode(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                         const unbraid_outputs *outputs) {
    ub_decoder decoder;
    unbraid_status status = ub_decoder_open(job, model, data, 0, &decoder);
    if (status == UNBRAID_OK) {
        status = decode_all(&(sweeper){.job = job, .decoder = &decoder}, data, outputs);
    }
    ub_decoder_close(&decoder);
    return status;
}

static unbraid_status sweep_signal(sweeper *work, ub_signal *signal) {
    ub_job *job = work->job;
    ub_decoder *decoder = work->decoder;
    const unbraid_model *model = decoder->model;
    if (signal->unheld == 0) {
        UB_TRY(ub_signal_transform(job, signal, model->unmixing, signal->rows));
        work->live = ub_timeline_live_samples(&signal->timeline, ub_model_warmup(model));
        return ub_decode_piece(job, &(ub_piece){.model = model,
                                                .sources = signal,
                                                .log_likelihood = &work->log_likelihood});
    }
    work->packer = signal->packer;
    UB_TRY(ub_packer_mix(signal->packer, model->unmixing, signal->rows, job->error));
    UB_TRY(cut_into_pieces(job, decoder, piece_length(job, bytes_per_place(model))));
    return decode_pieces(work, 0, decoder->pieces, (ub_destination){0}, true);
}

unbraid_status ub_decode_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model) {
    ub_decoder decoder = {.model = model, .timeline = signal->timeline};
    sweeper work = {.job = job, .decoder = &decoder};
    const unbraid_status status = sweep_signal(&work, signal);
    ub_decoder_close(&decoder);
    model->fit.samples = work.live;
    return status == UNBRAID_OK ? add_volume(&work, model, &model->fit.log_likelihood) : status;
}
