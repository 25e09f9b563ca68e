#include "files/batch.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/map.h"

struct ub_spared {
    struct ub_spared *next;
    dev_t device;
    ino_t inode;
};

unbraid_status ub_batch_spare(ub_batch *batch, const char *path, unbraid_error *error) {
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode)) {
        return UNBRAID_OK;
    }
    struct ub_spared *spared = UB_NEW(&batch->arena, 1, struct ub_spared);
    if (spared == NULL) {
        return UB_NO_MEMORY(error);
    }
    *spared = (struct ub_spared){batch->spared, file.st_dev, file.st_ino};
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
static void folder_of(const char *path, char folder[PATH_MAX]) {
    snprintf(folder, PATH_MAX, "%.*s.", (int)(ub_file_name(path) - path), path);
}

unbraid_status ub_batch_check(const ub_batch *batch, const char *path, unbraid_error *error) {
    struct stat file;
    const bool standard = is_standard_output(path);
    const bool exists = (standard ? fstat(STDOUT_FILENO, &file) : stat(path, &file)) == 0;
    if (!exists && (errno != ENOENT || ub_file_name(path)[0] == '\0')) {
        return cannot_write(path, errno, error);
    }
    for (const struct ub_spared *next = batch->spared; exists && next; next = next->next) {
        if (next->device == file.st_dev && next->inode == file.st_ino) {
            return UB_FAIL(error, UNBRAID_BAD_SETTING,
                           "%s is an input, and is never overwritten: choose another name", path);
        }
    }
    if (standard) {
        return UNBRAID_OK;
    }
    if (exists && (S_ISDIR(file.st_mode) || access(path, W_OK) != 0)) {
        return cannot_write(path, S_ISDIR(file.st_mode) ? EISDIR : errno, error);
    }
    char folder[PATH_MAX];
    folder_of(path, folder);
    const bool stream = exists && !S_ISREG(file.st_mode);
    return stream || access(folder, W_OK) == 0 ? UNBRAID_OK : cannot_write(path, errno, error);
}

/* A name beside the target that no other live process or file of the batch uses. */
static const char *hidden_name(ub_batch *batch, const ub_staged *file, const char *ending) {
    return ub_print(&batch->arena, "%.*s.unbraid-%ld-%d.%s",
                    (int)(ub_file_name(file->target) - file->target), file->target, (long)getpid(),
                    file->descriptor, ending);
}

/* A file with no name vanishes however the process ends. Where the file system has none, a hidden
 * name serves. */
static void create(ub_batch *batch, ub_staged *file) {
    char folder[PATH_MAX];
    folder_of(file->target, folder);
    file->descriptor = access("/proc/self/fd", F_OK) == 0
                           ? open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666)
                           : -1;
    for (unsigned attempt = 0; file->descriptor < 0 && attempt < 1000; attempt++) {
        const char *name = hidden_name(batch, file, ub_print(&batch->arena, "%u", attempt));
        file->descriptor = open(name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
        file->hidden = file->descriptor >= 0 ? name : NULL;
        if (file->descriptor < 0 && errno != EEXIST) {
            return;
        }
    }
}

/* The full path of an existing file, or of the folder of a new one with its name. */
static const char *resolve(ub_arena *arena, const char *path) {
    char folder[PATH_MAX], full[PATH_MAX];
    if (realpath(path, full) != NULL) {
        return ub_print(arena, "%s", full);
    }
    folder_of(path, folder);
    return ub_print(arena, "%s/%s", realpath(folder, full) ? full : folder, ub_file_name(path));
}

