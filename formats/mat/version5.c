/* Versions 5 to 7. Arrays are used where they lie in the file, and a compressed variable is
 * inflated only if it is needed. matio would copy every array, and inflates at under half the
 * speed. */
#include "mat/version5.h"

#include <string.h>

#include "mat/inflate.h"
#include "mat/mat.h"

/* Enough for flags, shape and name. Deflate shrinks by 1032 at most. */
enum { PEEK_BYTES = 512, MAX_DEFLATION = 1040, MAX_VARIABLES = 1 << 16, COMPLEX_FLAG = 0x800 };

typedef struct {
    ub_mat_file base;
    bool big_endian;
    ub_inflater *inflater; /* once a variable needs it */
    ub_mat_value **variables;
} tagged_file;

typedef struct {
    ub_mat_value value;
    ub_bytes name;
    ub_bytes contents;  /* what follows the name, or a struct's field names */
    ub_bytes packed;    /* a compressed variable, until it is inflated */
    size_t whole_size;  /* that it then has */
    ub_bytes *children; /* the matrices in it, once they are listed */
} matrix;

static uint32_t word_at(const tagged_file *mat, const char *place) {
    uint32_t word = 0;
    memcpy(&word, place, sizeof word);
    return mat->big_endian ? __builtin_bswap32(word) : word;
}

/* Takes the next element, and returns its type; or 0 if it is not all there. Up to 4 bytes of data
 * may share 8 with their type and size. */
static uint32_t take(const tagged_file *mat, ub_bytes *rest, ub_bytes *data) {
    *data = (ub_bytes){"", 0};
    if (rest->size < 8) {
        return 0;
    }
    const uint32_t first = word_at(mat, rest->start), type = first & 0xFFFFU;
    const size_t tag = first >> 16U ? 4 : 8,
                 size = tag == 4 ? first >> 16U : word_at(mat, rest->start + 4);
    if (size > rest->size - tag) {
        return 0;
    }
    *data = (ub_bytes){rest->start + tag, size};
    const size_t taken =
        ub_min(tag + size + (type == UB_MI_COMPRESSED ? 0 : -(tag + size) % 8), rest->size);
    *rest = (ub_bytes){rest->start + taken, rest->size - taken};
    return type;
}

/* Up to `size` bytes of a zlib stream; none if it is damaged, or is to end there and does not. */
static ub_bytes inflate(const tagged_file *mat, ub_bytes packed, size_t size, bool whole) {
    const bool credible = size / MAX_DEFLATION <= packed.size && size < UINT32_MAX;
    char *start = credible ? UB_NEW(mat->base.arena, size + 1, char) : NULL;
    if (start == NULL) {
        return (ub_bytes){"", 0};
    }
    return (ub_bytes){start, ub_inflate(mat->inflater, packed, start, size, whole)};
}

/* Reads flags, shape and name from a matrix's data, which may be only its beginning. */
static bool read_front(const tagged_file *mat, ub_bytes data, matrix *self) {
    ub_bytes flags, shape;
    if (take(mat, &data, &flags) == 0 || flags.size < 4) {
        return false;
    }
    const uint32_t bits = word_at(mat, flags.start), class = bits & 0xFFU;
    if (take(mat, &data, &shape) == 0 || take(mat, &data, &self->name) == 0) {
        return false;
    }
    ub_array *array = &self->value.array;
    for (array->axes = 0; array->axes < ub_min(shape.size / 4, UB_MAX_AXES); array->axes++) {
        array->shape[array->axes] = word_at(mat, shape.start + 4 * array->axes);
    }
    const bool numbers = class >= UB_MX_DOUBLE && class <= UB_MX_UINT64 && !(bits & COMPLEX_FLAG);
    self->value.kind = array->axes == 0 || array->axes < shape.size / 4 ? UB_MAT_OTHER
                       : numbers                                        ? UB_MAT_NUMBERS
                       : class == UB_MX_CHAR                            ? UB_MAT_TEXT
                       : class == UB_MX_CELL                            ? UB_MAT_CELLS
                       : class == UB_MX_STRUCT                          ? UB_MAT_STRUCT
                                                                        : UB_MAT_OTHER;
    self->contents = data;
    return true;
}

static bool unpack(const tagged_file *mat, matrix *self) {
    if (self->packed.size == 0) {
        return true;
    }
    ub_bytes whole = inflate(mat, self->packed, self->whole_size, true), data;
    self->packed.size = self->contents.size = 0;
    return take(mat, &whole, &data) == UB_MI_MATRIX && read_front(mat, data, self);
}

/* Values may be stored in a narrower type than their class. */
static bool load(ub_mat_value *value) {
    static const ub_storage STORAGE[] = {
        [UB_MI_INT8] = UB_I8,    [UB_MI_UINT8] = UB_U8,   [UB_MI_INT16] = UB_I16,
        [UB_MI_UINT16] = UB_U16, [UB_MI_INT32] = UB_I32,  [UB_MI_UINT32] = UB_U32,
        [UB_MI_SINGLE] = UB_F32, [UB_MI_DOUBLE] = UB_F64, [UB_MI_INT64] = UB_I64,
        [UB_MI_UINT64] = UB_U64, [UB_MI_UTF8] = UB_U8,    [UB_MI_UTF16] = UB_U16,
        [UB_MI_UTF32] = UB_U32};
    const tagged_file *mat = (tagged_file *)value->file;
    matrix *self = value->handle;
    ub_bytes data;
    const uint32_t type = unpack(mat, self) ? take(mat, &self->contents, &data) : 0;
    if (type == 0 || type > UB_MI_UTF32 || (STORAGE[type] == UB_F64 && type != UB_MI_DOUBLE)) {
        return false;
    }
    value->array.start = data.start;
    value->array.storage = STORAGE[type];
    value->bytes = data.size;
    return true;
}

