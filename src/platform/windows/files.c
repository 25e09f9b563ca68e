/* Descriptors are the C library's, around handles that are opened here. */
#include "platform/files.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <string.h>
#include <wchar.h>

#include "platform/windows/wide.h"

/* Counts of bytes are 32 bits, and writes to a network drive fail above some tens of megabytes. */
enum { MOST_BYTES = 16 << 20 };

static const DWORD DRAFT_ACCESS = GENERIC_READ | GENERIC_WRITE | DELETE;

bool ub_is_separator(char letter) {
    return letter == '/' || letter == '\\';
}

const char *ub_file_name(const char *path) {
    const char *name = path[0] != '\0' && path[1] == ':' ? path + 2 : path;
    for (const char *next = name; *next != '\0'; next++) {
        name = ub_is_separator(*next) ? next + 1 : name;
    }
    return name;
}

bool ub_os_same_path(const char *a, const char *b) {
    ub_wide_path first, second;
    return ub_os_widen(a, &first) && ub_os_widen(b, &second) &&
           CompareStringOrdinal(first.text, -1, second.text, -1, TRUE) == CSTR_EQUAL;
}

static HANDLE handle_of(int descriptor) {
    return (HANDLE)_get_osfhandle(descriptor);
}

/* Shares all rights, as POSIX does: a table can be read while a spreadsheet has it open. */
static int open_file(const char *path, DWORD access, DWORD creation) {
    ub_wide_path wide;
    if (!ub_os_widen(path, &wide)) {
        return -1;
    }
    HANDLE file =
        CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    creation, access == 0 ? FILE_FLAG_BACKUP_SEMANTICS : 0, NULL);
    if (!ub_os_succeeded(file != INVALID_HANDLE_VALUE)) {
        return -1;
    }
    const int descriptor = _open_osfhandle((intptr_t)file, _O_BINARY | _O_NOINHERIT);
    if (descriptor < 0) {
        CloseHandle(file);
    }
    return descriptor;
}

/* Keeps errno, which belongs to `result`. */
static bool close_after(int descriptor, bool result) {
    const int cause = errno;
    if (descriptor >= 0) {
        _close(descriptor);
    }
    errno = cause;
    return result;
}

bool ub_os_real_path(const char *path, char full[UB_PATH_BYTES]) {
    const int descriptor = open_file(path, 0, OPEN_EXISTING);
    wchar_t wide[UB_PATH_BYTES];
    const DWORD length =
        descriptor >= 0 ? GetFinalPathNameByHandleW(handle_of(descriptor), wide, UB_PATH_BYTES, 0)
                        : 0;
    if (!close_after(descriptor, length > 0 && length < UB_PATH_BYTES)) {
        return false;
    }
    /* From \\?\C:\folder and \\?\UNC\server\folder to the forms that users know. */
    const bool share = wcsncmp(wide + 4, L"UNC\\", 4) == 0;
    wide[6] = share ? L'\\' : wide[6];
    return ub_os_narrow(wide + (share ? 6 : 4), full, UB_PATH_BYTES);
}

bool ub_os_stat(const char *path, ub_file_facts *facts) {
    *facts = (ub_file_facts){0};
    const int descriptor =
        strcmp(path, "/dev/stdin") == 0 ? _dup(UB_STDIN) : open_file(path, 0, OPEN_EXISTING);
    return close_after(descriptor, descriptor >= 0 && ub_os_stat_open(descriptor, facts));
}

static uint64_t join(DWORD high, DWORD low) {
    return (uint64_t)high << 32U | low;
}

bool ub_os_stat_open(int descriptor, ub_file_facts *facts) {
    *facts = (ub_file_facts){0};
    const DWORD type = GetFileType(handle_of(descriptor));
    BY_HANDLE_FILE_INFORMATION file;
    if (type == FILE_TYPE_CHAR || type == FILE_TYPE_PIPE) {
        return true;
    }
    if (!ub_os_succeeded(GetFileInformationByHandle(handle_of(descriptor), &file))) {
        return false;
    }
    const double ticks_per_second = 1e7, seconds_from_1601_to_1970 = 11644473600;
    const uint64_t ticks =
        join(file.ftLastWriteTime.dwHighDateTime, file.ftLastWriteTime.dwLowDateTime);
    const bool folder = file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY;
    *facts = (ub_file_facts){
        .regular = !folder,
        .folder = folder,
        .size = join(file.nFileSizeHigh, file.nFileSizeLow),
        .modified = (double)ticks / ticks_per_second - seconds_from_1601_to_1970,
        .device = file.dwVolumeSerialNumber,
        .number = join(file.nFileIndexHigh, file.nFileIndexLow),
    };
    return true;
}

