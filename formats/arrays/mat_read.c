/* A MAT file's matrix as a recording, with what the variables beside it tell. */
#include <math.h>
#include <string.h>

#include "arrays/mat.h"
#include "biosignals/eeglab.h"
#include "text/date.h"

enum { MAX_DEPTH = 4 };

typedef struct {
    const char *name;
    matvar_t *variable;
    size_t depth;
} entry;

typedef struct {
    const ub_mat *mat;
    entry *entries; /* the variables, then the fields of structs as "struct.field" */
    size_t count;
} inventory;

static void add_entry(inventory *found, entry added) {
    entry *list = ub_grow(found->mat->input->arena, found->entries, found->count, sizeof *list);
    if (list != NULL && added.name != NULL && added.variable != NULL) {
        found->entries = list;
        list[found->count++] = added;
    }
}

static void list_entries(inventory *found) {
    const ub_mat *mat = found->mat;
    for (size_t i = 0; i < mat->count; i++) {
        const char *name = mat->variables[i]->name; /* MATLAB keeps objects' insides under none */
        add_entry(found,
                  (entry){name != NULL && name[0] != '\0' ? name : NULL, mat->variables[i], 0});
    }
    for (size_t i = 0; i < found->count; i++) {
        const entry parent = found->entries[i];
        if (parent.variable->class_type != MAT_C_STRUCT || ub_mat_size(parent.variable) != 1 ||
            parent.variable->data == NULL || parent.depth == MAX_DEPTH) {
            continue;
        }
        char *const *names = mat->api->Mat_VarGetStructFieldnames(parent.variable);
        for (size_t f = 0; names != NULL && f < mat->api->Mat_VarGetNumberOfFields(parent.variable);
             f++) {
            add_entry(found, (entry){ub_print(mat->input->arena, "%s.%s", parent.name,
                                              names[f] != NULL ? names[f] : ""),
                                     mat->api->Mat_VarGetStructFieldByIndex(parent.variable, f, 0),
                                     parent.depth + 1});
        }
    }
}

static size_t text_count(const matvar_t *variable) {
    return ub_mat_size(variable) == 0           ? 0
           : variable->class_type == MAT_C_CHAR ? variable->dims[0]
           : variable->class_type == MAT_C_CELL ? ub_mat_size(variable)
                                                : 0;
}

/* The variables that ub_write_mat adds. */
static void read_own_variables(const ub_mat *mat) {
    ub_recording *recording = mat->input->recording;
    matvar_t *units = ub_mat_field(mat, NULL, 0, "units");
    for (size_t c = 0;
         c < recording->channel_count && text_count(units) == recording->channel_count; c++) {
        recording->channels[c].unit = ub_mat_text(mat, units, c);
    }
    const char *start = ub_mat_text(mat, ub_mat_field(mat, NULL, 0, "start_time"), 0);
    ub_start time;
    if (ub_parse_time((ub_bytes){start, strlen(start)}, &time) && time.known) {
        recording->start = time;
    }
    matvar_t *annotations = ub_mat_field(mat, NULL, 0, "annotations");
    for (size_t i = 0;
         i < ub_mat_size(annotations) && ub_mat_field(mat, annotations, i, "text") != NULL; i++) {
        ub_annotate(
            recording,
            (ub_annotation){
                .onset = ub_mat_number(mat, ub_mat_field(mat, annotations, i, "onset")),
                .duration = ub_mat_number(mat, ub_mat_field(mat, annotations, i, "duration")),
                .text = ub_mat_text(mat, ub_mat_field(mat, annotations, i, "text"), 0)});
    }
}

static unbraid_status read_matrix(const inventory *found) {
    const ub_mat *mat = found->mat;
    const ub_input *input = mat->input;
    ub_variable *variables = UB_NEW(input->arena, found->count, ub_variable);
    size_t count = 0;
    double rate = 0;
    matvar_t *names = NULL;
    for (size_t i = 0; i < found->count && variables != NULL; i++) {
        const entry *next = &found->entries[i];
        ub_array array;
        if (ub_mat_array(next->variable, &array) && ub_array_size(&array) > 1) {
            variables[count++] = (ub_variable){next->name, array, next->variable};
        } else if (rate == 0 && ub_names_a_rate(next->name)) {
            rate = ub_mat_number(mat, next->variable);
        } else if (names == NULL && ub_names_the_labels(next->name) &&
                   text_count(next->variable) > 0) {
            names = next->variable;
        }
    }
    const ub_variable *chosen = NULL;
    UB_TRY(ub_choose_variable(input, variables, count, &chosen));
    ub_array array;
    if (!ub_load_mat(mat, chosen->handle) || !ub_mat_array(chosen->handle, &array)) {
        return UB_REFUSE(input, "the values of %s are damaged, or too many for the memory",
                         chosen->name);
    }
    UB_TRY(ub_read_array(input, &array, true, text_count(names), rate));
    for (size_t c = 0;
         c < text_count(names) && text_count(names) == input->recording->channel_count; c++) {
        ub_name_channel(input->recording, c, ub_mat_text(mat, names, c));
    }
    input->recording->format = mat->format;
    read_own_variables(mat);
    return UNBRAID_OK;
}

unbraid_status ub_read_mat(const ub_input *input) {
    ub_mat *mat = NULL;
    UB_TRY(ub_open_mat(input, &mat));
    matvar_t *dataset = NULL;
    if (input->options->variable == NULL && ub_find_eeglab(mat, &dataset)) {
        return ub_read_eeglab(mat, dataset);
    }
    inventory found = {.mat = mat};
    list_entries(&found);
    return read_matrix(&found);
}
