/* The format of versions 5 to 7: after a header of 128 bytes, elements. Each is a type, a size and
 * data padded to 8 bytes; a matrix is an element made of flags, shape, name and contents. */
#ifndef UB_VERSION5_H
#define UB_VERSION5_H

enum { UB_MAT_HEADER_BYTES = 128, UB_MAT_VERSION_PLACE = 124 };

typedef enum {
    UB_MI_INT8 = 1,
    UB_MI_UINT8,
    UB_MI_INT16,
    UB_MI_UINT16,
    UB_MI_INT32,
    UB_MI_UINT32,
    UB_MI_SINGLE,
    UB_MI_DOUBLE = 9,
    UB_MI_INT64 = 12,
    UB_MI_UINT64,
    UB_MI_MATRIX,
    UB_MI_COMPRESSED,
    UB_MI_UTF8,
    UB_MI_UTF16,
    UB_MI_UTF32,
} ub_mat_type;

typedef enum {
    UB_MX_CELL = 1,
    UB_MX_STRUCT,
    UB_MX_CHAR = 4,
    UB_MX_DOUBLE = 6,
    UB_MX_SINGLE,
    UB_MX_INT16 = 10,
    UB_MX_INT32 = 12,
    UB_MX_UINT64 = 15,
} ub_mat_class;

#endif
