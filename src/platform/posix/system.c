#include "platform/system.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

size_t ub_os_cores(void) {
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
        return (size_t)CPU_COUNT(&allowed);
    }
#endif
    const long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 1 ? (size_t)online : 1;
}

/* Returns the mask that was in force. */
static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    /* A fault is the thread's own. Blocked, it would end the process without any handler. */
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

#ifdef __GLIBC__
/* Confines a thread to the caller's core, or to the others that the caller may use. */
static void move_thread(pthread_t thread, bool here) {
    cpu_set_t allowed, wanted;
    const int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        return;
    }
    CPU_ZERO(&wanted);
    CPU_SET(core, &wanted);
    if (!here) {
        CPU_XOR(&wanted, &wanted, &allowed);
    }
    pthread_setaffinity_np(thread, sizeof wanted, &wanted);
}

bool ub_os_take_in(pthread_t thread) {
    clockid_t clock;
    struct timespec before, after;
    /* A running thread's clock moves between any two readings. */
    const bool waits = pthread_getcpuclockid(thread, &clock) == 0 &&
                       clock_gettime(clock, &before) == 0 && clock_gettime(clock, &after) == 0 &&
                       before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
    if (waits) {
        move_thread(thread, true);
    }
    return waits;
}

void ub_os_send_away(pthread_t thread) {
    move_thread(thread, false);
}
#else
bool ub_os_take_in(pthread_t thread) {
    (void)thread;
    return false;
}

void ub_os_send_away(pthread_t thread) {
    (void)thread;
}
#endif

bool ub_os_start_thread(pthread_t *thread, size_t stack_bytes, void *(*run)(void *),
                        void *context) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0) {
        return false;
    }
    pthread_attr_setstacksize(&attributes, stack_bytes);
    const sigset_t before = block_signals(); /* the thread inherits the mask */
    const bool started = pthread_create(thread, &attributes, run, context) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void ub_os_uninterrupted(void (*work)(void *context), void *context) {
    const sigset_t before = block_signals();
    work(context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static size_t limit_on(int resource) {
    struct rlimit limit;
    const bool set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return set ? (size_t)limit.rlim_cur : SIZE_MAX;
}

size_t ub_os_memory_limit(void) {
    const size_t space = limit_on(RLIMIT_AS), data = limit_on(RLIMIT_DATA);
    return space < data ? space : data;
}

bool ub_os_has_room(size_t bytes) {
    void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

void ub_os_prefer_huge_pages(void *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
    const size_t page = 2U << 20U, lead = -(uintptr_t)start % page;
    if (bytes >= lead + page) {
        (void)madvise((char *)start + lead, (bytes - lead) / page * page, MADV_HUGEPAGE);
    }
#else
    (void)start;
    (void)bytes;
#endif
}

bool ub_os_open_stream(ub_memory_stream *stream) {
    *stream = (ub_memory_stream){0};
    stream->file = open_memstream(&stream->bytes, &stream->size);
    return stream->file != NULL;
}

bool ub_os_close_stream(ub_memory_stream *stream) {
    const bool failed = ferror(stream->file);
    if (fclose(stream->file) != 0 || failed || stream->bytes == NULL) {
        free(stream->bytes);
        *stream = (ub_memory_stream){0};
    }
    return stream->bytes != NULL;
}

ub_function ub_os_function_near(ub_function neighbour, const char *name) {
    /* A library that Python loaded keeps its names out of the process's common scope. One that is
     * linked into the program has no handle. */
    Dl_info holder;
    void *library = dladdr((void *)neighbour, &holder) != 0
                        ? dlopen(holder.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                        : NULL;
    void *function = dlsym(library != NULL ? library : RTLD_DEFAULT, name);
    if (library != NULL) {
        dlclose(library);
    }
    return (ub_function)function;
}

/* Modules lie on the run path of the binary that holds this code. */
const void *ub_os_load_module(const char *name, const char *symbol, char *cause, size_t room) {
#ifdef __APPLE__
    const char *folder = "@rpath/";
#else
    const char *folder = "";
#endif
    char file[128];
    snprintf(file, sizeof file, "%s%s.so", folder, name);
    void *module = dlopen(file, RTLD_LAZY);
    const void *address = module != NULL ? dlsym(module, symbol) : NULL;
    if (address == NULL) {
        snprintf(cause, room, "%s", dlerror());
    }
    return address;
}
