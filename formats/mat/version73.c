/* Version 7.3 is HDF5: a struct is a group, an array a dataset with its axes reversed, and a cell
 * array a dataset of references. In an array of structs, each field is such a dataset without a
 * class. matio 1.5.23 would misread every class in the files that Python writes. */
#include <string.h>

#include "mat/chunks.h"
#include "mat/mat.h"
#include "modules/hdf5_calls.h"
#include "modules/load.h"

/* Small datasets are read at once, so that thousands of events do not stay open. */
enum { SMALL_BYTES = 4096, MAX_FIELDS = 1 << 16, NAME_BYTES = 256 };

typedef struct {
    ub_mat_file base;
    const ub_hdf5 *api;
    ub_pool *pool;
    hid_t file;
    struct node *newest;
} hdf5_file;

typedef struct node {
    ub_mat_value value;
    struct node *older;
    hid_t id;             /* while it is open, else 0 */
    bool column;          /* a field of an array of structs */
    struct node **fields; /* of a group, once they are opened */
} node;

static void close_file(void *context, size_t size) {
    (void)size;
    const hdf5_file *mat = context;
    for (const node *next = mat->newest; next != NULL; next = next->older) {
        if (next->id > 0) {
            mat->api->H5Oclose(next->id);
        }
    }
    mat->api->H5Fclose(mat->file);
}

/* HDF5 1.10 trusts a damaged shape, of the dataset or of its chunks, and copies from beyond what is
 * stored. */
static bool fits_its_storage(const ub_hdf5 *api, hid_t id, size_t size, size_t width) {
    const hid_t properties = api->H5Dget_create_plist(id), space = api->H5Dget_space(id);
    hsize_t chunk[UB_MAX_AXES], most[UB_MAX_AXES] = {0};
    const int axes = api->H5Pget_chunk(properties, UB_MAX_AXES, chunk); /* fails without chunks */
    bool fits = axes < 0 ? api->H5Dget_storage_size(id) / width == size
                         : api->H5Sget_simple_extent_dims(space, NULL, most) == axes;
    for (int a = 0; a < axes && fits; a++) {
        fits = chunk[a] <= most[a];
    }
    api->H5Sclose(space);
    api->H5Pclose(properties);
    return fits;
}

/* The values are read in the type that they are stored in. */
static bool load(ub_mat_value *value) {
    const hdf5_file *mat = (hdf5_file *)value->file;
    const ub_hdf5 *api = mat->api;
    node *self = value->handle;
    const size_t size = ub_array_size(&value->array),
                 width = ub_storage_bytes(value->array.storage);
    char *start = self->id > 0 && fits_its_storage(api, self->id, size, width)
                      ? ub_allocate(value->file->arena, size, width)
                      : NULL;
    if (start == NULL) {
        return false;
    }
    const hid_t type = api->H5Dget_type(self->id);
    const bool large = value->kind == UB_MAT_NUMBERS && size * width > SMALL_BYTES;
    const ub_inflation inflated =
        large ? ub_inflate_chunks(api, self->id, &value->array, mat->pool, start) : UB_LEFT_TO_HDF5;
    if (inflated == UB_INFLATED ||
        (inflated == UB_LEFT_TO_HDF5 &&
         api->H5Dread(self->id, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, start) >= 0)) {
        value->array.start = start;
        value->bytes = size * width;
    }
    api->H5Tclose(type);
    api->H5Oclose(self->id);
    self->id = 0;
    return value->array.start != NULL;
}

static bool is_text(const ub_hdf5 *api, hid_t id) {
    char class[32] = "";
    const hid_t attribute = api->H5Aopen(id, "MATLAB_class", H5P_DEFAULT),
                type = api->H5Aget_type(attribute);
    if (api->H5Tget_class(type) == H5T_STRING && api->H5Tis_variable_str(type) == 0 &&
        api->H5Aget_storage_size(attribute) < sizeof class) {
        api->H5Aread(attribute, type, class);
    }
    api->H5Tclose(type);
    api->H5Aclose(attribute);
    return strcmp(class, "char") == 0;
}

static void describe_type(const ub_hdf5 *api, node *self) {
    static const ub_storage FLOATS[] = {[4] = UB_F32, [8] = UB_F64};
    static const ub_storage SIGNED[] = {[1] = UB_I8, [2] = UB_I16, [4] = UB_I32, [8] = UB_I64};
    static const ub_storage UNSIGNED[] = {[1] = UB_U8, [2] = UB_U16, [4] = UB_U32, [8] = UB_U64};
    const hid_t type = api->H5Dget_type(self->id);
    const H5T_class_t class = api->H5Tget_class(type);
    const size_t width = api->H5Tget_size(type);
    ub_array *array = &self->value.array;
    const ub_storage *table = class == H5T_FLOAT ? FLOATS
                              : class == H5T_INTEGER && api->H5Tget_sign(type) == H5T_SGN_2
                                  ? SIGNED
                                  : UNSIGNED;
    array->storage = table[width <= 8 ? width : 0];
    array->big_endian = api->H5Tget_order(type) == H5T_ORDER_BE;
    api->H5Tclose(type);
    if (ub_storage_bytes(array->storage) != width) {
        return;
    }
    const bool classed = api->H5Aexists(self->id, "MATLAB_class") > 0;
    if (class == H5T_REFERENCE && width == sizeof(hobj_ref_t)) {
        self->value.kind = UB_MAT_CELLS;
        self->column = !classed;
    } else if (class == H5T_FLOAT || class == H5T_INTEGER) {
        self->value.kind =
            classed && width <= 4 && is_text(api, self->id) ? UB_MAT_TEXT : UB_MAT_NUMBERS;
    }
}

