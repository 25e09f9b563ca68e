#include "files/batch.h"

#include <errno.h>
#include <string.h>

#include "files/map.h"

struct ub_spared {
    struct ub_spared *next;
    const char *path;
    uint64_t device, number, size;
};

unbraid_status ub_batch_spare(ub_batch *batch, const char *path, unbraid_error *error) {
    ub_file_facts file;
    if (!ub_os_stat(path, &file) || !file.regular) {
        return UNBRAID_OK;
    }
    struct ub_spared *spared = UB_NEW(&batch->arena, 1, struct ub_spared);
    if (spared == NULL) {
        return UB_NO_MEMORY(error);
    }
    *spared = (struct ub_spared){batch->spared, ub_print(&batch->arena, "%s", path), file.device,
                                 file.number, file.size};
    batch->spared = spared;
    return UNBRAID_OK;
}

unbraid_status ub_batch_spare_recording(ub_batch *batch, const ub_recording *recording,
                                        unbraid_error *error) {
    for (size_t i = 0; i < recording->file_count; i++) {
        UB_TRY(ub_batch_spare(batch, recording->files[i], error));
    }
    return UNBRAID_OK;
}

static unbraid_status cannot_write(const char *path, int cause, unbraid_error *error) {
    return UB_FAIL(error, UNBRAID_BAD_DATA, "cannot write %s: %s", path, strerror(cause));
}

static bool is_standard_output(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* The folder of a path, with a final dot in place of the name. */
static void folder_of(const char *path, char folder[UB_PATH_BYTES]) {
    snprintf(folder, UB_PATH_BYTES, "%.*s.", (int)(ub_file_name(path) - path), path);
}

static bool is_spared(const ub_batch *batch, const ub_file_facts *file) {
    const struct ub_spared *next = batch->spared;
    while (next != NULL && !(next->device == file->device && next->number == file->number)) {
        next = next->next;
    }
    return file->regular && next != NULL;
}

unbraid_status ub_batch_check(const ub_batch *batch, const char *path, unbraid_error *error) {
    ub_file_facts file;
    const bool standard = is_standard_output(path);
    const bool exists = standard ? ub_os_stat_open(UB_STDOUT, &file) : ub_os_stat(path, &file);
    if (!exists && (errno != ENOENT || ub_file_name(path)[0] == '\0')) {
        return cannot_write(path, errno, error);
    }
    if (is_spared(batch, &file)) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING,
                       "%s is an input, and is never overwritten: choose another name", path);
    }
    if (standard) {
        return UNBRAID_OK;
    }
    if (exists && (file.folder || !ub_os_is_writable(path))) {
        return cannot_write(path, file.folder ? EISDIR : errno, error);
    }
    char folder[UB_PATH_BYTES];
    folder_of(path, folder);
    const bool stream = exists && !file.regular;
    return stream || ub_os_is_writable(folder) ? UNBRAID_OK : cannot_write(path, errno, error);
}

/* A name beside the target that no other live process or file of the batch uses. */
static const char *hidden_name(ub_batch *batch, const ub_staged *file, const char *ending) {
    return ub_print(&batch->arena, "%.*s.unbraid-%lu-%d.%s",
                    (int)(ub_file_name(file->target) - file->target), file->target,
                    ub_os_process_number(), file->descriptor, ending);
}

/* A file with no name vanishes however the process ends. Where the file system has none, a hidden
 * name serves. */
static void create(ub_batch *batch, ub_staged *file) {
    char folder[UB_PATH_BYTES];
    folder_of(file->target, folder);
    file->descriptor = ub_os_create_unnamed(folder);
    for (unsigned attempt = 0; file->descriptor < 0 && attempt < 1000; attempt++) {
        const char *name = hidden_name(batch, file, ub_print(&batch->arena, "%u", attempt));
        file->descriptor = ub_os_create(name);
        file->hidden = file->descriptor >= 0 ? name : NULL;
        if (file->descriptor < 0 && errno != EEXIST) {
            return;
        }
    }
}

