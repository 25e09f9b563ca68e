#include "factorial/beam/trellis.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/sum.h"
#include "factorial/beam/beam.h"

/* A beam that begins in the dark learns each chain's state from its next two changes, so it begins
 * ten stays of 50 samples early. Looking ahead takes one change. Both add a fifth to a block. */
enum { LEAD = 512, LAG = 256, LONGEST_BLOCK = 4096 };

/* A model is crowded if its likeliest joint state has less probability than this. The beam then
 * cannot hold those that a segment may start in, and does not soon find a state that it has lost.
 */
static const double CROWDED = 1e-3;

/* On real homes of four appliances, a beam past the narrowest gains nothing. The widest keeps a
 * block's trellis to some hundred MB. */
enum { NARROWEST = 192, WIDEST = 2048 };

/* Posteriors below this move no sum by more than single precision does. */
static const float NEGLIGIBLE = 1e-9F;

/* Samples [first, end) of the segment [start, stop). */
typedef struct {
    size_t start, first, end, stop;
} block;

typedef struct {
    ub_beam beam;
    ub_beam_step *step; /* the one before the block, which holds the memory of all, then its own */
    float *later, *earlier; /* width: the posteriors of a step's nodes */
} walker;

typedef struct {
    ub_job *job;
    const ub_trellis_request *request;
    ub_moves moves;
    size_t first_state[UB_BEAM_SOURCES + 1]; /* of each source, among the posteriors' columns */
    size_t blocks;
    block *block;
    walker *walkers;
    atomic_bool abandoned;
} pass;

static double likeliest_start(const unbraid_model *model) {
    double product = 1;
    for (size_t j = 0; j < model->sources; j++) {
        double largest = 0;
        for (size_t k = 0; k < model->source[j].chain.states; k++) {
            largest = fmax(largest, model->source[j].chain.initial[k]);
        }
        product *= largest;
    }
    return product;
}

/* The total's value rules out most joint states. Those that stay grow about as the root of all. */
size_t ub_beam_width(const unbraid_model *model) {
    return (size_t)fmin(fmax(2 / sqrt(likeliest_start(model)), NARROWEST), WIDEST);
}

/* About as much posterior falls off the beam as runs through its last quarter. Each loss takes a
 * lead-in to mend, and a tenth of the time is too much. */
bool ub_beam_was_narrow(const unbraid_model *model, const ub_trellis_sums *sums) {
    return likeliest_start(model) < CROWDED && sums->strain * LEAD > 0.1 * sums->samples;
}

/* Counts the blocks, and lists them unless `list` is NULL. */
static size_t cut(const ub_observed *observed, block *list) {
    size_t count = 0;
    for (size_t start = 0, stop = 1; start < observed->samples; start = stop++) {
        while (!observed->starts[stop]) {
            stop++;
        }
        /* An even number suits two threads. */
        const size_t length = stop - start;
        const size_t parts =
            length <= LONGEST_BLOCK ? 1 : 2 * ub_divide_up(length, (size_t)2 * LONGEST_BLOCK);
        for (size_t i = 0; list != NULL && i < parts; i++) {
            list[count + i] = (block){.start = start,
                                      .first = start + length * i / parts,
                                      .end = start + length * (i + 1) / parts,
                                      .stop = stop};
        }
        count += parts;
    }
    return count;
}

static double value_at(const ub_observed *observed, size_t t) {
    return ub_observed_complete(observed, t)
               ? observed->centre[0] + observed->unit[0] * observed->values[t]
               : NAN;
}

/* Runs up to the block, and leaves its hypotheses in step 0. At the start of a segment, a crowded
 * model is led in by the samples that follow, in reverse. */
static void lead_in(const pass *work, walker *own, block at) {
    const ub_observed *observed = work->request->observed;
    const bool mirrored = at.first == at.start && likeliest_start(work->request->model) < CROWDED;
    const size_t lead = ub_min(LEAD, mirrored ? at.stop - at.first - 1 : at.first - at.start);
    size_t sized = mirrored ? at.first + lead : at.first - lead;
    while (sized + 1 < at.stop && !ub_observed_complete(observed, sized)) {
        sized++;
    }
    const double size = value_at(observed, sized) - work->moves.mean;
    ub_beam_begin(&own->beam, isnan(size) ? 0 : size);
    own->step->nodes = 1;
    own->step->edges = 0;
    for (size_t j = 0; j < work->moves.chains; j++) {
        own->step->states[j] = own->beam.now->states[j];
        own->step->means[j] = 0;
    }
    for (size_t i = lead; i > 0; i--) {
        ub_beam_advance(&own->beam, value_at(observed, mirrored ? at.first + i : at.first - i),
                        own->step);
    }
}

