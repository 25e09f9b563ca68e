/* What the program changes about its own process, and a library may not. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "base/status.h"

/* Call this first. */
void process_begin(void);

/* Under a limit on memory, sets aside what OpenBLAS will need, and lowers `threads` to as many as
 * leave room for the data. */
unbraid_status reserve_blas_memory(size_t *threads, unbraid_error *error);

/* From now on the first SIGINT or SIGTERM only asks to stop, and a second ends the process. */
void catch_interrupts(void);
bool interrupted(void);

/* Ends the process by the signal that was caught, if any, so that a calling shell stops too. */
void pass_on_interrupt(void);

double seconds_now(void);

#endif
