/* What the program changes about its own process, and a library may not. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "base/status.h"

/* Call this first. */
void process_begin(void);

/* From now on the first SIGINT or SIGTERM only asks to stop, and a second ends the process. */
void catch_interrupts(void);
bool interrupted(void);

/* Ends the process by the signal that was caught, if any, so that a calling shell stops too. */
void pass_on_interrupt(void);

double seconds_now(void);

#endif