/* The full path of an existing file, or of the folder of a new one with its name. */
static const char *resolve(ub_arena *arena, const char *path) {
    char folder[UB_PATH_BYTES], full[UB_PATH_BYTES];
    if (ub_os_real_path(path, full)) {
        return ub_print(arena, "%s", full);
    }
    folder_of(path, folder);
    return ub_print(arena, "%s/%s", ub_os_real_path(folder, full) ? full : folder,
                    ub_file_name(path));
}

unbraid_status ub_batch_open(ub_batch *batch, const char *path, ub_staged **opened,
                             unbraid_error *error) {
    UB_TRY(ub_batch_check(batch, path, error));
    ub_file_facts old;
    const bool exists = ub_os_stat(path, &old);
    const bool stream = is_standard_output(path) || (exists && !old.regular);
    ub_staged *file = UB_NEW(&batch->arena, 1, ub_staged);
    const char *name = ub_print(&batch->arena, "%s", path);
    const char *target = stream ? NULL : resolve(&batch->arena, path);
    if (batch->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    ub_staged **end = &batch->staged;
    for (; *end != NULL; end = &(*end)->next) {
        if (target != NULL && (*end)->target != NULL && ub_os_same_path((*end)->target, target)) {
            return UB_FAIL(error, UNBRAID_BAD_SETTING, "two outputs are both named %s", path);
        }
    }
    *file = (ub_staged){.path = name, .target = target, .replaces = exists && !stream};
    if (stream) {
        file->descriptor =
            is_standard_output(path) ? ub_os_duplicate(UB_STDOUT) : ub_os_open_to_write(path);
    } else {
        create(batch, file);
    }
    if (file->descriptor < 0) {
        return batch->arena.failed ? UB_NO_MEMORY(error) : cannot_write(path, errno, error);
    }
    if (file->replaces) {
        ub_os_copy_permissions(path, file->descriptor);
    }
    *opened = *end = file;
    return UNBRAID_OK;
}

void ub_append(ub_staged *file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && file->failure == 0;) {
        const int64_t written =
            ub_os_write(file->descriptor, (const char *)bytes + done, size - done);
        done += written > 0 ? (size_t)written : 0;
        file->failure = written < 0 ? errno : 0;
    }
}

void ub_reserve(ub_staged *file, size_t size) {
    if (file->target != NULL && !ub_os_reserve(file->descriptor, size)) {
        file->failure = errno;
    }
}

int64_t ub_seek(ub_staged *file, int64_t offset, int whence) {
    const int64_t place = ub_os_seek(file->descriptor, offset, whence);
    file->failure = place < 0 && file->failure == 0 ? errno : file->failure;
    return place;
}

unbraid_status ub_staged_status(const ub_staged *file, unbraid_error *error) {
    if (file->failure == EFAULT) { /* the bytes came straight from a mapped input */
        return UB_FAIL(error, UNBRAID_BAD_DATA, "an input shrank while %s was being written",
                       file->path);
    }
    return file->failure == 0 ? UNBRAID_OK : cannot_write(file->path, file->failure, error);
}

unbraid_status ub_batch_add(ub_batch *batch, const char *path, const void *bytes, size_t size,
                            unbraid_error *error) {
    ub_staged *file = NULL;
    UB_TRY(ub_batch_open(batch, path, &file, error));
    ub_append(file, bytes, size);
    return ub_staged_status(file, error);
}

bool ub_batch_remove(ub_batch *batch, const char *path) {
    ub_file_facts facts;
    const char *target = resolve(&batch->arena, path);
    bool kept = !ub_os_stat(path, &facts) || !facts.regular || is_spared(batch, &facts);
    for (const ub_staged *file = batch->staged; file != NULL; file = file->next) {
        kept |= file->target != NULL && ub_os_same_path(file->target, target);
    }
    if (!kept) {
        ub_add_line(&batch->arena, &batch->obsolete, ub_print(&batch->arena, "%s", path));
    }
    return !kept;
}

