/* NPZ: a zip archive of NPY files. One is the recording; others may give its rate and names. */
#include <string.h>

#include "arrays/npy.h"
#include "modules/libzip_calls.h"
#include "modules/load.h"
#include "text/encoding.h"

/* Deflate shrinks by 1032 at most. Headers are a hundred bytes or so. */
enum { MAX_DEFLATION = 1040, MAX_MEMBERS = 4096, PEEK_BYTES = 1024 };

typedef struct {
    const char *name;
    zip_uint64_t index;
    size_t size;
    ub_npy npy;
} member;

typedef struct {
    const ub_input *input;
    const ub_libzip *api;
    zip_t *zip;
    member *members;
    size_t count;
} archive;

/* Asking for a byte beyond the end makes libzip check the sum. */
static unbraid_status unpack(const archive *source, const member *wanted, size_t size,
                             ub_bytes *bytes) {
    char *start = UB_NEW(source->input->arena, size + 1, char);
    if (start == NULL) {
        return UB_NO_MEMORY(source->input->error);
    }
    zip_file_t *file = source->api->zip_fopen_index(source->zip, wanted->index, 0);
    const bool read = file != NULL &&
                      source->api->zip_fread(file, start, size) == (zip_int64_t)size &&
                      (size < wanted->size || source->api->zip_fread(file, start + size, 1) == 0);
    if (file != NULL) {
        source->api->zip_fclose(file);
    }
    *bytes = (ub_bytes){start, size};
    return read ? UNBRAID_OK
                : UB_REFUSE(source->input, "%s is damaged or encrypted in the archive",
                            wanted->name);
}

static unbraid_status load(const archive *source, member *wanted) {
    if (wanted->size / MAX_DEFLATION > source->input->bytes.size) {
        return UB_REFUSE(source->input,
                         "the size of %s, %zu bytes, is more than the archive can hold",
                         wanted->name, wanted->size);
    }
    ub_bytes bytes;
    UB_TRY(unpack(source, wanted, wanted->size, &bytes));
    return ub_locate_npy(source->input, bytes, &wanted->npy);
}

static unbraid_status list_members(archive *source) {
    const ub_input *input = source->input;
    const zip_int64_t entries = source->api->zip_get_num_entries(source->zip, 0);
    if (entries < 0 || entries > MAX_MEMBERS) {
        return UB_FAIL(input->error, UNBRAID_TOO_LARGE, "%s: %lld members are past the limit of %d",
                       input->path, (long long)entries, MAX_MEMBERS);
    }
    source->members = UB_NEW(input->arena, (size_t)entries, member);
    for (zip_int64_t i = 0; i < entries && source->members != NULL; i++) {
        zip_stat_t entry;
        const size_t length =
            source->api->zip_stat_index(source->zip, (zip_uint64_t)i, 0, &entry) == 0
                ? strlen(entry.name)
                : 0;
        if (length < 4 || strcmp(entry.name + length - 4, ".npy") != 0) {
            continue;
        }
        member *next = &source->members[source->count];
        *next = (member){.name = ub_decode_field(input->arena, (ub_bytes){entry.name, length - 4}),
                         .index = entry.index,
                         .size = entry.size};
        ub_bytes head;
        UB_TRY(unpack(source, next, ub_min(entry.size, PEEK_BYTES), &head));
        source->count +=
            ub_parse_npy(input, head, &next->npy) == UNBRAID_OK && next->npy.item_bytes > 0;
    }
    return source->count > 0 ? UNBRAID_OK
                             : UB_REFUSE(input, "it is a zip archive with no NumPy arrays of real "
                                                "numbers (save a spreadsheet as CSV)");
}

static void name_channels(const ub_input *input, const ub_npy *names) {
    for (size_t c = 0; c < input->recording->channel_count; c++) {
        const ub_bytes wide = {names->array.start + c * names->item_bytes, names->item_bytes};
        const ub_bytes text = ub_recode(input->arena, wide,
                                        names->array.big_endian ? "UTF-32BE" : "UTF-32LE", "UTF-8");
        ub_name_channel(input->recording, c, ub_decode_field(input->arena, text));
    }
}

static unbraid_status read_archive(archive *source) {
    const ub_input *input = source->input;
    UB_TRY(list_members(source));
    ub_variable *variables = UB_NEW(input->arena, source->count, ub_variable);
    if (variables == NULL) {
        return UB_NO_MEMORY(input->error);
    }
    size_t count = 0;
    double rate = 0;
    member *names = NULL;
    for (member *next = source->members; next < source->members + source->count; next++) {
        if (next->npy.kind == 'U') {
            names = ub_names_the_labels(next->name) ? next : names;
        } else if (ub_array_size(&next->npy.array) == 1 && ub_names_a_rate(next->name)) {
            UB_TRY(load(source, next));
            rate = ub_array_value(&next->npy.array, 0);
        } else {
            variables[count++] = (ub_variable){next->name, next->npy.array, next};
        }
    }
    const ub_variable *chosen = NULL;
    UB_TRY(ub_choose_variable(input, variables, count, &chosen));
    member *data = chosen->handle;
    UB_TRY(load(source, data));
    const size_t known = names != NULL ? ub_array_size(&names->npy.array) : 0;
    UB_TRY(ub_read_array(input, &data->npy.array, false, known, rate));
    if (names != NULL && known == input->recording->channel_count) {
        UB_TRY(load(source, names));
        name_channels(input, &names->npy);
    }
    input->recording->format = "NPZ";
    return UNBRAID_OK;
}

unbraid_status ub_read_npz(const ub_input *input) {
    archive source = {.input = input, .api = ub_load_module("libzip", input->path, input->error)};
    if (source.api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    zip_error_t failure;
    source.api->zip_error_init(&failure);
    zip_source_t *bytes =
        source.api->zip_source_buffer_create(input->bytes.start, input->bytes.size, 0, &failure);
    source.zip =
        bytes != NULL ? source.api->zip_open_from_source(bytes, ZIP_RDONLY, &failure) : NULL;
    const unbraid_status status =
        source.zip != NULL
            ? read_archive(&source)
            : UB_REFUSE(input, "truncated or damaged: its zip directory cannot be read (%s)",
                        source.api->zip_error_strerror(&failure));
    if (source.zip != NULL) {
        source.api->zip_discard(source.zip);
    } else {
        source.api->zip_source_free(bytes);
    }
    source.api->zip_error_fini(&failure);
    return status;
}
