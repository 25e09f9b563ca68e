/* The `unbraid` command of a wheel. The real program lies inside the package, beside its libraries.
 * Windows has no exec, so this runs it as a child, and passes on its exit status. */
#define WIN32_LEAN_AND_MEAN
#include <stdio.h>
#include <wchar.h>
#include <windows.h>

/* Where packages go, seen from the commands: under a prefix, with --user, and with --target. */
static const wchar_t *const PACKAGES[] = {L"..\\Lib\\site-packages", L"..\\site-packages", L".."};

enum { ROOM = 4096 };

/* Ctrl-C reaches the child too, and is for it to handle. */
static BOOL WINAPI ignore(DWORD event) {
    (void)event;
    return TRUE;
}

/* Children join this job, and so end when the launcher is killed. */
static void bind_children(void) {
    HANDLE job = CreateJobObjectW(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(job, GetCurrentProcess());
}

static int run(const wchar_t *program) {
    STARTUPINFOW start = {.cb = sizeof start,
                          .dwFlags = STARTF_USESTDHANDLES,
                          .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                          .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                          .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION child;
    bind_children();
    SetConsoleCtrlHandler(ignore, TRUE);
    if (!CreateProcessW(program, GetCommandLineW(), NULL, NULL, TRUE, 0, NULL, NULL, &start,
                        &child)) {
        fprintf(stderr, "unbraid: cannot run %s: Windows error %lu\n", PROGRAM, GetLastError());
        return 1;
    }
    DWORD status = 1;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &status);
    return (int)status;
}

int main(void) {
    wchar_t path[ROOM + MAX_PATH] = L"";
    GetModuleFileNameW(NULL, path, ROOM);
    wchar_t *name = wcsrchr(path, L'\\');
    for (size_t i = 0; name != NULL && i < sizeof PACKAGES / sizeof *PACKAGES; i++) {
        swprintf(name, MAX_PATH, L"\\%ls\\%ls", PACKAGES[i], L"" PROGRAM);
        if (GetFileAttributesW(path) != INVALID_FILE_ATTRIBUTES) {
            return run(path);
        }
    }
    fprintf(stderr, "unbraid: %s is not among the packages beside this command; install again\n",
            PROGRAM);
    return 1;
}