/* Only an attempt tells: access lists, and other programs that hold the file, both have a say. */
bool ub_os_is_writable(const char *path) {
    const int descriptor = ub_os_is_folder(path) ? ub_os_create_unnamed(path)
                                                 : open_file(path, GENERIC_WRITE, OPEN_EXISTING);
    return close_after(descriptor, descriptor >= 0);
}

bool ub_os_make_folder(const char *path) {
    ub_wide_path wide;
    return ub_os_widen(path, &wide) && ub_os_succeeded(CreateDirectoryW(wide.text, NULL));
}

bool ub_os_remove_folder(const char *path) {
    ub_wide_path wide;
    return ub_os_widen(path, &wide) && ub_os_succeeded(RemoveDirectoryW(wide.text));
}

bool ub_os_list_folder(const char *path, void (*visit)(const char *name, void *context),
                       void *context) {
    char name[UB_PATH_BYTES];
    snprintf(name, sizeof name, "%s/*", path);
    ub_wide_path pattern;
    WIN32_FIND_DATAW entry;
    if (!ub_os_widen(name, &pattern)) {
        return false;
    }
    HANDLE search = FindFirstFileW(pattern.text, &entry);
    if (!ub_os_succeeded(search != INVALID_HANDLE_VALUE)) {
        return false;
    }
    do {
        if (ub_os_narrow(entry.cFileName, name, sizeof name) && strcmp(name, ".") != 0 &&
            strcmp(name, "..") != 0) {
            visit(name, context);
        }
    } while (FindNextFileW(search, &entry));
    return FindClose(search);
}

int ub_os_open_to_read(const char *path) {
    const int descriptor = open_file(path, GENERIC_READ, OPEN_EXISTING);
    if (descriptor < 0 && errno == EACCES) {
        errno = ub_os_is_folder(path) ? EISDIR : EACCES;
    }
    return descriptor;
}

int ub_os_open_to_write(const char *path) {
    return open_file(path, GENERIC_WRITE, OPEN_EXISTING);
}

int ub_os_duplicate(int descriptor) {
    const int copy = _dup(descriptor);
    if (copy >= 0) {
        SetHandleInformation(handle_of(copy), HANDLE_FLAG_INHERIT, 0);
    }
    return copy;
}

bool ub_os_close(int descriptor) {
    return _close(descriptor) == 0;
}

FILE *ub_os_fopen(const char *path) {
    const int descriptor = ub_os_open_to_read(path);
    FILE *file = descriptor >= 0 ? _fdopen(descriptor, "rb") : NULL;
    close_after(file == NULL ? descriptor : -1, false);
    return file;
}

int64_t ub_os_read(int descriptor, void *bytes, size_t size) {
    DWORD moved = 0;
    const bool done = ReadFile(handle_of(descriptor), bytes, min(size, MOST_BYTES), &moved, NULL) ||
                      GetLastError() == ERROR_BROKEN_PIPE; /* the end of a pipe */
    return ub_os_succeeded(done) ? (int64_t)moved : -1;
}

int64_t ub_os_read_at(int descriptor, void *bytes, size_t size, uint64_t offset) {
    DWORD moved = 0;
    OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32U)};
    const bool done =
        ReadFile(handle_of(descriptor), bytes, min(size, MOST_BYTES), &moved, &place) ||
        GetLastError() == ERROR_HANDLE_EOF;
    return ub_os_succeeded(done) ? (int64_t)moved : -1;
}

int64_t ub_os_write(int descriptor, const void *bytes, size_t size) {
    DWORD moved = 0;
    const bool done = WriteFile(handle_of(descriptor), bytes, min(size, MOST_BYTES), &moved, NULL);
    return ub_os_succeeded(done) ? (int64_t)moved : -1;
}

