#include "factorial/joint/overlap.h"

#include <math.h>
#include <string.h>

/* Rows past this many floats in all (16 MB, a last-level cache) are made twice, not kept. */
enum { KEPT_FLOATS = 4 << 20 };

/* Rows that are made together (256 kB) should still be in the L2 cache when they are used. */
enum { CHUNK_FLOATS = 1 << 16, FEWEST_CHUNK_STEPS = 8 };

/* Blocks are so many overlaps long, at least, that the two overlaps add a sixth to the work. The
 * shortest still outweigh what a task costs to set up and to add. */
enum { OVERLAPS_IN_A_BLOCK = 12, SHORTEST_IN_LANES = 256, SHORTEST_ALONE = 512 };

/* The summed error of the posteriors that a cut may leave: some hundreds of roundings of a float.
 */
static const double CUT_TOLERANCE = 3e-5;

static size_t chunk_steps(const ub_product_chain *product) {
    return ub_max(ub_min(CHUNK_FLOATS / product->pitch, UB_EMISSION_STEPS), FEWEST_CHUNK_STEPS);
}

ub_partition ub_partition_for(const ub_product_chain *product, const ub_observed *observed,
                              size_t overlap) {
    const size_t samples = observed->samples;
    const size_t wanted = ub_max(product->lanes > 1 ? SHORTEST_IN_LANES : SHORTEST_ALONE,
                                 OVERLAPS_IN_A_BLOCK * overlap);
    size_t tasks = ub_divide_up(samples, wanted * product->lanes);
    /* Tasks that divide evenly among two or four threads. */
    const size_t multiple = tasks > 8 ? 4 : tasks > 1 ? 2 : 1;
    tasks = ub_divide_up(tasks, multiple) * multiple;
    ub_partition partition = {.overlap = overlap};
    partition.length =
        observed->period > 0 ? observed->period : ub_divide_up(samples, tasks * product->lanes);
    partition.tasks = ub_divide_up(samples, partition.length * product->lanes);
    const size_t steps = ub_min(partition.length + overlap, samples);
    partition.span = steps * product->pitch <= KEPT_FLOATS
                         ? steps
                         : ub_max((size_t)sqrt((double)steps), chunk_steps(product));
    partition.spans = ub_divide_up(steps, partition.span);
    return partition;
}

ub_overlapping_block ub_overlapping_block_create(ub_arena *arena, const ub_joint *joint,
                                                 ub_partition partition, size_t worker) {
    const ub_product_chain *product = &joint->product;
    const size_t vectors = partition.span * product->width;
    return (ub_overlapping_block){
        .joint = joint,
        .partition = partition,
        .worker = worker,
        .counts = UB_NEW(arena, product->count_floats, double),
        .samples = UB_NEW(arena, vectors, int32_t),
        .live = UB_NEW(arena, vectors, int32_t),
        .ends = UB_NEW(arena, vectors, int32_t),
        .points =
            UB_NEW(arena, vectors * ub_min(joint->observed->channels, product->chains), float),
        .rows = ub_product_rows(arena, product, partition.span),
        .checkpoints = ub_product_rows(arena, product, partition.spans),
        .predicted = ub_product_rows(arena, product, 1),
        .later = ub_product_rows(arena, product, 1),
        .scratch = ub_product_rows(arena, product, product->chains + 3),
        .terms = UB_NEW(arena, product->chain_states * product->width, float),
        .recent_counts = UB_NEW(arena, product->count_floats, float),
    };
}

static void copy_row(const ub_overlapping_block *block, float *to, const float *from) {
    memcpy(to, from, block->joint->product.row * sizeof *to);
}

/* Steps count from the start of the block; `index` counts from the start of the span in memory.
 */
typedef struct {
    ptrdiff_t first;
    size_t steps;
} span;

static void mark_lanes(const ub_overlapping_block *block, span at, ptrdiff_t end) {
    const ub_observed *observed = block->joint->observed;
    const size_t width = block->joint->product.width;
    const size_t spacing = block->joint->product.lanes > 1 ? block->partition.length : 0;
    for (size_t lane = 0; lane < width; lane++) {
        const size_t first = (size_t)(block->origin + at.first) + lane * spacing;
        for (size_t index = 0; index < at.steps; index++) {
            const bool live = first + index < observed->samples; /* negative ones wrap round */
            const size_t place = index * width + lane;
            block->samples[place] = (int32_t)(live ? first + index : observed->samples);
            block->live[place] = -(int32_t)live;
            block->ends[place] = -(int32_t)(!live || observed->starts[first + index + 1]);
        }
        if (at.first + (ptrdiff_t)at.steps == end) {
            block->ends[(at.steps - 1) * width + lane] = -1;
        }
    }
}

