/* unbraid: blind source separation with hidden Markov, autoregressive sources.
 *
 * The library never prints and never exits. Calls may run concurrently, also on one model, as long
 * as none of them changes or frees it. All that they share is OpenBLAS, which is held at one thread
 * while any of them runs. Matrices are row-major.
 *
 * Structs end in `reserved` words, from which later releases take their new fields. Leave them
 * zero: start from {0}, from named fields, or from unbraid_default_settings(). */
#ifndef UNBRAID_H
#define UNBRAID_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* On Windows the build lists these functions for the linker. */
#ifdef _WIN32
#define UNBRAID_API
#else
#define UNBRAID_API __attribute__((visibility("default")))
#endif

#define UNBRAID_MAX_CHANNELS 4096
#define UNBRAID_MAX_SOURCES 4096
#define UNBRAID_MAX_STATES 32
#define UNBRAID_MAX_ORDER 64
#define UNBRAID_MAX_CYCLES 6
#define UNBRAID_MAX_BEAM_SOURCES 32 /* of a factorial model with filters */
#define UNBRAID_MAX_THREADS 1024

/* Lets a setting be chosen from the data. */
#define UNBRAID_AUTO (-1)

UNBRAID_API const char *unbraid_version(void);

/* ---- Errors ---- */

typedef enum {
    UNBRAID_OK = 0,
    UNBRAID_BAD_SETTING, /* the request is wrong, whatever the data */
    UNBRAID_BAD_DATA,
    UNBRAID_BAD_MODEL, /* inconsistent, or not made for this recording */
    UNBRAID_TOO_LARGE, /* past a stated limit */
    UNBRAID_NO_MEMORY,
    UNBRAID_NUMERICAL,
    UNBRAID_CANCELLED,       /* the progress callback stopped a call that had no result yet */
    UNBRAID_READ_FAILED,     /* a recording's `read` returned false */
    UNBRAID_BAD_INSTALLATION /* a library that the call needs is missing, or cannot be used */
} unbraid_status;

/* Filled when a call fails. Every `error` argument may be NULL. */
typedef struct {
    unbraid_status status;
    char message[512];
} unbraid_error;

/* ---- Recordings ---- */

typedef enum { UNBRAID_FLOAT64, UNBRAID_FLOAT32, UNBRAID_INT16, UNBRAID_INT32 } unbraid_type;

/* A borrowed samples x channels array in native byte order. NaN and infinity mark missing values.
 */
typedef struct {
    const void *values;
    unbraid_type type;
    size_t samples;
    size_t channels;
    ptrdiff_t sample_stride; /* in bytes; both strides 0 means packed, sample after sample */
    ptrdiff_t channel_stride;
    const size_t *segment_lengths; /* they sum to `samples`; NULL means one segment */
    size_t segments;
    const uint8_t *unusable;          /* optional, per sample: nonzero keeps it out of a fit */
    double rate;                      /* Hz, or 0 if unknown */
    const char *const *channel_names; /* optional, UTF-8 */

    /* Where `values` is NULL: fills `rows` (count x channels) from sample `first` on. It may be
     * called from several threads at once, and returns false if it fails. `type` then only tells
     * the values' precision. */
    bool (*read)(const void *context, size_t first, size_t count, double *rows);
    const void *read_context;
    bool audio; /* it is sound: a fit that names no model listens for delays and echoes */
    /* Optional, for applying and cleaning with an unmixing: segments x channels, in place of the
     * model's mean. See unbraid_find_baselines. */
    const double *baselines;
    uint64_t reserved[14];
} unbraid_data;

/* A packed samples x columns array that a call fills: UNBRAID_FLOAT64 or UNBRAID_FLOAT32. */
typedef struct {
    void *values;
    unbraid_type type;
} unbraid_buffer;

/* ---- Models ---- */

typedef enum {
    UNBRAID_MODEL_AUTO,
    UNBRAID_MODEL_INDEPENDENT,
    UNBRAID_MODEL_FACTORIAL,
    UNBRAID_MODEL_COUPLED,
    UNBRAID_MODEL_CYCLIC,
    UNBRAID_MODEL_CONVOLUTIVE
} unbraid_kind;

typedef enum {
    UNBRAID_ALGORITHM_AUTO,
    UNBRAID_ALGORITHM_EM,
    UNBRAID_ALGORITHM_VITERBI,
    UNBRAID_ALGORITHM_GIBBS,
    UNBRAID_ALGORITHM_METROPOLIS,
    UNBRAID_ALGORITHM_MEAN_FIELD,
    UNBRAID_ALGORITHM_BEAM
} unbraid_algorithm;

