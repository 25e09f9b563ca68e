/* What one call of the public API carries everywhere: settings, threads, progress and errors. */
#ifndef UB_JOB_H
#define UB_JOB_H

#include "base/data.h"
#include "base/pool.h"
#include "base/status.h"

typedef struct {
    unbraid_settings settings;
    ub_pool *pool;
    unbraid_error *error;
    bool interrupted; /* the callback asked to stop: wind up with what there is */
    double fraction;
    size_t allowance; /* bytes that a copy of the recording may take; a longer one goes in parts */
    ub_watch input;   /* a failed read interrupts the job */
    const double *baselines; /* the recording's, or NULL. Parts of it would not match them */
} ub_job;

/* The allowance that a job begins with. */
size_t ub_allowance(void);

/* `settings` may be NULL. On success, end the job with ub_job_end. */
unbraid_status ub_job_begin(ub_job *job, const unbraid_settings *settings, unbraid_error *error);
void ub_job_end(ub_job *job);

/* All of a call on a caller's recording: checks it, and runs `task` in a job. The task gets the
 * recording behind the job's watch. */
typedef unbraid_status (*ub_job_task)(ub_job *job, const unbraid_data *data, void *context);
unbraid_status ub_job_run(const unbraid_data *data, const unbraid_settings *settings,
                          ub_job_task task, void *context, unbraid_error *error);

/* Reports progress, from the calling thread only. False once the job is interrupted. */
bool ub_job_continues(ub_job *job, const char *stage, size_t iteration, double fraction,
                      double objective);

/* The same for work that has no result to keep: UNBRAID_CANCELLED once interrupted. */
unbraid_status ub_job_checkpoint(ub_job *job, const char *stage, double fraction);

#endif
