/* What the page shows of each source. Times are in samples, and frequencies in cycles per sample.
 */
#include <math.h>

#include "report/measure/spectrogram.h"
#include "report/page/page.h"

/* A spectrum's plot reaches this far below its peak, in dB. */
static const double SPECTRUM_DEPTH = 100;

typedef struct {
    const ub_study *study;
    double *channel_variances; /* that the sources and the noise add up to */
    bool mixed_units;
    size_t bands;
    size_t edges[UB_SPECTRUM_POINTS + 1]; /* the first bin of each band of a spectrum */
    double *values;                       /* scratch */
    uint8_t *bytes;
} drawing;

/* Single bins at low frequencies, then bands that widen in proportion. */
static void choose_bands(drawing *work) {
    const size_t bins = ub_welch_bins(&work->study->welch);
    work->bands = ub_min(bins - 1, UB_SPECTRUM_POINTS);
    work->edges[0] = 1;
    for (size_t i = 0; i < work->bands; i++) {
        const double edge = (double)work->edges[i];
        const size_t left = work->bands - i;
        const size_t next = (size_t)(edge * pow((double)bins / edge, 1 / (double)left) + 1e-6);
        work->edges[i + 1] = ub_min(ub_max(next, work->edges[i] + 1), bins + 1 - left);
    }
}

static json_t *frequency_list(const drawing *work) {
    json_t *list = json_array();
    for (size_t i = 0; i < work->bands; i++) {
        const double middle = (double)(work->edges[i] + work->edges[i + 1] - 1) / 2;
        ub_page_append(&list, json_real(middle / (double)work->study->welch.length));
    }
    return list;
}

static json_t *picture(double low, double high, const uint8_t *bytes, size_t count) {
    return json_pack("{sososo}", "low", ub_page_number(low), "high", ub_page_number(high), "bytes",
                     ub_page_bytes(bytes, count));
}

/* In dB of power per Hz, or per cycle per sample. */
static json_t *draw_spectrum(const drawing *work, const double *density) {
    const double rate = work->study->rate > 0 ? work->study->rate : 1;
    double low = INFINITY;
    double high = -INFINITY;
    for (size_t i = 0; i < work->bands; i++) {
        double sum = 0;
        for (size_t k = work->edges[i]; k < work->edges[i + 1]; k++) {
            sum += density[k];
        }
        work->values[i] = 10 * log10(sum / (double)(work->edges[i + 1] - work->edges[i]) / rate);
        low = fmin(low, work->values[i]);
        high = fmax(high, work->values[i]);
    }
    low = fmax(low, high - SPECTRUM_DEPTH);
    for (size_t i = 0; i < work->bands; i++) {
        work->bytes[i] = ub_height(work->values[i], low, high);
    }
    return isfinite(high) ? picture(low, high, work->bytes, work->bands) : json_null();
}

/* For each column and label: its lowest and highest height, and its share of the column in 255ths,
 * which is 0 only if it is absent. */
static json_t *draw_outline(const drawing *work, const ub_source_study *source) {
    const size_t labels = source->traces.labels;
    const size_t count = work->study->sizes.columns * labels;
    const ub_extent *outline = source->traces.outline;
    float low = INFINITY;
    float high = -INFINITY;
    for (size_t column = 0; column < count; column += labels) {
        for (size_t i = column; i < column + labels - 1; i++) {
            low = outline[i].low < low ? outline[i].low : low;
            high = outline[i].high > high ? outline[i].high : high;
        }
    }
    for (size_t column = 0; column < count; column += labels) {
        double total = 0;
        for (size_t i = column; i < column + labels; i++) {
            total += outline[i].count;
        }
        for (size_t i = column; i < column + labels; i++) {
            const uint8_t share = ub_height(outline[i].count, 0, total);
            work->bytes[3 * i] = ub_height(outline[i].low, low, high);
            work->bytes[3 * i + 1] = ub_height(outline[i].high, low, high);
            work->bytes[3 * i + 2] = share + (share == 0 && outline[i].count > 0);
        }
    }
    return picture(low + source->signal.level, high + source->signal.level, work->bytes, 3 * count);
}

static json_t *close_up_list(const drawing *work, const ub_source_study *source) {
    const ub_trace_sizes *sizes = &work->study->sizes;
    const double level = source->signal.level;
    json_t *list = json_array();
    for (size_t i = 0; i < sizes->close_ups; i++) {
        const ub_close_up *shown = &source->traces.close_ups[i];
        ub_page_append(&list, json_pack("{sIsoso}", "first", (json_int_t)shown->first, "variance",
                                        ub_page_number(shown->variance), "trace",
                                        picture(shown->low + level, shown->high + level,
                                                shown->points, 2 * sizes->points)));
    }
    return list;
}

