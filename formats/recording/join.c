#include "recording/join.h"

#include <math.h>
#include <string.h>

#include "recording/names.h"

/* Rates that come from rounded time columns differ a little. */
static bool same_rate(double a, double b) {
    return fabs(a - b) <= 1e-3 * fmax(a, b);
}

static size_t signal_count(const ub_recording *recording) {
    size_t count = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        count += channel->type < UB_TRIGGER && channel->left_out == NULL;
    }
    return count;
}

/* Moves a part's annotations, breaks, notes and files over, `delay` seconds later. Its channels
 * follow `before` others; or, if that is 0, are those of their names. */
static void absorb(const ub_input *whole, const ub_input *input, double delay, size_t before) {
    ub_recording *recording = whole->recording;
    const ub_recording *part = input->recording;
    for (size_t i = 0; i < part->annotation_count; i++) {
        ub_annotation annotation = part->annotations[i];
        annotation.onset += delay;
        if (annotation.channel > 0) {
            const size_t own = annotation.channel - 1;
            const size_t found =
                before > 0 ? before + own : ub_find_channel(recording, part->channels[own].name);
            annotation.channel = (unsigned)(found < recording->channel_count ? found : own) + 1;
        }
        ub_annotate(recording, annotation);
    }
    for (size_t i = 0; i < part->break_count; i++) {
        ub_break jump = part->breaks[i];
        jump.onset += delay;
        ub_put_break(recording, jump);
    }
    for (size_t i = 0; i < part->notes.count; i++) {
        UB_NOTE(whole, "%s: %s", input->path, part->notes.lines[i]);
    }
    for (size_t i = 0; i < part->warnings.count; i++) {
        ub_add_line(whole->arena, &recording->warnings, part->warnings.lines[i]);
    }
    ub_notes files = {recording->files, recording->file_count};
    for (size_t i = 0; i < part->file_count; i++) {
        ub_add_line(whole->arena, &files, part->files[i]);
    }
    recording->files = files.lines;
    recording->file_count = files.count;
    recording->audio &= part->audio;
    recording->biosignal &= part->biosignal;
    const int bits = part->origin->audio_bits, so_far = recording->origin->audio_bits;
    recording->origin->audio_bits = bits == 0 || so_far == 0 ? 0 : bits > so_far ? bits : so_far;
    recording->origin->epochs = 0;
}

static unbraid_status append_channel(const ub_input *whole, const ub_input *input, size_t index) {
    const ub_recording *part = input->recording;
    ub_channel *channel = &whole->recording->channels[index];
    const bool by_name = whole->recording->named && part->named;
    const size_t found = by_name ? ub_find_channel(part, channel->name) : index;
    if (found == part->channel_count) {
        return UB_REFUSE(input, "it lacks the channel %s of %s, so they are not one recording",
                         channel->name, whole->path);
    }
    const ub_channel *more = &part->channels[found];
    if (!same_rate(channel->rate, more->rate)) {
        return UB_REFUSE(input, "%s is at %g Hz, but at %g Hz in %s", channel->name, more->rate,
                         channel->rate, whole->path);
    }
    if (channel->unit[0] != '\0' && more->unit[0] != '\0' &&
        strcmp(ub_plain_unit(whole->arena, channel->unit),
               ub_plain_unit(whole->arena, more->unit)) != 0) {
        return UB_REFUSE(input, "%s is in %s, but in %s in %s", channel->name, more->unit,
                         channel->unit, whole->path);
    }
    ub_piece *pieces = ub_grow(whole->arena, channel->pieces, channel->piece_count, sizeof *pieces);
    if (pieces == NULL) {
        return UB_NO_MEMORY(whole->error);
    }
    channel->pieces = pieces;
    pieces[channel->piece_count] = more->pieces[0];
    pieces[channel->piece_count++].first = channel->samples;
    channel->samples += more->samples;
    channel->wordy |= more->wordy;
    channel->flaw = channel->flaw != NULL ? channel->flaw : more->flaw;
    return UNBRAID_OK;
}

