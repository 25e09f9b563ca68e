/* Arenas: allocate many arrays, check once, free once. */
#ifndef UB_MEMORY_H
#define UB_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

/* Starts as {0}. Not thread-safe: give workers their memory beforehand. */
typedef struct {
    struct ub_allocation *newest;
    bool failed; /* set by any failed allocation, and stays set */
} ub_arena;

/* Zeroed and aligned to 64 bytes. NULL when memory runs out or the size overflows. */
void *ub_allocate(ub_arena *arena, size_t count, size_t size);

#define UB_NEW(arena, count, type) ((type *)ub_allocate((arena), (count), sizeof(type)))

/* The same without the zeros, for a large array that is written before it is read. Its new pages
 * are then first touched by the threads that fill them. */
void *ub_allocate_unset(ub_arena *arena, size_t count, size_t size);

#define UB_UNSET(arena, count, type) ((type *)ub_allocate_unset((arena), (count), sizeof(type)))

/* A copy in the arena. NULL gives NULL, which is no failure. */
void *ub_duplicate(ub_arena *arena, const void *original, size_t count, size_t size);

#define UB_COPY(arena, original, count, type)                                                      \
    ((type *)ub_duplicate((arena), (original), (count), sizeof(type)))

/* Frees everything, and leaves the arena ready for use. */
void ub_release(ub_arena *arena);

static inline size_t ub_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t ub_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t ub_divide_up(size_t a, size_t b) {
    return (a + b - 1) / b;
}

#endif
