#include "base/job.h"

#include <math.h>

#include "base/linalg.h"
#include "base/memory.h"
#include "platform/system.h"

/* Under a limit on memory, most is left for BLAS's buffers, subsets and the chains' messages. */
enum { MOST_ALLOWED = 512 << 20, SHARE_OF_LIMIT = 8 };

const char *unbraid_version(void) {
    return UNBRAID_VERSION;
}

unbraid_settings unbraid_default_settings(void) {
    return (unbraid_settings){
        .sources = UNBRAID_AUTO,
        .order = UNBRAID_AUTO,
        .iterations = UNBRAID_AUTO,
        .tolerance = UNBRAID_AUTO,
        .restarts = UNBRAID_AUTO,
        .threads = UNBRAID_AUTO,
        .noise_correction = UNBRAID_AUTO,
    };
}

size_t ub_allowance(void) {
    return ub_min(MOST_ALLOWED, ub_os_memory_limit() / SHARE_OF_LIMIT);
}

unbraid_status ub_job_begin(ub_job *job, const unbraid_settings *settings, unbraid_error *error) {
    *job = (ub_job){.settings = settings != NULL ? *settings : unbraid_default_settings(),
                    .error = error,
                    .allowance = ub_allowance()};
    const int asked = job->settings.threads;
    if (asked != UNBRAID_AUTO && (asked < 1 || asked > UNBRAID_MAX_THREADS)) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "threads must be from 1 to %d, not %d",
                       UNBRAID_MAX_THREADS, asked);
    }
    size_t threads = asked == UNBRAID_AUTO ? ub_default_threads() : (size_t)asked;
    UB_TRY(ub_blas_reserve(&threads, error));
    UB_TRY(ub_blas_enter(error));
    job->pool = ub_pool_create(threads);
    if (job->pool == NULL) {
        ub_blas_leave();
        return UB_NO_MEMORY(error);
    }
    return UNBRAID_OK;
}

void ub_job_end(ub_job *job) {
    ub_pool_destroy(job->pool);
    job->pool = NULL;
    ub_blas_leave();
}

unbraid_status ub_job_run(const unbraid_data *data, const unbraid_settings *settings,
                          ub_job_task task, void *context, unbraid_error *error) {
    UB_TRY(ub_data_check(data, error));
    ub_job job;
    UB_TRY(ub_job_begin(&job, settings, error));
    unbraid_data bare = *data;
    job.baselines = bare.baselines;
    bare.baselines = NULL;
    const unbraid_status status = task(&job, ub_watch_data(&job.input, &bare), context);
    ub_job_end(&job);
    return ub_watch_result(&job.input, status, error);
}

bool ub_job_continues(ub_job *job, const char *stage, size_t iteration, double fraction,
                      double objective) {
    job->fraction = fmin(fmax(job->fraction, fraction), 1);
    job->interrupted |= job->input.failure != 0;
    if (job->settings.progress != NULL && !job->interrupted) {
        const unbraid_progress progress = {stage, iteration, job->fraction, objective};
        job->interrupted = !job->settings.progress(&progress, job->settings.progress_context);
    }
    return !job->interrupted;
}

unbraid_status ub_job_checkpoint(ub_job *job, const char *stage, double fraction) {
    if (ub_job_continues(job, stage, 0, fraction, NAN)) {
        return UNBRAID_OK;
    }
    return UB_FAIL(job->error, UNBRAID_CANCELLED, "interrupted while %s", stage);
}
