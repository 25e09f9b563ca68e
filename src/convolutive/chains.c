/* Who speaks when. A source's chain has two states, silent and speaking. It emits the source's
 * prominence: its level over what it would show if silent, in dB. */
#include <math.h>

#include "chain/chain.h"
#include "chain/priors.h"
#include "convolutive/talkers.h"
#include "model/model.h"

static const double STEP_SECONDS = 0.032;

/* A silent source still holds its own echoes and noise, 20 dB below its mean, and what leaks from
 * the others, 15 dB below their present power. */
static const double OWN_FLOOR = 0.01, LEAK = 0.03;

/* The emissions are not learned: of a talker who never pauses, they would part loud from soft.
 * Two changes of state cost about 7 nats. A step tells at most 1.3 for silence, so a pause must be
 * longer than a consonant; and with the cap 3.1 for speech, so a syllable counts and a click does
 * not. */
static const double SILENT_DB = 2, SPEAKING_DB = 10, HIGHEST_DB = 20, VARIANCE = 36;

enum { STATES = 2, ITERATIONS = 3 };

size_t ub_chain_step(double rate) {
    return ub_frame_length(STEP_SECONDS * rate);
}

void ub_envelopes_add(const ub_envelopes *envelopes, size_t step, const ub_waves *sources,
                      size_t first, size_t count, size_t place) {
    for (size_t done = 0, run = 0; done < count; done += run) {
        run = ub_min(step - (place + done) % step, count - done);
        for (size_t j = 0; j < sources->rows; j++) {
            const float *values = sources->values + j * sources->samples + first + done;
            float sum = 0;
            for (size_t t = 0; t < run; t++) {
                sum += values[t] * values[t];
            }
            envelopes->powers[(place + done) / step * sources->rows + j] += sum / (float)step;
        }
    }
}

void ub_talker_create(ub_arena *arena, unbraid_source *source) {
    ub_source_allocate(arena, source, STATES, 0);
    if (!arena->failed) {
        source->chain.initial[0] = source->chain.initial[1] = 0.5;
        ub_make_sticky(&source->chain, NULL, 1 - 2 * STEP_SECONDS); /* a second in each state */
        source->means[0] = SILENT_DB;
        source->means[1] = SPEAKING_DB;
        source->variances[0] = source->variances[1] = VARIANCE;
    }
}

typedef struct {
    const ub_envelopes *envelopes;
    const unbraid_model *model;
    ub_timeline timeline;
    float *emissions;
    uint8_t *path;
} decoder;

static decoder decoder_create(ub_arena *arena, const ub_envelopes *envelopes,
                              const unbraid_model *model) {
    decoder self = {envelopes, model,
                    .timeline = ub_timeline_create(arena, envelopes->steps, NULL, NULL)};
    self.emissions = UB_NEW(arena, STATES * ub_timeline_width(&self.timeline), float);
    self.path = UB_NEW(arena, ub_timeline_width(&self.timeline), uint8_t);
    return self;
}

static ub_chain_problem emit(ub_job *job, const decoder *self, size_t j) {
    const size_t sources = self->model->sources;
    const unbraid_source *source = &self->model->source[j];
    for (size_t t = 0; t < self->envelopes->steps; t++) {
        const float *powers = self->envelopes->powers + t * sources;
        double background = OWN_FLOOR * self->model->room->levels[j];
        for (size_t k = 0; k < sources; k++) {
            background += k != j ? LEAK * powers[k] : 0;
        }
        const double prominence = fmin(10 * log10(1 + powers[j] / background), HIGHEST_DB);
        for (size_t k = 0; k < STATES; k++) {
            const double error = prominence - source->means[k];
            self->emissions[k * ub_timeline_width(&self->timeline) +
                            ub_timeline_place(&self->timeline, t)] =
                (float)(-(error * error / source->variances[k] + log(source->variances[k])) /
                        log(4));
        }
    }
    return (ub_chain_problem){
        .timeline = &self->timeline, .chain = &source->chain, .error = job->error};
}

/* Baum-Welch on the transitions, with the start as a prior worth a second in each state. */
static unbraid_status learn_transitions(ub_job *job, const decoder *self, size_t j) {
    double *transitions = self->model->source[j].chain.transitions;
    for (size_t iteration = 0; iteration < ITERATIONS; iteration++) {
        double counts[STATES + STATES * STATES] = {0};
        double ignored = 0;
        const ub_chain_problem problem = emit(job, self, j);
        UB_TRY(ub_chain_smooth(&problem, self->emissions, counts, &ignored));
        for (size_t k = 0; k < STATES; k++) {
            const double *row = counts + STATES + k * STATES;
            const double leave = (row[1 - k] + 1) / (row[0] + row[1] + 1 / STEP_SECONDS);
            transitions[k * STATES + 1 - k] = leave;
            transitions[k * STATES + k] = 1 - leave;
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_learn_chains(ub_job *job, const ub_envelopes *envelopes, unbraid_model *model) {
    ub_arena arena = {0};
    const decoder self = decoder_create(&arena, envelopes, model);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    for (size_t j = 0; status == UNBRAID_OK && j < model->sources; j++) {
        status = learn_transitions(job, &self, j);
    }
    ub_release(&arena);
    return status;
}

static unbraid_status decode_source(ub_job *job, const decoder *self, size_t j, size_t samples,
                                    const unbraid_outputs *outputs) {
    const size_t sources = self->model->sources;
    const size_t step = self->model->room->step;
    const ub_chain_problem problem = emit(job, self, j);
    double ignored = 0;
    UB_TRY(ub_chain_viterbi(&problem, self->emissions, self->path));
    UB_TRY(ub_chain_smooth(&problem, self->emissions, NULL, &ignored));
    for (size_t first = 0; first < samples; first += step) {
        const size_t place = ub_timeline_place(&self->timeline, first / step);
        const size_t end = ub_min(first + step, samples);
        const double posteriors[STATES] = {
            self->emissions[place], self->emissions[ub_timeline_width(&self->timeline) + place]};
        for (size_t t = first; outputs->states != NULL && t < end; t++) {
            outputs->states[t * sources + j] = self->path[place];
        }
        for (size_t t = first; outputs->posteriors.values != NULL && t < end; t++) {
            ub_buffer_write(outputs->posteriors, (t * sources + j) * STATES, STATES, posteriors);
        }
    }
    return UNBRAID_OK;
}

unbraid_status ub_decode_talkers(ub_job *job, const ub_envelopes *envelopes,
                                 const unbraid_model *model, size_t samples,
                                 const unbraid_outputs *outputs) {
    ub_arena arena = {0};
    const decoder self = decoder_create(&arena, envelopes, model);
    unbraid_status status = arena.failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
    for (size_t j = 0; status == UNBRAID_OK && j < model->sources; j++) {
        status = decode_source(job, &self, j, samples, outputs);
    }
    ub_release(&arena);
    return status;
}
