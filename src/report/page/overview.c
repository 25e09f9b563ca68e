/* What the page says of the recording, the model and the command. */
#include <math.h>

#include "report/page/page.h"

enum { HISTORY_POINTS = 400, MOST_BREAKS = 60 };

static json_t *channel_list(const ub_study *study) {
    json_t *list = json_array();
    for (size_t c = 0; c < study->data->channels; c++) {
        ub_page_append(&list, json_pack("{soso}", "name",
                                        ub_page_text(study->names ? study->names[c] : NULL), "unit",
                                        ub_page_text(study->sensors[c].unit)));
    }
    return list;
}

static json_t *omission_list(const unbraid_report_options *options) {
    json_t *list = json_array();
    for (size_t i = 0; options->left_out != NULL && i < options->left_out_count; i++) {
        ub_page_append(&list, json_pack("{soso}", "name", ub_page_text(options->left_out[i].name),
                                        "reason", ub_page_text(options->left_out[i].reason)));
    }
    return list;
}

static json_t *reference_list(const ub_study *study) {
    json_t *list = json_array();
    for (size_t i = 0; i < study->reference_count; i++) {
        const char *const *names = study->options->references->channel_names;
        ub_page_append(&list, ub_page_text(names != NULL ? names[i] : NULL));
    }
    return list;
}

/* Where segments meet, unless they are too many to draw. */
static json_t *break_list(const unbraid_data *data) {
    json_t *list = json_array();
    const size_t segments = data->segment_lengths != NULL ? data->segments : 0;
    for (size_t i = 0, end = 0; i + 1 < segments && segments <= MOST_BREAKS; i++) {
        end += data->segment_lengths[i];
        ub_page_append(&list, json_integer((json_int_t)end));
    }
    return list;
}

static json_t *describe_recording(const ub_study *study) {
    const unbraid_data *data = study->data;
    const unbraid_report_options *options = study->options;
    return json_pack("{so sI sf sf sI so so so so so sb}", "format", ub_page_text(options->format),
                     "samples", (json_int_t)data->samples, "shown",
                     study->sources != NULL ? study->sources[0].signal.sums.count
                                            : (double)data->samples,
                     "rate", study->rate, "segments",
                     (json_int_t)(data->segment_lengths != NULL ? data->segments : 1), "breaks",
                     break_list(data), "channels", channel_list(study), "leftOut",
                     omission_list(options), "references", reference_list(study), "notes",
                     ub_page_texts(options->notes, options->note_count), "audio", options->audio);
}

/* Pairs of an iteration, from 1, and its objective. */
static json_t *history_list(const unbraid_fit_info *fit) {
    json_t *list = json_array();
    const size_t points = fit->history != NULL ? ub_min(fit->history_length, HISTORY_POINTS) : 0;
    for (size_t i = 0; i < points; i++) {
        const size_t at = i * (fit->history_length - 1) / ub_max(points - 1, 1);
        if (isfinite(fit->history[at])) {
            ub_page_append(&list, json_pack("[If]", (json_int_t)at + 1, fit->history[at]));
        }
    }
    return list;
}

static json_t *describe_fit(const unbraid_fit_info *fit) {
    const bool chosen = fit->algorithm != UNBRAID_ALGORITHM_AUTO;
    return json_pack("{so so sI sI so sb so so}", "outcome",
                     ub_page_text(fit->outcome ? unbraid_outcome_name(fit->outcome) : NULL),
                     "algorithm",
                     ub_page_text(chosen ? unbraid_algorithm_name(fit->algorithm) : NULL),
                     "iterations", (json_int_t)fit->iterations, "samples", (json_int_t)fit->samples,
                     "logLikelihood", ub_page_number(fit->log_likelihood), "noiseCorrected",
                     fit->noise_corrected, "history", history_list(fit), "notes",
                     ub_page_texts((const char *const *)fit->notes, fit->note_count));
}

static json_t *describe_model(const unbraid_model *model) {
    const bool coupled = model->kind == UNBRAID_MODEL_COUPLED;
    return json_pack("{so sf so}", "kind", ub_page_text(unbraid_kind_name(model->kind)), "highpass",
                     model->highpass, "innovations",
                     ub_page_text(coupled ? unbraid_form_name(model->innovations) : NULL));
}

static json_t *describe_command(const unbraid_report_options *options) {
    return json_pack("{so so so so}", "model", ub_page_text(options->model_file), "inputs",
                     ub_page_texts(options->inputs, options->input_count), "arguments",
                     ub_page_texts(options->arguments, options->argument_count), "output",
                     ub_page_text(options->cleaned_file));
}

static json_t *describe_scalp(const ub_scalp *scalp) {
    json_t *sensors = json_array();
    for (size_t i = 0; i < scalp->count; i++) {
        ub_page_append(&sensors,
                       json_pack("{sIsfsf}", "channel", (json_int_t)scalp->channels[i], "x",
                                 scalp->places[2 * i], "y", scalp->places[2 * i + 1]));
    }
    return json_pack("{sf si sb so}", "radius", scalp->radius, "side", UB_MAP_SIDE, "paired",
                     scalp->partners != NULL, "sensors", sensors);
}

static json_t *scalp_list(const ub_study *study) {
    json_t *list = json_array();
    for (size_t i = 0; i < study->scalp_count; i++) {
        ub_page_append(&list, describe_scalp(&study->scalps[i]));
    }
    return list;
}

json_t *ub_page_overview(const ub_study *study) {
    return json_pack("{so ss so so so so so}", "title", ub_page_text(study->options->title),
                     "version", unbraid_version(), "recording", describe_recording(study), "model",
                     describe_model(study->model), "fit", describe_fit(&study->model->fit),
                     "command", describe_command(study->options), "scalps", scalp_list(study));
}