/* Windows would let a seek on a pipe succeed, to no effect. */
int64_t ub_os_seek(int descriptor, int64_t offset, int whence) {
    if (GetFileType(handle_of(descriptor)) == FILE_TYPE_PIPE) {
        errno = ESPIPE;
        return -1;
    }
    return _lseeki64(descriptor, offset, whence);
}

void *ub_os_map(int descriptor, size_t size) {
    HANDLE mapping = CreateFileMappingW(handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    void *start = mapping != NULL ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, size) : NULL;
    ub_os_succeeded(start != NULL);
    if (mapping != NULL) {
        CloseHandle(mapping);
    }
    return start;
}

void ub_os_unmap(void *start, size_t size) {
    (void)size;
    UnmapViewOfFile(start);
}

static bool delete_on_close(int descriptor, bool wanted) {
    FILE_DISPOSITION_INFO disposition = {wanted};
    return ub_os_succeeded(SetFileInformationByHandle(handle_of(descriptor), FileDispositionInfo,
                                                      &disposition, sizeof disposition));
}

/* It has a passing name, and a mark for deletion that can be taken back. */
int ub_os_create_unnamed(const char *folder) {
    static atomic_uint made;
    int descriptor = -1;
    do {
        char path[UB_PATH_BYTES];
        snprintf(path, sizeof path, "%s/.unbraid-%lu-%u", folder, GetCurrentProcessId(), made++);
        descriptor = ub_os_create(path);
    } while (descriptor < 0 && errno == EEXIST);
    if (descriptor >= 0) {
        delete_on_close(descriptor, true);
    }
    return descriptor;
}

bool ub_os_name(int descriptor, const char *path) {
    ub_wide_path wide;
    union {
        FILE_RENAME_INFO info;
        char room[sizeof(FILE_RENAME_INFO) + sizeof wide];
    } request = {.room = {0}};
    if (!ub_os_widen(path, &wide) || !delete_on_close(descriptor, false)) {
        return false;
    }
    request.info.FileNameLength = (DWORD)(wcslen(wide.text) * sizeof(wchar_t));
    memcpy(request.room + offsetof(FILE_RENAME_INFO, FileName), wide.text,
           request.info.FileNameLength);
    const bool named = ub_os_succeeded(SetFileInformationByHandle(
        handle_of(descriptor), FileRenameInfo, &request, sizeof request));
    if (!named) {
        delete_on_close(descriptor, true);
    }
    return named;
}

/* On a shared drive, users often may write files but not their access lists. */
int ub_os_create(const char *path) {
    const int descriptor = open_file(path, DRAFT_ACCESS | WRITE_DAC, CREATE_NEW);
    return descriptor < 0 && errno == EACCES ? open_file(path, DRAFT_ACCESS, CREATE_NEW)
                                             : descriptor;
}

void ub_os_copy_permissions(const char *from, int descriptor) {
    ub_wide_path wide;
    DWORD list[4096], needed = 0;
    if (ub_os_widen(from, &wide) &&
        GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, list, sizeof list, &needed)) {
        SetKernelObjectSecurity(handle_of(descriptor), DACL_SECURITY_INFORMATION, list);
    }
}

bool ub_os_reserve(int descriptor, size_t size) {
    (void)descriptor;
    (void)size;
    return true;
}

bool ub_os_sync(int descriptor) {
    return ub_os_succeeded(FlushFileBuffers(handle_of(descriptor)));
}

bool ub_os_link(const char *from, const char *to) {
    ub_wide_path source, target;
    return ub_os_widen(from, &source) && ub_os_widen(to, &target) &&
           ub_os_succeeded(CreateHardLinkW(target.text, source.text, NULL));
}

bool ub_os_rename(const char *from, const char *to) {
    ub_wide_path source, target;
    return ub_os_widen(from, &source) && ub_os_widen(to, &target) &&
           ub_os_succeeded(MoveFileExW(source.text, target.text, MOVEFILE_REPLACE_EXISTING));
}

bool ub_os_remove(const char *path) {
    ub_wide_path wide;
    return ub_os_widen(path, &wide) && ub_os_succeeded(DeleteFileW(wide.text));
}

unsigned long ub_os_process_number(void) {
    return GetCurrentProcessId();
}
