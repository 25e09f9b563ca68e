/* Versions 4 to 7, through matio. */
#include <string.h>

#include "mat/mat.h"
#include "modules/load.h"
#include "modules/matio_calls.h"

enum { HEADER_BYTES = 128, MAX_VARIABLES = 1 << 16 };

typedef struct {
    ub_mat_file base;
    const ub_matio *api;
    mat_t *file;
    matvar_t **variables;
    size_t count;
} matio_file;

/* matio would print its complaints; its results tell enough. */
static void ignore(int level, char *message) { /* NOLINT(readability-non-const-parameter) */
    (void)level;
    (void)message;
}

static void close_file(void *context, size_t size) {
    (void)size;
    const matio_file *mat = context;
    for (size_t i = 0; i < mat->count; i++) {
        mat->api->Mat_VarFree(mat->variables[i]);
    }
    mat->api->Mat_Close(mat->file);
}

static bool load(ub_mat_value *value) {
    const matio_file *mat = (matio_file *)value->file;
    matvar_t *variable = value->handle;
    if (variable->data == NULL && mat->api->Mat_VarReadDataAll(mat->file, variable) != 0) {
        return false;
    }
    if (value->kind == UB_MAT_TEXT) {
        value->array.storage = variable->data_size == 2 ? UB_U16 : UB_U8;
    }
    value->array.start = variable->data;
    value->bytes = variable->nbytes;
    return variable->data != NULL;
}

static ub_mat_value *describe(matio_file *mat, matvar_t *variable) {
    static const ub_storage STORAGE[] = {UB_F64, UB_F32, UB_I8,  UB_U8,  UB_I16,
                                         UB_U16, UB_I32, UB_U32, UB_I64, UB_U64};
    const bool shaped = variable != NULL && variable->dims != NULL && variable->rank > 0 &&
                        variable->rank <= UB_MAX_AXES;
    ub_mat_value *value = shaped ? UB_NEW(mat->base.arena, 1, ub_mat_value) : NULL;
    if (value == NULL) {
        return NULL;
    }
    *value = (ub_mat_value){.array = {.column_major = true, .axes = (size_t)variable->rank},
                            .file = &mat->base,
                            .handle = variable};
    memcpy(value->array.shape, variable->dims, value->array.axes * sizeof(size_t));
    const enum matio_classes class = variable->class_type;
    if (class >= MAT_C_DOUBLE && class <= MAT_C_UINT64 && !variable->isComplex) {
        value->kind = UB_MAT_NUMBERS;
        value->array.storage = STORAGE[class - MAT_C_DOUBLE];
    } else if (class == MAT_C_CHAR) {
        value->kind = UB_MAT_TEXT;
    } else if (class == MAT_C_CELL && variable->data != NULL) {
        value->kind = UB_MAT_CELLS;
    } else if (class == MAT_C_STRUCT && variable->data != NULL) {
        value->kind = UB_MAT_STRUCT;
        value->fields = (const char **)mat->api->Mat_VarGetStructFieldnames(variable);
        value->field_count =
            value->fields != NULL ? mat->api->Mat_VarGetNumberOfFields(variable) : 0;
    }
    return value;
}

static ub_mat_value *child(ub_mat_value *parent, size_t field, size_t index) {
    matio_file *mat = (matio_file *)parent->file;
    matvar_t *variable = parent->handle;
    return describe(mat, variable == NULL ? mat->variables[field]
                         : parent->kind == UB_MAT_CELLS
                             ? ((matvar_t **)variable->data)[index]
                             : mat->api->Mat_VarGetStructFieldByIndex(variable, field, index));
}

/* Counts the variables by their tags. matio takes one that is cut short for the file's end. */
static unbraid_status count_variables(const ub_input *input, size_t *count) {
    const bool swapped = input->bytes.start[HEADER_BYTES - 2] == 'M';
    for (size_t place = HEADER_BYTES; place + 8 <= input->bytes.size; ++*count) {
        uint32_t size = 0;
        memcpy(&size, input->bytes.start + place + 4, sizeof size);
        size = swapped ? __builtin_bswap32(size) : size;
        place += 8;
        if (size > input->bytes.size - place) {
            return UB_REFUSE(input,
                             "truncated: the size of variable %zu is %u bytes, but %zu are there",
                             *count + 1, size, input->bytes.size - place);
        }
        if (size == 0) {
            break;
        }
        place += size;
    }
    return UNBRAID_OK;
}

static void list_variables(matio_file *mat, ub_mat_value *root) {
    ub_notes names = {0};
    while (mat->count < MAX_VARIABLES) {
        matvar_t **list = ub_grow(mat->base.arena, mat->variables, mat->count, sizeof(matvar_t *));
        matvar_t *next = list != NULL ? mat->api->Mat_VarReadNextInfo(mat->file) : NULL;
        if (next == NULL) {
            break;
        }
        mat->variables = list;
        list[mat->count++] = next;
        ub_add_line(mat->base.arena, &names, next->name != NULL ? next->name : "");
    }
    *root = (ub_mat_value){.kind = UB_MAT_STRUCT,
                           .fields = names.lines,
                           .field_count = names.count,
                           .file = &mat->base};
}

unbraid_status ub_open_mat5(const ub_input *input, bool tagged, ub_mat_value **root) {
    size_t count = 0;
    UB_TRY(tagged ? count_variables(input, &count) : UNBRAID_OK);
    matio_file *mat = UB_NEW(input->arena, 1, matio_file);
    *root = UB_NEW(input->arena, 1, ub_mat_value);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    *mat = (matio_file){{input->arena, load, child},
                        .api = ub_load_module("matio", input->path, input->error)};
    if (mat->api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    mat->api->Mat_LogInitFunc("unbraid", ignore);
    mat->file = mat->api->Mat_Open(input->recording->files[0], MAT_ACC_RDONLY);
    if (mat->file == NULL) {
        return UB_REFUSE(input, "it has no valid MAT header, or comes through a pipe");
    }
    if (!ub_hold(input->recording->holdings, close_file, mat, 0)) {
        return UB_NO_MEMORY(input->error);
    }
    list_variables(mat, *root);
    return mat->count >= count && !input->arena->failed
               ? UNBRAID_OK
               : UB_REFUSE(input, "damaged: variable %zu of %zu cannot be read", mat->count + 1,
                           count);
}
