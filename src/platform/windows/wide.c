#include "platform/windows/wide.h"

#include <errno.h>
#include <wchar.h>

static int errno_for(DWORD code) {
    switch (code) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_BAD_PATHNAME:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_PRIVILEGE_NOT_HELD:
        return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
        return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
        return ENOMEM;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA:
        return EPIPE;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER:
        return ENAMETOOLONG;
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER:
        return EINVAL;
    case ERROR_WRITE_PROTECT:
        return EROFS;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_DIR_NOT_EMPTY:
        return ENOTEMPTY;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    default:
        return EIO;
    }
}

bool ub_os_succeeded(bool result) {
    if (!result) {
        errno = errno_for(GetLastError());
    }
    return result;
}

bool ub_os_narrow(const wchar_t *wide, char *text, size_t room) {
    return ub_os_succeeded(WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, (int)room, NULL, NULL));
}

/* The prefix \\?\ lifts the limit on length, and also turns off the handling of "/", "." and "..",
 * so that is done first. */
bool ub_os_widen(const char *path, ub_wide_path *wide) {
    static const wchar_t DRIVE[] = L"\\\\?\\", SHARE[] = L"\\\\?\\UNC";
    enum { ROOM = UB_PATH_BYTES - sizeof SHARE / sizeof *SHARE };
    wchar_t full[ROOM];
    if (!ub_os_succeeded(
            MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, wide->text, ROOM))) {
        return false;
    }
    const DWORD length = GetFullPathNameW(wide->text, ROOM, full, NULL);
    if (length == 0 || length >= ROOM) {
        errno = length == 0 ? ENOENT : ENAMETOOLONG;
        return false;
    }
    const bool drive = full[0] != L'\\';
    const bool share = !drive && full[2] != L'?' && full[2] != L'.'; /* else a device, or done */
    wcscpy(wide->text, drive ? DRIVE : share ? SHARE : L"");
    wcscat(wide->text, full + share);
    return true;
}
