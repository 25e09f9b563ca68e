#include "modules/load.h"

#include <dlfcn.h>
#include <stdio.h>

const void *ub_load_module(const char *package, const char *path, unbraid_error *error) {
    char name[64];
    snprintf(name, sizeof name, "unbraid_%s.so", package);
    void *module = dlopen(name, RTLD_LAZY);
    const void *calls = module != NULL ? dlsym(module, "ub_module") : NULL;
    if (calls == NULL) {
        ub_describe(error, UNBRAID_BAD_DATA, "%s needs %s, which did not load: %s", path, package,
                    dlerror());
    }
    return calls;
}
