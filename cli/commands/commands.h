/* The commands. Each stages its files and fills the session's result. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "columns.h"

unbraid_status run_separate(session *self);
unbraid_status run_fit(session *self);
unbraid_status run_apply(session *self);
unbraid_status run_clean(session *self);
unbraid_status run_report(session *self);
unbraid_status run_simulate(session *self);
unbraid_status run_score(session *self);
unbraid_status run_combine(session *self);
unbraid_status run_info(session *self);
unbraid_status run_convert(session *self);
unbraid_status run_generate(session *self);

/* The steps of `fit` and `report` that `separate` shares. */

/* Reads the input and --init, and completes the session's settings. */
unbraid_status prepare_fit(session *self, ub_recording **recording);
unbraid_status fit_and_write(session *self, ub_recording *recording, const char *path,
                             unbraid_model **model);

/* The EOG and ECG channels, and those of --reference. */
unbraid_status read_references(session *self, const ub_recording *recording,
                               unbraid_data *references);
unbraid_status write_report(const application *work, const unbraid_data *references,
                            const char *model_path, const char *path);

#endif
