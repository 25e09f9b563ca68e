#include "cyclic/cycle.h"

#include <string.h>

/* Cells before and after the data, a multiple of UB_LANES. */
enum { PAD = 128 };

/* A jump lands about the usual period, with this deviation of the logarithm; one in ten anywhere.
 */
#define JUMP_SPREAD 0.2

/* The intervals drift back to the usual period: this power of the jumps' density weighs each step.
 * With steps of a cell, the walk then spreads by about a fifth of the period. */
#define PULL_POWER 0.5

ub_cycle_moves ub_cycle_moves_of(ub_rhythm rhythm, bool wide) {
    ub_cycle_moves moves = {.shortest = UB_CYCLE_CELLS * (wide ? 2 : 3) / 5,
                            .longest = wide ? UB_CYCLE_LONGEST : UB_CYCLE_CELLS * 8 / 5,
                            .jump = (float)(rhythm.irregularity * (1 - UB_CYCLE_LOSS))};
    /* Student's t with three degrees of freedom. Rounding three beats to cells adds a variance of
     * one half to the change. */
    const double spread = 1.0 + 3 * pow(rhythm.variability * UB_CYCLE_CELLS, 2);
    for (size_t k = 0; k <= UB_CYCLE_BAND; k++) {
        moves.change[k] = (float)pow(1 + (double)(k * k) / spread, -2);
    }
    float total = 0;
    for (size_t d = moves.shortest; d <= moves.longest; d++) {
        const double distance = log((double)d / UB_CYCLE_CELLS) / JUMP_SPREAD;
        const double density = exp(-0.5 * distance * distance) + 0.03;
        moves.fresh[d] = (float)density;
        moves.pull[d] = (float)pow(density, PULL_POWER);
        total += moves.fresh[d];
    }
    for (size_t d = moves.shortest; d <= moves.longest; d++) {
        float sum = 0;
        for (size_t e = d - UB_CYCLE_BAND; e <= ub_min(d + UB_CYCLE_BAND, moves.longest); e++) {
            sum += moves.change[e > d ? e - d : d - e] * moves.pull[e];
        }
        moves.stay[d] = ((float)(1 - UB_CYCLE_LOSS) - moves.jump) / sum;
        moves.fresh[d] /= total;
    }
    return moves;
}

static size_t whole_blocks(size_t cells) {
    return UB_LANES * ub_divide_up(cells, UB_LANES);
}

/* An odd number of cache lines, so that the rows do not compete for one set of the cache. */
static size_t stride_of(size_t cells) {
    return (whole_blocks(cells) + 2 * PAD) | UB_LANES;
}

static float *padded(ub_arena *arena, size_t count) {
    float *values = UB_NEW(arena, count, float);
    return values != NULL ? values + PAD : NULL;
}

ub_cycle ub_cycle_create(ub_arena *arena, size_t capacity) {
    const size_t stride = stride_of(capacity);
    return (ub_cycle){.kernels = ub_cyclic_kernels_for(ub_best_isa()),
                      .ratios = padded(arena, stride),
                      .posterior = padded(arena, stride),
                      .shares = padded(arena, (UB_CYCLE_LONGEST + 1) * stride),
                      .mass = padded(arena, stride),
                      .lost = padded(arena, stride),
                      .log_scales = UB_NEW(arena, stride / UB_LANES, double)};
}

static void fill(float *values, size_t count, float value) {
    for (size_t i = 0; i < count; i++) {
        values[i] = value;
    }
}

static void scale(float *values, size_t count, float factor) {
    for (size_t i = 0; i < count; i++) {
        values[i] *= factor;
    }
}

static float sum_of(const float *values) {
    float lanes[UB_LANES] = {0}, sum = 0;
    for (size_t i = 0; i < PAD; i += UB_LANES) {
        for (size_t lane = 0; lane < UB_LANES; lane++) {
            lanes[lane] += values[i + lane];
        }
    }
    for (size_t lane = 0; lane < UB_LANES; lane++) {
        sum += lanes[lane];
    }
    return sum;
}

