#include "recording/select.h"

#include <ctype.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recording/names.h"
#include "recording/signal.h"

static size_t by_name_or_number(const ub_recording *recording, const char *text) {
    const size_t count = recording->channel_count, named = ub_find_channel(recording, text);
    if (named < count || text[0] == '\0' || text[strspn(text, "0123456789")] != '\0') {
        return named;
    }
    return ub_min(strtoull(text, NULL, 10), count);
}

/* Names may hold dashes and colons themselves, so each is tried as the divider. */
static bool match_range(const ub_recording *recording, char *item, bool *chosen) {
    for (char *divider = strpbrk(item, "-:"); divider; divider = strpbrk(divider + 1, "-:")) {
        const char kept = *divider;
        *divider = '\0';
        const size_t first = by_name_or_number(recording, item);
        const size_t last = by_name_or_number(recording, divider + 1);
        /* "Fp1-F7" is a bipolar lead that the file lacks, rather than a range. */
        const bool is_range = kept == ':' || isdigit((unsigned char)item[0]);
        *divider = kept;
        if (is_range && first <= last && last < recording->channel_count) {
            memset(chosen + first, true, last - first + 1);
            return true;
        }
    }
    return false;
}

static bool match_item(const ub_recording *recording, char *item, bool *chosen) {
    const size_t single = by_name_or_number(recording, item);
    if (single < recording->channel_count) {
        chosen[single] = true;
        return true;
    }
    bool matched = match_range(recording, item, chosen);
    for (size_t c = 0; c < recording->channel_count; c++) {
        if (fnmatch(item, recording->channels[c].name, FNM_CASEFOLD) == 0) {
            matched = chosen[c] = true;
        }
    }
    return matched;
}

/* Cuts the next item off a list, less the spaces around it. "\," is a comma within a name. */
static char *next_item(char **list) {
    char *item = *list + strspn(*list, " "), *from = item, *to = item;
    for (; *from != '\0' && *from != ','; from++) {
        from += from[0] == '\\' && from[1] == ',';
        *to++ = *from;
    }
    *list = *from == ',' ? from + 1 : NULL;
    while (to > item && to[-1] == ' ') {
        to--;
    }
    *to = '\0';
    return item;
}

unbraid_status ub_match_channels(const ub_recording *recording, const char *list,
                                 const char *option, bool *chosen, unbraid_error *error) {
    ub_arena arena = {0};
    char *rest = UB_COPY(&arena, list, strlen(list) + 1, char);
    unbraid_status status = rest != NULL ? UNBRAID_OK : UB_NO_MEMORY(error);
    while (rest != NULL && status == UNBRAID_OK) {
        char *item = next_item(&rest);
        if (!match_item(recording, item, chosen)) {
            status = UB_FAIL(error, UNBRAID_BAD_SETTING,
                             "%s: no channel matches '%s'; there are %s, numbered 0 to %zu", option,
                             item, ub_some_names(recording, &arena), recording->channel_count - 1);
        }
    }
    ub_release(&arena);
    return status;
}

static const char *reason_of_type(ub_channel_type type) {
    static const char *const REASONS[] = {[UB_TRIGGER] = "a trigger",
                                          [UB_CLOCK] = "a clock",
                                          [UB_COUNTER] = "a counter",
                                          [UB_LABEL] = "a label",
                                          [UB_EMPTY] = "empty"};
    return REASONS[type];
}

/* A fit uses only samples at which every channel is good. A channel that alone is bad for over a
 * quarter of the time would cost the others more than it brings. */
static void leave_out_bad_channels(const ub_input *input) {
    ub_recording *recording = input->recording;
    double *bad =
        UB_NEW(input->arena, 2 * recording->channel_count, double); /* seconds, last end */
    for (size_t i = 0; i < recording->annotation_count && bad != NULL; i++) {
        const ub_annotation *span = &recording->annotations[i];
        if (span->channel > 0 && ub_marks_bad(span->text)) {
            double *sum = &bad[2 * (span->channel - 1)];
            const double end = fmax(span->onset + span->duration, sum[1]);
            sum[0] += end - fmax(span->onset, sum[1]);
            sum[1] = end;
        }
    }
    size_t good = 0;
    for (int pass = 0; pass < 2 && bad != NULL; pass++) {
        for (size_t c = 0; c < recording->channel_count; c++) {
            ub_channel *channel = &recording->channels[c];
            const double share =
                bad[2 * c] * ub_rate_or_one(channel->rate) / (double)channel->samples;
            const bool signal = channel->type < UB_TRIGGER && channel->left_out == NULL;
            good += signal && share <= 0.25;
            if (pass == 1 && signal && share > 0.25 && good > 0) {
                channel->left_out = ub_print(input->arena, "marked bad for %.0f%% of the time",
                                             100 * fmin(share, 1));
            }
        }
    }
}

static unbraid_status apply_lists(const ub_input *input) {
    const ub_read_options *options = input->options;
    ub_recording *recording = input->recording;
    bool *wanted = UB_NEW(input->arena, recording->channel_count, bool);
    bool *excluded = UB_NEW(input->arena, recording->channel_count, bool);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    if (options->channels != NULL) {
        UB_TRY(ub_match_channels(recording, options->channels, "--channels", wanted, input->error));
    }
    if (options->exclude != NULL) {
        UB_TRY(ub_match_channels(recording, options->exclude, "--exclude", excluded, input->error));
    }
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        const char *reason = channel->left_out ? channel->left_out : reason_of_type(channel->type);
        channel->left_out = excluded[c]                    ? "in --exclude"
                            : wanted[c]                    ? NULL
                            : reason || !options->channels ? reason
                                                           : "not in --channels";
    }
    return UNBRAID_OK;
}

