/* What a few exports leave unsaid, as their makers document it. */
#include <string.h>

#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"

static const ub_layout LAYOUTS[] = {
    {.word = " openbci ", .eeg_unit = "\u00B5V", .last_accelerometers = 3},
    {.word = " actigraph ", .rate_key = "at"},
};

const ub_layout *ub_find_layout(ub_arena *arena, const ub_table *table) {
    static const ub_layout UNKNOWN = {0};
    const ub_bytes top = table->preamble_count > 0 ? table->preamble[0] : (ub_bytes){"", 0};
    const char *title = ub_decode_field(arena, (ub_bytes){top.start, ub_min(top.size, 200)});
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS; i++) {
        if (ub_has_word(title, LAYOUTS[i].word)) {
            return &LAYOUTS[i];
        }
    }
    return &UNKNOWN;
}

void ub_apply_layout(const ub_layout *layout, ub_recording *recording) {
    if (layout->eeg_unit == NULL) {
        return;
    }
    size_t unnamed = 0;
    for (size_t c = 0; c < recording->channel_count && !recording->named; c++) {
        unnamed += recording->channels[c].type == UB_SIGNAL;
    }
    /* Electrodes come in fours, so anything over is the accelerometers. */
    const size_t motion = unnamed % 4 == layout->last_accelerometers ? unnamed % 4 : 0;
    for (size_t c = 0; c < recording->channel_count; c++) {
        ub_channel *channel = &recording->channels[c];
        if (unnamed > 0 && channel->type == UB_SIGNAL) {
            channel->type = unnamed-- > motion ? UB_EEG : UB_MOTION;
        }
        if (channel->type == UB_EEG && channel->unit[0] == '\0') {
            channel->unit = layout->eeg_unit;
        }
    }
}
