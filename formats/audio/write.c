#include <math.h>

#include "audio/audio.h"
#include "modules/load.h"
#include "modules/sndfile_calls.h"
#include "survey.h"

/* 1 dB under full scale leaves room for the peaks between samples. */
static const double PEAK = 0.89;

enum { MAX_FLAC_RATE = 655350 };

typedef struct {
    const ub_sndfile *api;
    ub_staged *staged;
    SNDFILE *file;
    int bits; /* 0 for floating point */
    double *gains;
    int *whole; /* a block, left-aligned in 32 bits as libsndfile takes it */
} encoder;

static sf_count_t length_of(void *context) {
    ub_file_facts file;
    return ub_os_stat_open(((ub_staged *)context)->descriptor, &file) ? (sf_count_t)file.size : -1;
}

static sf_count_t seek(sf_count_t offset, int whence, void *context) {
    return ub_seek(context, offset, whence);
}

static sf_count_t tell(void *context) {
    return ub_seek(context, 0, SEEK_CUR);
}

static sf_count_t write_bytes(const void *bytes, sf_count_t count, void *context) {
    ub_append(context, bytes, (size_t)count);
    return count;
}

static unbraid_status encode_block(ub_writer *writer, size_t first, size_t count, void *context) {
    (void)first;
    const encoder *job = context;
    const size_t columns = writer->column_count;
    for (size_t t = 0; t < count && writer->output->any_scale; t++) {
        for (size_t c = 0; c < columns; c++) {
            writer->rows[t * columns + c] *= job->gains[c];
        }
    }
    const double full = ldexp(1, job->bits - 1), shift = ldexp(1, 32 - job->bits);
    for (size_t i = 0; i < count * columns && job->bits > 0; i++) {
        job->whole[i] = (int)(ub_nearest(writer->rows[i] * full) * shift);
    }
    const sf_count_t frames = (sf_count_t)count;
    const sf_count_t done = job->bits > 0
                                ? job->api->sf_writef_int(job->file, job->whole, frames)
                                : job->api->sf_writef_double(job->file, writer->rows, frames);
    UB_TRY(ub_staged_status(job->staged, writer->error));
    return done == frames ? UNBRAID_OK
                          : UB_CANNOT_HOLD(writer, "%s", job->api->sf_strerror(job->file));
}

static unbraid_status encode(ub_writer *writer, int container, encoder *job) {
    job->api = ub_load_module("sndfile", writer->path, writer->error);
    if (job->api == NULL) {
        return UNBRAID_BAD_DATA;
    }
    const bool wide = writer->type != UNBRAID_FLOAT32 && writer->type != UNBRAID_INT16 &&
                      !writer->output->any_scale;
    const int subtype = job->bits == 0    ? (wide ? SF_FORMAT_DOUBLE : SF_FORMAT_FLOAT)
                        : job->bits == 16 ? SF_FORMAT_PCM_16
                        : job->bits == 24 ? SF_FORMAT_PCM_24
                                          : SF_FORMAT_PCM_32;
    const size_t value_bytes = job->bits > 0 ? (size_t)job->bits / 8 : wide ? 8 : 4;
    if (container == SF_FORMAT_WAV &&
        writer->samples * writer->column_count * value_bytes > 0xFFFF0000U) {
        container = SF_FORMAT_RF64;
    }
    job->whole =
        UB_NEW(writer->arena, job->bits > 0 ? writer->block * writer->column_count : 0, int);
    if (job->whole == NULL) {
        return UB_NO_MEMORY(writer->error);
    }
    UB_TRY(ub_batch_open(writer->batch, writer->path, &job->staged, writer->error));
    SF_VIRTUAL_IO io = {length_of, seek, NULL, write_bytes, tell};
    SF_INFO info = {.samplerate = (int)lround(writer->rate),
                    .channels = (int)writer->column_count,
                    .format = container | subtype};
    job->file = job->api->sf_open_virtual(&io, SFM_WRITE, &info, job->staged);
    if (job->file == NULL) {
        return UB_CANNOT_HOLD(writer, "%s", job->api->sf_strerror(NULL));
    }
    /* The chunk has a time stamp, so that no two runs would give the same file. */
    job->api->sf_command(job->file, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE);
    const unbraid_status status = ub_visit_blocks(writer, encode_block, job);
    const int failure = job->api->sf_close(job->file);
    UB_TRY(status);
    UB_TRY(ub_staged_status(job->staged, writer->error));
    return failure == 0 ? UNBRAID_OK : UB_CANNOT_HOLD(writer, "libsndfile could not finish it");
}

