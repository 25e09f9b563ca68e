/* HDF5 inflates with zlib on one thread. Here it only fetches the chunks, a round at a time. */
#include "mat/chunks.h"

#include <stdatomic.h>
#include <string.h>

#include "mat/inflate.h"

/* A round keeps many threads busy. Chunks that are larger than one are left to HDF5. */
enum { ROUND_BYTES = 1 << 24, ROUND_CHUNKS = 1024, CHECKSUM_BYTES = 4 };

/* Axes are in HDF5's order: the last is packed. */
typedef struct {
    size_t axes, width;
    hsize_t shape[UB_MAX_AXES], chunk[UB_MAX_AXES];
    size_t chunk_bytes, chunk_count;
    bool shuffled, summed;
    char *values;

    size_t first;                  /* the round's first chunk */
    ub_bytes packed[ROUND_CHUNKS]; /* the round's chunks */
    ub_inflater **inflaters;       /* per worker */
    char *scratch;                 /* per worker: twice chunk_bytes + 1 */
    atomic_bool damaged;
} dataset;

/* MATLAB only deflates. Python's writers may shuffle the bytes before, and add a checksum after. */
static bool read_filters(const ub_hdf5 *api, hid_t properties, dataset *self) {
    const int count = api->H5Pget_nfilters(properties);
    H5Z_filter_t filters[4] = {0};
    for (int i = 0; i < count && count < 4; i++) {
        unsigned flags = 0, settings[1] = {0};
        size_t setting_count = 1;
        filters[i] = api->H5Pget_filter2(properties, (unsigned)i, &flags, &setting_count, settings,
                                         0, NULL, NULL);
        if (filters[i] == H5Z_FILTER_SHUFFLE && settings[0] != self->width) {
            return false;
        }
    }
    self->shuffled = filters[0] == H5Z_FILTER_SHUFFLE;
    self->summed = filters[self->shuffled + 1] == H5Z_FILTER_FLETCHER32;
    return filters[self->shuffled] == H5Z_FILTER_DEFLATE &&
           count == self->shuffled + 1 + self->summed;
}

static bool read_layout(const ub_hdf5 *api, hid_t id, const ub_array *array, dataset *self) {
    self->axes = array->axes;
    self->chunk_bytes = self->width = ub_storage_bytes(array->storage);
    self->chunk_count = 1;
    const hid_t properties = api->H5Dget_create_plist(id);
    bool usable = api->H5Pget_layout(properties) == H5D_CHUNKED &&
                  api->H5Pget_chunk(properties, UB_MAX_AXES, self->chunk) == (int)self->axes &&
                  read_filters(api, properties, self);
    api->H5Pclose(properties);
    for (size_t a = 0; a < self->axes && usable; a++) {
        self->shape[a] = array->shape[self->axes - 1 - a];
        usable = self->chunk[a] > 0 && self->chunk[a] <= ROUND_BYTES / self->chunk_bytes;
        self->chunk_bytes *= self->chunk[a];
        self->chunk_count *= usable ? ub_divide_up(self->shape[a], self->chunk[a]) : 0;
    }
    return usable;
}

static void find_corner(const dataset *self, size_t index, hsize_t corner[UB_MAX_AXES]) {
    for (size_t a = self->axes; a-- > 0;) {
        const size_t across = ub_divide_up(self->shape[a], self->chunk[a]);
        corner[a] = index % across * self->chunk[a];
        index /= across;
    }
}

/* Shuffling stores every value's first byte, then every second byte, and so on. */
static inline __attribute__((always_inline)) void
unshuffle_as(size_t width, size_t count, const char *restrict from, char *restrict to) {
    for (size_t i = 0; i < count; i++) {
        for (size_t b = 0; b < width; b++) {
            to[i * width + b] = from[b * count + i];
        }
    }
}

static void unshuffle(size_t width, size_t count, const char *from, char *to) {
    if (width == sizeof(double)) {
        unshuffle_as(sizeof(double), count, from, to);
    } else if (width == sizeof(float)) {
        unshuffle_as(sizeof(float), count, from, to);
    } else {
        unshuffle_as(width, count, from, to);
    }
}

