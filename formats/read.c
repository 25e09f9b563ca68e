/* From paths to a recording: picks each file's reader, then joins the files and picks channels. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "arrays/npy.h"
#include "audio/audio.h"
#include "biosignals/brainvision.h"
#include "biosignals/edf.h"
#include "biosignals/wfdb.h"
#include "files/map.h"
#include "mat/mat.h"
#include "platform/files.h"
#include "recording/context.h"
#include "recording/join.h"
#include "recording/names.h"
#include "recording/select.h"
#include "recording/signal.h"
#include "tables/table.h"
#include "text/encoding.h"

typedef unbraid_status (*reader)(const ub_input *input);

/* A file goes by its first bytes. Its extension counts only where those tell nothing, so that a
 * damaged file gets its own format's message. */
static const struct {
    const char *magic;
    const char *extension;
    reader read;
} FORMATS[] = {
    {"\x93NUMPY", "npy", ub_read_npy},
    {"PK\3\4", "npz", ub_read_npz},
    {"MATLAB 5.0 MAT", "mat", ub_read_mat},
    {"MATLAB 7.3 MAT", "mat", ub_read_mat},
    {"", "set", ub_read_mat},
    {"", "edf", ub_read_edf},
    {"\377BIOSEMI", "bdf", ub_read_edf},
    {"Brain Vision Data Exchange Header", "vhdr", ub_read_brainvision},
    {"BrainVision Data Exchange Header", "ahdr", ub_read_brainvision},
    {"Brain Vision V-Amp Data Header", "ahdr", ub_read_brainvision},
    {"", "hea", ub_read_wfdb},
    {"RIFF", "wav", ub_read_audio},
    {"fLaC", "flac", ub_read_audio},
    {"NIST_1A", "sph", ub_read_audio},
};

static unbraid_status refuse_as_text(const ub_input *input) {
    return UB_REFUSE(
        input, "it has zero bytes, as no text does. If it is UTF-16, give --encoding UTF-16LE");
}

static unbraid_status refuse_fif(const ub_input *input) {
    return UB_REFUSE(input, "FIF is read through MNE: see `python -m unbraid.study --help` for a "
                            "BIDS study, or unbraid.mne.fit_ica");
}

/* Its first tag is the file's identifier: of kind 100 and type 31, in big-endian words. */
static bool is_fif(const ub_input *input) {
    return (input->bytes.size >= 8 && memcmp(input->bytes.start, "\0\0\0\144\0\0\0\37", 8) == 0) ||
           strstr(ub_file_name(input->path), ".fif.gz") != NULL;
}

static bool is_text(const ub_input *input) {
    return ub_marked_encoding(input->bytes) != NULL || input->options->encoding != NULL ||
           memchr(input->bytes.start, 0, ub_min(input->bytes.size, 4096)) == NULL;
}

static reader choose_reader(const ub_input *input) {
    const size_t count = sizeof FORMATS / sizeof *FORMATS;
    if (is_fif(input)) {
        return refuse_fif;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t length = strlen(FORMATS[i].magic);
        if (length > 0 && input->bytes.size >= length &&
            memcmp(input->bytes.start, FORMATS[i].magic, length) == 0) {
            return FORMATS[i].read;
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(ub_extension(input->path), FORMATS[i].extension) == 0) {
            return FORMATS[i].read;
        }
    }
    /* EDF begins as a table might, with "0" and spaces, but its header has no line ends. */
    if (input->bytes.size > UB_EDF_BLOCK && memcmp(input->bytes.start, "0       ", 8) == 0 &&
        input->bytes.start[170] == '.' && input->bytes.start[173] == '.' &&
        input->bytes.start[178] == '.' && memchr(input->bytes.start, '\n', UB_EDF_BLOCK) == NULL) {
        return ub_read_edf;
    }
    const char *extension = ub_extension(input->path);
    const bool named_as_text = strcasecmp(extension, "csv") == 0 ||
                               strcasecmp(extension, "tsv") == 0 ||
                               strcasecmp(extension, "txt") == 0;
    return is_text(input) ? ub_read_table : named_as_text ? refuse_as_text : ub_read_audio;
}

/* Users often pick the largest file of a set; it is its header that describes it. */
static const char *header_of(const ub_input *input) {
    static const char *const PAIRS[][2] = {{"eeg", "vhdr"},  {"vmrk", "vhdr"}, {"eeg", "ahdr"},
                                           {"amrk", "ahdr"}, {"fdt", "set"},   {"dat", "hea"}};
    const char *header = NULL;
    for (size_t i = 0; i < sizeof PAIRS / sizeof *PAIRS && header == NULL; i++) {
        if (strcasecmp(ub_extension(input->path), PAIRS[i][0]) == 0) {
            header = ub_find_beside(
                input, ub_with_extension(input->arena, ub_file_name(input->path), PAIRS[i][1]));
        }
    }
    return header;
}

