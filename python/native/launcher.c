/* The `unbraid` command of a wheel: it becomes the real program, with no Python in between.
 *
 * The program must lie inside the package, where its run path reaches the wheel's libraries. The
 * way there from the folder of commands is known only after the install, so this looks for it. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where packages go, seen from the commands: under a prefix, with --target, and with --home. */
static const char *const PACKAGES[] = {"../lib*/python3*/*-packages", "..", "../lib/python"};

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
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0) {
        perror("unbraid: /proc/self/exe");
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