/* Within its last page, a mapped file that shrinks reads as zeros, with no signal. */
static unbraid_status check_inputs(const ub_batch *batch, unbraid_error *error) {
    for (const struct ub_spared *next = batch->spared; next != NULL; next = next->next) {
        ub_file_facts now;
        if (ub_os_stat(next->path, &now) && now.device == next->device &&
            now.number == next->number && now.size < next->size) {
            return UB_FAIL(error, UNBRAID_BAD_DATA, "%s shrank while it was being read",
                           next->path);
        }
    }
    return UNBRAID_OK;
}

/* Brings out late write errors. Data reach the disk before they replace older data, so that not
 * even a power cut loses both. */
static void settle(ub_staged *file) {
    const int copy = file->failure == 0 ? ub_os_duplicate(file->descriptor) : -1;
    if (copy >= 0 && (!ub_os_close(copy) || (file->replaces && !ub_os_sync(file->descriptor)))) {
        file->failure = errno;
    }
}

/* Does all that can run out of space, so that only renaming is left. */
static bool make_ready(ub_batch *batch, ub_staged *file) {
    if (file->hidden == NULL) {
        const char *name = hidden_name(batch, file, "new");
        ub_os_remove(name); /* left by a killed process that had this number */
        if (!ub_os_name(file->descriptor, name)) {
            file->failure = errno;
            return false;
        }
        file->hidden = name;
    }
    if (file->replaces && file->next != NULL) {
        const char *name = hidden_name(batch, file, "old");
        file->backup = ub_os_link(file->target, name) ? name : NULL;
    }
    return !batch->arena.failed;
}

static void take_back(ub_staged *file) {
    ub_os_close(file->descriptor); /* or Windows would not replace it */
    file->descriptor = -1;
    if (file->backup != NULL) {
        ub_os_rename(file->backup, file->target);
        file->backup = NULL;
    } else if (file->target != NULL && !file->replaces) {
        ub_os_remove(file->target);
    }
}

/* Returns the file that failed, if any. */
static ub_staged *put_in_place(ub_batch *batch) {
    for (ub_staged *file = batch->staged; file != NULL; file = file->next) {
        if (file->target != NULL && !make_ready(batch, file)) {
            return file;
        }
    }
    for (ub_staged *file = batch->staged; file != NULL; file = file->next) {
        if (file->target != NULL && !ub_os_rename(file->hidden, file->target)) {
            file->failure = errno;
            for (ub_staged *done = batch->staged; done != file; done = done->next) {
                take_back(done);
            }
            return file;
        }
        file->hidden = NULL;
    }
    return NULL;
}

static void drop_files(ub_batch *batch) {
    for (const ub_staged *file = batch->staged; file != NULL; file = file->next) {
        if (file->descriptor >= 0) {
            ub_os_close(file->descriptor);
        }
        if (file->hidden != NULL) {
            ub_os_remove(file->hidden);
        }
        if (file->backup != NULL) {
            ub_os_remove(file->backup);
        }
    }
    batch->staged = NULL;
}

typedef struct {
    ub_batch *batch;
    const ub_staged *failed;
} commit;

static void finish(void *context) {
    commit *work = context;
    work->failed = put_in_place(work->batch);
    drop_files(work->batch);
    for (size_t i = 0; i < work->batch->obsolete.count && work->failed == NULL; i++) {
        ub_os_remove(work->batch->obsolete.lines[i]);
    }
}

unbraid_status ub_batch_commit(ub_batch *batch, unbraid_error *error) {
    if (batch->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    for (ub_staged *file = batch->staged; file != NULL; file = file->next) {
        settle(file);
        UB_TRY(ub_staged_status(file, error));
    }
    UB_TRY(check_inputs(batch, error));
    commit work = {.batch = batch};
    ub_os_uninterrupted(finish, &work);
    const ub_staged *failed = work.failed;
    return failed == NULL        ? UNBRAID_OK
           : batch->arena.failed ? UB_NO_MEMORY(error)
                                 : ub_staged_status(failed, error);
}

void ub_batch_end(ub_batch *batch) {
    drop_files(batch);
    ub_release(&batch->arena);
    *batch = (ub_batch){0};
}