typedef enum {
    UNBRAID_NOT_FITTED, /* written by hand, simulated or combined */
    UNBRAID_CONVERGED,
    UNBRAID_ITERATION_LIMIT,
    UNBRAID_STALLED,
    UNBRAID_INTERRUPTED
} unbraid_outcome;

/* The form of a covariance: the noise under `factorial`, the innovations under `coupled`. */
typedef enum {
    UNBRAID_FORM_AUTO,
    UNBRAID_FORM_FULL,
    UNBRAID_FORM_DIAGONAL,
    UNBRAID_FORM_ISOTROPIC
} unbraid_form;

/* What may tell the sources of an `independent` or `coupled` model apart. */
typedef enum {
    UNBRAID_STRUCTURE_AUTO,     /* time structure, unless the data speak against it */
    UNBRAID_STRUCTURE_TIME,     /* time structure, whatever the data say */
    UNBRAID_STRUCTURE_DENSITIES /* the values alone, whatever their order */
} unbraid_structure;

typedef struct {
    size_t states;
    double *initial;     /* states */
    double *transitions; /* states x states; each row sums to 1 */
} unbraid_chain;

/* In state k, y(t) = sum_l filters[k][l] y(t-1-l) + means[k] + noise of variance variances[k].
 * Under `coupled` a source has one state of mean 0, and the model's covariances set the noise. */
typedef struct {
    unbraid_chain chain;
    double *means;     /* states */
    double *variances; /* states */
    size_t order;
    bool shared_filter;  /* all rows of `filters` are the same */
    bool never_negative; /* `factorial`: it is a power, say */
    double *filters;     /* states x order */

    /* `factorial`: states each, or NULL. At the first sample of a stay in a state the source
     * forgets its past, and has this mean and variance. */
    double *onset_means;
    double *onset_variances;
    char *name; /* UTF-8, or NULL */
    uint64_t reserved[1];
} unbraid_source;

typedef struct {
    unbraid_outcome outcome;
    unbraid_algorithm algorithm;
    size_t iterations;
    size_t samples;        /* those that the fit used */
    double log_likelihood; /* nats, total over the data, without priors; NaN if unknown */
    bool noise_corrected;
    size_t note_count; /* sentences: what was chosen or left out, and why */
    char **notes;
    size_t glitch_count; /* samples that were left out as glitches */
    size_t *glitches;
    size_t history_length; /* the objective after each iteration, in nats per sample */
    double *history;
    double *predicted_sir;  /* sources, in dB; or NULL */
    size_t *groups;         /* sources; those with the same number cannot be told apart; or NULL */
    double *variance_share; /* sources: the fraction of the channels' variance; or NULL */
    uint64_t reserved[8];
} unbraid_fit_info;

typedef enum {
    UNBRAID_LABEL_OTHER, /* the brain, or nothing that is sure */
    UNBRAID_LABEL_EYES,
    UNBRAID_LABEL_HEART,
    UNBRAID_LABEL_MUSCLE,
    UNBRAID_LABEL_MAINS,
    UNBRAID_LABEL_CHANNEL /* the noise of one bad channel */
} unbraid_label_kind;

/* When an artefact shows: a chain over frames of about 1/64 s, whose states set the variances of
 * the source's octave bands. */
typedef struct {
    double rate;         /* Hz, of the recording that it holds for */
    unbraid_chain chain; /* no states if it was not learned */
    size_t bands;
    double *variances; /* states x bands, from the highest band down */
} unbraid_activity;

typedef struct {
    unbraid_label_kind kind;
    double confidence; /* from 0 to 1 */
    char *reason;      /* or NULL */
    char *event;       /* what the artefact is while it shows, such as "blink"; or NULL */
    bool steady;       /* it never pauses */
    unbraid_activity activity;
    uint64_t reserved[4];
} unbraid_label;

/* A source of a `cyclic` model: a waveform that repeats. */
typedef struct {
    double period;      /* the median interval between beats, in seconds */
    double variability; /* the typical change from one interval to the next, over the period */
    size_t channel;     /* where it is clearest: the source is its waveform in this channel */
    size_t length;      /* of the waveform, in samples at the model's rate */
    size_t peak;        /* the sample of it by which a beat is timed */
    double *waveform;   /* channels x length: the mean beat */
    uint64_t reserved[4];
} unbraid_cycle;