static ub_lanes lanes_at(const ub_overlapping_block *block, size_t index) {
    const size_t place = index * block->joint->product.width;
    return (ub_lanes){block->live + place, block->ends + place, block->scratch};
}

static float *points_at(const ub_overlapping_block *block, size_t index) {
    return block->points + index * block->joint->emissions.rank * block->joint->product.width;
}

/* Fills the span's rows, and returns the log2 likelihood of those in the block. */
static double advance(ub_overlapping_block *block, span at, ptrdiff_t end) {
    const ub_product_chain *product = &block->joint->product;
    const ptrdiff_t length = (ptrdiff_t)block->partition.length;
    const size_t chunk = chunk_steps(product);
    double bits[2][UB_LANES] = {0};
    mark_lanes(block, at, end);
    for (size_t index = 0; index < at.steps; index++) {
        const ptrdiff_t step = at.first + (ptrdiff_t)index;
        float *row = block->rows + index * product->pitch;
        if (index % chunk == 0) {
            ub_joint_emit(block->joint, block->samples + index * product->width,
                          ub_min(chunk, at.steps - index), points_at(block, index), row);
        }
        if (step == 0 || step == length) {
            copy_row(block, (step == 0 ? block->entering : block->leaving)->predicted,
                     block->predicted);
        }
        if (block->decoded.path != NULL) {
            product->kernels->relax(product, lanes_at(block, index), row, block->predicted);
        } else {
            product->kernels->filter(product, lanes_at(block, index), row, block->predicted,
                                     bits[step >= 0 && step < length]);
        }
    }
    double sum = 0;
    for (size_t lane = 0; lane < product->lanes; lane++) {
        sum += bits[1][lane];
    }
    return sum;
}

static void trace_back(ub_overlapping_block *block, span at) {
    const ub_product_chain *product = &block->joint->product;
    const size_t n = product->chains;
    for (size_t index = at.steps; index-- > 0;) {
        const size_t step = (size_t)at.first + index;
        const ub_lanes lanes = lanes_at(block, index);
        int32_t before[UB_LANES];
        for (size_t lane = 0; lane < product->lanes; lane++) {
            before[lane] = UB_UNKNOWN_STATE;
            block->path[lane] = lanes.ends[lane] ? UB_UNKNOWN_STATE : block->path[lane];
        }
        ub_product_terms(product, product->lanes, before, block->path, block->terms);
        product->kernels->choose(product, block->rows + index * product->pitch, block->terms, NULL,
                                 block->scratch, block->path);
        if (step == 0 || step == block->partition.length) {
            memcpy((step == 0 ? block->entering : block->leaving)->path, block->path,
                   sizeof block->path);
        }
        for (size_t lane = 0; step < block->partition.length && lane < product->lanes; lane++) {
            if (lanes.live[lane]) {
                const size_t sample = (size_t)block->samples[index * product->width + lane];
                memcpy(block->decoded.path + sample * n,
                       product->digits + (size_t)block->path[lane] * n, n);
            }
        }
    }
}

/* Hands out each chain's posteriors, where they are wanted or a segment starts. */
static void share_marginals(const ub_overlapping_block *block, size_t index) {
    const ub_product_chain *product = &block->joint->product;
    const ub_observed *observed = block->joint->observed;
    const int32_t *samples = block->samples + index * product->width;
    float *posteriors = block->decoded.posteriors;
    unsigned wanted = posteriors != NULL;
    for (size_t lane = 0; lane < product->lanes; lane++) {
        wanted |= observed->starts[samples[lane]] & (unsigned)lanes_at(block, index).live[lane];
    }
    if (!wanted) {
        return;
    }
    product->kernels->marginals(product, block->rows + index * product->pitch, block->scratch,
                                block->terms);
    for (size_t lane = 0; lane < product->lanes; lane++) {
        const size_t sample = (size_t)samples[lane];
        for (size_t k = 0; sample < observed->samples && k < product->chain_states; k++) {
            const float posterior = block->terms[k * product->width + lane];
            block->sums.choices[k] += observed->starts[sample] ? posterior : 0;
            if (posteriors != NULL) {
                posteriors[sample * product->chain_states + k] = posterior;
            }
        }
    }
}

/* Smooths the span's rows from `low` up to `high`, which lie all in the block or all past it. */
static void smooth_chunk(ub_overlapping_block *block, span at, size_t low, size_t high) {
    const ub_product_chain *product = &block->joint->product;
    const size_t step = (size_t)at.first + low;
    const bool inside = step < block->partition.length;
    const float *later = block->later;
    for (size_t index = high; index-- > low;) {
        float *row = block->rows + index * product->pitch;
        product->kernels->smooth(product, lanes_at(block, index), row, later, block->total,
                                 inside && block->tally ? block->recent_counts : NULL);
        later = row;
        if (inside) {
            share_marginals(block, index);
        }
    }
    copy_row(block, block->later, later);
    if (step == 0 || step == block->partition.length) {
        copy_row(block, (step == 0 ? block->entering : block->leaving)->posterior, later);
    }
    if (inside) {
        ub_joint_collect(block->joint, block->worker, block->samples + low * product->width,
                         high - low, points_at(block, low), block->rows + low * product->pitch,
                         block->tally ? &block->sums : NULL, block->decoded.sources);
        for (size_t i = 0; i < product->count_floats; i++) {
            block->counts[i] += block->recent_counts[i];
            block->recent_counts[i] = 0;
        }
    }
}

