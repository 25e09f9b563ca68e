/* Threads, memory and shared libraries. Each header of this folder is implemented once in posix/,
 * for Linux and macOS, and once in windows/. The rest of the project asks for no system by name.
 *
 * Mutexes and condition variables are those of POSIX, which MinGW-w64 has too. */
#ifndef UB_SYSTEM_H
#define UB_SYSTEM_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* Lets the compiler check a function's arguments as it does printf's. */
#if defined(__MINGW32__) && !defined(__clang__)
#define UB_PRINTF(text, first) __attribute__((format(gnu_printf, text, first)))
#else
#define UB_PRINTF(text, first) __attribute__((format(printf, text, first)))
#endif

/* ---- Threads ---- */

/* The cores that this process may run on; at least 1. */
size_t ub_os_cores(void);

/* Starts a thread that leaves signals to the application's own threads. */
bool ub_os_start_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *), void *context);

/* If a thread is not running, moves it to the caller's core, and says so. */
bool ub_os_take_in(pthread_t thread);

/* Keeps a thread off the caller's core. Where the other cores look busy, if only with a BLAS thread
 * that spins, Linux would wake it there, and the two take turns. */
void ub_os_send_away(pthread_t thread);

/* A pause of some tens of nanoseconds, for a loop that waits on another core. */
static inline void ub_os_spin(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}

/* Runs `work` to its end: a request to stop the process takes effect afterwards. */
void ub_os_uninterrupted(void (*work)(void *context), void *context);

/* ---- Memory ---- */

/* The limit that was set on this process's memory, in bytes; or SIZE_MAX. */
size_t ub_os_memory_limit(void);

/* Whether so many more bytes fit under it now. */
bool ub_os_has_room(size_t bytes);

/* Faulting a large array in 4 KB at a time costs as much as a pass over it. */
void ub_os_prefer_huge_pages(void *start, size_t bytes);

/* A stream whose output ends up in memory. It must not move while it is open. */
typedef struct {
    FILE *file;
    char *bytes; /* once it is closed: all up to its last position, then a zero; free them */
    size_t size;
} ub_memory_stream;

/* Both are false when memory runs out, and then leave nothing to free. */
bool ub_os_open_stream(ub_memory_stream *stream);
bool ub_os_close_stream(ub_memory_stream *stream);

/* ---- Shared libraries ---- */

/* Marks what a module offers. */
#ifdef _WIN32
#define UB_EXPORTED __attribute__((dllexport))
#else
#define UB_EXPORTED __attribute__((visibility("default")))
#endif

typedef void (*ub_function)(void);

/* A function as the library that holds `neighbour` sees it: its own, or a dependency's. Or NULL. */
ub_function ub_os_function_near(ub_function neighbour, const char *name);

/* The address of `symbol` in one of the project's modules, which stays loaded. `name` has no folder
 * and no extension. Or NULL, with the system's reason in `cause`. */
const void *ub_os_load_module(const char *name, const char *symbol, char *cause, size_t room);

#endif