/* x(t) = mean + mixing s(t) + noise, in the input's units. Only the library makes and frees a
 * model, and later releases may append fields. In a partial model, which serves as a start, any
 * array may be NULL and any size 0. */
typedef struct {
    unbraid_kind kind;
    size_t channels;
    size_t sources;
    char **channel_names;     /* channels, or NULL */
    double rate;              /* Hz, or 0 if unknown */
    double highpass;          /* Hz: what the chains were fitted to; 0 for none */
    double *mean;             /* channels */
    double *mixing;           /* channels x sources */
    double *unmixing;         /* sources x channels; a linear stand-in under `factorial` */
    double *noise_covariance; /* channels x channels; `factorial` needs it, others may have it */
    unbraid_source *source;   /* sources */

    double *mixing_prior_mean; /* `factorial`: channels x sources each, or NULL */
    double *mixing_prior_variance;

    unbraid_chain shared_chain; /* `coupled` */
    unbraid_form innovations;   /* `coupled`: full or diagonal */
    double *covariances;        /* `coupled`: states x sources x sources */

    unbraid_fit_info fit;

    char **channel_units;      /* channels, "" where unknown; or NULL */
    double *channel_positions; /* channels x 3, as in unbraid_sensor, NaN where unknown; or NULL */
    unbraid_label *labels;     /* sources, or NULL */

    unbraid_cycle *cycles; /* `cyclic`: sources. It has no matrices, `source` or chains */

    /* `convolutive`: the filters, which stand in for the mixing and the unmixing. Each source's
     * chain says when it is silent (0) and speaks (1), and takes a step about every 32 ms. */
    struct unbraid_room *room;

    /* `coupled`, if diagonal: states x sources, of the innovations. NULL means 0. */
    double *shared_means;

    /* Each segment was fitted about its own baseline, so new data need unbraid_find_baselines. */
    bool own_baselines;
} unbraid_model;

UNBRAID_API void unbraid_model_free(unbraid_model *model);

/* Frees text that the library returned. */
UNBRAID_API void unbraid_text_free(char *text);

/* The number of hidden chains (one under `coupled`, else one per source), and each of them. */
UNBRAID_API size_t unbraid_model_chains(const unbraid_model *model);
UNBRAID_API const unbraid_chain *unbraid_model_chain(const unbraid_model *model, size_t index);

/* The states of all chains together: the columns of the posteriors. */
UNBRAID_API size_t unbraid_model_states(const unbraid_model *model);

/* A recording can be applied or cleaned in pieces that start at multiples of this many samples and
 * overlap by twice as many: away from the overlap's outer half, a piece gives the whole's result.
 * It is 0 except under `convolutive`. */
UNBRAID_API size_t unbraid_model_margin(const unbraid_model *model);

/* The model file. Reading accepts partial models, and derives the mixing or unmixing matrix where
 * only the other is given. A round trip is exact. */
UNBRAID_API unbraid_status unbraid_model_from_json(const char *text, size_t length,
                                                   unbraid_model **model, unbraid_error *error);
UNBRAID_API unbraid_status unbraid_model_to_json(const unbraid_model *model, char **text,
                                                 unbraid_error *error);

/* Readies a hand-written model for use: fills in what has a natural default (the kind, zero means,
 * equal initial probabilities, one state), and names whatever else is missing. */
UNBRAID_API unbraid_status unbraid_model_complete(unbraid_model *model, unbraid_error *error);

/* One factorial model of the sum of one-channel recordings, from their models. Its sources are
 * theirs, in order and in the channel's units. They keep their names. With `residual` a last
 * source, "rest", for all else in the sum, is left blank: fit the sum with this as init, and the
 * mixing, sources and mean fixed. */
UNBRAID_API unbraid_status unbraid_model_combine(const unbraid_model *const *parts, size_t count,
                                                 bool residual, unbraid_model **model,
                                                 unbraid_error *error);

typedef struct {
    const char *unit; /* or NULL */
    bool located;
    double position[3]; /* from the head's centre: to the right ear, to the nose, upwards */
    uint64_t reserved[4];
} unbraid_sensor;

/* Records the channels' units and positions, where `sensors` (channels) has them. A model that was
 * in other units of the same quantity, such as uV for V, is converted. */
UNBRAID_API unbraid_status unbraid_model_set_sensors(unbraid_model *model,
                                                     const unbraid_sensor *sensors,
                                                     unbraid_error *error);

