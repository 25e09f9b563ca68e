#include "recording/context.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "recording/names.h"

enum { MIN_AMPLIFIER_CHANNELS = 4 };

/* A place of the 10-5 system: a row, and a number from 1 to 10, or 0 for the midline's z. */
typedef struct {
    char row; /* its letter, or '+' if it has several; 0 for no electrode */
    unsigned long number;
} electrode;

/* From any word of the name: "Fp1", "RAW_TP9", "C3-A2", "FCC3h". */
static electrode find_electrode(const char *name) {
    static const char ROWS[] = " fp afp af aff f fft ffc ft fc ftt fcc t c ttp ccp tp cp tpp cpp p"
                               " ppo po poo o oi i ";
    while (*name != '\0') {
        size_t letters = 0;
        while (isalpha((unsigned char)name[letters])) {
            letters++;
        }
        const size_t digits = strspn(name + letters, "0123456789");
        const unsigned long number = digits > 0 ? strtoul(name + letters, NULL, 10) : 0;
        const bool midline = digits == 0 && letters > 1 && strchr("zZ", name[letters - 1]) != NULL;
        if ((midline || (number >= 1 && number <= 10 && name[letters] != '0')) &&
            ub_is_listed(ROWS, name, letters - midline)) {
            return (electrode){(char)(letters - midline > 1 ? '+' : tolower((unsigned char)*name)),
                               number};
        }
        name += ub_max(letters + digits, 1);
    }
    return (electrode){0};
}

/* T1, T2 and P1 may be temperatures and a pressure, and Fz a force. So electrodes must be most of
 * the signals, and be named as only electrodes are: Fp1, Cz, or C3 with no C2 or C1 before it. */
static bool names_electrodes(const ub_recording *recording) {
    size_t signals = 0, electrodes = 0;
    unsigned numbers[128] = {0}; /* for each row, a bit for each number */
    for (size_t c = 0; c < recording->channel_count; c++) {
        if (recording->channels[c].type == UB_SIGNAL) {
            const electrode place = find_electrode(recording->channels[c].name);
            signals++;
            electrodes += place.row != 0;
            numbers[(size_t)place.row] |= 1U << place.number;
        }
    }
    size_t rows = 0;
    bool distinctive = numbers['+'] != 0;
    for (size_t row = 'a'; row <= 'z'; row++) {
        rows += numbers[row] != 0;
        distinctive |= (numbers[row] & 1U) != 0 || (numbers[row] != 0 && (numbers[row] & 6U) == 0);
    }
    return electrodes > 1 && 2 * electrodes > signals && (distinctive || rows > 3);
}

/* Microvolts, or "ch1", "ch2"...: what an amplifier gives, of whatever organ. */
static bool is_amplified(ub_arena *arena, const ub_channel *channel) {
    const size_t letters = strcspn(channel->name, "0123456789 _");
    return channel->type == UB_SIGNAL &&
           (strcmp(ub_plain_unit(arena, channel->unit), "uV") == 0 ||
            ub_is_listed(" ch chan channel ", channel->name, letters));
}

void ub_read_in_context(ub_recording *recording) {
    static const char *const REASONS[UB_EMPTY + 1] = {[UB_MOTION] = "a motion sensor",
                                                      [UB_AUXILIARY] = "a spare input",
                                                      [UB_DERIVED] = "a band power or score",
                                                      [UB_DEVICE] = "the device's state"};
    const bool electrodes = recording->biosignal || names_electrodes(recording);
    size_t counts[UB_EMPTY + 1] = {0}, amplified = 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        if (electrodes && channel->type == UB_SIGNAL && find_electrode(channel->name).row != 0) {
            channel->type = UB_EEG;
        }
        counts[channel->type] += channel->left_out == NULL;
        amplified += is_amplified(&recording->holdings->arena, channel);
    }
    const bool brain = counts[UB_EEG] + counts[UB_MEG] > 0;
    const bool headset = brain || amplified >= MIN_AMPLIFIER_CHANNELS;
    const bool worn =
        headset || counts[UB_EOG] + counts[UB_ECG] + counts[UB_EMG] + counts[UB_MOTION] > 0;
    recording->biosignal |= brain;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        if (REASONS[channel->type] == NULL) {
            continue;
        }
        if (channel->type == UB_DEVICE ? worn : headset) {
            channel->left_out = REASONS[channel->type];
        } else if (channel->type != UB_MOTION) {
            channel->type = UB_SIGNAL;
        }
    }
}
