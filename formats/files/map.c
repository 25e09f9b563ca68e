#include "files/map.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "platform/system.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#endif

/* Reading past a mapped file's end goes unnoticed within its last page, unless that is marked. */
enum { SMALLEST_PAGE = 4096 };

const char *ub_extension(const char *path) {
    const char *dot = strrchr(ub_file_name(path), '.');
    return dot != NULL ? dot + 1 : "";
}

const char *ub_with_extension(ub_arena *arena, const char *path, const char *extension) {
    const char *dot = strrchr(ub_file_name(path), '.');
    const size_t stem = dot != NULL ? (size_t)(dot - path) : strlen(path);
    return ub_print(arena, "%.*s.%s", (int)stem, path, extension);
}

static void unmap(void *start, size_t size) {
    ASAN_UNPOISON_MEMORY_REGION((char *)start + size, -size % SMALLEST_PAGE);
    ub_os_unmap(start, size);
}

/* A part is two huge pages, so threads seldom fault in the same one. */
enum { PART_BYTES = 4 << 20 };

typedef struct {
    int descriptor;
    char *start;
    atomic_bool fell_short;
} copying;

static void copy_part(void *context, size_t index, size_t worker) {
    (void)worker;
    copying *job = context;
    const size_t offset = index * PART_BYTES;
    if (ub_os_read_at(job->descriptor, job->start + offset, PART_BYTES, offset) != PART_BYTES) {
        job->fell_short = true;
    }
}

/* Reads a file's whole parts on all threads. Returns the place from which plain reads go on: after
 * any trouble that is the start, so that they meet it too. */
static size_t copy_parts(ub_pool *pool, copying *job, size_t size) {
    const size_t parts = size / PART_BYTES, done = parts * PART_BYTES;
    if (parts == 0 || ub_os_seek(job->descriptor, 0, SEEK_CUR) != 0) {
        return 0;
    }
    ub_os_prefer_huge_pages(job->start, size);
    ub_parallel(pool, parts, copy_part, job);
    const size_t place = job->fell_short ? 0 : done;
    ub_os_seek(job->descriptor, (int64_t)place, SEEK_SET);
    return place;
}

/* These two return 0 or an errno value. */

static int read_stream(const ub_input *input, int descriptor, size_t expected, ub_bytes *bytes) {
    size_t capacity = ub_max(expected + 1, 1 << 16);
    char *start = malloc(capacity);
    if (start == NULL) {
        return ENOMEM;
    }
    size_t size = copy_parts(input->pool, &(copying){descriptor, start, false}, expected);
    for (int64_t got = 1; got != 0; size += got > 0 ? (size_t)got : 0) {
        if (size == capacity) {
            capacity *= 2;
            char *larger = realloc(start, capacity);
            if (larger == NULL) {
                free(start);
                return ENOMEM;
            }
            start = larger;
        }
        got = ub_os_read(descriptor, start + size, capacity - size);
        if (got < 0) {
            const int cause = errno;
            free(start);
            return cause;
        }
    }
    *bytes = (ub_bytes){start, size};
    return ub_hold_memory(input->recording->holdings, start) ? 0 : ENOMEM;
}

static int map_descriptor(const ub_input *input, int descriptor, ub_bytes *bytes) {
    ub_file_facts file;
    if (!ub_os_stat_open(descriptor, &file)) {
        return errno;
    }
    const size_t size = file.size;
    const bool whole = !input->options->copy && file.regular && size > 0 &&
                       ub_os_seek(descriptor, 0, SEEK_CUR) == 0;
    void *start = whole ? ub_os_map(descriptor, size) : NULL;
    if (start == NULL) {
        return whole && errno == ENOMEM
                   ? ENOMEM
                   : read_stream(input, descriptor, file.regular ? size : 0, bytes);
    }
    *bytes = (ub_bytes){start, size};
    ASAN_POISON_MEMORY_REGION((char *)start + size, -size % SMALLEST_PAGE);
    return ub_hold(input->recording->holdings, unmap, start, size) ? 0 : ENOMEM;
}