/* The spellings of the model file and the command line. NULL past the last value. */
UNBRAID_API const char *unbraid_kind_name(unbraid_kind kind);
UNBRAID_API const char *unbraid_algorithm_name(unbraid_algorithm algorithm);
UNBRAID_API const char *unbraid_outcome_name(unbraid_outcome outcome);
UNBRAID_API const char *unbraid_form_name(unbraid_form form);
UNBRAID_API const char *unbraid_structure_name(unbraid_structure structure);
UNBRAID_API const char *unbraid_label_name(unbraid_label_kind kind);

/* ---- Fitting ---- */

typedef enum {
    UNBRAID_FIX_MIXING = 1,
    UNBRAID_FIX_NOISE = 2,
    UNBRAID_FIX_SOURCES = 4,
    UNBRAID_FIX_MEAN = 8
} unbraid_fix;

typedef struct {
    const char *stage;
    size_t iteration;
    double fraction;  /* a rough estimate of the part done, from 0 to 1; it never falls */
    double objective; /* nats per sample, or NaN */
} unbraid_progress;

/* Runs on the calling thread. Return false to stop: a fit then gives its best model so far. */
typedef bool (*unbraid_callback)(const unbraid_progress *progress, void *context);

/* Start from unbraid_default_settings(). */
typedef struct {
    unbraid_kind model;
    unbraid_algorithm algorithm;
    int sources;       /* or UNBRAID_AUTO */
    const int *states; /* one count for all sources, or one each; NULL chooses */
    size_t state_counts;
    int order;        /* or UNBRAID_AUTO */
    int iterations;   /* the limit, or UNBRAID_AUTO; 0 only evaluates */
    double tolerance; /* or UNBRAID_AUTO; 0 never stops early */
    int restarts;     /* the number of starts, or UNBRAID_AUTO */
    uint64_t seed;
    int threads;        /* or UNBRAID_AUTO: OMP_NUM_THREADS, else the cores this process may use */
    double highpass;    /* Hz, 0 for none; needs the data's rate */
    unbraid_form noise; /* `factorial` */
    unbraid_form innovations;  /* `coupled` */
    int noise_correction;      /* `independent` and `coupled`: 0, 1 or UNBRAID_AUTO */
    const unbraid_model *init; /* a start, whole or partial; or NULL */
    unsigned fix;              /* unbraid_fix flags: the parts of `init` that stay as given */
    unbraid_callback progress;
    void *progress_context;
    bool anneal; /* `factorial`: Gibbs and Metropolis cool into EM, instead of averaging */
    unbraid_structure structure;
    bool dereverberate; /* `convolutive`: the model's sources lack their late echoes */
    uint64_t reserved[15];
} unbraid_settings;

UNBRAID_API unbraid_settings unbraid_default_settings(void);

/* Not converging is no error: see (*model)->fit.outcome. `settings` may be NULL, here and below;
 * calls other than this one use only its threads, algorithm, seed and callback. */
UNBRAID_API unbraid_status unbraid_fit(const unbraid_data *data, const unbraid_settings *settings,
                                       unbraid_model **model, unbraid_error *error);

/* ---- Using a model ---- */

/* Times are in seconds along the samples. */
typedef struct {
    size_t source;
    size_t sample; /* the nearest */
    double time;
    double interval;   /* since the source's last beat; NaN after a break or a loss */
    double confidence; /* the probability that a beat is within about 40 ms; above 0.5 */
    bool ectopic;      /* its shape is not the usual one */
    uint64_t reserved[2];
} unbraid_beat;

/* About five seconds of one source. */
typedef struct {
    size_t source;
    double start, end;
    double confidence;       /* the share of the time in which its beats are known, from 0 to 1 */
    double beats_per_minute; /* or NaN */
    uint64_t reserved[2];
} unbraid_stretch;

/* Both lists are by source, then by time. Only the library makes and frees this. */
typedef struct {
    size_t count;
    unbraid_beat *beats;
    size_t stretch_count;
    unbraid_stretch *stretches;
} unbraid_beats;

UNBRAID_API void unbraid_beats_free(unbraid_beats *beats);

/* A source's part of a one-channel recording, summed over the samples that have a value. The range
 * is where the model leaves it in doubt, and does not allow for a wrong model. */
typedef struct {
    double sum, least, most; /* in the channel's units x samples */
    size_t samples;
    uint64_t reserved[2];
} unbraid_share;