/* The two states of an artefact or a talker, which have names and no parameters. */
static json_t *event_list(const ub_study *study, size_t index) {
    const ub_visits *visits = &study->sources[index].visits;
    const bool talker = study->sources[index].events == NULL;
    const char *event = talker ? "speaking" : study->model->labels[index].event;
    const char *const names[] = {talker ? "silent" : "quiet", event != NULL ? event : "active"};
    json_t *list = json_array();
    for (size_t k = 0; k < 2; k++) {
        ub_page_append(&list, json_pack("{so sI sI}", "name", ub_page_text(names[k]), "samples",
                                        (json_int_t)visits->samples[k], "visits",
                                        (json_int_t)visits->visits[k]));
    }
    return list;
}

static json_t *describe_label(const unbraid_model *model, size_t index) {
    const unbraid_label *label = model->labels != NULL ? &model->labels[index] : NULL;
    return label == NULL
               ? json_null()
               : json_pack("{ss sf so}", "name", unbraid_label_name(label->kind), "confidence",
                           label->confidence, "reason", ub_page_text(label->reason));
}

static json_t *state_list(const ub_study *study, size_t index) {
    const unbraid_model *model = study->model;
    const unbraid_chain *chain = unbraid_model_chain(model, ub_chain_of_source(model, index));
    const unbraid_source *source = &model->source[index];
    const ub_visits *visits = &study->sources[index].visits;
    const bool coupled = model->kind == UNBRAID_MODEL_COUPLED;
    const size_t n = model->sources;
    json_t *list = json_array();
    for (size_t k = 0; k < chain->states; k++) {
        const double variance =
            coupled ? model->covariances[(k * n + index) * n + index] : source->variances[k];
        ub_page_append(
            &list,
            json_pack("{sI sI so so so}", "samples", (json_int_t)visits->samples[k], "visits",
                      (json_int_t)visits->visits[k], "dwell",
                      ub_page_number(1 / (1 - chain->transitions[k * chain->states + k])), "mean",
                      ub_page_number(!coupled ? source->means[k]
                                     : model->shared_means != NULL
                                         ? model->shared_means[k * n + index]
                                         : 0),
                      "deviation", ub_page_number(sqrt(variance))));
    }
    return list;
}

/* 16 bits for each of the first `count` values, as fractions of `scale`. */
static json_t *fractions(const drawing *work, size_t count, double scale) {
    for (size_t i = 0; i < count; i++) {
        ub_store_fraction(scale > 0 ? work->values[i] / scale : 0, work->bytes + 2 * i);
    }
    return json_pack("{soso}", "scale", ub_page_number(scale), "bytes",
                     ub_page_bytes(work->bytes, 2 * count));
}

static json_t *list_correlations(const drawing *work, const ub_source_study *source) {
    const ub_study *study = work->study;
    for (size_t r = 0; r < study->reference_count; r++) {
        work->values[r] =
            ub_correlation(&source->crossed[r], &source->signal.sums, &study->references[r].sums);
    }
    return fractions(work, study->reference_count, 1);
}

/* The deviation that a source gives a channel, with its sign. */
static double contribution(const ub_study *study, size_t channel, size_t source) {
    if (study->model->mixing == NULL) {
        return 0;
    }
    return study->model->mixing[channel * study->model->sources + source] *
           sqrt(ub_power_sums_variance(&study->sources[source].signal.sums));
}

static double relative_contribution(const drawing *work, size_t channel, size_t source) {
    const double variance = work->channel_variances[channel];
    return variance > 0 ? contribution(work->study, channel, source) / sqrt(variance) : 0;
}

static json_t *draw_pattern(const drawing *work, size_t source) {
    const size_t channels = work->study->model->channels;
    double largest = 0;
    for (size_t c = 0; c < channels; c++) {
        work->values[c] = work->mixed_units ? relative_contribution(work, c, source)
                                            : contribution(work->study, c, source);
        largest = fmax(largest, fabs(work->values[c]));
    }
    return fractions(work, channels, largest);
}

static json_t *draw_maps(const drawing *work, size_t source) {
    const ub_study *study = work->study;
    json_t *list = json_array();
    for (const ub_scalp *scalp = study->scalps; scalp < study->scalps + study->scalp_count;
         scalp++) {
        for (size_t i = 0; i < scalp->count; i++) {
            work->values[i] = contribution(study, scalp->channels[i], source);
        }
        ub_scalp_draw(scalp, work->values, work->bytes);
        ub_page_append(&list, picture(-1, 1, work->bytes, UB_MAP_PIXELS));
    }
    return list;
}

