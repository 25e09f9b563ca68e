#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "audio/audio.h"
#include "audio/length.h"
#include "modules/load.h"
#include "modules/sndfile_calls.h"

/* FLAC is decoded in parallel, in parts long enough to pay for seeking. No honest file is smaller
 * than this fraction of its samples, so a header alone cannot claim all memory. */
enum { PART_FRAMES = 1 << 17, MAX_COMPRESSION = 1 << 14 };

typedef struct {
    ub_bytes bytes;
    sf_count_t place;
    SF_INFO info;
    SNDFILE *file;
    bool failed;
} sound;

static sf_count_t length_of(void *context) {
    return (sf_count_t)((sound *)context)->bytes.size;
}

static sf_count_t tell(void *context) {
    return ((sound *)context)->place;
}

static sf_count_t seek(sf_count_t offset, int whence, void *context) {
    const sf_count_t from = whence == SEEK_SET   ? 0
                            : whence == SEEK_CUR ? tell(context)
                                                 : length_of(context);
    sf_count_t place = 0;
    if (__builtin_add_overflow(from, offset, &place) || place < 0) {
        return -1;
    }
    return ((sound *)context)->place = place;
}

static sf_count_t read_bytes(void *to, sf_count_t count, void *context) {
    sound *source = context;
    const sf_count_t left = length_of(context) - source->place;
    count = count < left ? count : left;
    if (count <= 0) {
        return 0;
    }
    memcpy(to, source->bytes.start + source->place, (size_t)count);
    source->place += count;
    return count;
}

static bool open_sound(const ub_sndfile *api, ub_bytes bytes, sound *opened) {
    SF_VIRTUAL_IO io = {length_of, seek, read_bytes, NULL, tell};
    *opened = (sound){.bytes = bytes};
    opened->file = api->sf_open_virtual(&io, SFM_READ, &opened->info, opened);
    return opened->file != NULL;
}

static int bits_of(int subtype) {
    switch (subtype) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
        return 8;
    case SF_FORMAT_PCM_16:
    case SF_FORMAT_ALAC_16:
        return 16;
    case SF_FORMAT_PCM_24:
    case SF_FORMAT_ALAC_20:
    case SF_FORMAT_ALAC_24:
        return 24;
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_ALAC_32:
        return 32;
    default:
        return 0;
    }
}

/* Describes plain samples where they lie in the file, if that is what it holds. */
static bool find_plain(const ub_sndfile *api, sound *opened, ub_piece *layout) {
    const int type = opened->info.format & SF_FORMAT_TYPEMASK;
    const int subtype = opened->info.format & SF_FORMAT_SUBMASK;
    const bool interleaved = type == SF_FORMAT_WAV || type == SF_FORMAT_WAVEX ||
                             type == SF_FORMAT_RF64 || type == SF_FORMAT_W64 ||
                             type == SF_FORMAT_AIFF;
    const bool whole = subtype >= SF_FORMAT_PCM_16 && subtype <= SF_FORMAT_PCM_32;
    if (!interleaved || !(whole || subtype == SF_FORMAT_FLOAT || subtype == SF_FORMAT_DOUBLE) ||
        api->sf_seek(opened->file, 0, SEEK_SET) != 0) {
        return false;
    }
    const int bits = bits_of(subtype);
    layout->storage = !whole       ? (subtype == SF_FORMAT_FLOAT ? UB_F32 : UB_F64)
                      : bits == 16 ? UB_I16
                      : bits == 24 ? UB_I24
                                   : UB_I32;
    const size_t frame = ub_storage_bytes(layout->storage) * (size_t)opened->info.channels;
    const size_t start = ub_min((size_t)opened->place, opened->bytes.size);
    layout->start = opened->bytes.start + start;
    layout->gain = whole ? ldexp(1, 1 - bits) : 1;
    layout->big_endian = api->sf_command(opened->file, SFC_RAW_DATA_NEEDS_ENDSWAP, NULL, 0);
    return (size_t)opened->info.frames <= (opened->bytes.size - start) / frame;
}

typedef struct {
    const ub_sndfile *api;
    sound *sounds; /* one for each worker */
    bool wide;     /* doubles, else floats */
    size_t frame_bytes;
    size_t frames;
    char *values;
} decoding;

static size_t decode_frames(const decoding *job, const sound *source, size_t first, size_t count) {
    void *to = job->values + first * job->frame_bytes;
    const sf_count_t got = job->wide
                               ? job->api->sf_readf_double(source->file, to, (sf_count_t)count)
                               : job->api->sf_readf_float(source->file, to, (sf_count_t)count);
    return got > 0 ? (size_t)got : 0;
}

static void decode_part(void *context, size_t index, size_t worker) {
    const decoding *job = context;
    sound *source = &job->sounds[worker];
    const size_t first = index * PART_FRAMES, count = ub_min(PART_FRAMES, job->frames - first);
    source->failed = source->failed ||
                     job->api->sf_seek(source->file, (sf_count_t)first, SEEK_SET) < 0 ||
                     decode_frames(job, source, first, count) != count ||
                     job->api->sf_error(source->file) != SF_ERR_NO_ERROR;
}