static void add_edge(const pass *work, const ub_beam_step *step, const ub_edge *edge, double weight,
                     ub_trellis_sums *sums) {
    const size_t n = work->moves.chains;
    const double excess = (double)edge->score * edge->score - edge->precision;
    sums->noise += weight * work->moves.noise * (1 + work->moves.noise * excess);
    for (size_t j = 0; j < n; j++) {
        const ub_beam_chain *chain = &work->moves.chain[j];
        if (!work->request->tally[chain->source]) {
            continue;
        }
        const unbraid_source *source = &work->request->model->source[chain->source];
        const size_t from = step[-1].states[edge->parent * n + j];
        const size_t to = step->states[edge->child * n + j];
        const bool onset = ub_is_onset(source, from, to);
        const double variance = (onset ? source->onset_variances : source->variances)[to];
        const double shared = variance * chain->gain;
        const double p = step[-1].means[edge->parent * n + j];
        const double e = shared * edge->score;
        ub_source_sums *own = &sums->source[chain->source];
        ub_regression_sums *state = onset ? &own->onset[to] : &own->held[to];
        own->choices[from < chain->states ? from : UNBRAID_MAX_STATES][to] += weight;
        state->count += weight;
        state->p += weight * p;
        state->pp += weight * p * p;
        state->e += weight * e;
        state->ep += weight * e * p;
        state->ee += weight * (variance + shared * shared * excess);
    }
}

/* What is taken from a negative source is taken from the others that cannot be negative. */
static void clip(const ub_moves *moves, float *sources) {
    double sum = 0;
    double positive = 0;
    for (size_t j = 0; j < moves->chains; j++) {
        const float source = sources[moves->chain[j].source];
        const double gain = moves->chain[j].never_negative ? moves->chain[j].gain : 0;
        sum += gain * source;
        positive += gain * fmaxf(source, 0);
    }
    const float factor = positive != 0 ? (float)fmax(sum / positive, 0) : 0;
    for (size_t j = 0; j < moves->chains; j++) {
        float *source = &sources[moves->chain[j].source];
        *source = moves->chain[j].never_negative ? factor * fmaxf(*source, 0) : *source;
    }
}

static void hand_out(const pass *work, const ub_beam_step *step, const float *posteriors,
                     size_t on_path, size_t t) {
    const ub_decoded decoded = work->request->decoded;
    const size_t n = work->moves.chains;
    for (size_t j = 0; decoded.path != NULL && j < n; j++) {
        decoded.path[t * n + work->moves.chain[j].source] = step->states[on_path * n + j];
    }
    for (size_t i = 0; i < step->nodes; i++) {
        for (size_t j = 0; posteriors[i] > NEGLIGIBLE && j < n; j++) {
            const size_t source = work->moves.chain[j].source;
            if (decoded.sources != NULL) {
                decoded.sources[t * n + source] += posteriors[i] * step->means[i * n + j];
            }
            if (decoded.posteriors != NULL) {
                decoded.posteriors[t * work->first_state[n] + work->first_state[source] +
                                   step->states[i * n + j]] += posteriors[i];
            }
        }
    }
    if (decoded.sources != NULL) {
        clip(&work->moves, decoded.sources + t * n);
    }
}

static void walk_back(const pass *work, walker *own, block at, size_t steps,
                      ub_trellis_sums *sums) {
    const ub_hypothesis *last = own->beam.now;
    size_t on_path = 0;
    for (size_t i = 0; i < own->beam.count; i++) {
        own->later[i] = (float)exp(last[i].log_weight);
        on_path = last[i].log_weight + last[i].log_peak >
                          last[on_path].log_weight + last[on_path].log_peak
                      ? i
                      : on_path;
    }
    for (size_t i = steps; i > 0; i--) {
        const ub_beam_step *step = &own->step[i];
        const bool inside = at.first + i <= at.end;
        if (inside) {
            hand_out(work, step, own->later, on_path, at.first + i - 1);
        }
        memset(own->earlier, 0, step[-1].nodes * sizeof(float));

        for (size_t k = 0; k < step->edges; k++) {
            const ub_edge *edge = &step->edge[k];
            const float weight = own->later[edge->child] * edge->share;
            own->earlier[edge->parent] += weight;
            if (inside && weight > NEGLIGIBLE) {
                sums->strain += step->full && 4 * k >= 3 * step->edges ? weight : 0;
                if (work->request->tally != NULL) {
                    add_edge(work, step, edge, weight, sums);
                }
            }
        }
        on_path = step->before[on_path];
        float *spare = own->later;
        own->later = own->earlier;
        own->earlier = spare;
    }
}

