/* Writing MAT 5, uncompressed: all but the last variable's values in memory, so that those can
 * follow block by block. A value inside a cell or a struct has the name "". */
#ifndef UB_BUILDER_H
#define UB_BUILDER_H

#include <stdio.h>

#include "mat/version5.h"
#include "platform/system.h"
#include "writer.h"

/* Of a variable's values. */
enum { UB_MAT_MOST_BYTES = INT32_MAX - 1024 };

typedef struct {
    const ub_writer *writer;
    FILE *bytes;
} ub_mat_builder;

/* Opens `front`, and puts the file's header there. On success, end with ub_mat_finish, which
 * appends it to the file. */
unbraid_status ub_mat_start(const ub_writer *writer, ub_memory_stream *front, ub_mat_builder *out);
unbraid_status ub_mat_finish(const ub_mat_builder *out, ub_memory_stream *front, ub_staged *file);

/* These return the place for ub_mat_end. A struct is a row of `count` elements, each with all of
 * `fields` in turn, which are names between spaces. */
long ub_mat_begin(const ub_mat_builder *out, const char *name, ub_mat_class class, size_t axes,
                  const size_t *shape);
long ub_mat_begin_struct(const ub_mat_builder *out, const char *name, size_t count,
                         const char *fields);

/* Fills in the size, with `more` bytes that are yet to come. */
void ub_mat_end(const ub_mat_builder *out, long place, size_t more);

/* `values` is row-major; NULL makes the empty matrix. */
void ub_mat_put_matrix(const ub_mat_builder *out, const char *name, const double *values,
                       size_t rows, size_t columns);
void ub_mat_put_number(const ub_mat_builder *out, const char *name, double value);
void ub_mat_put_text(const ub_mat_builder *out, const char *name, const char *text);

/* The last variable, in the writer's type. Append its values, and zeros up to a multiple of 8. */
void ub_mat_announce(const ub_mat_builder *out, const char *name, size_t axes, const size_t *shape);

#endif