static bool read_field_names(const tagged_file *mat, matrix *self) {
    ub_bytes width_bytes, names;
    if (!unpack(mat, self) || take(mat, &self->contents, &width_bytes) == 0 ||
        width_bytes.size != 4 || take(mat, &self->contents, &names) == 0) {
        return false;
    }
    const size_t width = word_at(mat, width_bytes.start),
                 count = width > 0 ? ub_min(names.size / width, self->contents.size / 8) : 0;
    const char **fields = UB_NEW(mat->base.arena, count, const char *);
    for (size_t i = 0; i < count && fields != NULL; i++) {
        fields[i] =
            ub_print(mat->base.arena, "%.*s", (int)ub_min(width, 255), names.start + i * width);
    }
    self->value.fields = fields;
    self->value.field_count = fields != NULL ? count : 0;
    return true;
}

/* NULL if it is damaged. */
static matrix *describe(tagged_file *mat, uint32_t type, ub_bytes data) {
    matrix *self = UB_NEW(mat->base.arena, 1, matrix);
    if (self == NULL) {
        return NULL;
    }
    self->value = (ub_mat_value){.array = {.big_endian = mat->big_endian, .column_major = true},
                                 .file = &mat->base,
                                 .handle = self};
    self->name.start = "";
    if (type == UB_MI_COMPRESSED) {
        self->packed = data;
        data = inflate(mat, data, PEEK_BYTES, false);
        if (data.size < 8) {
            return NULL;
        }
        type = word_at(mat, data.start);
        self->whole_size = 8 + (size_t)word_at(mat, data.start + 4);
        data = (ub_bytes){data.start + 8, data.size - 8};
    }
    const bool sound = type == UB_MI_MATRIX && (data.size == 0 || read_front(mat, data, self)) &&
                       (self->value.kind != UB_MAT_STRUCT || read_field_names(mat, self));
    return sound ? self : NULL;
}

static ub_mat_value *child(ub_mat_value *parent, size_t field, size_t index) {
    tagged_file *mat = (tagged_file *)parent->file;
    matrix *self = parent->handle;
    if (self == NULL) {
        return mat->variables[field];
    }
    const size_t fields = parent->kind == UB_MAT_STRUCT ? parent->field_count : 1;
    if (self->children == NULL) {
        const size_t size = unpack(mat, self) ? ub_array_size(&parent->array) : SIZE_MAX;
        self->children = size <= self->contents.size / 8 / fields
                             ? UB_NEW(mat->base.arena, size * fields, ub_bytes)
                             : NULL;
        for (size_t i = 0; self->children != NULL && i < size * fields; i++) {
            take(mat, &self->contents, &self->children[i]);
        }
    }
    matrix *found = self->children != NULL
                        ? describe(mat, UB_MI_MATRIX, self->children[index * fields + field])
                        : NULL;
    return found != NULL ? &found->value : NULL;
}

unbraid_status ub_open_mat5(const ub_input *input, ub_mat_value **root) {
    tagged_file *mat = UB_NEW(input->arena, 1, tagged_file);
    *root = UB_NEW(input->arena, 1, ub_mat_value);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    *mat = (tagged_file){{input->arena, load, child},
                         input->bytes.start[UB_MAT_HEADER_BYTES - 2] == 'M',
                         NULL,
                         NULL};
    ub_notes names = {0};
    ub_bytes rest = {input->bytes.start + UB_MAT_HEADER_BYTES,
                     input->bytes.size - UB_MAT_HEADER_BYTES},
             data;
    while (rest.size >= 8 && word_at(mat, rest.start) != 0 && names.count < MAX_VARIABLES) {
        const uint32_t size = word_at(mat, rest.start + 4);
        const size_t present = rest.size - 8;
        const uint32_t type = take(mat, &rest, &data);
        if (type == 0 && size > present) {
            return UB_REFUSE(input,
                             "truncated: the size of variable %zu is %u bytes, but %zu are there",
                             names.count + 1, size, present);
        }
        if (type == UB_MI_COMPRESSED && mat->inflater == NULL) {
            UB_TRY(ub_create_inflater(input, &mat->inflater));
        }
        matrix *variable = describe(mat, type, data);
        mat->variables = ub_grow(input->arena, mat->variables, names.count, sizeof(ub_mat_value *));
        if (variable == NULL || input->arena->failed) {
            return UB_REFUSE(input, "variable %zu is damaged", names.count + 1);
        }
        mat->variables[names.count] = &variable->value;
        ub_add_line(input->arena, &names,
                    ub_print(input->arena, "%.*s", (int)ub_min(variable->name.size, 255),
                             variable->name.start));
    }
    **root = (ub_mat_value){.kind = UB_MAT_STRUCT,
                            .fields = names.lines,
                            .field_count = names.count,
                            .file = &mat->base};
    return UNBRAID_OK;
}
