/* The system steps by 10% of the head's arcs. Fpz to Oz is 80% of the arc from nasion to inion, so
 * a step over the top is 22.5 degrees; around the equator, half of which is 100%, it is 18. Each
 * row is the circle through its point on the midline and its two on the equator, in equal steps. */
#include "report/measure/montage.h"

#include <math.h>
#include <string.h>

#include "base/linalg.h"
#include "report/measure/scalp.h"

static const double OVER_THE_TOP = M_PI / 8, AROUND = M_PI / 10;

/* In steps: forwards from the row of Cz, and sideways from the midline, to the right. */
typedef struct {
    double row, column;
} place;

typedef struct {
    const char *name;
    place place;
} named_place;

static const named_place ROWS[] = {
    {"N", {5, 0}},      {"NFP", {4.5, 0}}, {"FP", {4, 0}},     {"AFP", {3.5, 0}},
    {"AF", {3, 0}},     {"AFF", {2.5, 0}}, {"F", {2, 0}},      {"FFC", {1.5, 0}},
    {"FFT", {1.5, 0}},  {"FC", {1, 0}},    {"FT", {1, 0}},     {"FCC", {0.5, 0}},
    {"FTT", {0.5, 0}},  {"C", {0, 0}},     {"T", {0, 0}},      {"CCP", {-0.5, 0}},
    {"TTP", {-0.5, 0}}, {"CP", {-1, 0}},   {"TP", {-1, 0}},    {"CPP", {-1.5, 0}},
    {"TPP", {-1.5, 0}}, {"P", {-2, 0}},    {"PPO", {-2.5, 0}}, {"PO", {-3, 0}},
    {"POO", {-3.5, 0}}, {"O", {-4, 0}},    {"OI", {-4.5, 0}},  {"I", {-5, 0}},
    {NULL, {0, 0}},
};

/* The older names, the ear lobes and the mastoids. */
static const named_place OTHERS[] = {
    {"T3", {0, -4}},      {"T4", {0, 4}},      {"T5", {-2, -4}},     {"T6", {-2, 4}},
    {"T1", {1, -5}},      {"T2", {1, 5}},      {"A1", {-0.2, -5.4}}, {"A2", {-0.2, 5.4}},
    {"M1", {-0.8, -5.4}}, {"M2", {-0.8, 5.4}}, {NULL, {0, 0}},
};

static bool look_up(const named_place *table, const char *name, size_t length, place *found) {
    for (; table->name != NULL; table++) {
        if (strlen(table->name) == length && strncmp(table->name, name, length) == 0) {
            *found = table->place;
            return true;
        }
    }
    return false;
}

/* `word` is in capitals: a row, then Z, or a number with H for half a step nearer the midline. */
static bool read_place(const char *word, place *found) {
    const size_t length = strlen(word);
    if (look_up(OTHERS, word, length, found)) {
        return true;
    }
    const size_t letters = strcspn(word, "Z0123456789");
    if (!look_up(ROWS, word, letters, found)) {
        return false;
    }
    const char *rest = word + letters;
    if (*rest == 'Z' || *rest == '0' || *rest == '\0') {
        return strcmp(rest, "Z") == 0;
    }
    const bool ten = strncmp(rest, "10", 2) == 0;
    const int number = ten ? 10 : *rest - '0';
    rest += ten ? 2 : 1;
    const int steps = (number + 1) / 2;
    found->column = (number % 2 ? -1 : 1) * (steps - (*rest == 'H' ? 0.5 : 0));
    return strcmp(rest, "") == 0 || strcmp(rest, "H") == 0;
}

/* From the top of the head, and from the nose to the right. */
static void from_angles(double polar, double azimuth, double *position) {
    position[0] = sin(polar) * sin(azimuth);
    position[1] = sin(polar) * cos(azimuth);
    position[2] = cos(polar);
}

