/* What a file's channels say about each other. */
#ifndef UB_CONTEXT_H
#define UB_CONTEXT_H

#include "recording/recording.h"

/* Finds EEG by its electrodes' names, and leaves out what a headset records beside it. A type that
 * needs such company to be believed ("alpha" as a band power) is otherwise taken back. */
void ub_read_in_context(ub_recording *recording);

#endif
