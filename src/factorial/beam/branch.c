#include "factorial/beam/branch.h"

#include <math.h>

/* A hypothesis is dropped this many nats behind the best. One later sample can hardly restore more:
 * a rival that is wrong about it pays for a rare move (9 nats for one in a week of minutes) and for
 * a broad state in place of a sharp one (7 for a factor of 1,000). */
static const double DEPTH = 16;

/* Branches are ranked to within DEPTH / BINS. */
enum { BINS = 128 };

/* A sample that nothing explains bounds nothing, so the search ends after this many branches for
 * each that it may keep. */
enum { TRIES_A_BRANCH = 128 };

/* One hypothesis, with every chain on its likeliest move. */
typedef struct ub_stem {
    ub_branch root;
    const ub_hypothesis *parent;
    const ub_move *likeliest[UB_BEAM_SOURCES];
    double pull[UB_BEAM_SOURCES]; /* covariances of the last values with the prediction */
    /* The least log probability that a change from this chain on costs. */
    double cheapest[UB_BEAM_SOURCES + 1];
} stem;

ub_branches ub_branches_create(ub_arena *arena, const ub_moves *moves, size_t width) {
    return (ub_branches){.moves = moves,
                         .width = width,
                         .branch = UB_NEW(arena, 2 * width, ub_branch),
                         .spare = UB_NEW(arena, 2 * width, ub_branch),
                         .stems = UB_NEW(arena, width, stem)};
}

static size_t bin_of(const ub_branches *self, const ub_branch *branch) {
    const double bin = (self->best - branch->log_weight) * (BINS / DEPTH);
    return bin < BINS ? (size_t)bin : BINS;
}

/* A counting sort that keeps the first `width`. */
static void prune(ub_branches *self) {
    uint32_t places[BINS + 2] = {0};
    for (size_t i = 0; i < self->count; i++) {
        places[bin_of(self, &self->branch[i]) + 1]++;
    }
    for (size_t bin = 1; bin <= BINS; bin++) {
        places[bin] += places[bin - 1];
    }
    const size_t kept = ub_min(places[BINS], self->width);
    for (size_t i = 0; i < self->count; i++) {
        self->spare[places[bin_of(self, &self->branch[i])]++] = self->branch[i];
    }
    ub_branch *sorted = self->spare;
    self->spare = self->branch;
    self->branch = sorted;
    self->count = kept;
    if (kept == self->width) {
        self->full = true;
        self->threshold = fmax(self->threshold, sorted[kept - 1].log_weight);
    }
}

/* In a gap the error is NaN, and only the moves count. */
static inline double fit_of(double error, double variance) {
    return isnan(error) ? 0 : -error * error / (2 * variance);
}

static void offer(ub_branches *self, const ub_branch *branch) {
    const double log_weight = branch->log_weight + fit_of(branch->error, branch->variance) -
                              (isnan(branch->error) ? 0 : log(branch->variance) / 2);
    if (log_weight > self->threshold) {
        self->branch[self->count] = *branch;
        self->branch[self->count++].log_weight = log_weight;
        if (log_weight > self->best) {
            self->best = log_weight;
            self->threshold = fmax(log_weight - DEPTH, self->threshold);
        }
        if (self->count == 2 * self->width) {
            prune(self);
        }
    }
}

/* The covariance of chain j's last value with the prediction, after the branch's changes. */
static double pull_after(const ub_moves *moves, const stem *from, const ub_branch *branch,
                         size_t j) {
    double pull = from->pull[j];
    for (size_t i = 0; i < branch->changes && j < moves->filtered; i++) {
        const ub_move *move = &moves->move[branch->change[i]];
        pull += moves->chain[move->chain].gain *
                (move->filter - from->likeliest[move->chain]->filter) *
                from->parent->covariance[j * moves->filtered + move->chain];
    }
    return pull;
}

/* Offers the branches with `more` changes than this one, to chains from `first` on. None of them
 * has a prediction sharper than `log_deviation`. */
