/* What a program does to its own process, and a library may not. Only programs link this. */
#ifndef UB_PROGRAM_H
#define UB_PROGRAM_H

#include <stdbool.h>

/* Call this first. Afterwards the arguments are UTF-8, with wildcards expanded as by a shell, the
 * standard streams are binary, and a terminal takes UTF-8 and ANSI escapes. */
void ub_os_begin_program(int *count, char ***words);

/* From now on Ctrl-C and requests to terminate call `handler` with their signal's number. It may
 * run on any thread, and do only what a signal handler may. */
void ub_os_catch_interrupts(void (*handler)(int number));

/* Ends the process as that signal would have, so that a calling shell stops too. */
void ub_os_end_by(int number);

/* From now on, touching a part of a mapped file that is gone prints the message, which must last,
 * and ends the process with this status. */
void ub_os_catch_lost_pages(const char *message, int status);

bool ub_os_is_terminal(int descriptor);

/* 0 if unknown. */
int ub_os_terminal_columns(int descriptor);

#endif
