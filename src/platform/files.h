/* Files and folders. Paths are UTF-8 on every system, and files are binary. A call that fails gives
 * false, -1 or NULL, and sets errno. */
#ifndef UB_OS_FILES_H
#define UB_OS_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { UB_STDIN, UB_STDOUT, UB_STDERR };
enum { UB_PATH_BYTES = 4096 };

/* ---- Paths ---- */

bool ub_is_separator(char letter);

/* What follows the path's folders: "" if it ends in a separator. */
const char *ub_file_name(const char *path);

/* Whether two full paths spell one name, on a system that may ignore letter case. */
bool ub_os_same_path(const char *a, const char *b);

/* The full path of what exists, with links followed. */
bool ub_os_real_path(const char *path, char full[UB_PATH_BYTES]);

typedef struct {
    bool regular, folder;
    uint64_t size;
    double modified;         /* seconds since 1970 */
    uint64_t device, number; /* equal for all the names of one file */
} ub_file_facts;

/* These two follow links, and leave `facts` zeroed if they fail. */
bool ub_os_stat(const char *path, ub_file_facts *facts);
bool ub_os_stat_open(int descriptor, ub_file_facts *facts);

static inline bool ub_os_exists(const char *path) {
    ub_file_facts facts;
    return ub_os_stat(path, &facts);
}

static inline bool ub_os_is_folder(const char *path) {
    ub_file_facts facts;
    return ub_os_stat(path, &facts) && facts.folder;
}

bool ub_os_is_writable(const char *path);

bool ub_os_make_folder(const char *path);
bool ub_os_remove_folder(const char *path); /* if it is empty */

/* Visits the name of all that the folder holds, less "." and "..". */
bool ub_os_list_folder(const char *path, void (*visit)(const char *name, void *context),
                       void *context);

/* ---- Open files, which child processes do not inherit ---- */

int ub_os_open_to_read(const char *path);
int ub_os_open_to_write(const char *path); /* a pipe or a device */
int ub_os_duplicate(int descriptor);
bool ub_os_close(int descriptor);

/* A file to read through stdio. */
FILE *ub_os_fopen(const char *path);

/* These two move up to `size` bytes and return how many. A signal does not make them fail. */
int64_t ub_os_read(int descriptor, void *bytes, size_t size);
int64_t ub_os_write(int descriptor, const void *bytes, size_t size);

/* The same from a place in a regular file, on several threads at once. Seek before a plain read. */
int64_t ub_os_read_at(int descriptor, void *bytes, size_t size, uint64_t offset);

/* As lseek. It fails on a pipe. */
int64_t ub_os_seek(int descriptor, int64_t offset, int whence);

/* The first `size` bytes, read-only. They outlive the descriptor. */
void *ub_os_map(int descriptor, size_t size);
void ub_os_unmap(void *start, size_t size);

/* ---- The steps that replace a file whole or not at all ---- */

/* A file that vanishes however the process ends, until ub_os_name gives it a path in that folder.
 * Not every system, or file system, has such files. */
int ub_os_create_unnamed(const char *folder);
bool ub_os_name(int descriptor, const char *path);

/* Fails with EEXIST rather than open what is there. */
int ub_os_create(const char *path);

/* As far as the file system has any. */
void ub_os_copy_permissions(const char *from, int descriptor);

/* Claims disk space for so many more bytes, where that makes writing faster. False only if the disk
 * is known to be too full. */
bool ub_os_reserve(int descriptor, size_t size);

/* Returns once the data are on the disk. */
bool ub_os_sync(int descriptor);

/* Gives a file a second name. */
bool ub_os_link(const char *from, const char *to);

/* Replaces `to` in one step, which Windows refuses while it is open. */
bool ub_os_rename(const char *from, const char *to);

bool ub_os_remove(const char *path);

unsigned long ub_os_process_number(void);

#endif
