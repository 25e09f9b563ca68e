#include "arrays/mat.h"

#include <math.h>
#include <string.h>

#include "modules/load.h"
#include "text/encoding.h"

enum { HEADER_BYTES = 128, VERSION_PLACE = 124, MAX_VARIABLES = 1 << 16 };

/* matio would print its complaints; its results tell enough. */
static void ignore(int level, char *message) { /* NOLINT(readability-non-const-parameter) */
    (void)level;
    (void)message;
}

static void close_mat(void *context, size_t size) {
    (void)size;
    const ub_mat *mat = context;
    for (size_t i = 0; i < mat->count; i++) {
        mat->api->Mat_VarFree(mat->variables[i]);
    }
    mat->api->Mat_Close(mat->file);
}

/* Counts the elements of a version 5 file. matio takes one that is cut short for the file's end. */
static unbraid_status count_elements(const ub_input *input, size_t *count) {
    const bool swapped = input->bytes.start[VERSION_PLACE + 2] == 'M';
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

unbraid_status ub_open_mat(const ub_input *input, ub_mat **opened) {
    const ub_bytes bytes = input->bytes;
    const bool headed =
        bytes.size >= HEADER_BYTES && (memcmp(bytes.start + VERSION_PLACE + 2, "IM", 2) == 0 ||
                                       memcmp(bytes.start + VERSION_PLACE + 2, "MI", 2) == 0);
    const bool hdf5 = headed && bytes.start[VERSION_PLACE] + bytes.start[VERSION_PLACE + 1] == 2;
    size_t elements = 0;
    if (headed && !hdf5) {
        UB_TRY(count_elements(input, &elements));
    }
    ub_mat *mat = *opened = UB_NEW(input->arena, 1, ub_mat);
    if (mat == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    *mat = (ub_mat){.input = input,
                    .api = ub_load_module("matio", input->path, input->error),
                    .format = hdf5     ? "MAT 7.3"
                              : headed ? "MAT 5"
                                       : "MAT 4"};
    if (mat->api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    mat->api->Mat_LogInitFunc("unbraid", ignore);
    mat->file = mat->api->Mat_Open(input->recording->files[0], MAT_ACC_RDONLY);
    if (mat->file == NULL) {
        return UB_REFUSE(input, "%s",
                         hdf5 ? "truncated or damaged: its HDF5 structure cannot be read"
                              : "it has no valid MAT header, or comes through a pipe");
    }
    if (!ub_hold(input->recording->holdings, close_mat, mat, 0)) {
        return UB_NO_MEMORY(input->error);
    }
    while (mat->count < MAX_VARIABLES) {
        matvar_t **list = ub_grow(input->arena, mat->variables, mat->count, sizeof(matvar_t *));
        if (list == NULL) {
            return UB_NO_MEMORY(input->error);
        }
        mat->variables = list;
        list[mat->count] = mat->api->Mat_VarReadNextInfo(mat->file);
        if (list[mat->count] == NULL) {
            break;
        }
        mat->count++;
    }
    return mat->count >= elements ? UNBRAID_OK
                                  : UB_REFUSE(input, "damaged: variable %zu of %zu cannot be read",
                                              mat->count + 1, elements);
}

size_t ub_mat_size(const matvar_t *variable) {
    size_t size = variable != NULL && variable->dims != NULL && variable->rank > 0;
    for (int i = 0; size > 0 && i < variable->rank; i++) {
        if (__builtin_mul_overflow(size, variable->dims[i], &size)) {
            return 0;
        }
    }
    return size;
}

bool ub_load_mat(const ub_mat *mat, matvar_t *variable) {
    return ub_mat_size(variable) > 0 &&
           (variable->data != NULL ||
            (mat->api->Mat_VarReadDataAll(mat->file, variable) == 0 && variable->data != NULL));
}

matvar_t *ub_mat_field(const ub_mat *mat, matvar_t *parent, size_t index, const char *name) {
    for (size_t i = 0; parent == NULL && i < mat->count; i++) {
        if (mat->variables[i]->name != NULL && strcmp(mat->variables[i]->name, name) == 0) {
            return mat->variables[i];
        }
    }
    if (parent == NULL || parent->class_type != MAT_C_STRUCT || parent->data == NULL ||
        index >= ub_mat_size(parent)) {
        return NULL;
    }
    char *const *names = mat->api->Mat_VarGetStructFieldnames(parent);
    for (size_t i = 0, count = mat->api->Mat_VarGetNumberOfFields(parent);
         names != NULL && i < count; i++) {
        if (names[i] != NULL && strcmp(names[i], name) == 0) {
            return mat->api->Mat_VarGetStructFieldByIndex(parent, i, index);
        }
    }
    return NULL;
}

bool ub_mat_array(const matvar_t *variable, ub_array *array) {
    static const ub_storage STORAGE[] = {UB_F64, UB_F32, UB_I8,  UB_U8,  UB_I16,
                                         UB_U16, UB_I32, UB_U32, UB_I64, UB_U64};
    if (ub_mat_size(variable) == 0 || variable->class_type < MAT_C_DOUBLE ||
        variable->class_type > MAT_C_UINT64 || variable->isComplex ||
        variable->rank > UB_MAX_AXES) {
        return false;
    }
    *array = (ub_array){.start = variable->data,
                        .storage = STORAGE[variable->class_type - MAT_C_DOUBLE],
                        .column_major = true,
                        .axes = (size_t)variable->rank};
    memcpy(array->shape, variable->dims, array->axes * sizeof *array->shape);
    return variable->data == NULL ||
           variable->nbytes / ub_storage_bytes(array->storage) >= ub_mat_size(variable);
}

double ub_mat_number(const ub_mat *mat, matvar_t *variable) {
    ub_array array;
    return ub_mat_array(variable, &array) && ub_load_mat(mat, variable) &&
                   ub_mat_array(variable, &array)
               ? ub_array_value(&array, 0)
               : NAN;
}

const char *ub_mat_text(const ub_mat *mat, matvar_t *variable, size_t index) {
    ub_arena *arena = mat->input->arena;
    if (variable != NULL && variable->class_type == MAT_C_CELL && variable->data != NULL &&
        index < ub_mat_size(variable)) {
        variable = ((matvar_t **)variable->data)[index];
        index = 0;
    }
    if (variable == NULL || variable->class_type != MAT_C_CHAR) {
        const double number = ub_mat_number(mat, variable);
        return isnan(number) ? "" : ub_print(arena, "%.15g", number);
    }
    if (!ub_load_mat(mat, variable) || index >= variable->dims[0]) {
        return "";
    }
    const size_t rows = variable->dims[0], width = variable->data_size == 2 ? 2 : 1;
    const size_t length = variable->nbytes / width / rows;
    char *row = UB_NEW(arena, length * width, char);
    for (size_t i = 0; i < length && row != NULL; i++) {
        memcpy(row + i * width, (const char *)variable->data + (i * rows + index) * width, width);
    }
    const ub_bytes bytes = {row, row != NULL ? length * width : 0};
    return ub_decode_field(
        arena, width == 2 && row != NULL ? ub_recode(arena, bytes, "UTF-16LE", "UTF-8") : bytes);
}