static unbraid_status begin(ub_writer *writer, double max_rate) {
    if (fabs(writer->rate - round(writer->rate)) > 1e-9 * writer->rate || writer->rate > max_rate) {
        return UB_CANNOT_HOLD(
            writer,
            "this format holds whole rates up to %.0f Hz, not %.10g Hz. Write .vhdr, .mat or .csv",
            max_rate, writer->rate);
    }
    return ub_prepare_blocks(writer, 1);
}

/* Gives the ranges as they will be after scaling. */
static unbraid_status survey(ub_writer *writer, encoder *job, ub_range **ranges) {
    job->gains = UB_NEW(writer->arena, writer->column_count, double);
    UB_TRY(ub_survey(writer, ranges));
    for (size_t c = 0; c < writer->column_count && writer->output->any_scale; c++) {
        ub_range *range = &(*ranges)[c];
        const double peak = fmax(-range->low, range->high);
        job->gains[c] = peak > 0 ? PEAK / peak : 1;
        range->low *= job->gains[c];
        range->high *= job->gains[c];
    }
    return UNBRAID_OK;
}

/* The first column that whole numbers of so many bits would clip, or the number of columns. */
static size_t first_to_clip(const ub_writer *writer, const ub_range *ranges, int bits) {
    const double half_step = ldexp(1, -bits);
    size_t c = 0;
    while (c < writer->column_count && ranges[c].missing == 0 && ranges[c].low > -1 - half_step &&
           ranges[c].high < 1 - half_step) {
        c++;
    }
    return c;
}

/* That of an input of whole numbers, at least 16; else 0. */
static int input_bits(const ub_writer *writer) {
    const int bits =
        writer->output->content != UB_NEW_COLUMNS ? writer->recording->origin->audio_bits : 0;
    return bits == 8 ? 16 : bits;
}

unbraid_status ub_write_wav(ub_writer *writer) {
    encoder job = {.bits = input_bits(writer)};
    ub_range *ranges = NULL;
    UB_TRY(begin(writer, INT32_MAX));
    const bool may_clip = job.bits > 0 && writer->output->content == UB_CLEANED;
    if (may_clip || writer->output->any_scale) {
        UB_TRY(survey(writer, &job, &ranges));
    }
    const size_t loud = may_clip ? first_to_clip(writer, ranges, job.bits) : writer->column_count;
    if (loud < writer->column_count) {
        job.bits = 0;
        UB_WRITER_NOTE(
            writer, "%s passes full scale, so the samples are floating-point: nothing is clipped.",
            writer->columns[loud].name);
    }
    return encode(writer, SF_FORMAT_WAV, &job);
}

unbraid_status ub_write_flac(ub_writer *writer) {
    UB_TRY(ub_require_codecs(writer->path, "FLAC", writer->error));
    const int bits = input_bits(writer);
    encoder job = {.bits = bits == 16 ? 16 : 24};
    ub_range *ranges = NULL;
    UB_TRY(begin(writer, MAX_FLAC_RATE));
    UB_TRY(survey(writer, &job, &ranges));
    const size_t loud = first_to_clip(writer, ranges, job.bits);
    if (loud < writer->column_count) {
        return UB_CANNOT_HOLD(
            writer, "FLAC holds values from -1 to 1, but %s has %s. Write .wav",
            writer->columns[loud].name,
            ranges[loud].missing > 0
                ? "missing ones"
                : ub_print(writer->arena, "%g to %g", ranges[loud].low, ranges[loud].high));
    }
    for (size_t c = 0; c < writer->column_count && bits != job.bits; c++) {
        UB_TRY(ub_keeps_levels(&ranges[c], 0x1p-24)
                   ? UNBRAID_OK
                   : ub_allow_rounding(writer, c, &ranges[c],
                                       writer->output->any_scale ? 0 : 0x1p-23, ".wav"));
    }
    return encode(writer, SF_FORMAT_FLAC, &job);
}
