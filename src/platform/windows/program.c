#include "platform/program.h"

#include <fcntl.h>
#include <io.h>
#include <signal.h>
#include <stdlib.h>
#include <wchar.h>

#include "platform/windows/wide.h"

/* The C library's own parser of the command line. No header declares it. */
int __wgetmainargs(int *count, wchar_t ***words, wchar_t ***environment, int expand_wildcards,
                   int *new_mode);

/* The console outlives the process, so its code page is put back. */
static UINT code_page_before;

static void restore_console(void) {
    SetConsoleOutputCP(code_page_before);
}

static HANDLE handle_of(int descriptor) {
    return (HANDLE)_get_osfhandle(descriptor);
}

/* main got them in the local code page, with a question mark for each letter outside it. */
static void take_wide_arguments(int *count, char ***words) {
    wchar_t **wide = NULL, **environment = NULL;
    const bool parsed = __wgetmainargs(count, &wide, &environment, true, &(int){0}) == 0;
    *words = parsed ? calloc((size_t)*count + 1, sizeof **words) : NULL;
    bool whole = *words != NULL;
    for (int i = 0; whole && i < *count; i++) {
        const size_t room = 3 * wcslen(wide[i]) + 1;
        (*words)[i] = malloc(room);
        whole = (*words)[i] != NULL && ub_os_narrow(wide[i], (*words)[i], room);
    }
    if (!whole) {
        fputs("unbraid: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
}

void ub_os_begin_program(int *count, char ***words) {
    take_wide_arguments(count, words);
    for (int descriptor = UB_STDIN; descriptor <= UB_STDERR; descriptor++) {
        _setmode(descriptor, _O_BINARY);
        DWORD mode = 0;
        if (descriptor != UB_STDIN && GetConsoleMode(handle_of(descriptor), &mode)) {
            SetConsoleMode(handle_of(descriptor), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
        }
    }
    if (ub_os_is_terminal(UB_STDOUT) || ub_os_is_terminal(UB_STDERR)) {
        code_page_before = GetConsoleOutputCP();
        SetConsoleOutputCP(CP_UTF8);
        atexit(restore_console);
    }
}

static void (*on_interrupt)(int number);

/* When the window closes, the process ends as soon as its handlers return, whatever they say. */
static BOOL WINAPI on_console_event(DWORD event) {
    const bool asked = event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT;
    if (asked) {
        on_interrupt(SIGINT);
    }
    return asked;
}

void ub_os_catch_interrupts(void (*handler)(int number)) {
    if (on_interrupt == NULL) {
        on_interrupt = handler;
        SetConsoleCtrlHandler(on_console_event, TRUE);
    }
}

void ub_os_end_by(int number) {
    (void)number;
    if (code_page_before != 0) {
        restore_console();
    }
    TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT);
}

/* Windows lets no one shorten a file that is mapped. */
void ub_os_catch_lost_pages(const char *message, int status) {
    (void)message;
    (void)status;
}

/* _isatty also holds for NUL. */
bool ub_os_is_terminal(int descriptor) {
    return GetConsoleMode(handle_of(descriptor), &(DWORD){0});
}

int ub_os_terminal_columns(int descriptor) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    return GetConsoleScreenBufferInfo(handle_of(descriptor), &screen) ? screen.dwSize.X : 0;
}