/* NOLINTNEXTLINE(misc-no-recursion): at most UB_MOST_CHANGES deep */
static void grow(ub_branches *self, const stem *from, const ub_branch *branch, size_t first,
                 size_t more, double log_deviation) {
    const ub_moves *moves = self->moves;
    for (size_t j = first; j + more <= moves->chains && self->tries > 0; j++) {
        const ub_move *usual = from->likeliest[j];
        const double room = branch->log_weight - usual->log_probability -
                            (more > 1 ? (double)(more - 1) * from->cheapest[j + 1] : 0);
        if (!(room + usual[1].log_probability - log_deviation > self->threshold)) {
            continue;
        }
        const double gain = moves->chain[j].gain;
        const double pull = pull_after(moves, from, branch, j);
        const double own =
            j < moves->filtered ? from->parent->covariance[j * (moves->filtered + 1)] : 0;
        const ub_move *move = usual + 1;
        for (; room + move->log_probability - log_deviation > self->threshold; move++) {
            const double sharpest = move->log_deviation > log_deviation && !isnan(branch->error)
                                        ? move->log_deviation
                                        : log_deviation;
            const double shift = gain * (move->filter - usual->filter);
            const double error =
                branch->error - shift * from->parent->means[j] - gain * (move->mean - usual->mean);
            const double variance = branch->variance + shift * (2 * pull + shift * own) +
                                    gain * gain * (move->variance - usual->variance);
            const double slack = room + move->log_probability - sharpest - self->threshold;
            if (slack <= 0 || (more == 1 && error * error > 2 * variance * slack)) {
                continue;
            }
            ub_branch next = *branch;
            next.log_weight += move->log_probability - usual->log_probability;
            next.error = error;
            next.variance = variance > moves->noise ? variance : moves->noise;
            next.key ^= move->key ^ usual->key;
            next.change[next.changes++] = (uint16_t)(move - moves->move);
            if (more == 1) {
                offer(self, &next);
            } else {
                grow(self, from, &next, j + 1, more - 1, sharpest);
            }
        }
        self->tries -= ub_min((size_t)(move - usual), self->tries);
    }
}

static void find_stem(const ub_moves *moves, const ub_hypothesis *parent, double value,
                      stem *from) {
    ub_branch root = {
        .log_weight = parent->log_weight, .error = value - moves->mean, .variance = moves->noise};
    double reach[UB_BEAM_SOURCES] = {0};
    from->parent = parent;
    from->cheapest[moves->chains] = INFINITY;
    for (size_t j = moves->chains; j-- > 0;) {
        const ub_move *move = from->likeliest[j] = ub_moves_from(moves, j, parent->states[j]);
        const double gain = moves->chain[j].gain;
        const double cost = move[0].log_probability - move[1].log_probability;
        from->cheapest[j] = cost < from->cheapest[j + 1] ? cost : from->cheapest[j + 1];
        from->pull[j] = 0;
        reach[j] = gain * move->filter;
        root.log_weight += move->log_probability;
        root.error -= reach[j] * parent->means[j] + gain * move->mean;
        root.variance += gain * gain * move->variance;
        root.key ^= move->key;
    }
    for (size_t j = 0; j < moves->filtered; j++) {
        double pull = 0;
        for (size_t i = 0; i < moves->filtered; i++) {
            pull += parent->covariance[j * moves->filtered + i] * reach[i];
        }
        from->pull[j] = pull;
        root.variance += reach[j] * pull;
    }
    root.variance = root.variance > moves->noise ? root.variance : moves->noise;
    from->root = root;
}

void ub_branch_out(ub_branches *branches, const ub_hypothesis *hypotheses, size_t count,
                   double value) {
    const double log_deviation = isnan(value) ? 0 : branches->moves->least_log_deviation;
    branches->count = 0;
    branches->full = false;
    branches->best = branches->threshold = -INFINITY;
    branches->tries = TRIES_A_BRANCH * branches->width;
    for (size_t i = 0; i < count; i++) {
        find_stem(branches->moves, &hypotheses[i], value, &branches->stems[i]);
        branches->stems[i].root.parent = (uint16_t)i;
        offer(branches, &branches->stems[i].root);
    }
    /* Few changes first, on all hypotheses: they raise the threshold that bounds the search for
     * more. */
    for (size_t changes = 1, grown = 1; changes <= UB_MOST_CHANGES && grown > 0; changes++) {
        grown = 0;
        for (size_t i = 0; i < count; i++) {
            const stem *from = &branches->stems[i];
            if (from->root.log_weight - (double)changes * from->cheapest[0] - log_deviation >
                branches->threshold) {
                grow(branches, from, &from->root, 0, changes, log_deviation);
                grown++;
            }
        }
        if (branches->count > branches->width) {
            prune(branches);
        }
    }
    prune(branches);
}
