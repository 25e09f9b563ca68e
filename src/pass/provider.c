#include "pass/provider.h"

#include "prepare/samples.h"

static ub_rows fetch_samples(const void *context, size_t worker, ub_block block, float *room,
                             size_t stride) {
    const size_t history = block.warmup * UB_LANES;
    const ptrdiff_t first = (ptrdiff_t)block.first - (ptrdiff_t)block.warmup;
    return ub_rows_from(ub_signal_read(context, worker, first, block.warmup + block.steps,
                                       room != NULL ? room - history : NULL, stride),
                        history);
}

static ub_rows fetch_differences(const void *context, size_t worker, ub_block block, float *room,
                                 size_t stride) {
    const ub_rows samples =
        ub_signal_read(context, worker, (ptrdiff_t)block.first - 1, block.steps + 1, room, stride);
    for (size_t row = 0; row < samples.count; row++) {
        ub_sample_kernels_for(ub_best_isa())
            ->difference(ub_row(samples, row), block.age, block.steps * UB_LANES,
                         room + row * stride);
    }
    return (ub_rows){room, (ptrdiff_t)stride, samples.count};
}

ub_provider ub_provide_samples(const ub_signal *signal) {
    return (ub_provider){.timeline = &signal->timeline,
                         .rows = signal->rows,
                         .computes = signal->unheld > 0,
                         .context = signal,
                         .fetch = fetch_samples};
}

ub_provider ub_provide_differences(const ub_signal *signal) {
    ub_provider provider = ub_provide_samples(signal);
    provider.computes = true;
    provider.fetch = fetch_differences;
    return provider;
}
