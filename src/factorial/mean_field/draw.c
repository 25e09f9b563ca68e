/* A path from a chain's posterior: filtered forwards, then drawn backwards. Segments are drawn
 * whole, each from a random stream of its own. */
#include <math.h>

#include "base/random.h"
#include "chain/chain.h"
#include "factorial/mean_field/mean_field.h"

typedef struct {
    const ub_mean_field *field;
    ub_markov chain;
} drawing;

static void exponentiate_block(void *context, size_t index, size_t worker) {
    (void)worker;
    const drawing *work = context;
    const ub_mean_field *field = work->field;
    const ub_block block = ub_timeline_block(&field->timeline, index, 0);
    ub_markov_kernels_for(ub_best_isa())
        ->exponentiate(work->chain.states, block, field->rows + block.first * UB_LANES,
                       field->width);
}

/* Replaces the emissions by filtered probabilities. */
static void filter(const drawing *work, const ub_segment *segment) {
    const ub_mean_field *field = work->field;
    const size_t states = work->chain.states;
    double before[UNBRAID_MAX_STATES] = {0};
    for (size_t t = 0; t < segment->length; t++) {
        float *column = field->rows + ub_timeline_place(&field->timeline, segment->packed + t);
        double joint[UNBRAID_MAX_STATES];
        double total = 0;
        for (size_t k = 0; k < states; k++) {
            double predicted = t == 0 ? work->chain.initial[k] : 0;
            for (size_t i = 0; i < states; i++) {
                predicted += before[i] * work->chain.transitions[i * states + k];
            }
            joint[k] = predicted * column[k * field->width];
            total += joint[k];
        }
        for (size_t k = 0; k < states; k++) {
            before[k] = joint[k] / total;
            column[k * field->width] = (float)before[k];
        }
    }
}

static void draw_segment(void *context, size_t index, size_t worker) {
    (void)worker;
    const drawing *work = context;
    const ub_mean_field *field = work->field;
    const ub_segment *segment = &field->timeline.segment[index];
    const size_t states = work->chain.states;
    ub_random random =
        ub_random_stream(field->seed, field->draws * field->timeline.segments + index);
    filter(work, segment);
    size_t state = 0;
    for (size_t t = segment->length; t-- > 0;) {
        const size_t place = ub_timeline_place(&field->timeline, segment->packed + t);
        double weights[UNBRAID_MAX_STATES];
        for (size_t k = 0; k < states; k++) {
            weights[k] = field->rows[k * field->width + place];
            weights[k] *= t + 1 < segment->length ? work->chain.transitions[k * states + state] : 1;
        }
        state = ub_categorical(&random, weights, states);
        field->path[place] = (uint8_t)state;
    }
}

void ub_mean_field_draw_path(ub_mean_field *field, const unbraid_chain *chain) {
    drawing work = {.field = field};
    ub_markov_set(&work.chain, chain);
    field->draws++;
    ub_parallel(field->pool, field->timeline.blocks, exponentiate_block, &work);
    ub_parallel(field->pool, field->timeline.segments, draw_segment, &work);
}