static void run_block(void *context, size_t index, size_t worker, double *values) {
    pass *work = context;
    const ub_trellis_request *request = work->request;
    ub_trellis_sums *sums = (ub_trellis_sums *)values;
    walker *own = &work->walkers[worker];
    const block at = work->block[index];
    const double done = request->to * (double)index / (double)work->blocks;
    if (worker == 0 && !ub_job_continues(work->job, request->stage, 0, done, NAN)) {
        work->abandoned = true;
    }
    if (work->abandoned) {
        return;
    }
    lead_in(work, own, at);
    const size_t steps = ub_min(at.end + LAG, at.stop) - at.first;
    for (size_t i = 0; i < steps; i++) {
        const ub_beam_step *last = &own->step[i];
        own->step[i + 1] = (ub_beam_step){.states = last->states + last->nodes * work->moves.chains,
                                          .means = last->means + last->nodes * work->moves.chains,
                                          .before = last->before + last->nodes,
                                          .edge = last->edge + last->edges};
        const double log_likelihood = ub_beam_advance(
            &own->beam, value_at(request->observed, at.first + i), &own->step[i + 1]);
        sums->log_likelihood += at.first + i < at.end ? log_likelihood : 0;
    }
    sums->samples = (double)(at.end - at.first);
    walk_back(work, own, at, steps, sums);
}

static void create_walker(ub_arena *arena, const pass *work, walker *own) {
    const size_t width = work->request->width;
    const size_t steps = ub_min(LONGEST_BLOCK + LAG, work->request->observed->samples) + 1;
    const size_t values = steps * width * work->moves.chains;
    *own = (walker){.beam = ub_beam_create(arena, &work->moves, width),
                    .step = UB_NEW(arena, steps, ub_beam_step),
                    .later = UB_NEW(arena, width, float),
                    .earlier = UB_NEW(arena, width, float)};
    const ub_beam_step memory = {.states = UB_NEW(arena, values, uint8_t),
                                 .means = UB_NEW(arena, values, float),
                                 .before = UB_NEW(arena, steps * width, uint16_t),
                                 .edge = UB_NEW(arena, steps * width, ub_edge)};
    if (own->step != NULL) {
        *own->step = memory;
    }
}

unbraid_status ub_trellis_pass(ub_job *job, ub_arena *arena, const ub_trellis_request *request,
                               ub_trellis_sums **sums) {
    const unbraid_model *model = request->model;
    const size_t size =
        (sizeof **sums + (request->tally != NULL ? model->sources : 0) * sizeof(ub_source_sums)) /
        sizeof(double);
    ub_arena scratch = {0};
    pass work = {.job = job,
                 .request = request,
                 .moves = ub_moves_create(&scratch, model),
                 .blocks = cut(request->observed, NULL),
                 .walkers = UB_NEW(&scratch, ub_pool_size(job->pool), walker)};
    work.block = UB_NEW(&scratch, work.blocks, block);
    ub_sum_tree *tree = ub_sum_tree_create(&scratch, job->pool, work.blocks, size);
    for (size_t i = 0; i < ub_pool_size(job->pool) && !scratch.failed; i++) {
        create_walker(&scratch, &work, &work.walkers[i]);
    }
    double *total = UB_NEW(arena, size, double);
    if (scratch.failed || total == NULL) {
        ub_release(&scratch);
        return UB_NO_MEMORY(job->error);
    }
    for (size_t j = 0; j < model->sources; j++) {
        work.first_state[j + 1] = work.first_state[j] + model->source[j].chain.states;
    }
    cut(request->observed, work.block);
    const size_t stride =
        request->samples > 0 ? ub_max(request->observed->samples / request->samples, 1) : 1;
    work.blocks = ub_divide_up(work.blocks, stride);
    for (size_t i = 0; i < work.blocks; i++) {
        work.block[i] = work.block[i * stride];
    }
    ub_parallel_sum(tree, work.blocks, size, run_block, &work, total);
    ub_release(&scratch);
    *sums = (ub_trellis_sums *)total;
    return ub_job_checkpoint(job, request->stage, request->to);
}
