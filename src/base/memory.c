#include "base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "platform/system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

enum { ALIGNMENT = 64 };

struct ub_allocation {
    struct ub_allocation *older;
};

static void *allocate(ub_arena *arena, size_t count, size_t size, bool zeroed) {
    const size_t overhead = sizeof(struct ub_allocation) + ALIGNMENT;
    size_t bytes = 0;
    const bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX / 2;
    struct ub_allocation *allocation = !fits    ? NULL
                                       : zeroed ? calloc(1, bytes + overhead)
                                                : malloc(bytes + overhead);
    if (allocation == NULL) {
        arena->failed = true;
        return NULL;
    }
    allocation->older = arena->newest;
    arena->newest = allocation;
    char *start = (char *)(allocation + 1);
    const size_t lead = -(uintptr_t)start % ALIGNMENT;
    ASAN_POISON_MEMORY_REGION(start, lead);
    ASAN_POISON_MEMORY_REGION(start + lead + bytes, ALIGNMENT - lead);
    ub_os_prefer_huge_pages(start + lead, bytes);
    return start + lead;
}

void *ub_allocate(ub_arena *arena, size_t count, size_t size) {
    return allocate(arena, count, size, true);
}

void *ub_allocate_unset(ub_arena *arena, size_t count, size_t size) {
    void *memory = allocate(arena, count, size, false);
#ifdef __SANITIZE_ADDRESS__
    /* NaN, so that a test fails if it reads what nothing wrote. */
    if (memory != NULL) {
        memset(memory, 0xFF, count * size);
    }
#endif
    return memory;
}

void *ub_duplicate(ub_arena *arena, const void *original, size_t count, size_t size) {
    void *copy = original != NULL ? ub_allocate(arena, count, size) : NULL;
    if (copy != NULL) {
        memcpy(copy, original, count * size);
    }
    return copy;
}

void ub_release(ub_arena *arena) {
    while (arena->newest != NULL) {
        struct ub_allocation *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    arena->failed = false;
}
