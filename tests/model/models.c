#include "models.h"

#include <stdlib.h>
#include <string.h>

#include "check.h"

unbraid_status try_model(const char *text, unbraid_model **model, unbraid_error *error) {
    char *json = strdup(text);
    for (char *quote = strchr(json, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    const unbraid_status status = unbraid_model_from_json(json, strlen(json), model, error);
    free(json);
    return status;
}

unbraid_model *model_from(const char *text) {
    unbraid_model *model = NULL;
    unbraid_error error;
    if (try_model(text, &model, &error) != UNBRAID_OK) {
        fail_msg("%s", error.message);
    }
    return model;
}

unbraid_model *whole_model_from(const char *text) {
    unbraid_model *model = model_from(text);
    unbraid_error error;
    if (unbraid_model_complete(model, &error) != UNBRAID_OK) {
        fail_msg("%s", error.message);
    }
    return model;
}