unbraid_status ub_map_file(const ub_input *input, const char *path, ub_bytes *bytes) {
    ub_recording *recording = input->recording;
    const bool standard = strcmp(path, "-") == 0;
    const int descriptor = standard ? UB_STDIN : ub_os_open_to_read(path);
    const int cause = descriptor < 0 ? errno : map_descriptor(input, descriptor, bytes);
    if (!standard && descriptor >= 0) {
        ub_os_close(descriptor);
    }
    if (cause != 0) {
        return UB_FAIL(input->error, cause == ENOMEM ? UNBRAID_NO_MEMORY : UNBRAID_BAD_DATA,
                       "cannot read %s: %s", standard ? input->path : path,
                       cause == ENOMEM ? "out of memory" : strerror(cause));
    }
    ub_notes files = {recording->files, recording->file_count};
    ub_add_line(input->arena, &files, ub_print(input->arena, "%s", standard ? "/dev/stdin" : path));
    recording->files = files.lines;
    recording->file_count = files.count;
    return UNBRAID_OK;
}

typedef struct {
    ub_arena *arena;
    const char *name; /* as it was asked for, then as the folder spells it */
} search;

static void match_any_case(const char *name, void *context) {
    search *wanted = context;
    if (strcasecmp(name, wanted->name) == 0) {
        wanted->name = ub_print(wanted->arena, "%s", name);
    }
}

static const char *path_beside(const ub_input *input, const char *name) {
    const int folder_length = (int)(ub_file_name(input->path) - input->path);
    return ub_print(input->arena, "%.*s%s", folder_length, input->path, name);
}

const char *ub_find_beside(const ub_input *input, const char *name) {
    search wanted = {input->arena, name};
    if (!ub_os_exists(path_beside(input, name))) {
        ub_os_list_folder(path_beside(input, "."), match_any_case, &wanted);
    }
    const char *path = path_beside(input, wanted.name);
    ub_file_facts file;
    return ub_os_stat(path, &file) && file.regular ? path : NULL;
}

/* In a folder below the input's, as the name says; else beside the input, whatever folders it has.
 */
static const char *find_named(const ub_input *input, char *name) {
    for (char *next = name; *next != '\0'; next++) {
        *next = (char)(*next == '\\' ? '/' : *next);
    }
    const bool below = name[0] != '/' && strchr(name, ':') == NULL && strstr(name, "../") == NULL;
    const char *path = below ? ub_find_beside(input, name) : NULL;
    return path != NULL ? path : ub_find_beside(input, ub_file_name(name));
}

static bool is_same_file(const char *a, const char *b) {
    ub_file_facts left, right;
    return a != NULL && b != NULL && ub_os_stat(a, &left) && ub_os_stat(b, &right) &&
           left.device == right.device && left.number == right.number;
}

/* EEGLAB itself goes by the stem, whatever the header says. */
static bool prefers_own(const ub_input *input, const char *named, const char *own) {
    const char *kind = ub_extension(input->path),
               *other = ub_with_extension(input->arena, named, kind);
    return is_same_file(own, input->asked) || strcasecmp(kind, "set") == 0 ||
           (ub_os_exists(other) && !is_same_file(other, input->path));
}

const char *ub_find_companion(const ub_input *input, const char *field, const char *name) {
    const char *named = find_named(input, (char *)ub_print(input->arena, "%s", name));
    const char *own = ub_find_beside(
        input, ub_with_extension(input->arena, ub_file_name(input->path), ub_extension(name)));
    if (own == NULL || is_same_file(named, own) ||
        (named != NULL && !prefers_own(input, named, own))) {
        return named;
    }
    if (strncmp(name, "$b", 2) != 0) { /* BrainVision's way to say just that */
        UB_NOTE(input, "%s names %s, which is %s: %s is read instead.", field, name,
                named == NULL ? "missing" : "another recording's", own);
    }
    return own;
}

unbraid_status ub_map_companion(const ub_input *input, const char *field, const char *name,
                                ub_bytes *bytes) {
    const char *path = ub_find_companion(input, field, name);
    return path != NULL
               ? ub_map_file(input, path, bytes)
               : UB_REFUSE(input, "%s names %s, which is not in the same folder", field, name);
}