static unbraid_status decode_in_parts(const ub_input *input, decoding *job) {
    const size_t workers = ub_pool_size(input->pool);
    job->sounds = UB_NEW(input->arena, workers, sound);
    const bool credible = job->frames / MAX_COMPRESSION < input->bytes.size;
    job->values = ub_allocate(input->arena, credible ? job->frames : 0, job->frame_bytes);
    size_t opened = 0;
    while (!input->arena->failed && opened < workers &&
           open_sound(job->api, input->bytes, &job->sounds[opened])) {
        opened++;
    }
    if (opened == workers && credible) {
        ub_parallel(input->pool, ub_divide_up(job->frames, PART_FRAMES), decode_part, job);
    }
    bool failed = !credible;
    for (size_t i = 0; i < opened; i++) {
        failed |= job->sounds[i].failed;
        job->api->sf_close(job->sounds[i].file);
    }
    if (opened < workers) {
        return UB_NO_MEMORY(input->error);
    }
    return failed ? UB_REFUSE(input,
                              "truncated or damaged: it does not hold the %zu samples that its "
                              "header counts",
                              job->frames)
                  : UNBRAID_OK;
}

/* For formats whose headers only estimate the length, or give none. */
static unbraid_status decode_to_end(const ub_input *input, const sound *source, decoding *job) {
    size_t capacity = ub_min(job->frames, 16 * input->bytes.size / job->frame_bytes) + 1;
    for (job->frames = 0;; capacity *= 2) {
        char *larger = realloc(job->values, capacity * job->frame_bytes);
        if (larger == NULL) {
            free(job->values);
            return UB_NO_MEMORY(input->error);
        }
        job->values = larger;
        job->frames += decode_frames(job, source, job->frames, capacity - job->frames);
        if (job->frames < capacity) {
            break;
        }
    }
    if (!ub_hold_memory(input->recording->holdings, job->values)) {
        return UB_NO_MEMORY(input->error);
    }
    return job->api->sf_error(source->file) == SF_ERR_NO_ERROR
               ? UNBRAID_OK
               : UB_REFUSE(input, "damaged after %zu samples: %s", job->frames,
                           job->api->sf_strerror(source->file));
}

static unbraid_status read_sound(const ub_input *input, const ub_sndfile *api, sound *opened) {
    const SF_INFO *info = &opened->info;
    const int subtype = info->format & SF_FORMAT_SUBMASK, bits = bits_of(subtype);
    const size_t channels = (size_t)info->channels;
    ub_piece layout = {0};
    decoding job = {.api = api,
                    .wide = bits == 32 || subtype == SF_FORMAT_DOUBLE,
                    .frames = (size_t)info->frames};
    if (!find_plain(api, opened, &layout)) {
        job.frame_bytes = channels * (job.wide ? sizeof(double) : sizeof(float));
        const bool counted =
            (info->format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC && info->frames != SF_COUNT_MAX;
        UB_TRY(counted ? decode_in_parts(input, &job) : decode_to_end(input, opened, &job));
        layout = (ub_piece){.start = job.values, .storage = job.wide ? UB_F64 : UB_F32};
    }
    UB_TRY(ub_add_channels(input, channels, job.frames, info->samplerate));
    const ptrdiff_t bytes = (ptrdiff_t)ub_storage_bytes(layout.storage);
    layout.stride = bytes * info->channels;
    ub_lay_out(input->recording, layout, bytes);
    SF_FORMAT_INFO format = {.format = info->format & SF_FORMAT_TYPEMASK};
    api->sf_command(NULL, SFC_GET_FORMAT_INFO, &format, sizeof format);
    const char *name = format.name != NULL ? format.name : "audio"; /* such as "WAV (Microsoft)" */
    input->recording->format = ub_print(input->arena, "%.*s", (int)strcspn(name, " "), name);
    input->recording->audio = true;
    input->recording->origin->audio_bits = bits;
    return UNBRAID_OK;
}

/* By how the file begins: MP3 with its tags, or with the eleven set bits of a frame. */
static bool needs_codec(ub_bytes bytes) {
    const unsigned char *start = (const unsigned char *)bytes.start;
    return bytes.size >= 4 &&
           (memcmp(start, "fLaC", 4) == 0 || memcmp(start, "OggS", 4) == 0 ||
            memcmp(start, "ID3", 3) == 0 || (start[0] == 0xFF && start[1] >= 0xE0));
}

unbraid_status ub_read_audio(const ub_input *input) {
    UB_TRY(ub_check_audio(input));
    if (needs_codec(input->bytes)) {
        UB_TRY(ub_require_codecs(input->path, "compressed audio", input->error));
    }
    const ub_sndfile *api = ub_load_module("sndfile", input->path, input->error);
    if (api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    sound opened;
    if (!open_sound(api, input->bytes, &opened)) {
        return api->sf_error(NULL) == SF_ERR_UNRECOGNISED_FORMAT
                   ? UB_REFUSE(input,
                               "it is in none of the formats that are read: EDF, BDF, BrainVision, "
                               "EEGLAB, MAT, NPY, NPZ, audio or a table of text")
                   : UB_REFUSE(input, "truncated or damaged: %s", api->sf_strerror(NULL));
    }
    const unbraid_status status = read_sound(input, api, &opened);
    api->sf_close(opened.file);
    return status;
}
