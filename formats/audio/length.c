#include "audio/length.h"

#include <string.h>

#include "text/number.h"

/* 0 beyond the end. */
static uint64_t number_at(ub_bytes file, uint64_t place, size_t width, bool big_endian) {
    uint64_t value = 0;
    for (size_t i = 0; i < width && place <= file.size && width <= file.size - place; i++) {
        value |= (uint64_t)(unsigned char)file.start[place + i]
                 << 8 * (big_endian ? width - 1 - i : i);
    }
    return value;
}

static bool has_at(ub_bytes file, uint64_t place, const char *text) {
    return place <= file.size && strlen(text) <= file.size - place &&
           memcmp(file.start + place, text, strlen(text)) == 0;
}

/* Programs that stream leave the size at its largest, which may be that of a signed number. */
static unbraid_status check_size(const ub_input *input, uint64_t start, uint64_t stated,
                                 size_t width) {
    const uint64_t present = input->bytes.size - ub_min(start, input->bytes.size);
    if (stated > present + 1 && stated < (width == 4 ? 0x7FFF0000 : 1ULL << 62U)) {
        return UB_REFUSE(input,
                         "truncated: the data chunk's size is %llu bytes, but %llu are there",
                         (unsigned long long)stated, (unsigned long long)present);
    }
    return UNBRAID_OK;
}

/* A file of chunks, each a name, a size and data. */
typedef struct {
    const char *magic;
    const char *data; /* how the name of the samples' chunk begins */
    size_t first;
    size_t name_bytes;
    size_t size_bytes;
    size_t alignment;
    bool big_endian;
    bool counts_itself; /* the size includes the name's bytes and its own */
} container;

static const container CONTAINERS[] = {
    {"RIFF", "data", 12, 4, 4, 2, false, false}, {"RIFX", "data", 12, 4, 4, 2, true, false},
    {"RF64", "data", 12, 4, 4, 2, false, false}, {"BW64", "data", 12, 4, 4, 2, false, false},
    {"riff", "data", 40, 16, 8, 8, false, true}, {"FORM", "SSND", 12, 4, 4, 2, true, false},
    {"caff", "data", 8, 4, 8, 1, true, false}};

static unbraid_status check_chunks(const ub_input *input, const container *kind) {
    const ub_bytes file = input->bytes;
    const size_t head = kind->name_bytes + kind->size_bytes;
    uint64_t long_size = 0; /* RF64 states the size in an earlier chunk */
    for (uint64_t place = kind->first; place + head <= file.size;) {
        uint64_t size =
            number_at(file, place + kind->name_bytes, kind->size_bytes, kind->big_endian);
        size -= kind->counts_itself ? ub_min(size, head) : 0;
        if (has_at(file, place, kind->data)) {
            return long_size > 0 ? check_size(input, place + head, long_size, 8)
                                 : check_size(input, place + head, size, kind->size_bytes);
        }
        long_size =
            has_at(file, place, "ds64") ? number_at(file, place + head + 8, 8, false) : long_size;
        place += head + ub_divide_up(ub_min(size, file.size), kind->alignment) * kind->alignment;
    }
    return UNBRAID_OK;
}

/* A SPHERE header's line "key -i 123"; else 0. */
static double sphere_value(ub_bytes file, const char *key) {
    double value = 0;
    for (size_t place = 0; place < ub_min(file.size, 1024); place++) {
        if (has_at(file, place, key)) {
            ub_scan_number(file.start + place + strlen(key), file.start + file.size, '.', &value);
        }
    }
    return value >= 0 && value < 1e12 ? value : 0;
}

static unbraid_status check_sphere(const ub_input *input) {
    const double size = sphere_value(input->bytes, "sample_count -i ") *
                        sphere_value(input->bytes, "channel_count -i ") *
                        sphere_value(input->bytes, "sample_n_bytes -i ");
    return size < 1e18 ? check_size(input, 1024, (uint64_t)size, 8) : UNBRAID_OK;
}