/* Keeps the rate that most channels have; of two as common, the higher. */
static unbraid_status keep_one_rate(const ub_input *input) {
    ub_channel *channels = input->recording->channels;
    const size_t count = input->recording->channel_count;
    const ub_channel *best = NULL;
    size_t best_votes = 0, others = 0;
    for (size_t c = 0; c < count; c++) {
        if (channels[c].left_out != NULL || (best && channels[c].samples == best->samples)) {
            continue;
        }
        size_t votes = 0;
        for (size_t d = c; d < count; d++) {
            votes += channels[d].left_out == NULL && channels[d].samples == channels[c].samples;
        }
        if (!best || votes > best_votes ||
            (votes == best_votes && channels[c].samples > best->samples)) {
            best = &channels[c];
            best_votes = votes;
        }
    }
    for (size_t c = 0; c < count && best != NULL; c++) {
        ub_channel *channel = &channels[c];
        if (channel->left_out != NULL || channel->samples == best->samples) {
            continue;
        }
        if (input->options->channels != NULL) {
            return UB_FAIL(
                input->error, UNBRAID_BAD_SETTING,
                "--channels: %s is at %g Hz and %s at %g Hz; choose channels of one rate",
                best->name, best->rate, channel->name, channel->rate);
        }
        channel->left_out =
            ub_print(input->arena, "at %g Hz, not %g Hz", channel->rate, best->rate);
        others++;
    }
    if (others > 0) {
        UB_NOTE(input,
                "The channels have several rates: the signal is those at the commonest, %g Hz. "
                "--channels can choose another.",
                best->rate);
    }
    return UNBRAID_OK;
}

static void list_signal(ub_recording *recording) {
    for (size_t c = 0; c < recording->channel_count; c++) {
        if (recording->channels[c].left_out == NULL) {
            recording->signal[recording->data.channels++] = c;
        }
    }
}

/* The first of the model's channels that the recording lacks, or their number. */
static size_t first_missing(const ub_recording *recording, const unbraid_model *model) {
    size_t c = 0;
    while (c < model->channels &&
           ub_find_channel(recording, model->channel_names[c]) < recording->channel_count) {
        c++;
    }
    return c;
}

static unbraid_status follow_names(const ub_input *input, const unbraid_model *model) {
    ub_recording *recording = input->recording;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        channel->left_out = channel->left_out != NULL ? channel->left_out : "not in the model";
    }
    for (size_t c = 0; c < model->channels; c++) {
        const size_t found = ub_find_channel(recording, model->channel_names[c]);
        ub_channel *channel = &recording->channels[found];
        if (channel->left_out == NULL) {
            return UB_FAIL(input->error, UNBRAID_BAD_MODEL, "the model has the channel %s twice",
                           channel->name);
        }
        recording->signal[recording->data.channels++] = found;
        channel->left_out = NULL;
        const ub_channel *first = &recording->channels[recording->signal[0]];
        if (channel->samples != first->samples) {
            return UB_FAIL(input->error, UNBRAID_BAD_MODEL,
                           "%s: the model needs %s and %s, which are at %g Hz and %g Hz",
                           input->path, first->name, channel->name, first->rate, channel->rate);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status choose(const ub_input *input) {
    ub_recording *recording = input->recording;
    const unbraid_model *model = input->options->model;
    recording->signal = UB_NEW(input->arena, recording->channel_count, size_t);
    leave_out_bad_channels(input);
    UB_TRY(apply_lists(input));
    const bool by_name = model != NULL && model->channels > 0 && model->channel_names != NULL;
    const size_t missing = by_name ? first_missing(recording, model) : 0;
    if (by_name && missing == model->channels) {
        return follow_names(input, model);
    }
    if (by_name && recording->named) {
        return UB_FAIL(input->error, UNBRAID_BAD_MODEL,
                       "%s lacks the model's channel %s; it has %s", input->path,
                       model->channel_names[missing], ub_some_names(recording, input->arena));
    }
    UB_TRY(keep_one_rate(input));
    list_signal(recording);
    if (recording->data.channels == 0) {
        return UB_REFUSE(input, "no signal is left (%s is %s); --channels can choose among %s",
                         recording->channels[0].name, recording->channels[0].left_out,
                         ub_some_names(recording, input->arena));
    }
    if (model != NULL && model->channels > 0 && model->channels != recording->data.channels) {
        return UB_FAIL(input->error, UNBRAID_BAD_MODEL,
                       "the model is for %zu channels, but %s has %zu", model->channels,
                       input->path, recording->data.channels);
    }
    return UNBRAID_OK;
}

unbraid_status ub_select_signal(const ub_input *input) {
    UB_TRY(choose(input));
    const ub_recording *recording = input->recording;
    for (size_t c = 0; c < recording->data.channels; c++) {
        const char *flaw = recording->channels[recording->signal[c]].flaw;
        if (flaw != NULL) {
            return UB_FAIL(input->error, UNBRAID_BAD_DATA, "%s", flaw);
        }
    }
    return UNBRAID_OK;
}
