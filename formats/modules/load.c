#include "modules/load.h"

const void *ub_load_module(const char *package, const char *path, unbraid_error *error) {
    char name[64], cause[sizeof error->message];
    snprintf(name, sizeof name, "unbraid_%s", package);
    const void *calls = ub_os_load_module(name, "ub_module", cause, sizeof cause);
    if (calls == NULL) {
        ub_describe(error, UNBRAID_BAD_DATA, "%s needs %s, which did not load: %s", path, package,
                    cause);
    }
    return calls;
}
