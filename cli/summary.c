#include "summary.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

enum { SHORT_TABLE = 12, SHORT_LIST = 8 };

/* NaN if absent or null. */
static double number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* "" if absent or null. */
static const char *words(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    return value != NULL ? value : "";
}

void print_plain(FILE *out, const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        const bool wide_control = c[0] == 0xC2 && c[1] >= 0x80 && c[1] < 0xA0;
        fputc(*c < 0x20 || *c == 0x7F || wide_control ? ' ' : *c, out);
        c += wide_control;
    }
}

void print_sentences(FILE *out, const char *prefix, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        fputs(prefix, out);
        print_plain(out, json_string_value(json_array_get(list, i)));
        fputc('\n', out);
    }
}

static void print_count(FILE *out, const char *before, double count, const char *noun) {
    fprintf(out, "%s%.0f %s%s", before, count, noun, count == 1 ? "" : "s");
}

static size_t characters(const char *text) {
    size_t count = 0;
    for (; *text != '\0'; text++) {
        count += ((unsigned char)*text & 0xC0U) != 0x80;
    }
    return count;
}

/* A column of text has no format. */
typedef struct {
    const char *key;
    const char *title;
    const char *format;
    double scale;
} column;

enum { MOST_COLUMNS = 12, CELL_BYTES = 48 };

static const char *cell(const column *of, const json_t *row, char buffer[CELL_BYTES]) {
    if (row == NULL) {
        return of->title;
    }
    if (of->format == NULL || isnan(number(row, of->key))) {
        return words(row, of->key);
    }
    snprintf(buffer, CELL_BYTES, of->format, of->scale * number(row, of->key));
    return buffer;
}

/* With no row, prints the titles. Padding waits for the next text, so no line ends in spaces. */
static void print_row(FILE *out, const column *columns, const size_t *widths, const json_t *row) {
    size_t padding = 0;
    for (size_t c = 0; columns[c].key != NULL; c++) {
        char buffer[CELL_BYTES];
        const char *content = cell(&columns[c], row, buffer);
        if (widths[c] == 0 || content[0] == '\0') {
            padding += widths[c] > 0 ? widths[c] + 2 : 0;
            continue;
        }
        const size_t slack = widths[c] - characters(content);
        fprintf(out, "%*s", (int)(padding + 2 + (columns[c].format != NULL ? slack : 0)), "");
        print_plain(out, content);
        padding = columns[c].format != NULL ? 0 : slack;
    }
    fputc('\n', out);
}

/* Numbers the rows under `title`, and leaves out columns that are empty. */
static void print_table(FILE *out, const char *title, const column *columns, const json_t *rows,
                        size_t shown) {
    size_t widths[MOST_COLUMNS] = {0};
    size_t total = 0;
    for (size_t c = 0; columns[c].key != NULL; c++) {
        for (size_t i = 0; i < shown; i++) {
            char buffer[CELL_BYTES];
            const char *content = cell(&columns[c], json_array_get(rows, i), buffer);
            widths[c] = ub_max(widths[c], characters(content));
        }
        widths[c] = widths[c] > 0 ? ub_max(widths[c], strlen(columns[c].title)) : 0;
        total += widths[c];
    }
    if (total == 0) {
        return;
    }
    const int width = fprintf(out, "\n  %s", title) - 1;
    print_row(out, columns, widths, NULL);
    for (size_t i = 0; i < shown; i++) {
        fprintf(out, "%*zu", width, i);
        print_row(out, columns, widths, json_array_get(rows, i));
    }
    if (shown < json_array_size(rows)) {
        fprintf(out, "  ... and %zu more: unbraid info shows all of a model\n",
                json_array_size(rows) - shown);
    }
}

/* Channels that follow each other with one reason share it. */
static void print_left_out(FILE *out, const json_t *list) {
    const size_t count = json_array_size(list);
    for (size_t first = 0, end = 0; first < count; first = end) {
        const char *reason = words(json_array_get(list, first), "reason");
        fputs(first == 0 ? "Left out: " : "; ", out);
        for (; end < count && !strcmp(words(json_array_get(list, end), "reason"), reason); end++) {
            if (end - first < SHORT_LIST) {
                fputs(end > first ? ", " : "", out);
                print_plain(out, words(json_array_get(list, end), "name"));
            }
        }
        if (end - first > SHORT_LIST) {
            fprintf(out, " and %zu more", end - first - SHORT_LIST);
        }
        fputs(" (", out);
        print_plain(out, reason);
        fputs(end == count ? ")\n" : ")", out);
    }
}