static unbraid_status join_segments(const ub_input *parts, size_t count) {
    ub_recording *recording = parts->recording;
    const ub_channel *timer = &recording->channels[0];
    for (size_t i = 1; i < count; i++) {
        const ub_recording *part = parts[i].recording;
        if (part->channel_count != recording->channel_count) {
            return UB_REFUSE(&parts[i],
                             "it has %zu channels and %s has %zu, so they are not segments of one "
                             "recording; --join channels puts them side by side",
                             part->channel_count, parts->path, recording->channel_count);
        }
        const double delay = (double)timer->samples / ub_rate_or_one(timer->rate);
        for (size_t c = 0; c < recording->channel_count; c++) {
            UB_TRY(append_channel(parts, &parts[i], c));
        }
        ub_add_break(recording, delay, 0);
        absorb(parts, &parts[i], delay, 0);
    }
    return UNBRAID_OK;
}

static const char *stem_of(const ub_input *input) {
    const char *slash = strrchr(input->path, '/'), *name = slash ? slash + 1 : input->path;
    const char *dot = strrchr(name, '.');
    return ub_print(input->arena, "%.*s", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
}

/* The common length of files that go side by side. */
static unbraid_status common_length(const ub_input *parts, size_t count, size_t *samples) {
    const unbraid_data *first = &parts->recording->data;
    *samples = first->samples;
    for (size_t i = 0; i < count; i++) {
        const ub_recording *part = parts[i].recording;
        for (size_t c = 0; c < part->channel_count; c++) {
            if (!same_rate(part->channels[c].rate, first->rate)) {
                return UB_REFUSE(&parts[i], "it is at %g Hz and %s at %g Hz",
                                 part->channels[c].rate, parts->path, first->rate);
            }
            *samples = ub_min(*samples, part->channels[c].samples);
        }
        if (part->data.samples != first->samples && parts->options->join == UB_JOIN_AUTO) {
            return UB_REFUSE(&parts[i],
                             "it has %zu samples and %s has %zu. Give --join channels to cut them "
                             "to the shortest, or --join segments if one follows the other",
                             part->data.samples, parts->path, first->samples);
        }
    }
    return UNBRAID_OK;
}

static unbraid_status join_channels(const ub_input *parts, size_t count) {
    ub_recording *recording = parts->recording;
    size_t samples = 0, total = 0;
    UB_TRY(common_length(parts, count, &samples));
    for (size_t i = 0; i < count; i++) {
        total += parts[i].recording->channel_count;
    }
    const ub_recording first = *recording;
    UB_TRY(ub_add_channels(parts, total, samples, first.data.rate));
    ub_channel *next = recording->channels;
    bool cut = false;
    for (size_t i = 0; i < count; i++) {
        const ub_recording *part = i == 0 ? &first : parts[i].recording;
        const bool mono = signal_count(part) == 1;
        for (size_t c = 0; c < part->channel_count; c++, next++) {
            *next = part->channels[c];
            cut |= next->samples > samples;
            next->samples = samples;
            if (!part->named) {
                next->name = mono && next->type < UB_TRIGGER && next->left_out == NULL
                                 ? stem_of(&parts[i])
                                 : ub_print(parts->arena, "%s %zu", stem_of(&parts[i]), c);
                next->given_name = NULL;
            }
        }
        recording->named &= part->named;
        if (i > 0) {
            absorb(parts, &parts[i], 0, (size_t)(next - recording->channels) - part->channel_count);
        }
    }
    recording->origin->vector = recording->origin->channels_first = false;
    ub_make_names_unique(recording);
    UB_NOTE(parts, "The %zu files are read side by side, as the channels of one recording%s.",
            count, cut ? ", cut to the shortest" : "");
    return UNBRAID_OK;
}

unbraid_status ub_join_parts(const ub_input *parts, size_t count) {
    const ub_read_options *options = parts->options;
    bool mono = options->model == NULL || options->model->channels != 1;
    for (size_t i = 0; i < count; i++) {
        mono &= signal_count(parts[i].recording) == 1;
    }
    const bool side_by_side =
        options->join == UB_JOIN_AUTO ? mono : options->join == UB_JOIN_CHANNELS;
    return side_by_side ? join_channels(parts, count) : join_segments(parts, count);
}
