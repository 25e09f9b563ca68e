#include "pass/provider.h"

// NOLINTNEXTLINE(readability-non-const-parameter): the interface gives room to write to
static ub_rows fetch_samples(const void *context, ub_block block, float *room, size_t stride) {
    (void)room;
    (void)stride;
    return ub_rows_from(ub_signal_rows(context), block.first * UB_LANES);
}

static ub_rows fetch_differences(const void *context, ub_block block, float *room, size_t stride) {
    const ub_signal *signal = context;
    for (size_t row = 0; row < signal->rows; row++) {
        const float *now = ub_signal_row(signal, row) + block.first * UB_LANES;
        const float *before = now - UB_LANES;
        float *restrict differences = room + row * stride;
        for (size_t t = 0; t < block.steps * UB_LANES; t++) {
            differences[t] = (now[t] - before[t]) * (float)(block.age[t] >= 1);
        }
    }
    return (ub_rows){room, (ptrdiff_t)stride, signal->rows};
}

ub_provider ub_provide_samples(const ub_signal *signal) {
    return (ub_provider){.timeline = &signal->timeline,
                         .rows = signal->rows,
                         .context = signal,
                         .fetch = fetch_samples};
}

ub_provider ub_provide_differences(const ub_signal *signal) {
    ub_provider provider = ub_provide_samples(signal);
    provider.computes = true;
    provider.fetch = fetch_differences;
    return provider;
}
