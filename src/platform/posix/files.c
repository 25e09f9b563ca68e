#include "platform/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

_Static_assert(PATH_MAX <= UB_PATH_BYTES, "realpath fills up to PATH_MAX bytes");

/* macOS refuses to move 2 GB or more at once. */
enum { MOST_BYTES = 1 << 30 };

bool ub_is_separator(char letter) {
    return letter == '/';
}

const char *ub_file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? slash + 1 : path;
}

bool ub_os_same_path(const char *a, const char *b) {
#ifdef __APPLE__
    return strcasecmp(a, b) == 0;
#else
    return strcmp(a, b) == 0;
#endif
}

bool ub_os_real_path(const char *path, char full[UB_PATH_BYTES]) {
    return realpath(path, full) != NULL;
}

static bool take_facts(int result, const struct stat *file, ub_file_facts *facts) {
    *facts = (ub_file_facts){0};
    if (result == 0) {
        *facts = (ub_file_facts){
            .regular = S_ISREG(file->st_mode),
            .folder = S_ISDIR(file->st_mode),
            .size = (uint64_t)file->st_size,
            .modified = (double)file->st_mtim.tv_sec + 1e-9 * (double)file->st_mtim.tv_nsec,
            .device = (uint64_t)file->st_dev,
            .number = file->st_ino,
        };
    }
    return result == 0;
}

bool ub_os_stat(const char *path, ub_file_facts *facts) {
    struct stat file;
    return take_facts(stat(path, &file), &file, facts);
}

bool ub_os_stat_open(int descriptor, ub_file_facts *facts) {
    struct stat file;
    return take_facts(fstat(descriptor, &file), &file, facts);
}

bool ub_os_is_writable(const char *path) {
    return access(path, W_OK) == 0;
}

bool ub_os_make_folder(const char *path) {
    return mkdir(path, 0777) == 0;
}

bool ub_os_remove_folder(const char *path) {
    return rmdir(path) == 0;
}

bool ub_os_list_folder(const char *path, void (*visit)(const char *name, void *context),
                       void *context) {
    DIR *folder = opendir(path);
    for (const struct dirent *entry = NULL; folder != NULL && (entry = readdir(folder)) != NULL;) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0) {
            visit(entry->d_name, context);
        }
    }
    return folder != NULL && closedir(folder) == 0;
}

int ub_os_open_to_read(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC);
}

int ub_os_open_to_write(const char *path) {
    return open(path, O_WRONLY | O_CLOEXEC);
}

int ub_os_duplicate(int descriptor) {
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

bool ub_os_close(int descriptor) {
    return close(descriptor) == 0;
}

FILE *ub_os_fopen(const char *path) {
    return fopen(path, "rbe");
}

int64_t ub_os_read(int descriptor, void *bytes, size_t size) {
    ssize_t moved = 0;
    do {
        moved = read(descriptor, bytes, size < MOST_BYTES ? size : MOST_BYTES);
    } while (moved < 0 && errno == EINTR);
    return moved;
}

int64_t ub_os_read_at(int descriptor, void *bytes, size_t size, uint64_t offset) {
    ssize_t moved = 0;
    do {
        moved = pread(descriptor, bytes, size < MOST_BYTES ? size : MOST_BYTES, (off_t)offset);
    } while (moved < 0 && errno == EINTR);
    return moved;
}

int64_t ub_os_write(int descriptor, const void *bytes, size_t size) {
    ssize_t moved = 0;
    do {
        moved = write(descriptor, bytes, size < MOST_BYTES ? size : MOST_BYTES);
    } while (moved < 0 && errno == EINTR);
    return moved;
}

int64_t ub_os_seek(int descriptor, int64_t offset, int whence) {
    return lseek(descriptor, offset, whence);
}

void *ub_os_map(int descriptor, size_t size) {
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return start != MAP_FAILED ? start : NULL;
}

void ub_os_unmap(void *start, size_t size) {
    munmap(start, size);
}

/* Only Linux has such files, and it names them through /proc. */
int ub_os_create_unnamed(const char *folder) {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", F_OK) == 0) {
        return open(folder, O_TMPFILE | O_RDWR | O_CLOEXEC, 0666);
    }
#endif
    (void)folder;
    errno = ENOTSUP;
    return -1;
}

bool ub_os_name(int descriptor, const char *path) {
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", descriptor);
    return linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

int ub_os_create(const char *path) {
    return open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0666);
}

void ub_os_copy_permissions(const char *from, int descriptor) {
    struct stat file;
    if (stat(from, &file) == 0) {
        (void)fchmod(descriptor, file.st_mode & 0777U);
    }
}

bool ub_os_reserve(int descriptor, size_t size) {
#ifdef FALLOC_FL_KEEP_SIZE
    const off_t place = lseek(descriptor, 0, SEEK_CUR);
    return fallocate(descriptor, FALLOC_FL_KEEP_SIZE, place, (off_t)size) == 0 ||
           (errno != ENOSPC && errno != EFBIG);
#else
    (void)descriptor;
    (void)size;
    return true;
#endif
}

bool ub_os_sync(int descriptor) {
#ifdef __APPLE__
    /* There fsync stops at the drive's cache, but is all that some network file systems have. */
    return fcntl(descriptor, F_FULLFSYNC) == 0 || fsync(descriptor) == 0;
#else
    return fdatasync(descriptor) == 0;
#endif
}

bool ub_os_link(const char *from, const char *to) {
    return link(from, to) == 0;
}

bool ub_os_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

bool ub_os_remove(const char *path) {
    return unlink(path) == 0;
}

unsigned long ub_os_process_number(void) {
    return (unsigned long)getpid();
}
