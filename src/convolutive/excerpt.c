#include "convolutive/excerpt.h"

#include <math.h>

#include "prepare/survey.h"

/* Filters stop improving at about two minutes. The limit on values bounds the memory, and still
 * leaves 16 microphones at 48 kHz 20 s. */
static const double LONGEST_SECONDS = 120;
enum { MOST_VALUES = 1 << 24 };

/* A longer recording gives pieces of this length, faded so that no click joins them. */
static const double PIECE_SECONDS = 5, FADE_SECONDS = 0.25;

enum { BLOCK = 1024 };

typedef struct {
    ub_job *job;
    const unbraid_data *data;
    ub_channel_survey channels[UB_MAX_ROWS];
    double *rows; /* BLOCK x channels */
    double unit;  /* of the waves, so that they fit single precision */
    size_t missing, clipped;
} reader;

/* Reads a block, less the medians. A sample that is missing or unusable becomes silence. */
static void read_block(reader *self, size_t first, size_t count) {
    const size_t channels = self->data->channels;
    ub_data_read(self->data, first, count, self->rows);
    for (size_t t = 0; t < count; t++) {
        double *row = self->rows + t * channels;
        bool missing = self->data->unusable != NULL && self->data->unusable[first + t];
        bool clipped = false;
        for (size_t c = 0; c < channels; c++) {
            const ub_channel_survey *channel = &self->channels[c];
            clipped |= row[c] == channel->rails[0] || row[c] == channel->rails[1];
            row[c] = channel->absent ? 0 : row[c] - channel->centre;
            missing |= !isfinite(row[c]);
        }
        for (size_t c = 0; missing && c < channels; c++) {
            row[c] = 0;
        }
        self->missing += missing;
        self->clipped += clipped;
    }
}

/* The sum and the largest of the magnitudes. */
static double loudness(reader *self, size_t first, size_t count, double *peak) {
    double sum = 0;
    for (size_t done = 0; done < count; done += BLOCK) {
        const size_t run = ub_min(BLOCK, count - done);
        read_block(self, first + done, run);
        for (size_t i = 0; i < run * self->data->channels; i++) {
            const double size = fabs(self->rows[i]);
            sum += size;
            *peak = size > *peak ? size : *peak;
        }
    }
    return sum;
}

/* The loudest piece in each of `pieces` equal parts of the recording, so that pauses are passed
 * over and talkers who come late are heard. */
static unbraid_status place_pieces(reader *self, size_t pieces, size_t length, size_t *starts) {
    const size_t part = self->data->samples / pieces;
    for (size_t i = 0; i < pieces; i++) {
        UB_TRY(ub_job_checkpoint(self->job, "reading", 0));
        double best = -1;
        for (size_t first = i * part; first + length <= (i + 1) * part; first += length) {
            const double sum = loudness(self, first, length, &self->unit);
            starts[i] = sum > best ? first : starts[i];
            best = fmax(sum, best);
        }
    }
    return UNBRAID_OK;
}

static void read_piece(reader *self, size_t first, size_t length, size_t place,
                       const ub_waves *waves) {
    for (size_t done = 0; done < length; done += BLOCK) {
        const size_t run = ub_min(BLOCK, length - done);
        read_block(self, first + done, run);
        for (size_t c = 0; c < waves->rows; c++) {
            float *wave = waves->values + c * waves->samples + place + done;
            for (size_t t = 0; t < run; t++) {
                wave[t] = (float)(self->rows[t * waves->rows + c] / self->unit);
            }
        }
    }
}

/* An offset is no sound: left in, it would be the strongest source, and one that never changes. */
static void centre(const reader *self, const ub_waves *waves, double *means) {
    for (size_t c = 0; c < waves->rows; c++) {
        float *wave = waves->values + c * waves->samples;
        double sum = 0;
        for (size_t t = 0; t < waves->samples; t++) {
            sum += wave[t];
        }
        const float mean = (float)(sum / (double)waves->samples);
        for (size_t t = 0; t < waves->samples; t++) {
            wave[t] -= mean;
        }
        means[c] = self->channels[c].centre + mean * self->unit;
    }
}

static void fade_pieces(const ub_waves *waves, size_t length, size_t fade) {
    for (size_t first = 0; first < waves->rows * waves->samples; first += length) {
        for (size_t t = 0; t < fade; t++) {
            const float gain = (float)t / (float)fade;
            waves->values[first + t] *= gain;
            waves->values[first + length - 1 - t] *= gain;
        }
    }
}

static void note_flaws(const reader *self, size_t samples, ub_notes *notes) {
    if (samples < self->data->samples) {
        ub_note(notes, "The filters were fitted to %.0f s of sound from all over the recording.",
                (double)samples / self->data->rate);
    }
    if (self->missing > 0) {
        ub_note(notes, "%zu missing or unusable samples were taken as silence.", self->missing);
    }
    if (self->clipped > 0) {
        ub_note(notes, "%.2g%% of the samples are clipped, and the talkers stay mixed in those.",
                100 * (double)self->clipped / (double)samples);
    }
}

unbraid_status ub_take_excerpt(ub_job *job, const unbraid_data *data, ub_arena *arena,
                               unbraid_model *model, ub_notes *notes, ub_waves *excerpt) {
    const size_t most =
        (size_t)fmin(LONGEST_SECONDS * data->rate, (double)MOST_VALUES / (double)data->channels);
    const size_t length =
        data->samples <= most ? data->samples : ub_min((size_t)(PIECE_SECONDS * data->rate), most);
    const size_t pieces = data->samples <= most ? 1 : most / length;
    reader self = {job, data, .rows = UB_NEW(arena, BLOCK * data->channels, double)};
    size_t *starts = UB_NEW(arena, pieces, size_t);
    *excerpt = ub_waves_create(arena, data->channels, pieces * length);
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    UB_TRY(ub_survey_channels(job, data, self.channels));
    UB_TRY(place_pieces(&self, pieces, length, starts));
    if (self.unit == 0) {
        return UB_FAIL(job->error, UNBRAID_BAD_DATA, "the recording is silent");
    }
    self.missing = self.clipped = 0;
    for (size_t i = 0; i < pieces; i++) {
        read_piece(&self, starts[i], length, i * length, excerpt);
    }
    centre(&self, excerpt, model->mean);
    fade_pieces(excerpt, length, pieces > 1 ? (size_t)(FADE_SECONDS * data->rate) : 0);
    note_flaws(&self, excerpt->samples, notes);
    model->room->scale = self.unit;
    return ub_choose_microphones(job, data, model, notes, excerpt);
}
