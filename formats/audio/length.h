/* Whether an audio file is all there. libsndfile reads what it finds, and does not tell. */
#ifndef UB_LENGTH_H
#define UB_LENGTH_H

#include "recording/recording.h"

/* Refuses a file that holds less than its header states, and a FLAC depth that libsndfile lacks.
 * Warns of a stream, with no stated length, that breaks off. */
unbraid_status ub_check_audio(const ub_input *input);

#endif
