#include "report/measure/stack.h"

#include <math.h>

/* About a pixel each. */
enum { MOST_BINS = 1000 };

ub_stack ub_stack_create(ub_arena *arena, const unbraid_model *model, size_t samples) {
    bool total = model->kind == UNBRAID_MODEL_FACTORIAL && model->channels == 1;
    for (size_t j = 0; total && j < model->sources; j++) {
        total = model->source[j].name != NULL || model->source[j].never_negative;
    }
    const size_t span = ub_divide_up(samples, MOST_BINS);
    const size_t bins = total ? ub_divide_up(samples, span) : 0;
    return (ub_stack){.bins = bins,
                      .span = span,
                      .sums = UB_NEW(arena, model->sources * bins, double),
                      .counts = UB_NEW(arena, bins, double)};
}

void ub_stack_add(const ub_stack *stack, size_t source, size_t first, size_t count,
                  const double *values) {
    for (size_t t = 0; stack->bins > 0 && t < count; t++) {
        if (isfinite(values[t])) {
            stack->sums[source * stack->bins + (first + t) / stack->span] += values[t];
            if (source == 0) {
                stack->counts[(first + t) / stack->span]++;
            }
        }
    }
}
