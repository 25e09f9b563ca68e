/* A talker's level rises and falls on its own. That of noise is steady, and that of an echo follows
 * its talker's. So each output's level is regressed on the others', now and in the recent past, and
 * what remains is its novelty. */
#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "convolutive/render.h"
#include "convolutive/talkers.h"

/* Octaves from 500 Hz up. Below, close microphones part talkers badly; above, speech is weak. */
enum { BANDS = 3 };
static const double LOWEST_HZ = 500;

/* In rooms that ring for up to 0.6 s, outputs without a talker reached 1.7 dB. Badly parted talkers
 * had 4 dB, and one who was 20 dB softer than the other had 2.6 dB. */
static const double LEAST_NOVELTY_DB = 2.2;

/* Talkers are uncorrelated: even badly parted ones stayed below 0.1. A talker's direct sound and
 * its echoes, where they came out as two loud outputs, had 0.35 and more. */
static const double MOST_CORRELATION = 0.25;

/* Echoes come and go with the pitch, so what stays 15 dB below the others is not taken as news. */
static const double ECHO_SHARE = 0.03;

/* What the recent past keeps from one hop of 16 ms to the next: 60 dB in 0.7 s. */
static const double DECAY = 0.85;

enum { MOST_REGRESSORS = 2 * UB_MAX_ROWS + BANDS };

typedef struct {
    size_t frames;
    size_t count;             /* of the outputs that remain */
    size_t rows[UB_MAX_ROWS]; /* which they are */
    double *powers;           /* outputs x BANDS x frames x 2: now, and the recent past */
    double floors[BANDS];     /* 40 dB below the mixture */
    double *design;           /* frames x (regressors + 1) */
    double *novelty;          /* frames */
} counter;

static double *powers_of(const counter *work, size_t row, size_t band) {
    return work->powers + (row * BANDS + band) * work->frames * 2;
}

static void measure(counter *work, const ub_spectra *spectra, double rate) {
    const ub_grid grid = spectra->grid;
    for (size_t i = 0; i < spectra->rows * BANDS; i++) {
        const size_t band = i % BANDS;
        const size_t low = (size_t)(LOWEST_HZ / rate * (double)(grid.length << band));
        double *powers = powers_of(work, i / BANDS, band);
        for (size_t bin = low; bin < ub_min(2 * low, grid.bins); bin++) {
            /* The first and last frames hold the cut at the recording's ends. */
            const ub_complex *series =
                ub_series(spectra, bin / UB_LANES, i / BANDS) + UB_HOPS_PER_FRAME;
            for (size_t t = 0; t < work->frames; t++) {
                const double re = series[t].re[bin % UB_LANES];
                const double im = series[t].im[bin % UB_LANES];
                powers[2 * t] += re * re + im * im;
            }
        }
        double past = 0;
        for (size_t t = 0; t < work->frames; t++) {
            powers[2 * t + 1] = past = DECAY * past + (1 - DECAY) * powers[2 * t];
            work->floors[band] += 1e-4 * powers[2 * t] / (double)work->frames + UB_LEAST_POWER;
        }
    }
}

static double level(const counter *work, size_t band, double power) {
    return 10 * log10(power + work->floors[band]);
}

static double power_of_others(const counter *work, size_t output, size_t band, size_t index) {
    double total = 0;
    for (size_t k = 0; k < work->count; k++) {
        total += k != output ? powers_of(work, work->rows[k], band)[index] : 0;
    }
    return total;
}

/* The others' two levels each, and those of their sum. Then their level in the other bands, in case
 * one talker is split between outputs; a constant; and last the output's own level above their
 * echoes. */
static void fill_design(const counter *work, size_t output, size_t band) {
    double *entry = work->design;
    for (size_t t = 0; t < work->frames; t++) {
        for (size_t past = 0; past < 2; past++) {
            for (size_t k = 0; k < work->count; k++) {
                *entry++ = level(work, band,
                                 k == output ? power_of_others(work, output, band, 2 * t + past)
                                             : powers_of(work, work->rows[k], band)[2 * t + past]);
            }
        }
        for (size_t shift = 1; shift < BANDS; shift++) {
            const size_t other = (band + shift) % BANDS;
            *entry++ = level(work, other, power_of_others(work, output, other, 2 * t));
        }
        *entry++ = 1;
        const double echoes = ECHO_SHARE * power_of_others(work, output, band, 2 * t + 1);
        *entry++ = level(work, band, powers_of(work, work->rows[output], band)[2 * t] + echoes) -
                   level(work, band, echoes);
    }
}

