#include "factorial/stretch.h"

#include <math.h>
#include <string.h>

/* Rows past this many floats in all are made twice rather than kept. */
enum { KEPT_FLOATS = 4 << 20 };

/* Rows that are made together should still be in the cache when they are used. */
enum { CHUNK_FLOATS = 1 << 16, FEWEST_CHUNK_STEPS = 8 };

static size_t chunk_steps(const ub_lattice *lattice) {
    return ub_max(ub_min(CHUNK_FLOATS / lattice->pitch, UB_VIEW_STEPS), FEWEST_CHUNK_STEPS);
}

ub_cutting ub_cutting_for(const ub_lattice *lattice, const ub_observed *observed, size_t overlap) {
    const size_t samples = observed->samples;
    const size_t wanted = ub_max(lattice->lanes > 1 ? 256 : 512, 12 * overlap);
    size_t tasks = ub_divide_up(samples, wanted * lattice->lanes);
    const size_t multiple = tasks > 8 ? 4 : tasks > 1 ? 2 : 1;
    tasks = ub_divide_up(tasks, multiple) * multiple;
    ub_cutting cutting = {overlap, ub_divide_up(samples, tasks * lattice->lanes), 0, 0, 0};
    cutting.length = observed->period > 0 ? observed->period : cutting.length;
    cutting.tasks = ub_divide_up(samples, cutting.length * lattice->lanes);
    const size_t steps = ub_min(cutting.length + overlap, samples);
    cutting.span = steps * lattice->pitch <= KEPT_FLOATS
                       ? steps
                       : ub_max((size_t)sqrt((double)steps), chunk_steps(lattice));
    cutting.spans = ub_divide_up(steps, cutting.span);
    return cutting;
}

ub_stretch ub_stretch_create(ub_arena *arena, const ub_joint *joint, ub_cutting cutting,
                             size_t worker) {
    const ub_lattice *lattice = &joint->lattice;
    const size_t vectors = cutting.span * lattice->width;
    return (ub_stretch){
        .joint = joint,
        .cutting = cutting,
        .worker = worker,
        .entering = {ub_lattice_rows(arena, lattice, 1), ub_lattice_rows(arena, lattice, 1), {0}},
        .leaving = {ub_lattice_rows(arena, lattice, 1), ub_lattice_rows(arena, lattice, 1), {0}},
        .counts = UB_NEW(arena, lattice->count_floats, double),
        .starts = UB_NEW(arena, lattice->chain_states, double),
        .samples = UB_NEW(arena, vectors, int32_t),
        .live = UB_NEW(arena, vectors, int32_t),
        .ends = UB_NEW(arena, vectors, int32_t),
        .points =
            UB_NEW(arena, vectors * ub_min(joint->observed->channels, lattice->chains), float),
        .rows = ub_lattice_rows(arena, lattice, cutting.span),
        .checkpoints = ub_lattice_rows(arena, lattice, cutting.spans),
        .predicted = ub_lattice_rows(arena, lattice, 1),
        .later = ub_lattice_rows(arena, lattice, 1),
        .scratch = ub_lattice_rows(arena, lattice, lattice->chains + 3),
        .terms = UB_NEW(arena, lattice->chain_states * lattice->width, float),
        .recent_counts = UB_NEW(arena, lattice->count_floats, float),
    };
}

static void copy_row(const ub_stretch *stretch, float *to, const float *from) {
    memcpy(to, from, stretch->joint->lattice.row * sizeof *to);
}

/* Steps count from the start of the stretch; `index` counts from the start of the span in memory.
 */
typedef struct {
    ptrdiff_t first;
    size_t steps;
} span;

static void mark_lanes(const ub_stretch *stretch, span at, ptrdiff_t end) {
    const ub_observed *observed = stretch->joint->observed;
    const size_t width = stretch->joint->lattice.width;
    const size_t spacing = stretch->joint->lattice.lanes > 1 ? stretch->cutting.length : 0;
    for (size_t lane = 0; lane < width; lane++) {
        const size_t first = (size_t)(stretch->origin + at.first) + lane * spacing;
        for (size_t index = 0; index < at.steps; index++) {
            const bool live = first + index < observed->samples; /* negative ones wrap round */
            const size_t place = index * width + lane;
            stretch->samples[place] = (int32_t)(live ? first + index : observed->samples);
            stretch->live[place] = -(int32_t)live;
            stretch->ends[place] = -(int32_t)(!live || observed->starts[first + index + 1]);
        }
        if (at.first + (ptrdiff_t)at.steps == end) {
            stretch->ends[(at.steps - 1) * width + lane] = -1;
        }
    }
}

static ub_lanes lanes_at(const ub_stretch *stretch, size_t index) {
    const size_t place = index * stretch->joint->lattice.width;
    return (ub_lanes){stretch->live + place, stretch->ends + place, stretch->scratch};
}