/* A chunk at the edge is stored whole, and reaches past the dataset. */
static void put_in_place(const dataset *self, size_t index, const char *chunk) {
    hsize_t corner[UB_MAX_AXES] = {0}, place[UB_MAX_AXES] = {0};
    find_corner(self, index, corner);
    const size_t last = self->axes - 1, row_bytes = self->chunk[last] * self->width;
    const size_t kept = ub_min(row_bytes, (self->shape[last] - corner[last]) * self->width);
    for (size_t done = 0; done < self->chunk_bytes; done += row_bytes) {
        size_t offset = 0;
        bool inside = true;
        for (size_t a = 0; a <= last; a++) {
            offset = offset * self->shape[a] + corner[a] + place[a];
            inside &= corner[a] + place[a] < self->shape[a];
        }
        if (inside) {
            memcpy(self->values + offset * self->width, chunk + done, kept);
        }
        for (size_t a = last; a-- > 0 && ++place[a] == self->chunk[a];) {
            place[a] = 0;
        }
    }
}

/* zlib's own checksum covers the values, so HDF5's adds nothing. */
static void inflate_chunk(void *context, size_t index, size_t worker) {
    dataset *self = context;
    const size_t size = self->chunk_bytes;
    char *inflated = self->scratch + worker * (2 * size + 1), *ordered = inflated + size + 1;
    if (ub_inflate(self->inflaters[worker], self->packed[index], inflated, size, true) != size) {
        self->damaged = true;
        return;
    }
    if (self->shuffled) {
        unshuffle(self->width, size / self->width, inflated, ordered);
    }
    put_in_place(self, self->first + index, self->shuffled ? ordered : inflated);
}

/* Returns how many chunks it fetched: up to one that has no room, is absent or skipped a filter. */
static size_t fetch_round(const ub_hdf5 *api, hid_t id, dataset *self, char *buffer, size_t room) {
    const size_t trailer = self->summed ? CHECKSUM_BYTES : 0;
    size_t count = 0;
    for (; count < ub_min(ROUND_CHUNKS, self->chunk_count - self->first); count++) {
        hsize_t corner[UB_MAX_AXES] = {0}, size = 0;
        uint32_t skipped = 0;
        find_corner(self, self->first + count, corner);
        if (api->H5Dget_chunk_storage_size(id, corner, &size) < 0 || size <= trailer ||
            size > room || api->H5Dread_chunk(id, H5P_DEFAULT, corner, &skipped, buffer) < 0 ||
            skipped != 0) {
            break;
        }
        self->packed[count] = (ub_bytes){buffer, size - trailer};
        buffer += size;
        room -= size;
    }
    return count;
}

ub_inflation ub_inflate_chunks(const ub_hdf5 *api, hid_t id, const ub_array *array, ub_pool *pool,
                               char *values) {
    dataset self = {0};
    self.values = values;
    if (!read_layout(api, id, array, &self)) {
        return UB_LEFT_TO_HDF5;
    }
    ub_arena arena = {0};
    const ub_input own = {.path = "", .arena = &arena};
    const size_t workers = ub_pool_size(pool);
    /* Noise grows a little as it is deflated. */
    const size_t room = ub_min(self.chunk_count * (self.chunk_bytes + 64), ROUND_BYTES) * 9 / 8;
    char *buffer = UB_NEW(&arena, room, char);
    self.scratch = UB_NEW(&arena, workers * (2 * self.chunk_bytes + 1), char);
    self.inflaters = UB_NEW(&arena, workers, ub_inflater *);
    bool failed = arena.failed;
    for (size_t i = 0; i < workers && !failed; i++) {
        failed = ub_create_inflater(&own, &self.inflaters[i]) != UNBRAID_OK;
    }
    while (self.first < self.chunk_count && !failed && !self.damaged) {
        const size_t count = fetch_round(api, id, &self, buffer, room);
        failed = count == 0;
        ub_parallel(pool, count, inflate_chunk, &self);
        self.first += count;
    }
    ub_release(&arena);
    return self.damaged ? UB_DAMAGED_CHUNK : failed ? UB_LEFT_TO_HDF5 : UB_INFLATED;
}
