#include "mat/mat.h"

#include <math.h>
#include <string.h>

#include "mat/version5.h"
#include "text/encoding.h"

unbraid_status ub_open_mat(const ub_input *input, ub_mat_value **root) {
    const char *version = input->bytes.size >= UB_MAT_HEADER_BYTES
                              ? input->bytes.start + UB_MAT_VERSION_PLACE
                              : "    ";
    if (memcmp(version + 2, "IM", 2) != 0 && memcmp(version + 2, "MI", 2) != 0) {
        return UB_REFUSE(input, "it lacks the header of MAT 5 to 7.3; in Octave, save it with -v7");
    }
    const bool hdf5 = version[0] + version[1] == 2;
    input->recording->format = hdf5 ? "MAT 7.3" : "MAT 5";
    return hdf5 ? ub_open_mat73(input, root) : ub_open_mat5(input, root);
}

size_t ub_mat_size(const ub_mat_value *value, ub_mat_kind kind) {
    const size_t size = value != NULL && value->kind == kind ? ub_array_size(&value->array) : 0;
    return size < SIZE_MAX ? size : 0;
}

static bool load(ub_mat_value *value, ub_mat_kind kind) {
    const size_t size = ub_mat_size(value, kind);
    return size > 0 && (value->array.start != NULL || value->file->load(value)) &&
           value->bytes / ub_storage_bytes(value->array.storage) >= size;
}

bool ub_mat_load_numbers(ub_mat_value *value) {
    return load(value, UB_MAT_NUMBERS);
}

ub_mat_value *ub_mat_field(ub_mat_value *parent, size_t index, const char *name) {
    for (size_t i = 0; index < ub_mat_size(parent, UB_MAT_STRUCT) && i < parent->field_count; i++) {
        if (strcmp(parent->fields[i], name) == 0) {
            return parent->file->child(parent, i, index);
        }
    }
    return NULL;
}

double ub_mat_number(ub_mat_value *value) {
    return ub_mat_load_numbers(value) ? ub_array_value(&value->array, 0) : NAN;
}

/* The rows of a matrix of characters are interleaved. */
static const char *row_of_text(const ub_mat_value *value, size_t index) {
    ub_arena *arena = value->file->arena;
    const size_t rows = value->array.shape[0], width = ub_storage_bytes(value->array.storage);
    char *row = UB_NEW(arena, 4 * (ub_array_size(&value->array) / rows), char);
    size_t size = 0, characters = 0;
    for (size_t i = 0; i + width <= value->bytes && row != NULL; i += width) {
        const char *unit = value->array.start + i;
        const bool continues =
            width == 1 && value->bytes > ub_array_size(&value->array) && (*unit & 0xC0) == 0x80;
        characters += !continues;
        if ((characters - 1) % rows == index &&
            size + width <= 4 * (ub_array_size(&value->array) / rows)) {
            memcpy(row + size, unit, width);
            size += width;
        }
    }
    const char *wide =
        ub_print(arena, "UTF-%zu%s", 8 * width, value->array.big_endian ? "BE" : "LE");
    const ub_bytes bytes = {row, size};
    return ub_decode_field(arena,
                           width > 1 && size > 0 ? ub_recode(arena, bytes, wide, "UTF-8") : bytes);
}

size_t ub_mat_texts(const ub_mat_value *value) {
    return value != NULL && ub_mat_size(value, UB_MAT_TEXT) > 0 ? value->array.shape[0]
                                                                : ub_mat_size(value, UB_MAT_CELLS);
}

const char *ub_mat_text(ub_mat_value *value, size_t index) {
    if (index < ub_mat_size(value, UB_MAT_CELLS)) {
        value = value->file->child(value, 0, index);
        index = 0;
    }
    if (load(value, UB_MAT_TEXT)) {
        return index < value->array.shape[0] ? row_of_text(value, index) : "";
    }
    const double number = ub_mat_number(value);
    return isnan(number) ? "" : ub_print(value->file->arena, "%.15g", number);
}