static void print_contents(FILE *out, const json_t *input, const json_t *channels) {
    static const column columns[] = {
        {"name", "name", NULL, 0},         {"type", "type", NULL, 0},
        {"unit", "unit", NULL, 0},         {"rate", "rate", "%.6g Hz", 1},
        {"left_out", "left out", NULL, 0}, {0}};
    const size_t annotations = json_array_size(json_object_get(input, "annotations"));
    if (words(input, "start")[0] != '\0') {
        fprintf(out, "Start: %s\n", words(input, "start"));
    }
    if (annotations > 0) {
        fprintf(out, "Annotations: %zu (--json lists them)\n", annotations);
    }
    if (number(input, "bad_samples") > 0) {
        fprintf(out, "Samples marked as bad: %.0f\n", number(input, "bad_samples"));
    }
    print_table(out, "channel", columns, channels, json_array_size(channels));
}

static void print_input(FILE *out, const json_t *input) {
    const double rate = number(input, "rate");
    print_plain(out, words(input, "name"));
    fprintf(out, ": %s", words(input, "format"));
    print_count(out, ", ", number(input, "channels"), "channel");
    print_count(out, ", ", number(input, "samples"), "sample");
    if (!isnan(rate)) {
        fprintf(out, " (%.6g s at %.6g Hz)", number(input, "samples") / rate, rate);
    }
    if (number(input, "segments") > 1) {
        print_count(out, " in ", number(input, "segments"), "segment");
    }
    fputc('\n', out);
    const json_t *channels = json_object_get(input, "all_channels");
    if (channels != NULL) {
        print_contents(out, input, channels);
    } else {
        print_left_out(out, json_object_get(input, "left_out"));
    }
}

/* Runs of three or more are printed as ranges. */
static void print_group(FILE *out, const json_t *group) {
    fputs("Sources ", out);
    for (size_t first = 0, end = 1; first < json_array_size(group); first = end++) {
        const json_int_t low = json_integer_value(json_array_get(group, first));
        while (json_integer_value(json_array_get(group, end)) == low + (json_int_t)(end - first)) {
            end++;
        }
        fprintf(out, "%s%lld", first > 0 ? ", " : "", low);
        if (end - first > 1) {
            fprintf(out, end - first > 2 ? "-%lld" : ", %lld", low + (json_int_t)(end - first - 1));
        }
    }
    fputs(" cannot be told apart.\n", out);
}

/* "  3  eyes 0.99: why", and under --when active how often it showed. */
static void print_artefact(FILE *out, size_t source, const json_t *item) {
    fprintf(out, "%8zu  ", source);
    if (words(item, "label")[0] != '\0') {
        fprintf(out, "%s %.2f: ", words(item, "label"), number(item, "confidence"));
        print_plain(out, words(item, "reason"));
        fputs(isnan(number(item, "active")) ? "" : "; ", out);
    }
    if (number(item, "active") == 1) {
        fputs("active throughout", out);
    } else if (!isnan(number(item, "active"))) {
        fprintf(out, "%.0f ", number(item, "events"));
        print_plain(out, words(item, "event"));
        fprintf(out, "%s in %.1f%% of the time", number(item, "events") == 1 ? "" : "s",
                100 * number(item, "active"));
    }
    fputc('\n', out);
}

static void print_artefacts(FILE *out, const json_t *sources) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(sources); i++) {
        const char *label = words(json_array_get(sources, i), "label");
        if (label[0] != '\0' && strcmp(label, "other") != 0) {
            fputs(count++ == 0 ? "\nArtefacts, with the confidence in each:\n" : "", out);
            print_artefact(out, i, json_array_get(sources, i));
        }
    }
    if (count == 0 && words(json_array_get(sources, 0), "label")[0] != '\0') {
        fputs("\nNo source is surely an artefact.\n", out);
    }
}

static void print_cleaning(FILE *out, const json_t *result) {
    const json_t *removals = json_object_get(result, "removals");
    const json_t *spared = json_object_get(result, "as_recorded");
    for (size_t i = 0; i < json_array_size(removals); i++) {
        fprintf(out, "%s%.0f%s", i == 0 ? "Sources removed: " : ",",
                number(json_array_get(removals, i), "source"),
                i + 1 == json_array_size(removals) ? "\n" : "");
    }
    for (size_t i = 0; i < json_array_size(removals); i++) {
        const json_t *item = json_array_get(removals, i);
        if (json_object_size(item) > 1) {
            print_artefact(out, (size_t)number(item, "source"), item);
        }
    }
    for (size_t i = 0; i < json_array_size(spared) && json_array_size(removals) > 0; i++) {
        fputs(i == 0 ? "Left as recorded, without --all-channels: " : ", ", out);
        print_plain(out, json_string_value(json_array_get(spared, i)));
        fputs(i + 1 == json_array_size(spared) ? "\n" : "", out);
    }
}

