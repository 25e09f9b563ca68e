#include "mat/builder.h"

#include <stdlib.h>
#include <string.h>

#include "recording/signal.h"
#include "text/encoding.h"

enum { FIELD_BYTES = 16 };

unbraid_status ub_mat_start(const ub_writer *writer, ub_memory_stream *front, ub_mat_builder *out) {
    if (!ub_os_open_stream(front)) {
        return UB_NO_MEMORY(writer->error);
    }
    *out = (ub_mat_builder){writer, front->file};
    char header[UB_MAT_HEADER_BYTES + 1];
    snprintf(header, sizeof header, "%-124s", "MATLAB 5.0 MAT-file, written by unbraid");
    memcpy(header + UB_MAT_VERSION_PLACE, (char[]){0, 1, 'I', 'M'}, 4);
    fwrite(header, 1, UB_MAT_HEADER_BYTES, out->bytes);
    return UNBRAID_OK;
}

unbraid_status ub_mat_finish(const ub_mat_builder *out, ub_memory_stream *front, ub_staged *file) {
    const bool built = ub_os_close_stream(front);
    ub_append(file, front->bytes, front->size);
    free(front->bytes);
    return built ? UNBRAID_OK : UB_NO_MEMORY(out->writer->error);
}

static void put_tag(const ub_mat_builder *out, ub_mat_type type, size_t size) {
    fwrite((uint32_t[]){type, (uint32_t)size}, 4, 2, out->bytes);
}

static void put_element(const ub_mat_builder *out, ub_mat_type type, const void *data,
                        size_t size) {
    put_tag(out, type, size);
    fwrite(data, 1, size, out->bytes);
    fwrite((char[8]){0}, 1, -size % 8, out->bytes);
}

long ub_mat_begin(const ub_mat_builder *out, const char *name, ub_mat_class class, size_t axes,
                  const size_t *shape) {
    const long place = ftell(out->bytes);
    int32_t sizes[3];
    for (size_t i = 0; i < axes; i++) {
        sizes[i] = (int32_t)shape[i];
    }
    put_tag(out, UB_MI_MATRIX, 0);
    put_element(out, UB_MI_UINT32, (uint32_t[]){class, 0}, 8);
    put_element(out, UB_MI_INT32, sizes, 4 * axes);
    put_element(out, UB_MI_INT8, name, strlen(name));
    return place;
}

long ub_mat_begin_struct(const ub_mat_builder *out, const char *name, size_t count,
                         const char *fields) {
    const long place = ub_mat_begin(out, name, UB_MX_STRUCT, 2, (size_t[]){1, count});
    size_t names = 1;
    for (const char *next = fields; *next != '\0'; next++) {
        names += *next == ' ';
    }
    put_tag(out, UB_MI_INT32 | 4U << 16U, FIELD_BYTES); /* a short element, which holds its value */
    put_tag(out, UB_MI_INT8, names * FIELD_BYTES);
    for (size_t i = 0; i < names; i++) {
        const size_t length = strcspn(fields, " ");
        fwrite(fields, 1, length, out->bytes);
        fwrite((char[FIELD_BYTES]){0}, 1, FIELD_BYTES - length, out->bytes);
        fields += length + 1;
    }
    return place;
}

void ub_mat_end(const ub_mat_builder *out, long place, size_t more) {
    const long end = ftell(out->bytes);
    fseek(out->bytes, place, SEEK_SET);
    put_tag(out, UB_MI_MATRIX, (size_t)(end - place - 8) + more);
    fseek(out->bytes, end, SEEK_SET);
}

void ub_mat_put_matrix(const ub_mat_builder *out, const char *name, const double *values,
                       size_t rows, size_t columns) {
    const size_t shape[] = {values != NULL ? rows : 0, values != NULL ? columns : 0};
    const long place = ub_mat_begin(out, name, UB_MX_DOUBLE, 2, shape);
    put_tag(out, UB_MI_DOUBLE, shape[0] * shape[1] * sizeof *values);
    for (size_t i = 0; values != NULL && i < rows * columns; i++) {
        fwrite(&values[i % rows * columns + i / rows], sizeof *values, 1, out->bytes);
    }
    ub_mat_end(out, place, 0);
}

void ub_mat_put_number(const ub_mat_builder *out, const char *name, double value) {
    ub_mat_put_matrix(out, name, &value, 1, 1);
}

void ub_mat_put_text(const ub_mat_builder *out, const char *name, const char *text) {
    const ub_bytes wide =
        ub_recode(out->writer->arena, (ub_bytes){text, strlen(text)}, "UTF-8", "UTF-16LE");
    const long place =
        ub_mat_begin(out, name, UB_MX_CHAR, 2, (size_t[]){wide.size > 0, wide.size / 2});
    put_element(out, UB_MI_UTF16, wide.size > 0 ? wide.start : "", wide.size);
    ub_mat_end(out, place, 0);
}

void ub_mat_announce(const ub_mat_builder *out, const char *name, size_t axes,
                     const size_t *shape) {
    static const struct {
        ub_mat_class class;
        ub_mat_type type;
    } TYPES[] = {[UNBRAID_FLOAT64] = {UB_MX_DOUBLE, UB_MI_DOUBLE},
                 [UNBRAID_FLOAT32] = {UB_MX_SINGLE, UB_MI_SINGLE},
                 [UNBRAID_INT16] = {UB_MX_INT16, UB_MI_INT16},
                 [UNBRAID_INT32] = {UB_MX_INT32, UB_MI_INT32}};
    const ub_writer *writer = out->writer;
    const size_t size = writer->samples * writer->column_count * ub_type_bytes(writer->type);
    const long place = ub_mat_begin(out, name, TYPES[writer->type].class, axes, shape);
    put_tag(out, TYPES[writer->type].type, size);
    ub_mat_end(out, place, size + -size % 8);
}