static float *points_at(const ub_stretch *stretch, size_t index) {
    return stretch->points + index * stretch->joint->view.rank * stretch->joint->lattice.width;
}

/* Fills the span's rows, and returns the log2 likelihood of those in the stretch. */
static double advance(ub_stretch *stretch, span at, ptrdiff_t end) {
    const ub_lattice *lattice = &stretch->joint->lattice;
    const ptrdiff_t length = (ptrdiff_t)stretch->cutting.length;
    const size_t chunk = chunk_steps(lattice);
    double bits[2][UB_LANES] = {0};
    mark_lanes(stretch, at, end);
    for (size_t index = 0; index < at.steps; index++) {
        const ptrdiff_t step = at.first + (ptrdiff_t)index;
        float *row = stretch->rows + index * lattice->pitch;
        if (index % chunk == 0) {
            ub_joint_emit(stretch->joint, stretch->samples + index * lattice->width,
                          ub_min(chunk, at.steps - index), points_at(stretch, index), row);
        }
        if (step == 0 || step == length) {
            copy_row(stretch, (step == 0 ? stretch->entering : stretch->leaving).predicted,
                     stretch->predicted);
        }
        if (stretch->decoded.path != NULL) {
            lattice->kernels->relax(lattice, lanes_at(stretch, index), row, stretch->predicted);
        } else {
            lattice->kernels->filter(lattice, lanes_at(stretch, index), row, stretch->predicted,
                                     bits[step >= 0 && step < length]);
        }
    }
    double sum = 0;
    for (size_t lane = 0; lane < lattice->lanes; lane++) {
        sum += bits[1][lane];
    }
    return sum;
}

static void trace_back(ub_stretch *stretch, span at) {
    const ub_lattice *lattice = &stretch->joint->lattice;
    const size_t n = lattice->chains;
    for (size_t index = at.steps; index-- > 0;) {
        const size_t step = (size_t)at.first + index;
        const ub_lanes lanes = lanes_at(stretch, index);
        int32_t before[UB_LANES];
        for (size_t lane = 0; lane < lattice->lanes; lane++) {
            before[lane] = UB_UNKNOWN_STATE;
            stretch->path[lane] = lanes.ends[lane] ? UB_UNKNOWN_STATE : stretch->path[lane];
        }
        ub_lattice_terms(lattice, lattice->lanes, before, stretch->path, stretch->terms);
        lattice->kernels->choose(lattice, stretch->rows + index * lattice->pitch, stretch->terms,
                                 NULL, stretch->scratch, stretch->path);
        if (step == 0 || step == stretch->cutting.length) {
            memcpy((step == 0 ? &stretch->entering : &stretch->leaving)->path, stretch->path,
                   sizeof stretch->path);
        }
        for (size_t lane = 0; step < stretch->cutting.length && lane < lattice->lanes; lane++) {
            if (lanes.live[lane]) {
                const size_t sample = (size_t)stretch->samples[index * lattice->width + lane];
                memcpy(stretch->decoded.path + sample * n,
                       lattice->digits + (size_t)stretch->path[lane] * n, n);
            }
        }
    }
}

/* Hands out each chain's posteriors, where they are wanted or a segment starts. */
static void share_marginals(const ub_stretch *stretch, size_t index) {
    const ub_lattice *lattice = &stretch->joint->lattice;
    const ub_observed *observed = stretch->joint->observed;
    const int32_t *samples = stretch->samples + index * lattice->width;
    float *posteriors = stretch->decoded.posteriors;
    unsigned wanted = posteriors != NULL;
    for (size_t lane = 0; lane < lattice->lanes; lane++) {
        wanted |= observed->starts[samples[lane]] & (unsigned)lanes_at(stretch, index).live[lane];
    }
    if (!wanted) {
        return;
    }
    lattice->kernels->marginals(lattice, stretch->rows + index * lattice->pitch, stretch->scratch,
                                stretch->terms);
    for (size_t lane = 0; lane < lattice->lanes; lane++) {
        const size_t sample = (size_t)samples[lane];
        for (size_t k = 0; sample < observed->samples && k < lattice->chain_states; k++) {
            const float posterior = stretch->terms[k * lattice->width + lane];
            stretch->starts[k] += observed->starts[sample] ? posterior : 0;
            if (posteriors != NULL) {
                posteriors[sample * lattice->chain_states + k] = posterior;
            }
        }
    }
}