/* The mass of the paths that have left their last beat, and not yet reached the next. */
static double mass_in_flight(const ub_cycle *cycle, const ub_cycle_moves *moves, size_t end) {
    const float *mass = cycle->mass + end;
    double sum = 0;
    for (size_t d = moves->shortest; d <= moves->longest; d++) {
        sum +=
            cycle->kernels->dot(d, cycle->shares + d * stride_of(cycle->cells) + end - d, mass - d);
    }
    for (size_t d = 1; d <= UB_CYCLE_CELLS; d++) {
        sum += UB_CYCLE_LOSS * *(mass - d);
    }
    return sum;
}

/* Leaves each cell's mass in `posterior`, on the scale of its block. */
double ub_cycle_forward(const ub_cycle *cycle, const ub_cycle_moves *moves) {
    const size_t end = whole_blocks(cycle->cells), stride = stride_of(cycle->cells);
    fill(cycle->ratios + cycle->cells, PAD, 1);
    for (size_t d = moves->shortest; d <= moves->longest; d++) {
        fill(cycle->shares + d * stride - PAD, PAD, moves->fresh[d]);
    }
    /* At the start the source is as likely lost as anywhere in its cycle. */
    fill(cycle->mass - PAD, PAD, 1);
    scale(cycle->mass - PAD, PAD, (float)(0.5 / mass_in_flight(cycle, moves, 0)));
    float lost = 0.5F;
    double log_scale = 0;
    for (size_t t = 0; t < end; t += UB_LANES) {
        float found[UB_LANES], *mass = cycle->mass + t;
        for (size_t i = 0; i < UB_LANES; i++) {
            lost += (float)UB_CYCLE_LOSS * *(mass + i - UB_CYCLE_CELLS);
            found[i] = (float)UB_CYCLE_RETURN * lost;
            lost -= found[i];
        }
        cycle->kernels->forward(moves, (ub_cycle_block){cycle->shares + t, stride, mass}, found,
                                mass);
        for (size_t i = 0; i < UB_LANES; i++) {
            cycle->posterior[t + i] = mass[i] *= cycle->ratios[t + i];
        }
        cycle->log_scales[t / UB_LANES] = log_scale;
        const float total = sum_of(mass + UB_LANES - PAD) + lost;
        scale(mass + UB_LANES - PAD, PAD, 1 / total);
        lost /= total;
        log_scale += logf(total);
    }
    return log_scale + log(mass_in_flight(cycle, moves, end) + lost);
}

double ub_cycle_smooth(const ub_cycle *cycle, const ub_cycle_moves *moves) {
    const size_t end = whole_blocks(cycle->cells), stride = stride_of(cycle->cells);
    const double score = ub_cycle_forward(cycle, moves);
    for (size_t d = moves->shortest; d <= moves->longest; d++) {
        fill(cycle->shares + d * stride + end, PAD, 1);
    }
    fill(cycle->mass + end, PAD, 1);
    fill(cycle->lost + end, PAD, (float)UB_CYCLE_LOSS);
    double log_scale = 0;
    for (size_t t = end; t > 0;) {
        t -= UB_LANES;
        float onward[UB_LANES], *mass = cycle->mass + t, *lost = cycle->lost + t;
        cycle->kernels->backward(moves, (ub_cycle_block){cycle->shares + t, stride, mass},
                                 lost + UB_CYCLE_CELLS, mass, onward);
        const double factor = exp(cycle->log_scales[t / UB_LANES] + log_scale - score);
        for (size_t i = UB_LANES; i-- > 0;) {
            cycle->posterior[t + i] = (float)fmin(factor * cycle->posterior[t + i] * onward[i], 1);
            mass[i] *= cycle->ratios[t + i];
            lost[i] = (float)(UB_CYCLE_LOSS * UB_CYCLE_RETURN) * mass[i] +
                      (float)(1 - UB_CYCLE_RETURN) * lost[i + 1];
        }
        const float total = sum_of(mass) + lost[0];
        scale(mass, PAD, 1 / total);
        scale(lost, UB_CYCLE_CELLS, 1 / total);
        log_scale += logf(total);
    }
    fill(cycle->posterior + cycle->cells, PAD, 0);
    return score;
}
