/* Where a pass gets its blocks. */
#ifndef UB_PROVIDER_H
#define UB_PROVIDER_H

#include "prepare/signal.h"

typedef struct {
    const ub_timeline *timeline;
    size_t rows;
    bool computes; /* it needs `room` */
    const void *context;

    /* The rows of a block, each after `block.warmup` steps of history: in place, or in `room`,
     * which points at the first step of row 0 and has one step to spare at the end. Called from
     * several threads at once. */
    ub_rows (*fetch)(const void *context, size_t worker, ub_block block, float *room,
                     size_t stride);
} ub_provider;

/* Both borrow the signal. */
ub_provider ub_provide_samples(const ub_signal *signal);

/* Each sample less the one before it, and 0 where a segment begins. It gives no history. */
ub_provider ub_provide_differences(const ub_signal *signal);

#endif
