/* The annotations and breaks that an output gets. */
#ifndef UB_MARKS_H
#define UB_MARKS_H

#include "writer.h"

typedef struct {
    bool numbers_channels; /* else an annotation names its channel in its text: "pop@@Fz" */
    bool reads_status;     /* its readers find events in a status word, as EDF's and BDF's do */
    bool keeps_status;     /* with all its bits */
} ub_mark_style;

/* A copy of the writer's recording whose annotations are numbered by the output's columns, and
 * include the events of triggers that would otherwise be lost. NULL when memory runs out. */
const ub_recording *ub_gather_marks(const ub_writer *writer, ub_mark_style style);

#endif