static void smooth_back(ub_overlapping_block *block, span at) {
    const size_t length = block->partition.length;
    const size_t inside = ub_min(length - ub_min((size_t)at.first, length), at.steps);
    if (inside < at.steps) {
        smooth_chunk(block, at, inside, at.steps);
    }
    for (size_t high = inside; high > 0;) {
        const size_t low = high - ub_min(high, chunk_steps(&block->joint->product));
        smooth_chunk(block, at, low, high);
        high = low;
    }
}

static span span_at(const ub_overlapping_block *block, ptrdiff_t first, ptrdiff_t end) {
    return (span){first, ub_min(block->partition.span, (size_t)(end - first))};
}

void ub_overlapping_block_run(ub_overlapping_block *block, size_t task) {
    const ub_product_chain *product = &block->joint->product;
    const ub_partition partition = block->partition;
    const bool viterbi = block->decoded.path != NULL;
    const size_t origin = task * product->lanes * partition.length;
    const size_t last_origin = origin + (product->lanes - 1) * partition.length;
    const size_t steps =
        ub_min(partition.length + partition.overlap, block->joint->observed->samples - origin);
    const ptrdiff_t end = (ptrdiff_t)steps;
    block->origin = (ptrdiff_t)origin;
    for (size_t slot = 0; slot < product->row; slot++) {
        block->predicted[slot] = viterbi ? 0 : 1;
    }
    /* The step before the recording ends a segment, so a lane that reaches it needs no guess. */
    for (ptrdiff_t first = -(ptrdiff_t)ub_min(partition.overlap, last_origin + 1); first < 0;
         first += (ptrdiff_t)partition.span) {
        advance(block, span_at(block, first, 0), end);
    }
    const size_t spans = ub_divide_up(steps, partition.span);
    for (size_t i = 0; i < spans; i++) {
        copy_row(block, block->checkpoints + i * product->pitch, block->predicted);
        *block->sums.bits +=
            advance(block, span_at(block, (ptrdiff_t)(i * partition.span), end), end);
    }
    for (size_t i = spans; i-- > 0;) {
        const span at = span_at(block, (ptrdiff_t)(i * partition.span), end);
        if (i + 1 < spans) {
            copy_row(block, block->predicted, block->checkpoints + i * product->pitch);
            advance(block, at, end);
        }
        (viterbi ? trace_back : smooth_back)(block, at);
    }
    if (block->tally) {
        ub_joint_drain(block->joint, block->worker, &block->sums);
        ub_product_pairs(product, block->joint->emissions.estimate, block->counts,
                         block->sums.choices + product->chain_states);
        memset(block->counts, 0, product->count_floats * sizeof(double));
    }
}

/* The path through the entering block is the best if its guess flattered no rival of the state
 * that it chose less than that state. */
static bool paths_agree(const ub_product_chain *product, const float *known, const float *guessed,
                        size_t state) {
    bool agree = true;
    for (size_t slot = 0; slot < product->slots; slot += product->lanes) {
        const float lead = known[slot] - known[state * product->lanes];
        const float assumed = guessed[slot] - guessed[state * product->lanes];
        agree &= lead <= assumed + 1e-3F + 1e-5F * fabsf(assumed);
    }
    return agree;
}

/* The leaving side knows the past and the entering side the future. The posterior made of both
 * must equal each side's own. */
bool ub_cuts_agree(const ub_product_chain *product, bool viterbi, const ub_cut *leaving,
                   size_t leaving_lane, const ub_cut *entering, size_t entering_lane) {
    const float *known = leaving->predicted + leaving_lane;
    const float *guessed = entering->predicted + entering_lane;
    if (viterbi) {
        const int32_t state = entering->path[entering_lane];
        return state == leaving->path[leaving_lane] &&
               paths_agree(product, known, guessed, (size_t)state);
    }
    double error = 0;
    for (size_t slot = 0; slot < product->slots; slot += product->lanes) {
        const double entered = entering->posterior[slot + entering_lane];
        const double both = entered * known[slot] / guessed[slot];
        error += fabs(both - entered) + fabs(both - leaving->posterior[slot + leaving_lane]);
    }
    return error < CUT_TOLERANCE;
}