/* The last page of an Ogg stream says that it is the last. */
static void check_ogg(const ub_input *input) {
    enum { HEAD = 27, LAST_PAGE = 4 };
    const ub_bytes file = input->bytes;
    bool ended = false;
    for (uint64_t place = 0; has_at(file, place, "OggS");) {
        const uint64_t segments = number_at(file, place + HEAD - 1, 1, false);
        uint64_t end = place + HEAD + segments;
        for (uint64_t i = 0; i < segments; i++) {
            end += number_at(file, place + HEAD + i, 1, false);
        }
        ended = end <= file.size && (number_at(file, place + 5, 1, false) & LAST_PAGE) != 0;
        place = end;
    }
    if (!ended) {
        UB_WARN(input, "it is truncated: the stream breaks off before its last page, and what "
                       "followed is missing.");
    }
}

/* The bytes of the MPEG layer III frame that begins here; 0 if none does. */
static uint64_t frame_size(ub_bytes file, uint64_t place) {
    static const unsigned KILOBITS[2][16] = {
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160},
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320}};
    static const unsigned RATES[4] = {44100, 48000, 32000}, DIVISORS[4] = {4, 0, 2, 1};
    const uint64_t head = number_at(file, place, 4, true), version = head >> 19U & 3U;
    const unsigned rate = DIVISORS[version] > 0 ? RATES[head >> 10U & 3U] / DIVISORS[version] : 0;
    const unsigned kilobits = KILOBITS[version == 3][head >> 12U & 15U];
    if (head >> 21U != 0x7FF || (head >> 17U & 3U) != 1 || rate == 0 || kilobits == 0) {
        return 0;
    }
    return (version == 3 ? 144000 : 72000) * kilobits / rate + (head >> 9U & 1U);
}

/* Most encoders count the frames in the first one, after "Xing" or "Info". */
static unbraid_status check_mpeg(const ub_input *input, uint64_t first) {
    const ub_bytes file = input->bytes;
    uint64_t stated = 0, frames = 0, place = first;
    for (uint64_t tag = first; tag < first + 40; tag++) {
        if ((has_at(file, tag, "Xing") || has_at(file, tag, "Info")) &&
            (number_at(file, tag + 4, 4, true) & 1U)) {
            stated = number_at(file, tag + 8, 4, true);
        }
    }
    for (uint64_t size = 0; (size = frame_size(file, place)) > 0; place += size) {
        frames += place + size <= file.size;
    }
    const bool at_end = place + 4 > file.size; /* else tags or damage follow the frames */
    if (at_end && frames < stated) {
        return UB_REFUSE(input, "truncated: its header counts %llu frames, but %llu are there",
                         (unsigned long long)stated, (unsigned long long)frames);
    }
    if (at_end && place != file.size) {
        UB_WARN(
            input,
            "it is truncated: the stream breaks off within a frame, and what followed is missing.");
    }
    return UNBRAID_OK;
}

/* An ID3 tag may come first. Its size has seven bits to a byte. */
static uint64_t after_tag(ub_bytes file) {
    uint64_t size = 0;
    for (size_t i = 6; i < 10; i++) {
        size = size << 7U | (number_at(file, i, 1, false) & 0x7FU);
    }
    return has_at(file, 0, "ID3") ? 10 + size : 0;
}

unbraid_status ub_check_audio(const ub_input *input) {
    const ub_bytes file = input->bytes;
    for (size_t i = 0; i < sizeof CONTAINERS / sizeof *CONTAINERS; i++) {
        if (has_at(file, 0, CONTAINERS[i].magic)) {
            return check_chunks(input, &CONTAINERS[i]);
        }
    }
    const uint64_t start = after_tag(file);
    const uint64_t bits = (number_at(file, start + 20, 2, true) >> 4U & 31U) + 1;
    if (has_at(file, start, "fLaC") && file.size > start + 42 && bits != 8 && bits != 16 &&
        bits != 24) {
        return UB_REFUSE(
            input,
            "it is FLAC of %u bits, and libsndfile reads only 8, 16 and 24. Convert it to WAV",
            (unsigned)bits);
    }
    if (has_at(file, 0, ".snd") || has_at(file, 0, "dns.")) {
        const bool big_endian = file.start[0] == '.';
        return check_size(input, number_at(file, 4, 4, big_endian),
                          number_at(file, 8, 4, big_endian), 4);
    }
    if (has_at(file, 0, "OggS")) {
        check_ogg(input);
    }
    return has_at(file, 0, "NIST_1A")    ? check_sphere(input)
           : frame_size(file, start) > 0 ? check_mpeg(input, start)
                                         : UNBRAID_OK;
}
