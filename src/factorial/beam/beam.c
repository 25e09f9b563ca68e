#include "factorial/beam/beam.h"

#include <math.h>
#include <string.h>

/* Meters that read at slightly different moments do leave a negative rest, in about one sample of a
 * thousand. So a negative value costs no more nats than that. */
static const double NEGATIVE_COST = 7;

static ub_hypothesis *create_hypotheses(ub_arena *arena, const ub_moves *moves, size_t count) {
    const size_t doubles = moves->chains + moves->filtered * moves->filtered;
    ub_hypothesis *hypotheses = UB_NEW(arena, count, ub_hypothesis);
    uint8_t *states = UB_NEW(arena, count * moves->chains, uint8_t);
    double *values = UB_NEW(arena, count * doubles, double);
    for (size_t i = 0; i < count && !arena->failed; i++) {
        hypotheses[i] = (ub_hypothesis){.states = states + i * moves->chains,
                                        .means = values + i * doubles,
                                        .covariance = values + i * doubles + moves->chains};
    }
    return hypotheses;
}

ub_beam ub_beam_create(ub_arena *arena, const ub_moves *moves, size_t width) {
    size_t slots = 1;
    while (slots < 4 * width) {
        slots *= 2;
    }
    return (ub_beam){.branches = ub_branches_create(arena, moves, width),
                     .now = create_hypotheses(arena, moves, width),
                     .next = create_hypotheses(arena, moves, width),
                     .slots = UB_NEW(arena, slots, uint16_t),
                     .slot_mask = slots - 1,
                     .keys = UB_NEW(arena, width, uint64_t),
                     .weights = UB_NEW(arena, width, double)};
}

void ub_beam_begin(ub_beam *beam, double size) {
    const ub_moves *moves = beam->branches.moves;
    ub_hypothesis *first = beam->now;
    beam->count = 1;
    first->log_weight = first->log_peak = 0;
    memset(first->covariance, 0, moves->filtered * moves->filtered * sizeof(double));
    for (size_t j = 0; j < moves->chains; j++) {
        first->states[j] = (uint8_t)moves->chain[j].states;
        first->means[j] = 0;
        if (j < moves->filtered && moves->chain[j].gain != 0) {
            first->covariance[j * (moves->filtered + 1)] = pow(size / moves->chain[j].gain, 2);
        }
    }
}

/* The Kalman step along an edge. Returns the nats that its negative values cost. */
static double follow(const ub_moves *moves, const ub_hypothesis *parent, const ub_branch *branch,
                     double score, double precision, const ub_hypothesis *child) {
    const size_t r = moves->filtered;
    const ub_move *move[UB_BEAM_SOURCES];
    double filter[UB_BEAM_SOURCES] = {0};
    double variance[UB_BEAM_SOURCES] = {0};
    double reach[UB_BEAM_SOURCES] = {0};
    double shared[UB_BEAM_SOURCES] = {0}; /* each source's covariance with the channel */
    for (size_t j = 0; j < moves->chains; j++) {
        move[j] = ub_moves_from(moves, j, parent->states[j]);
    }
    for (size_t i = 0; i < branch->changes; i++) {
        move[moves->move[branch->change[i]].chain] = &moves->move[branch->change[i]];
    }
    for (size_t j = 0; j < moves->chains; j++) {
        filter[j] = move[j]->filter;
        variance[j] = move[j]->variance;
        reach[j] = filter[j] * moves->chain[j].gain;
    }
    for (size_t j = 0; j < moves->chains; j++) {
        double pull = 0;
        for (size_t i = 0; j < r && i < r; i++) {
            pull += parent->covariance[j * r + i] * reach[i];
        }
        shared[j] = filter[j] * pull + variance[j] * moves->chain[j].gain;
        child->states[j] = move[j]->state;
        child->means[j] = move[j]->filter * parent->means[j] + move[j]->mean + shared[j] * score;
    }
    double cost = 0;
    for (size_t j = 0; j < r; j++) {
        const double *restrict before = parent->covariance + j * r;
        double *restrict row = child->covariance + j * r;
        for (size_t i = 0; i < r; i++) {
            row[i] = filter[j] * filter[i] * before[i] - shared[j] * shared[i] * precision;
        }
        row[j] += variance[j];
        if (moves->chain[j].never_negative && child->means[j] < 0) {
            cost += fmin(child->means[j] * child->means[j] / fabs(2 * row[j]), NEGATIVE_COST);
        }
    }
    return cost;
}

double ub_beam_advance(ub_beam *beam, double value, ub_beam_step *step) {
    ub_branches *branches = &beam->branches;
    const ub_moves *moves = branches->moves;
    const bool observed = !isnan(value);
    ub_branch_out(branches, beam->now, beam->count, value);
    memset(beam->slots, 0, (beam->slot_mask + 1) * sizeof *beam->slots);
    size_t count = 0;
    for (size_t i = 0; i < branches->count; i++) {
        const ub_branch *branch = &branches->branch[i];
        const double precision = observed ? 1 / branch->variance : 0;
        const double score = observed ? branch->error * precision : 0;
        size_t slot = branch->key & beam->slot_mask;
        while (beam->slots[slot] != 0 && beam->keys[beam->slots[slot] - 1] != branch->key) {
            slot = (slot + 1) & beam->slot_mask;
        }
        if (beam->slots[slot] == 0) {
            beam->next[count].log_weight = -follow(moves, &beam->now[branch->parent], branch, score,
                                                   precision, &beam->next[count]);
            beam->next[count].log_peak = -INFINITY;
            beam->keys[count] = branch->key;
            beam->weights[count] = 0;
            beam->slots[slot] = (uint16_t)++count;
        }
        step->edge[i] = (ub_edge){.parent = branch->parent,
                                  .child = (uint16_t)(beam->slots[slot] - 1),
                                  .share = expf((float)(branch->log_weight - branches->best)),
                                  .score = (float)score,
                                  .precision = (float)precision};
        const size_t child = step->edge[i].child;
        const double log_peak =
            branch->log_weight - branches->best + beam->now[branch->parent].log_peak;
        beam->weights[child] += step->edge[i].share;
        if (log_peak > beam->next[child].log_peak) {
            beam->next[child].log_peak = log_peak;
            step->before[child] = branch->parent;
        }
    }
    for (size_t i = 0; i < branches->count; i++) {
        step->edge[i].share /= (float)beam->weights[step->edge[i].child];
    }
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        const double cost = -beam->next[i].log_weight;
        total += beam->weights[i] * (cost > 0 ? exp(-cost) : 1);
    }
    const double log_total = log(total);
    for (size_t i = 0; i < count; i++) {
        const double log_sum = logf((float)beam->weights[i]);
        beam->next[i].log_weight += log_sum - log_total;
        beam->next[i].log_peak -= log_sum;
        for (size_t j = 0; j < moves->chains; j++) {
            step->states[i * moves->chains + j] = beam->next[i].states[j];
            step->means[i * moves->chains + j] = (float)beam->next[i].means[j];
        }
    }
    ub_hypothesis *spare = beam->now;
    beam->now = beam->next;
    beam->next = spare;
    beam->count = step->nodes = count;
    step->edges = branches->count;
    step->full = branches->full;
    return branches->best + log_total - (observed ? log(2 * M_PI) / 2 : 0);
}
