#include "arrays/npy.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "recording/signal.h"

enum { MAGIC_BYTES = 6, MAX_NPY_HEADER = 1 << 20, HEADER_BYTES = 128 };

/* What follows 'key': in the header's dictionary, or NULL. */
static const char *value_of(const char *header, const char *key) {
    const char *place = strstr(header, key);
    place = place != NULL ? strchr(place, ':') : NULL;
    return place != NULL ? place + 1 + strspn(place + 1, " ") : NULL;
}

static void parse_type(const char *text, ub_npy *npy) {
    static const struct {
        char kind;
        ub_storage storage;
    } TYPES[] = {{'f', UB_F64}, {'f', UB_F32}, {'f', UB_F16}, {'f', UB_LONG_DOUBLE}, {'i', UB_I8},
                 {'i', UB_I16}, {'i', UB_I32}, {'i', UB_I64}, {'u', UB_U8},          {'u', UB_U16},
                 {'u', UB_U32}, {'u', UB_U64}, {'b', UB_U8}};
    npy->kind = 'V'; /* records, which a list describes */
    if ((text[0] != '\'' && text[0] != '"') || text[1] == '\0') {
        return;
    }
    npy->array.big_endian = text[1] == '>';
    text += strchr("<>|=", text[1]) != NULL ? 2 : 1;
    npy->kind = text[0];
    const size_t size = text[0] != '\0' ? strtoull(text + 1, NULL, 10) : 0;
    npy->item_bytes = npy->kind == 'U' && size < MAX_NPY_HEADER ? 4 * size : 0;
    for (size_t i = 0; i < sizeof TYPES / sizeof *TYPES && npy->item_bytes == 0; i++) {
        if (TYPES[i].kind == npy->kind && ub_storage_bytes(TYPES[i].storage) == size) {
            npy->array.storage = TYPES[i].storage;
            npy->item_bytes = size;
        }
    }
}

static bool parse_shape(const char *text, ub_array *array) {
    if (text[0] != '(') {
        return false;
    }
    for (text += 1 + strspn(text + 1, " "); isdigit((unsigned char)*text);) {
        if (array->axes == UB_MAX_AXES) {
            return false;
        }
        char *end = NULL;
        array->shape[array->axes++] = strtoull(text, &end, 10);
        text = end + strspn(end, "L, "); /* Python 2 marked long integers */
    }
    return text[0] == ')';
}

unbraid_status ub_parse_npy(const ub_input *input, ub_bytes bytes, ub_npy *npy) {
    *npy = (ub_npy){0};
    if (bytes.size < 12 || memcmp(bytes.start, "\x93NUMPY", MAGIC_BYTES) != 0) {
        return UB_REFUSE(input, "it does not begin with an NPY header");
    }
    const int version = (unsigned char)bytes.start[MAGIC_BYTES];
    if (version < 1 || version > 3) {
        return UB_REFUSE(input, "NPY version %d is not known", version);
    }
    const size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, bytes.start + MAGIC_BYTES + 2, length_bytes);
    if (length > bytes.size - start || length > MAX_NPY_HEADER) {
        return UB_REFUSE(input, "truncated or damaged: the NPY header's length is %u bytes",
                         length);
    }
    const char *header = ub_print(input->arena, "%.*s", (int)length, bytes.start + start);
    const char *type = value_of(header, "descr"), *shape = value_of(header, "shape");
    const char *order = value_of(header, "fortran_order");
    if (type == NULL || order == NULL || shape == NULL || !parse_shape(shape, &npy->array)) {
        return UB_REFUSE(input, "the NPY header has no valid '%s'",
                         !type    ? "descr"
                         : !order ? "fortran_order"
                                  : "shape");
    }
    parse_type(type, npy);
    npy->array.column_major = order[0] == 'T';
    npy->offset = start + length;
    return UNBRAID_OK;
}

unbraid_status ub_locate_npy(const ub_input *input, ub_bytes bytes, ub_npy *npy) {
    const size_t present = bytes.size - ub_min(npy->offset, bytes.size);
    if (ub_array_size(&npy->array) > present / npy->item_bytes) {
        return UB_REFUSE(input, "truncated: the header's shape is %s, but only %zu values follow",
                         ub_array_shape(&npy->array, input->arena), present / npy->item_bytes);
    }
    npy->array.start = bytes.start + (bytes.size - present);
    return UNBRAID_OK;
}

unbraid_status ub_read_npy(const ub_input *input) {
    ub_npy npy;
    UB_TRY(ub_parse_npy(input, input->bytes, &npy));
    if (npy.item_bytes == 0 || npy.kind == 'U') {
        return UB_REFUSE(input, "the header's descr says that it holds %s, not real numbers",
                         npy.kind == 'c'                      ? "complex numbers"
                         : npy.kind == 'O'                    ? "Python objects"
                         : npy.kind == 'V'                    ? "records"
                         : npy.kind == 'U' || npy.kind == 'S' ? "text"
                                                              : "another type");
    }
    UB_TRY(ub_locate_npy(input, input->bytes, &npy));
    input->recording->format = "NPY";
    return ub_read_array(input, &npy.array, false, 0, 0);
}

static void append_header(ub_staged *file, unbraid_type type, bool column_major,
                          const char *shape) {
    static const char *const TYPES[] = {[UNBRAID_FLOAT64] = "f8",
                                        [UNBRAID_FLOAT32] = "f4",
                                        [UNBRAID_INT16] = "i2",
                                        [UNBRAID_INT32] = "i4"};
    char header[HEADER_BYTES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - 10, 0};
    const int length = snprintf(header + 10, HEADER_BYTES - 10,
                                "{'descr': '<%s', 'fortran_order': %s, 'shape': (%s), }",
                                TYPES[type], column_major ? "True" : "False", shape);
    memset(header + 10 + length, ' ', HEADER_BYTES - 10 - length);
    header[HEADER_BYTES - 1] = '\n';
    ub_append(file, header, HEADER_BYTES);
}

void ub_begin_npy(ub_staged *file, unbraid_type type, size_t rows, size_t columns) {
    char shape[48];
    snprintf(shape, sizeof shape, "%zu, %zu", rows, columns);
    append_header(file, type, false, shape);
    ub_reserve(file, rows * columns * ub_type_bytes(type));
}

unbraid_status ub_write_npy(ub_writer *writer) {
    const ub_origin like = ub_shape_to_keep(writer);
    const size_t length = writer->samples / ub_max(like.epochs, 1), columns = writer->column_count;
    const char *shape = like.vector ? ub_print(writer->arena, "%zu,", length)
                        : like.channels_first
                            ? ub_print(writer->arena, "%zu, %zu", columns, length)
                            : ub_print(writer->arena, "%zu, %zu", length, columns);
    if (like.epochs > 0) {
        shape = ub_print(writer->arena, "%zu, %s", like.epochs, shape);
    }
    /* Channels x samples in Fortran's order is the rows as they come. */
    const bool by_column = like.channels_first && like.epochs > 0;
    ub_staged *file = NULL;
    UB_TRY(ub_prepare_blocks(writer, 1));
    UB_TRY(ub_batch_open(writer->batch, writer->path, &file, writer->error));
    append_header(file, writer->type, like.channels_first && !by_column, shape);
    return by_column ? ub_append_columns(writer, file, length) : ub_append_rows(writer, file);
}
