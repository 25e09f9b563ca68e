/* BrainVision: a header (.vhdr) that names a data file and a marker file. */
#ifndef UB_BRAINVISION_H
#define UB_BRAINVISION_H

#include "writer.h"

unbraid_status ub_read_brainvision(const ub_input *input);
unbraid_status ub_write_brainvision(ub_writer *writer);

#endif