/* Smooths the span's rows from `low` up to `high`, which lie all in the stretch or all past it. */
static void smooth_chunk(ub_stretch *stretch, span at, size_t low, size_t high) {
    const ub_lattice *lattice = &stretch->joint->lattice;
    const size_t step = (size_t)at.first + low;
    const bool inside = step < stretch->cutting.length;
    const float *later = stretch->later;
    for (size_t index = high; index-- > low;) {
        float *row = stretch->rows + index * lattice->pitch;
        lattice->kernels->smooth(lattice, lanes_at(stretch, index), row, later, stretch->total,
                                 inside && stretch->tally ? stretch->recent_counts : NULL);
        later = row;
        if (inside) {
            share_marginals(stretch, index);
        }
    }
    copy_row(stretch, stretch->later, later);
    if (step == 0 || step == stretch->cutting.length) {
        copy_row(stretch, (step == 0 ? stretch->entering : stretch->leaving).posterior, later);
    }
    if (inside) {
        ub_joint_collect(stretch->joint, stretch->worker, stretch->samples + low * lattice->width,
                         high - low, points_at(stretch, low), stretch->rows + low * lattice->pitch,
                         stretch->tally, stretch->decoded.sources);
        lattice->kernels->drain(lattice->count_floats, stretch->recent_counts, stretch->counts);
    }
}

static void smooth_back(ub_stretch *stretch, span at) {
    const size_t length = stretch->cutting.length;
    const size_t inside = ub_min(length - ub_min((size_t)at.first, length), at.steps);
    if (inside < at.steps) {
        smooth_chunk(stretch, at, inside, at.steps);
    }
    for (size_t high = inside; high > 0;) {
        const size_t low = high - ub_min(high, chunk_steps(&stretch->joint->lattice));
        smooth_chunk(stretch, at, low, high);
        high = low;
    }
}

static span span_at(const ub_stretch *stretch, ptrdiff_t first, ptrdiff_t end) {
    return (span){first, ub_min(stretch->cutting.span, (size_t)(end - first))};
}

void ub_stretch_run(ub_stretch *stretch, size_t task) {
    const ub_lattice *lattice = &stretch->joint->lattice;
    const ub_cutting cutting = stretch->cutting;
    const bool viterbi = stretch->decoded.path != NULL;
    const size_t origin = task * lattice->lanes * cutting.length;
    const size_t last_origin = origin + (lattice->lanes - 1) * cutting.length;
    const size_t steps =
        ub_min(cutting.length + cutting.overlap, stretch->joint->observed->samples - origin);
    const ptrdiff_t end = (ptrdiff_t)steps;
    stretch->origin = (ptrdiff_t)origin;
    for (size_t slot = 0; slot < lattice->row; slot++) {
        stretch->predicted[slot] = viterbi ? 0 : 1;
    }
    /* The step before the recording ends a segment, so a lane that reaches it needs no guess. */
    for (ptrdiff_t first = -(ptrdiff_t)ub_min(cutting.overlap, last_origin + 1); first < 0;
         first += (ptrdiff_t)cutting.span) {
        advance(stretch, span_at(stretch, first, 0), end);
    }
    const size_t spans = ub_divide_up(steps, cutting.span);
    for (size_t i = 0; i < spans; i++) {
        copy_row(stretch, stretch->checkpoints + i * lattice->pitch, stretch->predicted);
        stretch->bits +=
            advance(stretch, span_at(stretch, (ptrdiff_t)(i * cutting.span), end), end);
    }
    for (size_t i = spans; i-- > 0;) {
        const span at = span_at(stretch, (ptrdiff_t)(i * cutting.span), end);
        if (i + 1 < spans) {
            copy_row(stretch, stretch->predicted, stretch->checkpoints + i * lattice->pitch);
            advance(stretch, at, end);
        }
        (viterbi ? trace_back : smooth_back)(stretch, at);
    }
}

/* The path through the entering stretch is the best if its guess flattered no rival of the state
 * that it chose less than that state. */
static bool paths_agree(const ub_lattice *lattice, const float *known, const float *guessed,
                        size_t state) {
    bool agree = true;
    for (size_t slot = 0; slot < lattice->slots; slot += lattice->lanes) {
        const float lead = known[slot] - known[state * lattice->lanes];
        const float assumed = guessed[slot] - guessed[state * lattice->lanes];
        agree &= lead <= assumed + 1e-3F + 1e-5F * fabsf(assumed);
    }
    return agree;
}

/* The leaving side knows the past and the entering side the future. The posterior made of both
 * must equal each side's own. */
bool ub_cuts_agree(const ub_lattice *lattice, bool viterbi, const ub_cut *leaving,
                   size_t leaving_lane, const ub_cut *entering, size_t entering_lane) {
    const float *known = leaving->predicted + leaving_lane;
    const float *guessed = entering->predicted + entering_lane;
    if (viterbi) {
        const int32_t state = entering->path[entering_lane];
        return state == leaving->path[leaving_lane] &&
               paths_agree(lattice, known, guessed, (size_t)state);
    }
    double error = 0;
    for (size_t slot = 0; slot < lattice->slots; slot += lattice->lanes) {
        const double entered = entering->posterior[slot + entering_lane];
        const double both = entered * known[slot] / guessed[slot];
        error += fabs(both - entered) + fabs(both - leaving->posterior[slot + leaving_lane]);
    }
    return error < 3e-5;
}