/* The fit's figure; for a model that has none, the same from this recording's sources. */
static double variance_share(const drawing *work, size_t source) {
    const unbraid_model *model = work->study->model;
    if (model->fit.variance_share != NULL) {
        return model->fit.variance_share[source];
    }
    double sum = 0;
    double channels = 0;
    for (size_t c = 0; c < model->channels; c++) {
        sum += pow(relative_contribution(work, c, source), 2);
        channels += work->channel_variances[c] > 0;
    }
    return sum / channels;
}

static json_t *describe_measures(const drawing *work, size_t index) {
    const ub_study *study = work->study;
    const unbraid_fit_info *fit = &study->model->fit;
    const ub_source_study *source = &study->sources[index];
    const unbraid_chain *chain =
        unbraid_model_chain(study->model, ub_chain_of_source(study->model, index));
    return json_pack(
        "{so so so so so sI sI sI}", "share", ub_page_number(variance_share(work, index)), "sir",
        ub_page_number(fit->predicted_sir ? fit->predicted_sir[index] : NAN), "kurtosis",
        ub_page_number(ub_power_sums_kurtosis(&source->signal.sums)), "peak",
        ub_page_number(ub_welch_peak(&study->welch, source->density)), "beat",
        ub_page_number(ub_beat_rate(&source->beat)), "group",
        (json_int_t)(fit->groups != NULL ? fit->groups[index] : index), "order",
        (json_int_t)study->model->source[index].order, "states", (json_int_t)chain->states);
}

static json_t *describe_sound(const ub_study *study, const ub_traces *traces) {
    return study->sizes.excerpt == 0
               ? json_null()
               : json_pack("{sIso}", "first", (json_int_t)traces->excerpt_first, "bytes",
                           ub_page_bytes(traces->excerpt, 2 * study->sizes.excerpt));
}

static json_t *draw_spectrogram(const ub_study *study, const ub_traces *traces) {
    ub_arena arena = {0};
    const ub_spectrogram drawn =
        ub_draw_spectrogram(&arena, traces->excerpt, study->sizes.excerpt, study->rate);
    json_t *result =
        arena.failed
            ? NULL
            : json_pack("{sIsfso}", "rows", (json_int_t)drawn.rows, "top", drawn.top, "bytes",
                        ub_page_bytes(drawn.pixels, UB_SPECTROGRAM_COLUMNS * drawn.rows));
    ub_release(&arena);
    return result;
}

static json_t *describe_source(const drawing *work, size_t index) {
    const ub_study *study = work->study;
    const ub_source_study *source = &study->sources[index];
    const bool room = study->model->room != NULL; /* it has filters in the place of patterns */
    return json_pack(
        "{so so so so so so so so so so so}", "spectrogram",
        room ? draw_spectrogram(study, &source->traces) : json_null(), "measures",
        describe_measures(work, index), "label", describe_label(study->model, index), "states",
        source->events != NULL || room ? event_list(study, index) : state_list(study, index),
        "correlations", list_correlations(work, source), "outline", draw_outline(work, source),
        "closeUps", close_up_list(work, source), "spectrum", draw_spectrum(work, source->density),
        "pattern", room ? json_null() : draw_pattern(work, index), "maps", draw_maps(work, index),
        "sound", describe_sound(study, &source->traces));
}

static void survey_channels(drawing *work) {
    const ub_study *study = work->study;
    const unbraid_model *model = study->model;
    for (size_t c = 0; c < model->channels; c++) {
        if (model->kind == UNBRAID_MODEL_FACTORIAL) {
            work->channel_variances[c] = model->noise_covariance[c * model->channels + c];
        }
        for (size_t i = 0; i < model->sources; i++) {
            work->channel_variances[c] += pow(contribution(study, c, i), 2);
        }
        work->mixed_units |= !ub_same_unit(&study->sensors[0], &study->sensors[c]);
    }
}

json_t *ub_page_sources(ub_study *study) {
    const unbraid_model *model = study->model;
    const size_t values = model->channels + study->reference_count + UB_SPECTRUM_POINTS;
    const size_t outline = 3 * study->sizes.columns * (UNBRAID_MAX_STATES + UB_EXTRA_LABELS);
    drawing work = {.study = study,
                    .channel_variances = UB_NEW(&study->arena, model->channels, double),
                    .values = UB_NEW(&study->arena, values, double),
                    .bytes = UB_NEW(&study->arena, 2 * values + outline + UB_MAP_PIXELS, uint8_t)};
    if (study->arena.failed) {
        return NULL;
    }
    survey_channels(&work);
    choose_bands(&work);
    json_t *list = json_array();
    for (size_t i = 0; i < model->sources; i++) {
        ub_page_append(&list, describe_source(&work, i));
    }
    return json_pack("{sI sb so so}", "window", (json_int_t)study->sizes.window, "mixedUnits",
                     work.mixed_units, "frequencies", frequency_list(&work), "list", list);
}