static void from_place(place at, double *position) {
    const double side = at.column < 0 ? -1 : 1;
    const double steps = fabs(at.column);
    const double azimuth = M_PI / 2 - at.row * AROUND;
    if (steps >= 4) {
        from_angles(steps * OVER_THE_TOP, side * azimuth, position);
        return;
    }
    if (fabs(at.row) >= 4) { /* these rows run around the head */
        from_angles(fabs(at.row) * OVER_THE_TOP,
                    at.row > 0 ? at.column * AROUND : M_PI - at.column * AROUND, position);
        return;
    }
    /* In the row's plane, `up` leads from the middle of the chord between its ends to its top. */
    const double half_chord = sin(azimuth);
    const double up[2] = {sin(at.row * OVER_THE_TOP) - cos(azimuth), cos(at.row * OVER_THE_TOP)};
    const double rise = hypot(up[0], up[1]);
    const double radius = (half_chord * half_chord + rise * rise) / (2 * rise);
    const double angle = atan2(half_chord, radius - rise) * at.column / 4;
    const double height = (rise - radius + radius * cos(angle)) / rise;
    position[0] = radius * sin(angle);
    position[1] = cos(azimuth) + height * up[0];
    position[2] = height * up[1];
}

enum { WORD_BYTES = 8 };

/* Copies the next run of letters and digits in capitals, and returns what follows it. */
static const char *next_word(const char *text, char *word) {
    static const char *const separators = " .-_:";
    text += strspn(text, separators);
    const size_t length = strcspn(text, separators);
    memset(word, 0, WORD_BYTES);
    for (size_t i = 0; i < length && i + 1 < WORD_BYTES; i++) {
        word[i] = (char)(text[i] >= 'a' && text[i] <= 'z' ? text[i] - 'a' + 'A' : text[i]);
    }
    return text + length;
}

static bool place_of_name(const char *name, place *found) {
    char word[WORD_BYTES];
    const char *rest = next_word(name != NULL ? name : "", word);
    if (strcmp(word, "EEG") == 0) {
        rest = next_word(rest, word);
    }
    if (!read_place(word, found)) {
        return false;
    }
    /* The difference of two scalp electrodes is at neither, unless the second is a reference. */
    place second = {0};
    next_word(rest, word);
    return !read_place(word, &second) || fabs(second.column) >= 5 || strcmp(word, "CZ") == 0;
}

bool ub_electrode_position(const char *name, double *position) {
    place found;
    if (!place_of_name(name, &found)) {
        return false;
    }
    from_place(found, position);
    return true;
}

void ub_locate_by_name(const char *const *names, size_t count, unbraid_sensor *sensors) {
    size_t known = 0;
    double front = -INFINITY;
    double back = INFINITY;
    for (size_t c = 0; c < count; c++) {
        place found;
        if (place_of_name(names[c], &found)) {
            known++;
            front = fmax(front, found.row);
            back = fmin(back, found.row);
        }
    }
    for (size_t c = 0; c < count && 3 * known >= count && front - back >= 2; c++) {
        sensors[c].located = ub_electrode_position(names[c], sensors[c].position);
    }
}

unbraid_sensor *ub_sensors_of(ub_arena *arena, const unbraid_model *model, const unbraid_data *data,
                              const unbraid_sensor *given) {
    unbraid_sensor *sensors = UB_NEW(arena, model->channels, unbraid_sensor);
    size_t located = 0;
    for (size_t c = 0; sensors != NULL && c < model->channels; c++) {
        unbraid_sensor *sensor = &sensors[c];
        *sensor = given != NULL ? given[c] : *sensor;
        if ((sensor->unit == NULL || sensor->unit[0] == '\0') && model->channel_units != NULL) {
            sensor->unit = model->channel_units[c];
        }
        if (!sensor->located && model->channel_positions != NULL) {
            memcpy(sensor->position, model->channel_positions + 3 * c, sizeof sensor->position);
            sensor->located = true;
        }
        const double size = ub_dot(3, sensor->position, sensor->position);
        sensor->located &= size > 0 && isfinite(size);
        located += sensor->located;
    }
    if (sensors != NULL && located < UB_FEWEST_ON_MAP && ub_names_of(model, data) != NULL) {
        ub_locate_by_name(ub_names_of(model, data), model->channels, sensors);
    }
    return sensors;
}