/* Ask for any of these by giving it memory. What cannot be computed is NaN, or -1 for a state. */
typedef struct {
    unbraid_buffer sources;    /* samples x sources */
    int16_t *states;           /* samples x unbraid_model_chains(): the Viterbi path */
    unbraid_buffer posteriors; /* samples x unbraid_model_states() */
    double *log_likelihood;
    unbraid_beats **beats; /* `cyclic`; NULL is stored under other models, and on failure */
    unbraid_share *shares; /* sources: for `factorial` on one channel, and else an error */
    const char **caution;  /* a static sentence if the inference is likely to be poor, else NULL */
    uint64_t reserved[5];
} unbraid_outputs;

/* Under `independent` and `coupled`, a sample's sources and its cleaned values depend on that
 * sample alone, so a long recording can be passed to these three in pieces. */
UNBRAID_API unbraid_status unbraid_apply(const unbraid_model *model, const unbraid_data *data,
                                         const unbraid_settings *settings,
                                         const unbraid_outputs *outputs, unbraid_error *error);

/* Fills `cleaned` (samples x channels) with the data less the sources flagged in `remove`. */
UNBRAID_API unbraid_status unbraid_clean(const unbraid_model *model, const unbraid_data *data,
                                         const bool *remove, const unbraid_settings *settings,
                                         unbraid_buffer cleaned, unbraid_error *error);

/* The same with all sources removed but those flagged in `keep`. Under `cyclic` the background goes
 * too, which leaves their waveforms alone. */
UNBRAID_API unbraid_status unbraid_keep(const unbraid_model *model, const unbraid_data *data,
                                        const bool *keep, const unbraid_settings *settings,
                                        unbraid_buffer kept, unbraid_error *error);

/* Fills `baselines` (segments x channels) for `data->baselines`: with the model's mean, unless the
 * recording plainly lies elsewhere, and then with its own mean or each segment's. Cleaning with
 * them keeps the recording's baseline. Find them on the whole recording, and not on each piece. */
UNBRAID_API unbraid_status unbraid_find_baselines(const unbraid_model *model,
                                                  const unbraid_data *data,
                                                  const unbraid_settings *settings,
                                                  double *baselines, unbraid_error *error);

/* ---- Artefacts in EEG and MEG ---- */

/* Reference channels, each with as many samples as the data. Any may be NULL. */
typedef struct {
    const unbraid_data *eog;
    const unbraid_data *ecg;
    const unbraid_data *emg;
    uint64_t reserved[8];
} unbraid_leads;

/* Sets the model's labels from a recording of known rate. The patterns count where the model has
 * positions, or names of the 10-20 system. `leads` may be NULL. */
UNBRAID_API unbraid_status unbraid_label_sources(unbraid_model *model, const unbraid_data *data,
                                                 const unbraid_leads *leads,
                                                 const unbraid_settings *settings,
                                                 unbraid_error *error);

/* Ask for either by giving it memory. Both are samples x the chosen sources. */
typedef struct {
    unbraid_buffer waveforms; /* the part of the source that is artefact; 0 where none shows */
    int16_t *states;          /* 1 during its event, 0 if quiet, -1 at a gap or a glitch */
    uint64_t reserved[4];
} unbraid_artefacts;

/* Finds where the artefact of each source that is flagged in `chosen` shows. A source whose label
 * has no chain for this rate gets one from this recording. */
UNBRAID_API unbraid_status unbraid_find_artefacts(const unbraid_model *model,
                                                  const unbraid_data *data, const bool *chosen,
                                                  const unbraid_settings *settings,
                                                  const unbraid_artefacts *outputs,
                                                  unbraid_error *error);

/* As unbraid_clean, but takes out only those waveforms. It needs each segment whole. */
UNBRAID_API unbraid_status unbraid_clean_active(const unbraid_model *model,
                                                const unbraid_data *data, const bool *remove,
                                                const unbraid_settings *settings,
                                                unbraid_buffer cleaned, unbraid_error *error);

/* ---- Simulating and scoring ---- */

typedef struct {
    const char *name;
    const char *description;
    size_t samples; /* the usual length of a draw */
} unbraid_preset;

/* The ready-made models, the default first. NULL past the last. */
UNBRAID_API const unbraid_preset *unbraid_preset_at(size_t index);

/* The seed draws the preset's mixing and filters. The sizes may be UNBRAID_AUTO. */
UNBRAID_API unbraid_status unbraid_preset_model(const char *name, int sources, int channels,
                                                uint64_t seed, unbraid_model **model,
                                                unbraid_error *error);