static double novelty_of(const counter *work, size_t output) {
    const size_t size = 2 * work->count + BANDS;
    memset(work->novelty, 0, work->frames * sizeof(double));
    for (size_t band = 0; band < BANDS; band++) {
        double moments[(MOST_REGRESSORS + 1) * (MOST_REGRESSORS + 1)];
        double gram[MOST_REGRESSORS * MOST_REGRESSORS];
        fill_design(work, output, band);
        ub_multiply(UB_TN, size + 1, size + 1, work->frames, work->design, work->design, moments);
        for (size_t i = 0; i < size; i++) {
            memcpy(gram + i * size, moments + i * (size + 1), size * sizeof(double));
            gram[i * size + i] = gram[i * size + i] * (1 + 1e-9) + 1e-9; /* one other is its sum */
        }
        double *weights = moments + size * (size + 1);
        if (ub_cholesky(size, gram)) {
            ub_cholesky_solve(size, gram, 1, weights);
            for (size_t t = 0; t < work->frames; t++) {
                const double *row = work->design + t * (size + 1);
                work->novelty[t] += (row[size] - ub_dot(size, row, weights)) / BANDS;
            }
        }
    }
    return sqrt(ub_dot(work->frames, work->novelty, work->novelty) / (double)work->frames);
}

/* Lists the outputs, but for those that are correlated with a louder one. */
static void list_unrelated(counter *work, const ub_waves *sources) {
    const size_t n = sources->rows;
    float products[UB_MAX_ROWS * UB_MAX_ROWS];
    bool related[UB_MAX_ROWS] = {false};
    ub_ssyrk(n, sources->samples, sources->values, sources->samples, 0, products);
    for (size_t i = 0; i < n; i++) {
        for (size_t k = 0; k < i; k++) {
            const double own = products[i * n + i];
            const double other = products[k * n + k];
            related[own < other ? i : k] |=
                products[i * n + k] > MOST_CORRELATION * sqrt(own * other);
        }
    }
    for (size_t j = 0; j < n; j++) {
        work->rows[work->count] = j;
        work->count += !related[j];
    }
}

/* One at a time: the two halves of a split talker explain each other, but only one must go. */
static void drop_followers(counter *work) {
    while (work->count > 1) {
        size_t weakest = 0;
        double least = INFINITY;
        for (size_t j = 0; j < work->count; j++) {
            const double novelty = novelty_of(work, j);
            weakest = novelty < least ? j : weakest;
            least = fmin(novelty, least);
        }
        if (least >= LEAST_NOVELTY_DB) {
            return;
        }
        work->count--;
        memmove(work->rows + weakest, work->rows + weakest + 1,
                (work->count - weakest) * sizeof *work->rows);
    }
}

static unbraid_status keep_talkers(ub_job *job, double rate, ub_arena *arena, ub_waves *sources) {
    ub_spectra spectra;
    UB_TRY(ub_spectra_of(job, arena, sources, ub_frame_length(0.064 * rate), 0, &spectra));
    const size_t frames = spectra.grid.frames - 2 * UB_HOPS_PER_FRAME;
    counter work = {.frames = frames,
                    .powers = UB_NEW(arena, sources->rows * BANDS * frames * 2, double),
                    .design = UB_NEW(arena, frames * (2 * sources->rows + BANDS + 1), double),
                    .novelty = UB_NEW(arena, frames, double)};
    if (arena->failed) {
        return UB_NO_MEMORY(job->error);
    }
    list_unrelated(&work, sources);
    measure(&work, &spectra, rate);
    drop_followers(&work);
    for (size_t j = 0; j < work.count; j++) {
        memmove(ub_wave_row(sources, j).values, ub_wave_row(sources, work.rows[j]).values,
                sources->samples * sizeof(float));
    }
    sources->rows = work.count;
    return UNBRAID_OK;
}

unbraid_status ub_keep_talkers(ub_job *job, double rate, ub_waves *sources) {
    ub_arena arena = {0};
    const unbraid_status status = keep_talkers(job, rate, &arena, sources);
    ub_release(&arena);
    return status;
}
