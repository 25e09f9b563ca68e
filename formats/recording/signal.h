/* The chosen channels as the library takes them. */
#ifndef UB_SIGNAL_H
#define UB_SIGNAL_H

#include "recording/recording.h"

/* Fills in `recording->data`, once the signal is chosen. */
unbraid_status ub_describe_signal(ub_recording *recording, bool with_names, unbraid_error *error);

/* Whether an annotation with this text keeps its span out of a fit, or ends a segment. */
bool ub_marks_bad(const char *text);
bool ub_marks_boundary(const char *text);

size_t ub_type_bytes(unbraid_type type);

/* Stores values in a type that holds them, or rounds them to float32. */
void ub_narrow(unbraid_type type, size_t count, const double *values, void *narrowed);

#endif
