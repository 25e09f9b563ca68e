#include "platform/system.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>

#include "platform/windows/wide.h"

/* The masks are 0 for a process that spans several groups of 64 cores. */
size_t ub_os_cores(void) {
    DWORD_PTR allowed = 0, present = 0;
    GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present);
    return allowed != 0 ? (size_t)__builtin_popcountll(allowed)
                        : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

bool ub_os_take_in(pthread_t thread) {
    (void)thread;
    return false;
}

void ub_os_send_away(pthread_t thread) {
    (void)thread;
}

bool ub_os_start_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *),
                        void *context) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, stack_bytes);
    const bool started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

/* Ctrl-C runs handlers on a new thread, the newest first. This one holds the others up. */
static SRWLOCK working = SRWLOCK_INIT;

static BOOL WINAPI wait_for_work(DWORD event) {
    (void)event;
    AcquireSRWLockExclusive(&working);
    ReleaseSRWLockExclusive(&working);
    return FALSE;
}

void ub_os_uninterrupted(void (*work)(void *context), void *context) {
    SetConsoleCtrlHandler(wait_for_work, TRUE);
    AcquireSRWLockShared(&working);
    work(context);
    ReleaseSRWLockShared(&working);
    SetConsoleCtrlHandler(wait_for_work, FALSE);
}

size_t ub_os_memory_limit(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL);
    return job.BasicLimitInformation.LimitFlags & JOB_OBJECT_LIMIT_PROCESS_MEMORY
               ? job.ProcessMemoryLimit
               : SIZE_MAX;
}

bool ub_os_has_room(size_t bytes) {
    void *probe = VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    return probe != NULL && VirtualFree(probe, 0, MEM_RELEASE);
}

/* Large pages need a privilege that users lack. */
void ub_os_prefer_huge_pages(void *start, size_t bytes) {
    (void)start;
    (void)bytes;
}

/* The C library has no streams on memory. A short-lived temporary file stays in the cache. */
bool ub_os_open_stream(ub_memory_stream *stream) {
    *stream = (ub_memory_stream){0};
    wchar_t folder[MAX_PATH + 1], name[MAX_PATH];
    if (GetTempPathW(MAX_PATH + 1, folder) != 0 && GetTempFileNameW(folder, L"ub", 0, name) != 0) {
        stream->file = _wfopen(name, L"w+bTDN");
    }
    return stream->file != NULL;
}

bool ub_os_close_stream(ub_memory_stream *stream) {
    const bool written = fflush(stream->file) == 0 && !ferror(stream->file);
    const size_t size = (size_t)_ftelli64(stream->file);
    rewind(stream->file);
    char *bytes = written ? malloc(size + 1) : NULL;
    const bool whole = bytes != NULL && fread(bytes, 1, size, stream->file) == size;
    fclose(stream->file);
    if (!whole) {
        free(bytes);
        *stream = (ub_memory_stream){0};
        return false;
    }
    bytes[size] = '\0';
    *stream = (ub_memory_stream){.bytes = bytes, .size = size};
    return true;
}

static HMODULE holder_of(ub_function function) {
    HMODULE module = NULL;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                           GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
                       (const wchar_t *)function, &module);
    return module;
}

/* Looks in the module, and then in those that its table of imports lists. */
static FARPROC find_function(HMODULE module, const char *name, int depth) {
    FARPROC function = module != NULL ? GetProcAddress(module, name) : NULL;
    if (module == NULL || depth == 0) {
        return function;
    }
    const char *base = (const char *)module;
    const IMAGE_NT_HEADERS *headers = (const void *)(base + ((IMAGE_DOS_HEADER *)base)->e_lfanew);
    const DWORD table =
        headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
    for (const IMAGE_IMPORT_DESCRIPTOR *entry = (const void *)(base + table);
         table != 0 && entry->Name != 0 && function == NULL; entry++) {
        function = find_function(GetModuleHandleA(base + entry->Name), name, depth - 1);
    }
    return function;
}

/* An imported function's address is that of a stub in the importer, so this goes two deep. */
ub_function ub_os_function_near(ub_function neighbour, const char *name) {
    return (ub_function)find_function(holder_of(neighbour), name, 2);
}

/* Modules, and the libraries that they need, lie beside the binary that holds this code. */
const void *ub_os_load_module(const char *name, const char *symbol, char *cause, size_t room) {
    wchar_t wide[UB_PATH_BYTES] = L"";
    char self[UB_PATH_BYTES] = "", path[UB_PATH_BYTES + 128];
    GetModuleFileNameW(holder_of((ub_function)ub_os_load_module), wide, UB_PATH_BYTES);
    ub_os_narrow(wide, self, sizeof self);
    snprintf(path, sizeof path, "%.*s%s.dll", (int)(ub_file_name(self) - self), self, name);
    MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, UB_PATH_BYTES);
    HMODULE module = LoadLibraryExW(wide, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    const void *address = module != NULL ? (const void *)GetProcAddress(module, symbol) : NULL;
    if (address == NULL) {
        snprintf(cause, room, "%s.dll or a library that it needs gave Windows error %lu", name,
                 GetLastError());
    }
    return address;
}
