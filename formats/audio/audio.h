/* Audio files, through libsndfile. */
#ifndef UB_AUDIO_H
#define UB_AUDIO_H

#include "writer.h"

unbraid_status ub_read_audio(const ub_input *input);
unbraid_status ub_write_wav(ub_writer *writer);
unbraid_status ub_write_flac(ub_writer *writer);

#endif