static void describe_dataset(const ub_hdf5 *api, node *self) {
    ub_array *array = &self->value.array;
    const hid_t space = api->H5Dget_space(self->id);
    const int axes = api->H5Sget_simple_extent_ndims(space);
    hsize_t shape[UB_MAX_AXES];
    if (axes > 0 && axes <= UB_MAX_AXES &&
        api->H5Sget_simple_extent_dims(space, shape, NULL) == axes) {
        for (; array->axes < (size_t)axes; array->axes++) {
            array->shape[array->axes] = shape[(size_t)axes - 1 - array->axes];
        }
        describe_type(api, self);
    }
    api->H5Sclose(space);
    if (self->value.kind != UB_MAT_OTHER && ub_array_size(array) <= SMALL_BYTES / 8) {
        load(&self->value);
    }
}

static void describe_group(const ub_hdf5 *api, node *self) {
    ub_arena *arena = self->value.file->arena;
    H5G_info_t group;
    const size_t count =
        api->H5Gget_info(self->id, &group) >= 0 ? ub_min(group.nlinks, MAX_FIELDS) : 0;
    self->value.fields = UB_NEW(arena, count, const char *);
    self->fields = UB_NEW(arena, count, node *);
    for (size_t i = 0; i < count && !arena->failed; i++) {
        char name[NAME_BYTES] = "";
        api->H5Lget_name_by_idx(self->id, ".", H5_INDEX_NAME, H5_ITER_INC, i, name, sizeof name,
                                H5P_DEFAULT);
        if (name[0] != '#' && name[0] != '\0') { /* "#refs#" holds what references point to */
            self->value.fields[self->value.field_count++] = ub_print(arena, "%s", name);
        }
    }
    self->value.kind = UB_MAT_STRUCT;
}

/* Takes over an open object. */
static node *describe(hdf5_file *mat, hid_t id) {
    const ub_hdf5 *api = mat->api;
    node *self = id >= 0 ? UB_NEW(mat->base.arena, 1, node) : NULL;
    if (self == NULL) {
        api->H5Oclose(id);
        return NULL;
    }
    *self = (node){
        {.array.column_major = true, .file = &mat->base, .handle = self}, mat->newest, .id = id};
    mat->newest = self;
    if (api->H5Aexists(id, "MATLAB_empty") > 0 || api->H5Aexists(id, "MATLAB_sparse") > 0 ||
        api->H5Aexists(id, "MATLAB_object_decode") > 0) {
        api->H5Oclose(id);
        self->id = 0;
    } else if (api->H5Iget_type(id) == H5I_GROUP) {
        describe_group(api, self);
    } else if (api->H5Iget_type(id) == H5I_DATASET) {
        describe_dataset(api, self);
    }
    return self;
}

static node *open_field(hdf5_file *mat, node *group, size_t field) {
    if (group->fields[field] == NULL) {
        group->fields[field] =
            describe(mat, mat->api->H5Oopen(group->id, group->value.fields[field], H5P_DEFAULT));
    }
    return group->fields[field];
}

static node *follow(hdf5_file *mat, node *references, size_t index) {
    ub_mat_value *value = &references->value;
    if (index >= ub_array_size(&value->array) || (value->array.start == NULL && !load(value))) {
        return NULL;
    }
    return describe(mat,
                    mat->api->H5Rdereference2(mat->file, H5P_DEFAULT, H5R_OBJECT,
                                              value->array.start + index * sizeof(hobj_ref_t)));
}

static ub_mat_value *child(ub_mat_value *parent, size_t field, size_t index) {
    hdf5_file *mat = (hdf5_file *)parent->file;
    const bool cells = parent->kind == UB_MAT_CELLS;
    node *found = cells ? parent->handle : open_field(mat, parent->handle, field);
    found = found != NULL && (cells || found->column) ? follow(mat, found, index) : found;
    if (found == NULL) {
        return NULL;
    }
    const node *first = found->value.field_count > 0 ? open_field(mat, found, 0) : NULL;
    if (first != NULL && first->column) { /* an array of structs has the shape of its fields */
        found->value.array = first->value.array;
    }
    return &found->value;
}

unbraid_status ub_open_mat73(const ub_input *input, ub_mat_value **root) {
    hdf5_file *mat = UB_NEW(input->arena, 1, hdf5_file);
    if (mat == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    *mat = (hdf5_file){{input->arena, load, child},
                       .api = ub_load_module("hdf5", input->path, input->error),
                       .pool = input->pool};
    if (mat->api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    mat->api->H5Eset_auto2(H5E_DEFAULT, NULL, NULL); /* it would print its complaints */
    mat->file = mat->api->H5Fopen(input->recording->files[0], 0, H5P_DEFAULT); /* 0: read only */
    const bool held = mat->file >= 0 && ub_hold(input->recording->holdings, close_file, mat, 0);
    node *top = held ? describe(mat, mat->api->H5Oopen(mat->file, "/", H5P_DEFAULT)) : NULL;
    if (top == NULL) {
        return UB_REFUSE(input, "truncated, damaged or locked: its HDF5 structure cannot be read");
    }
    *root = &top->value;
    return UNBRAID_OK;
}
