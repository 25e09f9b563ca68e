#include "files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "arrays/npy.h"
#include "artefacts.h"
#include "describe.h"
#include "files/map.h"
#include "platform/program.h"

bool has_extension(const char *path, const char *extension) {
    return strcasecmp(ub_extension(path), extension) == 0;
}

static unbraid_status system_failure(session *self, const char *action, const char *path) {
    return UB_FAIL(self->error, errno == ENOMEM ? UNBRAID_NO_MEMORY : UNBRAID_BAD_DATA,
                   "cannot %s %s: %s", action, path, strerror(errno));
}

static unbraid_status parse_model(session *self, const char *path, FILE *file,
                                  unbraid_model **model) {
    /* JSON has no zero byte, so this reads a model whole, and little of a recording. */
    char *content = NULL;
    size_t capacity = 0;
    const ssize_t length = getdelim(&content, &capacity, '\0', file);
    unbraid_status status = UNBRAID_OK;
    if (length < 0 && !feof(file)) {
        status = system_failure(self, "read", path);
    } else if (length <= 0 || memchr(content, '{', ub_min((size_t)length, 1024)) == NULL) {
        status = UB_FAIL(self->error, UNBRAID_BAD_MODEL, "%s is %s", path,
                         length <= 0 ? "empty" : "not a model, which is a JSON file from fit");
    } else {
        status = about_file(self, path,
                            unbraid_model_from_json(content, (size_t)length, model, self->error));
    }
    free(content);
    return status;
}

unbraid_status read_model(session *self, const char *path, unbraid_model **model) {
    FILE *file = strcmp(path, "-") == 0 ? stdin : ub_os_fopen(path);
    if (file == NULL) {
        return system_failure(self, "read", path);
    }
    const unbraid_status status = parse_model(self, path, file, model);
    if (file != stdin) {
        fclose(file);
    }
    return status == UNBRAID_OK ? hold_model(self, *model) : status;
}

unbraid_status read_whole_model(session *self, const char *path, unbraid_model **model) {
    UB_TRY(read_model(self, path, model));
    const unbraid_status status = unbraid_model_complete(*model, self->error);
    if (status == UNBRAID_BAD_MODEL && strstr(self->error->message, "lacks") != NULL) {
        const unbraid_error cause = *self->error;
        return UB_FAIL(self->error, status, "%s: %s. A fit with this as --init learns the rest",
                       path, cause.message);
    }
    UB_TRY(about_file(self, path, status));
    if ((*model)->fit.outcome == UNBRAID_INTERRUPTED) {
        remark(self, "warnings", text(self, "%s is from a fit that was interrupted.", path));
    }
    return ub_batch_spare(&self->batch, path, self->error);
}

static void add_remarks(session *self, const char *list, const ub_notes *notes) {
    for (size_t i = 0; i < notes->count; i++) {
        remark(self, list, notes->lines[i]);
    }
}

static void release_recording(void *recording) {
    ub_recording_free(recording);
}

unbraid_status read_recording(session *self, const char *const *paths, size_t count,
                              const ub_read_options *options, ub_recording **recording) {
    ub_os_catch_lost_pages(
        text(self, "%sunbraid: %s%s shrank or became unreadable while it was being read\n",
             self->bar.enabled ? "\n" : "", paths[0], count > 1 ? " or another input" : ""),
        1);
    UB_TRY(ub_read_recording(paths, count, options, self->pool, recording, self->error));
    UB_TRY(hold(self, *recording, release_recording));
    add_remarks(self, "warnings", &(*recording)->warnings);
    return ub_batch_spare_recording(&self->batch, *recording, self->error);
}

unbraid_status read_input(session *self, size_t first, unbraid_model *model,
                          ub_recording **recording) {
    const char *const *paths = self->arguments.operands + first;
    const size_t count = self->arguments.operand_count - first;
    ub_read_options options = self->arguments.reading;
    options.model = model;
    UB_TRY(read_recording(self, paths, count, &options, recording));
    describe_input(self, paths, count, *recording);
    add_remarks(self, "notes", &(*recording)->notes);
    return model != NULL ? about_file(self, paths[0], adopt_sensors(self, *recording, model))
                         : UNBRAID_OK;
}

unbraid_status about_input(session *self, unbraid_status status) {
    const json_t *name = json_object_get(json_object_get(self->result, "input"), "name");
    const bool of_data = status == UNBRAID_BAD_DATA || status == UNBRAID_NUMERICAL;
    return of_data && name != NULL ? about_file(self, json_string_value(name), status) : status;
}

