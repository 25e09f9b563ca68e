#include "cyclic/spans.h"

enum { MOST_CHANNELS = 512, TASKS_PER_WORKER = 4 };

unbraid_status ub_cyclic_check_data(const unbraid_data *data, unbraid_error *error) {
    if (data->rate <= 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "the cyclic model needs the sampling rate, which is unknown");
    }
    if (data->rate < UB_LEAST_RATE_HZ) {
        return UB_FAIL(error, UNBRAID_BAD_DATA,
                       "the cyclic model needs a rate of %g Hz or more, not %g", UB_LEAST_RATE_HZ,
                       data->rate);
    }
    if (data->channels > MOST_CHANNELS ||
        (double)data->channels * data->rate > UB_MOST_VALUES_PER_SECOND) {
        return UB_FAIL(error, UNBRAID_TOO_LARGE,
                       "the cyclic model takes up to %d channels and %.0f values a second, not %zu "
                       "channels at %g Hz",
                       MOST_CHANNELS, UB_MOST_VALUES_PER_SECOND, data->channels, data->rate);
    }
    size_t longest = data->segment_lengths != NULL ? 0 : data->samples;
    for (size_t s = 0; data->segment_lengths != NULL && s < data->segments; s++) {
        longest = ub_max(longest, data->segment_lengths[s]);
    }
    if (ub_span_is_short((ub_span){.samples = longest}, data->rate)) {
        return UB_FAIL(
            error, UNBRAID_BAD_DATA,
            "the cyclic model needs %g s without a break, and the longest stretch has %.3g s",
            UB_SHORTEST_SECONDS, (double)longest / data->rate);
    }
    return UNBRAID_OK;
}

typedef struct {
    ub_span_task task;
    void *context;
    ub_pool *inner;
    size_t first;
    atomic_int failure;
} round_of_tasks;

static void run_task(void *context, size_t index, size_t worker) {
    (void)worker;
    round_of_tasks *self = context;
    ub_arena arena = {0};
    const unbraid_status status =
        self->task(self->context, self->first + index, self->inner, &arena);
    ub_release(&arena);
    if (status != UNBRAID_OK) {
        self->failure = (int)status;
    }
}

unbraid_status ub_for_spans(ub_job *job, const char *stage, size_t count, ub_span_task task,
                            void *context) {
    round_of_tasks self = {
        .task = task, .context = context, .inner = count == 1 ? job->pool : NULL};
    const size_t size = TASKS_PER_WORKER * ub_pool_size(job->pool);
    for (; self.first < count && self.failure == UNBRAID_OK; self.first += size) {
        if (!ub_job_continues(job, stage, 0, (double)self.first / (double)count, NAN) &&
            self.first > 0) {
            break;
        }
        ub_parallel(count == 1 ? NULL : job->pool, ub_min(size, count - self.first), run_task,
                    &self);
    }
    if (self.failure == UNBRAID_NO_MEMORY) {
        return UB_NO_MEMORY(job->error);
    }
    return self.failure == UNBRAID_OK
               ? UNBRAID_OK
               : UB_FAIL(job->error, UNBRAID_NUMERICAL, "the leads could not be whitened");
}