/* Ask for any of these by giving it memory. */
typedef struct {
    unbraid_buffer mixture; /* samples x channels, with the model's noise if it has any */
    unbraid_buffer sources; /* samples x sources */
    int16_t *states;        /* samples x unbraid_model_chains() */
    uint64_t reserved[4];
} unbraid_draw;

/* Draws a recording from a model. The sources depend on the seed, and not on the noise. */
UNBRAID_API unbraid_status unbraid_sample(const unbraid_model *model, size_t samples,
                                          const unbraid_settings *settings,
                                          const unbraid_draw *draw, unbraid_error *error);

/* Replaces the model's noise by white noise, equal in all channels and `snr` dB below their mean
 * variance in the draw that these samples and settings give. */
UNBRAID_API unbraid_status unbraid_model_set_snr(unbraid_model *model, double snr, size_t samples,
                                                 const unbraid_settings *settings,
                                                 unbraid_error *error);

/* One side of a comparison: the truth, or a result. */
typedef struct {
    unbraid_data sources;
    const unbraid_model *model; /* optional */
    const int16_t *states;      /* optional: samples x chains, -1 where unknown */
    size_t chains;              /* one per source, or one for all */
    /* Of the result: its sources may differ from the true ones by a filter of this many taps. With
     * 0, that is 512 where either model is `convolutive`, and else 1. */
    size_t taps;
    const unbraid_settings *settings; /* of the result, optional: the threads and the callback */
    uint64_t reserved[2];
} unbraid_separation;

/* Ratios are in dB, within 150 of 0. What cannot be computed is NaN. */
typedef struct {
    double sir;            /* the source's power in its estimate, over that of the others */
    double sdr;            /* the same over all else, noise too, at the best scale and offset */
    double state_accuracy; /* the fraction right, under the best one-to-one relabelling */
    uint64_t reserved[2];
} unbraid_quality;

typedef struct {
    int estimate; /* the index of the matching source of the result, or -1 if it has too few */
    int sign;     /* 1, or -1 if that one is upside down */
    unbraid_quality quality;
} unbraid_match;

typedef struct {
    unbraid_quality mean; /* over the matched sources */
    double index;         /* Moreau and Macchi's, for sources of unit power: lower is better */
    size_t matched;
    uint64_t reserved[4];
} unbraid_scores;

/* Pairs true and estimated sources for the highest total SDR, and scores them. SIR and the index
 * come from the two models' matrices, or else from a regression of the estimates on the true
 * sources. Samples with a missing value are left out. `matches` (true sources) may be NULL. */
UNBRAID_API unbraid_status unbraid_score(const unbraid_separation *truth,
                                         const unbraid_separation *result, unbraid_scores *scores,
                                         unbraid_match *matches, unbraid_error *error);

/* ---- Reports ---- */

typedef struct {
    const char *name;
    const char *reason; /* such as "a trigger" */
} unbraid_omission;

/* Starts as {0}; every field is optional. Text is UTF-8, and shows as it is, never as markup. */
typedef struct {
    const char *title;
    const char *format;       /* of the files, such as "EDF+" */
    const char *const *notes; /* sentences on how they were read */
    size_t note_count;
    const unbraid_omission *left_out; /* the files' channels that are not in the data */
    size_t left_out_count;

    /* The page builds `unbraid clean model_file inputs... arguments... --remove ... -o
     * cleaned_file` and quotes each word. Without `model_file`, it builds the call of Python's
     * `clean`. */
    const char *model_file;
    const char *const *inputs;
    size_t input_count;
    const char *const *arguments; /* what else it takes to read the inputs: "--rate", "250" */
    size_t argument_count;
    const char *cleaned_file;

    const unbraid_sensor
        *sensors; /* channels. By default the model's; 10-20 names place them too */
    const unbraid_data *references; /* to correlate the sources with: as many samples as the data */
    bool audio;                     /* adds a player for each source; needs the rate */

    /* What unbraid_apply gave for this model and data, if at hand: it is not computed again. */
    unbraid_buffer sources;
    const int16_t *states;
    const unbraid_beats *beats;
    const unbraid_share *shares;
    uint64_t reserved[14];
} unbraid_report_options;

/* One self-contained HTML page on a model's sources in a recording, which need not be the one that
 * it was fitted to. `options` may be NULL. Free the page with unbraid_text_free. */
UNBRAID_API unbraid_status unbraid_report(const unbraid_model *model, const unbraid_data *data,
                                          const unbraid_settings *settings,
                                          const unbraid_report_options *options, char **page,
                                          unbraid_error *error);

#ifdef __cplusplus
}
#endif

#endif