static void print_model(FILE *out, const json_t *model, bool in_full) {
    static const column columns[] = {{"name", "name", NULL, 0},
                                     {"variance_share", "variance", "%.1f%%", 100},
                                     {"beats_per_minute", "median rate", "%.0f /min", 1},
                                     {"channel", "clearest in channel", "%.0f", 1},
                                     {"states", "states", "%.0f", 1},
                                     {"order", "order", "%.0f", 1},
                                     {"predicted_sir", "predicted SIR", "%.0f dB", 1},
                                     {"label", "label", NULL, 0},
                                     {0}};
    const json_t *sources = json_object_get(model, "sources");
    const size_t count = json_array_size(sources);
    fprintf(out, "Model: %s", words(model, "kind"));
    print_count(out, ", ", (double)count, "source");
    print_count(out, " in ", number(model, "channels"), "channel");
    if (number(model, "shared_states") > 0) {
        print_count(out, ", ", number(model, "shared_states"), "shared state");
        fprintf(out, ", %s innovations", words(model, "innovations"));
    }
    if (number(model, "highpass") > 0) {
        fprintf(out, ", fitted above %g Hz", number(model, "highpass"));
    }
    if (number(model, "iterations") > 0 || !isnan(number(model, "log_likelihood"))) {
        fprintf(out, "\nFit: %s", words(model, "status"));
        print_count(out, " after ", number(model, "iterations"), "iteration");
        if (!isnan(number(model, "seconds"))) {
            fprintf(out, " in %.2f s", number(model, "seconds"));
        }
        if (!isnan(number(model, "log_likelihood"))) {
            fprintf(out, ", log-likelihood %.1f", number(model, "log_likelihood"));
        }
    }
    fputc('\n', out);
    print_sentences(out, "  - ", json_object_get(model, "notes"));
    print_table(out, "source", columns, sources,
                in_full || count <= SHORT_TABLE + 4 ? count : SHORT_TABLE);
    print_artefacts(out, sources);
    const json_t *groups = json_object_get(model, "inseparable");
    for (size_t i = 0; i < json_array_size(groups); i++) {
        fputs(i == 0 ? "\n" : "", out);
        print_group(out, json_array_get(groups, i));
    }
}

static void print_beats(FILE *out, const json_t *sources) {
    static const column columns[] = {{"beats", "beats", "%.0f", 1},
                                     {"ectopic", "of another shape", "%.0f", 1},
                                     {"beats_per_minute", "mean rate", "%.0f /min", 1},
                                     {"confidence", "confidence", "%.0f%%", 100},
                                     {0}};
    print_table(out, "source", columns, sources, json_array_size(sources));
}

static void print_split(FILE *out, const json_t *split) {
    static const column columns[] = {{"name", "name", NULL, 0},
                                     {"mean", "mean", "%.4g", 1},
                                     {"energy", "energy", "%.6g", 1},
                                     {"least", "at least", "%.6g", 1},
                                     {"most", "at most", "%.6g", 1},
                                     {"share", "share", "%.1f%%", 100},
                                     {0}};
    const json_t *sources = json_object_get(split, "sources");
    fprintf(out, "\nThe total, split. Energy is in the readings' unit times %s.\n",
            words(split, "time_unit"));
    print_table(out, "source", columns, sources, json_array_size(sources));
}

static void print_score(FILE *out, const json_t *score) {
    static const column columns[] = {{"estimate", "estimate", "%.0f", 1},
                                     {"sir", "SIR", "%.1f dB", 1},
                                     {"sdr", "SDR", "%.1f dB", 1},
                                     {"state_accuracy", "states right", "%.1f%%", 100},
                                     {0}};
    const json_t *sources = json_object_get(score, "sources");
    fprintf(out, "SIR %.1f dB, SDR %.1f dB", number(score, "sir"), number(score, "sdr"));
    if (!isnan(number(score, "index"))) {
        fprintf(out, ", Moreau-Macchi index %.1f dB", number(score, "index"));
    }
    if (!isnan(number(score, "state_accuracy"))) {
        fprintf(out, ", state accuracy %.1f%%", 100 * number(score, "state_accuracy"));
    }
    fputc('\n', out);
    print_table(out, "source", columns, sources, json_array_size(sources));
}

void print_summary(FILE *out, const json_t *result, bool in_full) {
    const json_t *input = json_object_get(result, "input");
    const json_t *model = json_object_get(result, "model");
    const json_t *score = json_object_get(result, "score");
    if (input != NULL) {
        print_input(out, input);
    }
    if (model != NULL) {
        print_model(out, model, in_full);
    }
    if (json_object_get(result, "split") != NULL) {
        print_split(out, json_object_get(result, "split"));
    }
    if (score != NULL) {
        print_score(out, score);
    }
    print_beats(out, json_object_get(result, "beats"));
    print_cleaning(out, result);
    const json_t *written = json_object_get(result, "written");
    fputs(model != NULL && json_array_size(written) > 0 ? "\n" : "", out);
    print_sentences(out, "Wrote ", written);
}
