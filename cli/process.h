/* Requests to stop, and the clock. */
#ifndef CLI_PROCESS_H
#define CLI_PROCESS_H

#include "base/status.h"

/* From now on the first SIGINT or SIGTERM only asks to stop, and a second ends the process. */
void catch_interrupts(void);
bool interrupted(void);

/* Ends the process by the signal that was caught, if any, so that a calling shell stops too. */
void pass_on_interrupt(void);

double seconds_now(void);

#endif
