/* The `unbraid` command of a wheel: it becomes the real program, with no Python in between.
 *
 * The program must lie inside the package, where its run path reaches the wheel's libraries. The
 * way there from the folder of commands is known only after the install, so this looks for it. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#else
#include <sys/auxv.h>
#endif

/* Where packages go, seen from the commands: under a prefix, with --target, with --home, and with
 * --user on macOS. */
static const char *const PACKAGES[] = {"../lib*/python3*/*-packages", "..", "../lib/python",
                                       "../lib/python/site-packages"};

static bool find_self(char self[PATH_MAX]) {
#ifdef __APPLE__
    char link[PATH_MAX];
    return _NSGetExecutablePath(link, &(uint32_t){sizeof link}) == 0 &&
           realpath(link, self) != NULL;
#else
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the path that exec was given; it needs no /proc */
    return realpath((const char *)getauxval(AT_EXECFN), self) != NULL;
#endif
}

/* Writes the folder of `path` as a pattern that matches only itself. */
static void escape_folder(const char *path, char *pattern) {
    for (const char *end = strrchr(path, '/'); path < end; path++) {
        if (strchr("*?[\\", *path) != NULL) {
            *pattern++ = '\\';
        }
        *pattern++ = *path;
    }
    *pattern = '\0';
}

int main(int count, char **words) {
    (void)count;
    char self[PATH_MAX];
    if (!find_self(self)) {
        perror("unbraid: cannot tell where this command lies");
        return 1;
    }
    char folder[2 * PATH_MAX];
    escape_folder(self, folder);
    for (size_t i = 0; i < sizeof PACKAGES / sizeof *PACKAGES; i++) {
        char pattern[3 * PATH_MAX];
        snprintf(pattern, sizeof pattern, "%s/%s/%s", folder, PACKAGES[i], PROGRAM);
        glob_t found;
        if (glob(pattern, 0, NULL, &found) == 0) {
            execv(found.gl_pathv[0], words);
            fprintf(stderr, "unbraid: cannot run %s: %s\n", found.gl_pathv[0], strerror(errno));
            return 1;
        }
        globfree(&found);
    }
    fprintf(stderr, "unbraid: %s is not among the packages beside %s; install unbraid again\n",
            PROGRAM, self);
    return 1;
}
