/* A session's inputs and outputs. Inputs last as long as the session. Outputs appear together, once
 * the command has succeeded. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "session.h"

bool has_extension(const char *path, const char *extension);

/* A model as it is written, which may be partial. */
unbraid_status read_model(session *self, const char *path, unbraid_model **model);

/* A model that is ready for use. Its file is never overwritten. */
unbraid_status read_whole_model(session *self, const char *path, unbraid_model **model);

/* Its files are never overwritten. */
unbraid_status read_recording(session *self, const char *const *paths, size_t count,
                              const ub_read_options *options, ub_recording **recording);

/* The operands from `first` on, by the input options, as the channels of `model` if given, which
 * takes their units. Says in the result what was read. */
unbraid_status read_input(session *self, size_t first, unbraid_model *model,
                          ub_recording **recording);

/* Puts the inputs' names before the message of a failure that the data caused. */
unbraid_status about_input(session *self, unbraid_status status);

/* "eeg-cleaned" for the input "data/eeg.edf" and the ending "cleaned". */
const char *named_after(session *self, const char *input, const char *ending);

/* The path without final slashes. */
const char *folder_name(session *self, const char *path);

/* Makes a folder and its parents. Those that stay empty are removed again. */
unbraid_status make_folder(session *self, const char *path);

/* Fails unless a text file of this extension may go to `path`: call it before long work. */
unbraid_status check_text_output(session *self, const char *path, const char *extension);

unbraid_status write_bytes(session *self, const char *path, const void *bytes, size_t size);
unbraid_status write_text(session *self, const char *path, const char *content);
unbraid_status write_model(session *self, const char *path, const unbraid_model *model);
unbraid_status write_output(session *self, const char *path, const ub_output *output);

/* Opens an NPY file, to which the caller appends all the rows. */
unbraid_status begin_array(session *self, const char *path, unbraid_type type, size_t rows,
                           size_t columns, struct ub_staged **file);

unbraid_status commit_outputs(session *self);

#endif
