#include "factorial/beam/moves.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"

static int likelier_first(const void *left, const void *right) {
    const ub_move *a = left;
    const ub_move *b = right;
    const int order =
        (a->log_probability < b->log_probability) - (a->log_probability > b->log_probability);
    return order != 0 ? order : a->state - b->state;
}

/* Returns the least variance that the chain adds to the channel. */
static double list_moves(const ub_moves *moves, size_t index, const unbraid_source *source) {
    const ub_beam_chain *chain = &moves->chain[index];
    const size_t states = chain->states;
    double least = INFINITY;
    for (size_t from = 0; from <= states; from++) {
        const double *row =
            from < states ? source->chain.transitions + from * states : source->chain.initial;
        ub_move *list = moves->move + chain->first + from * (states + 1);
        ub_random keys = ub_random_stream(0, index);
        for (size_t to = 0; to < states; to++) {
            const bool onset = ub_is_onset(source, from, to);
            const double variance = (onset ? source->onset_variances : source->variances)[to];
            const double added = chain->gain * chain->gain * variance;
            list[to] = (ub_move){.log_probability = row[to] > 0 ? log(row[to]) : -INFINITY,
                                 .filter = onset || source->order == 0 ? 0 : source->filters[to],
                                 .mean = (onset ? source->onset_means : source->means)[to],
                                 .variance = variance,
                                 .log_deviation = log(added + moves->noise) / 2,
                                 .key = ub_random_bits(&keys),
                                 .chain = (uint8_t)index,
                                 .state = (uint8_t)to};
            least = fmin(least, added);
        }
        qsort(list, states, sizeof *list, likelier_first);
        list[states].log_probability = -INFINITY;
    }
    return least;
}

ub_moves ub_moves_create(ub_arena *arena, const unbraid_model *model) {
    const size_t n = model->sources;
    ub_moves moves = {.mean = model->mean[0], .noise = model->noise_covariance[0]};
    size_t count = 0;
    /* The last source, where a total has its rest, explains most surprises, so it is tried first.
     */
    for (size_t i = 2 * n; i-- > 0;) {
        const size_t j = i < n ? i : i - n;
        const unbraid_source *source = &model->source[j];
        if ((source->order > 0) == (i >= n)) {
            moves.chain[moves.chains++] = (ub_beam_chain){.source = j,
                                                          .states = source->chain.states,
                                                          .first = count,
                                                          .gain = model->mixing[j],
                                                          .never_negative = source->never_negative};
            moves.filtered += source->order > 0;
            count += (source->chain.states + 1) * (source->chain.states + 1);
        }
    }
    moves.move = UB_NEW(arena, count, ub_move);
    double least = moves.noise;
    for (size_t i = 0; i < n && moves.move != NULL; i++) {
        least += list_moves(&moves, i, &model->source[moves.chain[i].source]);
    }
    moves.least_log_deviation = log(least) / 2;
    return moves;
}