unbraid_status ub_batch_open(ub_batch *batch, const char *path, ub_staged **opened,
                             unbraid_error *error) {
    UB_TRY(ub_batch_check(batch, path, error));
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    const bool stream = is_standard_output(path) || (exists && !S_ISREG(old.st_mode));
    ub_staged *file = UB_NEW(&batch->arena, 1, ub_staged);
    const char *name = ub_print(&batch->arena, "%s", path);
    const char *target = stream ? NULL : resolve(&batch->arena, path);
    if (batch->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    ub_staged **end = &batch->staged;
    for (; *end != NULL; end = &(*end)->next) {
        if (target != NULL && (*end)->target != NULL && strcmp((*end)->target, target) == 0) {
            return UB_FAIL(error, UNBRAID_BAD_SETTING, "two outputs are both named %s", path);
        }
    }
    *file = (ub_staged){.path = name, .target = target, .replaces = exists && !stream};
    if (stream) {
        file->descriptor = is_standard_output(path) ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                                                    : open(path, O_WRONLY | O_CLOEXEC);
    } else {
        create(batch, file);
    }
    if (file->descriptor < 0) {
        return batch->arena.failed ? UB_NO_MEMORY(error) : cannot_write(path, errno, error);
    }
    if (file->replaces) {
        (void)fchmod(file->descriptor, old.st_mode & 0777U);
    }
    *opened = *end = file;
    return UNBRAID_OK;
}

void ub_append(ub_staged *file, const void *bytes, size_t size) {
    for (size_t done = 0; done < size && file->failure == 0;) {
        const ssize_t written = write(file->descriptor, (const char *)bytes + done, size - done);
        done += written > 0 ? (size_t)written : 0;
        file->failure = written < 0 && errno != EINTR ? errno : 0;
    }
}

void ub_reserve(ub_staged *file, size_t size) {
    if (file->target != NULL &&
        fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, ub_seek(file, 0, SEEK_CUR), (off_t)size) !=
            0 &&
        errno == ENOSPC) {
        file->failure = errno;
    }
}

int64_t ub_seek(ub_staged *file, int64_t offset, int whence) {
    const off_t place = lseek(file->descriptor, offset, whence);
    file->failure = place < 0 && file->failure == 0 ? errno : file->failure;
    return place;
}

unbraid_status ub_staged_status(const ub_staged *file, unbraid_error *error) {
    return file->failure == 0 ? UNBRAID_OK : cannot_write(file->path, file->failure, error);
}

unbraid_status ub_batch_add(ub_batch *batch, const char *path, const void *bytes, size_t size,
                            unbraid_error *error) {
    ub_staged *file = NULL;
    UB_TRY(ub_batch_open(batch, path, &file, error));
    ub_append(file, bytes, size);
    return ub_staged_status(file, error);
}

/* Brings out late write errors. Data reach the disk before they replace older data, so that not
 * even a power cut loses both. */
static void settle(ub_staged *file) {
    const int copy = file->failure == 0 ? dup(file->descriptor) : -1;
    if (copy >= 0 && (close(copy) != 0 || (file->replaces && fdatasync(file->descriptor) != 0))) {
        file->failure = errno;
    }
}

static bool link_as(const ub_staged *file, const char *name) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", file->descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Does all that can run out of space, so that only renaming is left. */
static bool make_ready(ub_batch *batch, ub_staged *file) {
    if (file->hidden == NULL) {
        const char *name = hidden_name(batch, file, "new");
        unlink(name); /* left by a killed process that had this number */
        if (!link_as(file, name)) {
            file->failure = errno;
            return false;
        }
        file->hidden = name;
    }
    if (file->replaces && file->next != NULL) {
        const char *name = hidden_name(batch, file, "old");
        file->backup = link(file->target, name) == 0 ? name : NULL;
    }
    return !batch->arena.failed;
}

static void take_back(ub_staged *file) {
    if (file->backup != NULL) {
        rename(file->backup, file->target);
        file->backup = NULL;
    } else if (file->target != NULL && !file->replaces) {
        unlink(file->target);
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
        if (file->target != NULL && rename(file->hidden, file->target) != 0) {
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
        close(file->descriptor);
        if (file->hidden != NULL) {
            unlink(file->hidden);
        }
        if (file->backup != NULL) {
            unlink(file->backup);
        }
    }
    batch->staged = NULL;
}

unbraid_status ub_batch_commit(ub_batch *batch, unbraid_error *error) {
    if (batch->arena.failed) {
        return UB_NO_MEMORY(error);
    }
    for (ub_staged *file = batch->staged; file != NULL; file = file->next) {
        settle(file);
        UB_TRY(ub_staged_status(file, error));
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const ub_staged *failed = put_in_place(batch);
    drop_files(batch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failed == NULL        ? UNBRAID_OK
           : batch->arena.failed ? UB_NO_MEMORY(error)
                                 : ub_staged_status(failed, error);
}

void ub_batch_end(ub_batch *batch) {
    drop_files(batch);
    ub_release(&batch->arena);
    *batch = (ub_batch){0};
}
