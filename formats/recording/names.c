#include "recording/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *ub_channel_type_name(ub_channel_type type) {
    static const char *const NAMES[] = {"signal",  "EEG",    "MEG",       "EOG",     "ECG",
                                        "EMG",     "motion", "auxiliary", "derived", "device",
                                        "trigger", "clock",  "counter",   "label",   "empty"};
    return NAMES[type];
}

/* A name has the type of the first row that holds one of its words, so "EEG.Battery" is no EEG.
 * Short or common words tell something only as the whole name: "t" is a clock, "T7" an electrode,
 * "Sample A" anything. */
static const struct {
    ub_channel_type type;
    const char *words;
    const char *whole_names;
} VOCABULARY[] = {
    {UB_COUNTER, " counter ", ""},
    {UB_TRIGGER, " trigger triggers marker markers ", ""},
    {UB_DEVICE,
     " battery batt cq eq hsi quality impedance impedances rssi validation interpolated ",
     " vbat headbandon poorsignal signalstrength "},
    {UB_EOG, " eog heog veog leog reog eogl eogr eogh eogv ", " loc roc "},
    {UB_ECG, " ecg ekg ", ""},
    {UB_EMG, " emg ", ""},
    {UB_DERIVED, " delta theta alpha beta gamma pow attention meditation mellow concentration ",
     ""},
    {UB_MOTION,
     " acc accel accelerometer acceleration gyr gyro gyroscope magnetometer magx magy magz mot imu"
     " quat quaternion ",
     " ax ay az gx gy gz magx magy magz xdir ydir zdir "},
    {UB_MEG, " meg megmag meggrad megplanar ", ""},
    {UB_EEG, " eeg exg ", ""},
    {UB_TRIGGER, " trig trg sti stim mrk event events annotation annotations ttl ",
     " status stimulus stimuluscode sync mark digitalchannel digitalinput "},
    {UB_CLOCK, " timestamp timestamps stamp datetime ",
     " t ts time times date elapsed elapsedtime seconds secs sec millis millisec milliseconds ms"
     " micros clock zeit datum temps tiempo tempo tijd unixtime utc timesec timems timeus"
     " timeseconds xvalue xaxis "},
    {UB_COUNTER, "",
     " index idx sample samples sampleindex samplenumber sampleno samplenum sampleid samplecount"
     " packet packetnumber packetindex packetid frame framenumber subframe row record seq nseq"
     " sequence unnamed epoch trial id "},
    {UB_LABEL, " label labels ",
     " class condition category subject subjectid participant session comment comments note notes"
     " eyedetection notused "},
    {UB_AUXILIARY, "", " other analogchannel "},
};

enum { MAX_WORD = 24 };

bool ub_is_listed(const char *list, const char *word, size_t length) {
    char padded[MAX_WORD + 3] = " ";
    if (length == 0 || length > MAX_WORD) {
        return false;
    }
    for (size_t i = 0; i < length; i++) {
        padded[i + 1] = (char)tolower((unsigned char)word[i]);
    }
    padded[length + 1] = ' ';
    return strstr(list, padded) != NULL;
}

static bool is_letter(char c) {
    return isalpha((unsigned char)c) || (unsigned char)c >= 0x80;
}

/* A capital after a small letter begins a word too, where `by_case`. */
static size_t word_length(const char *text, bool by_case) {
    size_t length = 0;
    while (is_letter(text[length]) &&
           !(by_case && length > 0 && isupper((unsigned char)text[length]) &&
             islower((unsigned char)text[length - 1]))) {
        length++;
    }
    return length;
}

bool ub_has_word(const char *name, const char *list) {
    for (int by_case = 0; by_case < 2; by_case++) {
        for (const char *next = name; *next != '\0';) {
            const size_t length = word_length(next, by_case);
            const bool axis = length > 3 && strchr("xyzXYZ", next[length - 1]) != NULL;
            if (ub_is_listed(list, next, length) ||
                (axis && ub_is_listed(list, next, length - 1))) {
                return true;
            }
            next += ub_max(length, 1);
        }
    }
    return false;
}

/* The letters before any bracket, so that "Time (s)" is "time". Digits are dropped after the long
 * names that devices number ("Digital Channel 0"), but "T7" and "Sample 2" keep theirs. */