const char *named_after(session *self, const char *input, const char *ending) {
    const char *name = ub_file_name(input);
    const char *dot = strrchr(name, '.');
    const size_t stem = dot != NULL && dot > name ? (size_t)(dot - name) : strlen(name);
    return strcmp(name, "-") == 0 ? ending : text(self, "%.*s-%s", (int)stem, name, ending);
}

const char *folder_name(session *self, const char *path) {
    size_t length = strlen(path);
    while (length > 1 && ub_is_separator(path[length - 1]) && path[length - 2] != ':') {
        length--;
    }
    return text(self, "%.*s", (int)length, path);
}

static void remove_if_empty(void *path) {
    ub_os_remove_folder(path);
}

static bool ends_name(const char *path, size_t length) {
    return path[length] == '\0' || ub_is_separator(path[length]);
}

unbraid_status make_folder(session *self, const char *path) {
    if (strcmp(path, "-") == 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING, "-o must name a folder here");
    }
    /* From the deepest folder that exists: what is above it, such as a server, may be no folder. */
    size_t present = strlen(path);
    while (present > 0 &&
           !(ends_name(path, present) && ub_os_exists(text(self, "%.*s", (int)present, path)))) {
        present--;
    }
    for (size_t end = present + 1; end <= strlen(path); end++) {
        if (ends_name(path, end)) {
            char *part = (char *)text(self, "%.*s", (int)end, path);
            UB_TRY(check_memory(self));
            if (ub_os_make_folder(part)) {
                UB_TRY(hold(self, part, remove_if_empty));
            } else if (errno != EEXIST) {
                return system_failure(self, "make the folder", part);
            }
        }
    }
    if (!ub_os_is_folder(path)) {
        return UB_FAIL(self->error, UNBRAID_BAD_DATA, "%s is not a folder", path);
    }
    return UNBRAID_OK;
}

static bool is_stdout(const char *path) {
    return strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
}

/* `fit -o *.edf` would take the first recording as the output. */
unbraid_status check_text_output(session *self, const char *path, const char *extension) {
    UB_TRY(ub_batch_check(&self->batch, path, self->error));
    ub_file_facts file;
    if (!is_stdout(path) && !has_extension(path, extension) && ub_os_stat(path, &file) &&
        file.regular && file.size > 0) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "%s exists and is not a .%s file, so it is not replaced", path, extension);
    }
    return UNBRAID_OK;
}

static unbraid_status announce(session *self, const char *path) {
    UB_TRY(check_memory(self));
    if (!is_stdout(path)) {
        remark(self, "written", path);
        return UNBRAID_OK;
    }
    if (self->uses_stdout || self->arguments.json) {
        return UB_FAIL(self->error, UNBRAID_BAD_SETTING,
                       "standard output can take only one file, or --json");
    }
    self->uses_stdout = true;
    self->bar.enabled &= !ub_os_is_terminal(UB_STDOUT);
    progress_clear(&self->bar);
    return UNBRAID_OK;
}

unbraid_status write_bytes(session *self, const char *path, const void *bytes, size_t size) {
    UB_TRY(announce(self, path));
    return ub_batch_add(&self->batch, path, bytes, size, self->error);
}

unbraid_status write_text(session *self, const char *path, const char *content) {
    return write_bytes(self, path, content, strlen(content));
}

unbraid_status write_model(session *self, const char *path, const unbraid_model *model) {
    char *json = NULL;
    UB_TRY(unbraid_model_to_json(model, &json, self->error));
    const unbraid_status status = write_text(self, path, json);
    unbraid_text_free(json);
    return status;
}

unbraid_status write_output(session *self, const char *path, const ub_output *output) {
    UB_TRY(announce(self, path));
    ub_output asked = *output;
    asked.from_model = true;
    asked.may_round = self->arguments.round;
    return ub_write(&self->batch, path, &asked, self->pool, self->error);
}

unbraid_status begin_array(session *self, const char *path, unbraid_type type, size_t rows,
                           size_t columns, ub_staged **file) {
    UB_TRY(announce(self, path));
    UB_TRY(ub_batch_open(&self->batch, path, file, self->error));
    ub_begin_npy(*file, type, rows, columns);
    return ub_staged_status(*file, self->error);
}

unbraid_status commit_outputs(session *self) {
    add_remarks(self, "notes", &self->batch.notes);
    UB_TRY(check_memory(self));
    return ub_batch_commit(&self->batch, self->error);
}