/* "pop@@Fz" is about one channel, in EDF+ and in MNE. */
static void find_annotated_channels(const ub_input *input) {
    ub_recording *recording = input->recording;
    for (size_t i = 0; i < recording->annotation_count; i++) {
        ub_annotation *annotation = &recording->annotations[i];
        const char *sign = strstr(annotation->text, "@@");
        const size_t c = sign != NULL ? ub_find_channel(recording, sign + 2) : SIZE_MAX;
        if (c < recording->channel_count) {
            annotation->channel = (unsigned)c + 1;
            annotation->text =
                ub_print(input->arena, "%.*s", (int)(sign - annotation->text), annotation->text);
        }
    }
}

/* Onsets follow, so that they stay on their samples. */
static void set_rate(const ub_input *input, double rate) {
    ub_recording *recording = input->recording;
    const double old = recording->data.rate, stretch = ub_rate_or_one(old) / rate;
    if (old > 0 && fabs(stretch - 1) > 1e-3) {
        UB_NOTE(input, "The file's rate of %g Hz gives way to --rate %g.", old, rate);
    }
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        channel->rate = channel->rate == old ? rate : channel->rate / stretch;
    }
    for (size_t i = 0; i < recording->annotation_count; i++) {
        recording->annotations[i].onset *= stretch;
        recording->annotations[i].duration *= stretch;
    }
    for (size_t i = 0; i < recording->break_count; i++) {
        recording->breaks[i].onset *= stretch;
    }
    recording->data.rate = rate;
}

static unbraid_status read_part(ub_input *input, const char *path, ub_holdings *holdings) {
    input->path = strcmp(path, "-") == 0 ? "standard input" : path;
    input->recording = UB_NEW(input->arena, 1, ub_recording);
    ub_origin *origin = UB_NEW(input->arena, 1, ub_origin);
    if (input->arena->failed) {
        return UB_NO_MEMORY(input->error);
    }
    *input->recording = (ub_recording){.origin = origin, .holdings = holdings};
    const char *header = header_of(input);
    input->asked = header != NULL ? path : NULL;
    if (header != NULL) {
        UB_NOTE(input, "%s is read through its header, %s.", path, header);
        input->path = path = header;
    }
    if (strcmp(path, "-") != 0 && ub_os_is_folder(path)) {
        return UB_REFUSE(input, "this is a folder. Name the files in it, or clean a BIDS study "
                                "with `python -m unbraid.study`");
    }
    UB_TRY(ub_map_file(input, path, &input->bytes));
    if (input->bytes.size == 0) {
        return UB_REFUSE(input, "the file is empty");
    }
    UB_TRY(choose_reader(input)(input));
    ub_read_in_context(input->recording);
    ub_make_names_unique(input->recording);
    find_annotated_channels(input);
    if (input->options->rate > 0 && input->options->rate != input->recording->data.rate) {
        set_rate(input, input->options->rate);
    }
    return input->arena->failed ? UB_NO_MEMORY(input->error) : UNBRAID_OK;
}

static unbraid_status read_parts(ub_input *parts, const char *const *paths, size_t count,
                                 ub_holdings *holdings) {
    for (size_t i = 0; i < count; i++) {
        parts[i] = parts[0];
        UB_TRY(read_part(&parts[i], paths[i], holdings));
    }
    ub_recording *recording = parts->recording;
    const size_t channels_of_first = recording->channel_count;
    if (count > 1) {
        UB_TRY(ub_join_parts(parts, count));
    }
    if (recording->annotation_count > 1) {
        qsort(recording->annotations, recording->annotation_count, sizeof(ub_annotation),
              ub_by_onset);
    }
    if (recording->break_count > 1) {
        qsort(recording->breaks, recording->break_count, sizeof(ub_break), ub_by_onset);
    }
    UB_TRY(ub_select_signal(parts));
    /* Made-up names go into a model only where they tell which channels it is for. */
    const bool with_names = recording->named || parts->options->channels != NULL ||
                            parts->options->exclude != NULL ||
                            recording->channel_count > channels_of_first;
    return ub_describe_signal(recording, with_names, parts->error);
}

unbraid_status ub_read_recording(const char *const *paths, size_t count,
                                 const ub_read_options *options, ub_pool *pool,
                                 ub_recording **recording, unbraid_error *error) {
    static const ub_read_options DEFAULTS = {0};
    options = options != NULL ? options : &DEFAULTS;
    *recording = NULL;
    if (count == 0) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "no input was given");
    }
    if (!(options->rate >= 0 && isfinite(options->rate))) {
        return UB_FAIL(error, UNBRAID_BAD_SETTING, "--rate must be positive, not %g",
                       options->rate);
    }
    ub_arena arena = {0};
    ub_holdings *holdings = UB_NEW(&arena, 1, ub_holdings);
    ub_input *parts = UB_NEW(&arena, count, ub_input);
    if (arena.failed) {
        ub_release(&arena);
        return UB_NO_MEMORY(error);
    }
    holdings->arena = arena;
    *parts =
        (ub_input){.options = options, .pool = pool, .error = error, .arena = &holdings->arena};
    unbraid_status status = read_parts(parts, paths, count, holdings);
    if (holdings->arena.failed) { /* any other complaint may only follow from this */
        status = UB_NO_MEMORY(error);
    }
    if (status == UNBRAID_OK) {
        *recording = parts->recording;
    } else {
        ub_holdings_release(holdings);
    }
    return status;
}
