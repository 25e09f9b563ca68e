#include "session.h"

#include <math.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/linalg.h"
#include "process.h"

struct holding {
    struct holding *older;
    void *thing;
    void (*release)(void *);
};

/* jansson's calls take a NULL and go on, so a result is built unchecked and this is read once. */
static atomic_bool json_starved;

static void *json_allocate(size_t bytes) {
    void *memory = malloc(bytes);
    if (memory == NULL) {
        json_starved = true;
    }
    return memory;
}

unbraid_status session_begin(session *self) {
    json_set_alloc_funcs(json_allocate, free);
    const arguments *asked = &self->arguments;
    size_t threads = asked->settings.threads == UNBRAID_AUTO ? ub_default_threads()
                                                             : (size_t)asked->settings.threads;
    if (!(asked->command->flag & (CONVERT | GENERATE))) {
        UB_TRY(ub_blas_reserve(&threads, self->error));
    }
    self->bar = progress_begin(!asked->quiet);
    self->settings = asked->settings;
    self->settings.threads = (int)threads;
    self->settings.highpass = 0;
    self->settings.progress = progress_show;
    self->settings.progress_context = &self->bar;
    self->pool = ub_pool_create(threads);
    self->result = json_pack("{s[]s[]s[]}", "written", "notes", "warnings");
    return self->pool != NULL && self->result != NULL ? UNBRAID_OK : UB_NO_MEMORY(self->error);
}

void session_end(session *self) {
    ub_batch_end(&self->batch);
    for (const struct holding *next = self->holdings; next != NULL; next = next->older) {
        next->release(next->thing);
    }
    json_decref(self->result);
    if (self->pool != NULL) {
        ub_pool_destroy(self->pool);
    }
    ub_release(&self->arena);
}

unbraid_status hold(session *self, void *thing, void (*release)(void *)) {
    struct holding *holding = UB_NEW(&self->arena, 1, struct holding);
    if (holding == NULL) {
        release(thing);
        return UB_NO_MEMORY(self->error);
    }
    *holding = (struct holding){self->holdings, thing, release};
    self->holdings = holding;
    return UNBRAID_OK;
}

static void release_model(void *model) {
    unbraid_model_free(model);
}

unbraid_status hold_model(session *self, unbraid_model *model) {
    return hold(self, model, release_model);
}

const char *text(session *self, const char *format, ...) {
    va_list values;
    va_start(values, format);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);
    char *printed = UB_NEW(&self->arena, bytes, char);
    if (printed == NULL) {
        return "";
    }
    va_start(values, format);
    vsnprintf(printed, bytes, format, values);
    va_end(values);
    return printed;
}

unbraid_status check_memory(session *self) {
    return self->arena.failed || json_starved ? UB_NO_MEMORY(self->error) : UNBRAID_OK;
}

unbraid_status about_file(session *self, const char *path, unbraid_status status) {
    if (status != UNBRAID_OK) {
        const unbraid_error cause = *self->error;
        ub_describe(self->error, status, "%s: %s", path, cause.message);
    }
    return status;
}

void remark(session *self, const char *list, const char *sentence) {
    json_array_append_new(json_object_get(self->result, list), json_text(self, sentence));
}

json_t *json_measure(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_text(session *self, const char *value) {
    json_t *json = json_string(value);
    char *ascii = json == NULL ? UB_COPY(&self->arena, value, strlen(value) + 1, char) : NULL;
    for (size_t i = 0; ascii != NULL && ascii[i] != '\0'; i++) {
        ascii[i] = (char)((unsigned char)ascii[i] < 0x80 ? ascii[i] : '?');
    }
    return json != NULL ? json : json_string(ascii);
}
