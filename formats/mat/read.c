/* A MAT file's matrix as a recording, with what the variables beside it tell. */
#include <string.h>

#include "biosignals/eeglab.h"
#include "biosignals/fieldtrip.h"
#include "mat/mat.h"
#include "text/date.h"

enum { MAX_DEPTH = 4, MAX_ENTRIES = 1 << 16 };

typedef struct {
    const char *name;
    ub_mat_value *value;
    size_t depth;
} entry;

/* The file, its variables, and the fields of single structs as "struct.field". */
static size_t list_entries(ub_arena *arena, ub_mat_value *root, entry **entries) {
    entry *list = UB_COPY(arena, (&(entry){"", root, 0}), 1, entry);
    size_t count = list != NULL;
    for (size_t i = 0; i < count; i++) {
        const entry parent = list[i];
        const bool opens =
            ub_mat_size(parent.value, UB_MAT_STRUCT) == 1 && parent.depth < MAX_DEPTH;
        for (size_t f = 0; opens && f < parent.value->field_count && count < MAX_ENTRIES; f++) {
            const char *field =
                parent.value->fields[f]; /* MATLAB keeps objects' insides under "" */
            entry *longer = field[0] != '\0' ? ub_grow(arena, list, count, sizeof *list) : NULL;
            if (longer != NULL) {
                list = longer;
                list[count++] =
                    (entry){ub_print(arena, "%s%s%s", parent.name, i > 0 ? "." : "", field),
                            root->file->child(parent.value, f, 0), parent.depth + 1};
            }
        }
    }
    *entries = list;
    return count;
}

/* The variables that ub_write_mat adds. */
static void read_own_variables(ub_recording *recording, ub_mat_value *root) {
    ub_mat_value *units = ub_mat_field(root, 0, "units");
    for (size_t c = 0;
         c < recording->channel_count && ub_mat_texts(units) == recording->channel_count; c++) {
        recording->channels[c].unit = ub_mat_text(units, c);
    }
    const char *start = ub_mat_text(ub_mat_field(root, 0, "start_time"), 0);
    ub_start time;
    if (ub_parse_time((ub_bytes){start, strlen(start)}, &time) && time.known) {
        recording->start = time;
    }
    ub_mat_value *annotations = ub_mat_field(root, 0, "annotations"), *text = NULL;
    for (size_t i = 0; (text = ub_mat_field(annotations, i, "text")) != NULL; i++) {
        ub_annotate(
            recording,
            (ub_annotation){.onset = ub_mat_number(ub_mat_field(annotations, i, "onset")),
                            .duration = ub_mat_number(ub_mat_field(annotations, i, "duration")),
                            .text = ub_mat_text(text, 0)});
    }
}

static unbraid_status read_matrix(const ub_input *input, ub_mat_value *root, const entry *entries,
                                  size_t listed) {
    ub_variable *variables = UB_NEW(input->arena, listed, ub_variable);
    if (variables == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    size_t count = 0;
    double rate = 0;
    ub_mat_value *names = NULL;
    for (size_t i = 0; i < listed; i++) {
        const entry *next = &entries[i];
        if (ub_mat_size(next->value, UB_MAT_NUMBERS) > 1) {
            variables[count++] = (ub_variable){next->name, next->value->array, next->value};
        } else if (rate == 0 && ub_names_a_rate(next->name)) {
            rate = ub_mat_number(next->value);
        } else if (names == NULL && ub_names_the_labels(next->name) &&
                   ub_mat_texts(next->value) > 0) {
            names = next->value;
        }
    }
    const ub_variable *chosen = NULL;
    UB_TRY(ub_choose_variable(input, variables, count, &chosen));
    ub_mat_value *data = chosen->handle;
    if (!ub_mat_load_numbers(data)) {
        return UB_REFUSE(input, "the values of %s are damaged, or too many for the memory",
                         chosen->name);
    }
    UB_TRY(ub_read_array(input, &data->array, true, ub_mat_texts(names), rate));
    for (size_t c = 0;
         c < ub_mat_texts(names) && ub_mat_texts(names) == input->recording->channel_count; c++) {
        ub_name_channel(input->recording, c, ub_mat_text(names, c));
    }
    read_own_variables(input->recording, root);
    return UNBRAID_OK;
}

/* Unless --variable names a data set or its trials, it is one of the file's own variables. */
static bool is_asked_for(const ub_input *input, const entry *candidate) {
    const char *wanted = input->options->variable;
    const size_t length = strlen(candidate->name);
    return wanted == NULL ? candidate->depth <= 1
                          : strncmp(wanted, candidate->name, length) == 0 &&
                                (wanted[length] == '\0' ||
                                 strcmp(wanted + length, length > 0 ? ".trial" : "trial") == 0);
}

unbraid_status ub_read_mat(const ub_input *input) {
    ub_mat_value *root = NULL;
    UB_TRY(ub_open_mat(input, &root));
    ub_mat_value *dataset = input->options->variable == NULL ? ub_find_eeglab(root) : NULL;
    if (dataset != NULL) {
        return ub_read_eeglab(input, dataset);
    }
    entry *entries = NULL;
    const size_t listed = list_entries(input->arena, root, &entries);
    const entry *found = NULL;
    for (size_t i = 0; i < listed; i++) {
        const entry *next = &entries[i];
        if (!is_asked_for(input, next) || !ub_is_fieldtrip(next->value)) {
            continue;
        }
        if (found != NULL) {
            return UB_REFUSE(
                input, "say with --variable which FieldTrip data set is the recording: %s or %s",
                found->name, next->name);
        }
        found = next;
    }
    return found != NULL ? ub_read_fieldtrip(input, found->value)
                         : read_matrix(input, root, entries, listed);
}