static size_t squeeze(const char *name, char *letters) {
    size_t length = 0;
    for (; *name != '\0' && strchr("([:/", *name) == NULL && length <= MAX_WORD; name++) {
        if (is_letter(*name) || (isdigit((unsigned char)*name) && length < 12)) {
            letters[length++] = *name;
        }
    }
    return length;
}

ub_channel_type ub_type_from_name(const char *name) {
    char letters[MAX_WORD + 1];
    const size_t length = squeeze(name, letters);
    for (size_t i = 0; i < sizeof VOCABULARY / sizeof *VOCABULARY; i++) {
        if (ub_has_word(name, VOCABULARY[i].words) ||
            ub_is_listed(VOCABULARY[i].whole_names, letters, length)) {
            return VOCABULARY[i].type;
        }
    }
    return UB_SIGNAL;
}

void ub_name_channel(ub_recording *recording, size_t index, const char *name) {
    recording->channels[index].name = name;
    recording->channels[index].type = ub_type_from_name(name);
    recording->named |= name[0] != '\0';
}

void ub_set_type(ub_channel *channel, const char *field) {
    const ub_channel_type type = ub_type_from_name(field);
    if (type != UB_SIGNAL && type != UB_AUXILIARY &&
        (type != UB_EEG || channel->type == UB_SIGNAL)) {
        channel->type = type;
    }
}

const char *ub_plain_unit(ub_arena *arena, const char *unit) {
    const bool micro = strncmp(unit, "\u00B5", 2) == 0 || strncmp(unit, "\u03BC", 2) == 0;
    return micro ? ub_print(arena, "u%s", unit + 2) : unit;
}

static int by_name(const void *a, const void *b) {
    const ub_channel *left = *(ub_channel *const *)a, *right = *(ub_channel *const *)b;
    const int order = strcmp(left->name, right->name);
    return order != 0 ? order : (left > right) - (left < right);
}

void ub_make_names_unique(ub_recording *recording) {
    ub_arena *arena = &recording->holdings->arena;
    ub_channel *channels = recording->channels;
    const size_t count = recording->channel_count;
    ub_channel **order = UB_NEW(arena, count, ub_channel *);
    for (size_t c = 0; c < count && order != NULL; c++) {
        order[c] = &channels[c];
        if (channels[c].name[0] == '\0') {
            channels[c].given_name = "";
            channels[c].name = ub_print(arena, "ch%zu", c);
        }
    }
    /* A new name can meet one that the file has too; then it takes another round. */
    for (bool renamed = true; renamed && !arena->failed;) {
        renamed = false;
        qsort(order, count, sizeof(ub_channel *), by_name);
        for (size_t i = 1, original = 0; i < count; i++) {
            ub_channel *channel = order[i];
            if (strcmp(channel->name, order[original]->name) != 0) {
                original = i;
                continue;
            }
            channel->given_name = channel->given_name ? channel->given_name : channel->name;
            channel->name = ub_print(arena, "%s#%zu", channel->name, i - original + 1);
            renamed = true;
        }
    }
}

static size_t length_less_dots(const char *name) {
    size_t length = strlen(name);
    while (length > 0 && name[length - 1] == '.') {
        length--;
    }
    return length;
}

size_t ub_find_channel(const ub_recording *recording, const char *name) {
    const size_t count = recording->channel_count, length = length_less_dots(name);
    for (size_t c = 0; c < count; c++) {
        if (strcmp(recording->channels[c].name, name) == 0) {
            return c;
        }
    }
    size_t found = count, alike = 0;
    for (size_t c = 0; c < count; c++) {
        const char *other = recording->channels[c].name;
        if (length_less_dots(other) == length && strncasecmp(other, name, length) == 0) {
            found = c;
            alike++;
        }
    }
    return alike == 1 ? found : count;
}

const char *ub_some_names(const ub_recording *recording, ub_arena *arena) {
    const size_t shown = ub_min(recording->channel_count, 8);
    const char *names = recording->channels[0].name;
    for (size_t c = 1; c < shown; c++) {
        names = ub_print(arena, "%s, %s", names, recording->channels[c].name);
    }
    return shown < recording->channel_count
               ? ub_print(arena, "%s and %zu more", names, recording->channel_count - shown)
               : names;
}
