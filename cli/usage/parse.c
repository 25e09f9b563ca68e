#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "usage/usage.h"

#define WRONG(error, ...) UB_FAIL((error), UNBRAID_BAD_SETTING, __VA_ARGS__)

/* getopt gives this plus the option's index, or else its letter. */
enum { FIRST_CODE = 256 };

/* The next item of a list with commas, less the spaces around it. False after the last. */
static bool next_item(const char **list, char item[CHOICES_BYTES]) {
    if (*list == NULL) {
        return false;
    }
    const char *start = *list + strspn(*list, " ");
    size_t length = strcspn(start, ",");
    *list = start[length] == ',' ? start + length + 1 : NULL;
    while (length > 0 && start[length - 1] == ' ') {
        length--;
    }
    snprintf(item, CHOICES_BYTES, "%.*s", (int)ub_min(length, CHOICES_BYTES - 1), start);
    return true;
}

static unbraid_status parse_number(const option *entry, const char *text, double *value,
                                   unbraid_error *error) {
    const bool whole = entry->type != NUMBER;
    char *end = NULL;
    *value = strtod(text, &end);
    if (end == text || *end != '\0' || isnan(*value) || (whole && *value != floor(*value))) {
        return WRONG(error, "--%s takes a %snumber, not \"%s\"", entry->name, whole ? "whole " : "",
                     text);
    }
    if (*value < entry->least || *value > entry->most) {
        const bool low = *value < entry->least;
        return WRONG(error, "--%s must be at %s %.10g, not %s", entry->name, low ? "least" : "most",
                     low ? entry->least : entry->most, text);
    }
    return UNBRAID_OK;
}

static unbraid_status parse_counts(const option *entry, const char *list, count_list *counts,
                                   unbraid_error *error) {
    char item[CHOICES_BYTES];
    for (counts->count = 0; next_item(&list, item);) {
        double value = 0;
        UB_TRY(parse_number(entry, item, &value, error));
        if (counts->count == UNBRAID_MAX_SOURCES) {
            return WRONG(error, "--%s takes at most %d counts", entry->name, UNBRAID_MAX_SOURCES);
        }
        counts->values[counts->count++] = (int)value;
    }
    return UNBRAID_OK;
}

static unbraid_status parse_seed(const char *text, uint64_t *seed, unbraid_error *error) {
    char *end = NULL;
    errno = 0;
    *seed = strtoumax(text, &end, 10);
    if (!isdigit((unsigned char)text[0]) || *end != '\0' || errno != 0) {
        return WRONG(error, "--seed takes a whole number from 0 to 2^64 - 1, not \"%s\"", text);
    }
    return UNBRAID_OK;
}

static unbraid_status parse_choice(const option *entry, const char *text, unsigned *index,
                                   unbraid_error *error) {
    for (*index = 0; entry->choices(*index) != NULL; ++*index) {
        if (strcasecmp(text, entry->choices(*index)) == 0) {
            return UNBRAID_OK;
        }
    }
    char choices[CHOICES_BYTES];
    return WRONG(error, "--%s takes %s, not \"%s\"", entry->name,
                 join_choices(entry, ", ", choices), text);
}

static unbraid_status parse_flags(const option *entry, const char *list, unsigned *flags,
                                  unbraid_error *error) {
    char item[CHOICES_BYTES];
    while (next_item(&list, item)) {
        unsigned index = 0;
        UB_TRY(parse_choice(entry, item, &index, error));
        *flags |= 1U << index;
    }
    return UNBRAID_OK;
}

static unbraid_status parse_value(const option *entry, const char *text, void *field,
                                  unbraid_error *error) {
    double number = 0;
    unsigned index = 0;
    switch (entry->type) {
    case SWITCH:
        *(bool *)field = true;
        return UNBRAID_OK;
    case TEXT:
    case PATH:
        *(const char **)field = text;
        return entry->type == PATH && text[0] == '\0'
                   ? WRONG(error, "--%s takes a path, which is empty here", entry->name)
                   : UNBRAID_OK;
    case COUNT:
        UB_TRY(parse_number(entry, text, &number, error));
        *(int *)field = (int)number;
        return UNBRAID_OK;
    case COUNTS:
        return parse_counts(entry, text, field, error);
    case SEED:
        return parse_seed(text, field, error);
    case NUMBER:
        return parse_number(entry, text, field, error);
    case CHOICE:
        UB_TRY(parse_choice(entry, text, &index, error));
        *(int *)field = (int)entry->least + (int)index;
        return UNBRAID_OK;
    default:
        return parse_flags(entry, text, field, error);
    }
}

static unbraid_status find_command(const char *name, arguments *parsed, unbraid_error *error) {
    for (const command *next = commands; next->name != NULL; next++) {
        if (strcmp(name, next->name) == 0) {
            parsed->command = next;
            return UNBRAID_OK;
        }
    }
    return WRONG(error, "\"%s\" is not a command%s", name,
                 name[0] == '-' ? ": options follow the command" : "");
}

/* A second list would silently replace the first, so only FLAG_LIST, which adds, may repeat. */
static unbraid_status take_option(size_t index, const char *text, arguments *parsed,
                                  unbraid_error *error) {
    const option *entry = option_at(index);
    if (!(entry->commands & parsed->command->flag)) {
        return WRONG(error, "--%s is not an option of %s", entry->name, parsed->command->name);
    }
    if (parsed->given[index] != NULL && entry->type != FLAG_LIST) {
        return WRONG(error, "--%s is given twice%s", entry->name,
                     strcmp(entry->value, "LIST") == 0 ? ": write one list with commas" : "");
    }
    parsed->given[index] = text;
    const bool numeric = entry->type == COUNT || entry->type == COUNTS || entry->type == NUMBER;
    if (numeric && strcasecmp(text, "auto") == 0) {
        return UNBRAID_OK;
    }
    return parse_value(entry, text, (char *)parsed + entry->offset, error);
}

static unbraid_status parse_options(int argc, char **argv, arguments *parsed,
                                    unbraid_error *error) {
    struct option known[MOST_OPTIONS + 1] = {0};
    char letters[2 * MOST_OPTIONS + 2] = ":";
    size_t index_of_letter[FIRST_CODE] = {0};
    for (size_t i = 0; i < MOST_OPTIONS && option_at(i) != NULL; i++) {
        const option *entry = option_at(i);
        known[i] = (struct option){entry->name, entry->type != SWITCH, NULL, FIRST_CODE + (int)i};
        if (entry->letter != '\0') {
            index_of_letter[(size_t)entry->letter] = i;
            sprintf(letters + strlen(letters), entry->type != SWITCH ? "%c:" : "%c", entry->letter);
        }
    }
    for (int code = 0; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;) {
        if (code == ':') {
            return WRONG(error, "%s needs a value", argv[optind - 1]);
        }
        if (code == '?') {
            return optopt == 0 ? WRONG(error, "unknown option %s", argv[optind - 1])
                   : optopt < FIRST_CODE
                       ? WRONG(error, "unknown option -%c", optopt)
                       : WRONG(error, "--%s takes no value", known[optopt - FIRST_CODE].name);
        }
        const size_t index = code < FIRST_CODE ? index_of_letter[code] : (size_t)code - FIRST_CODE;
        UB_TRY(take_option(index, optarg, parsed, error));
    }
    parsed->operands = (const char *const *)argv + optind;
    parsed->operand_count = (size_t)(argc - optind);
    return UNBRAID_OK;
}

unbraid_status parse_arguments(int argc, char **argv, arguments *parsed, unbraid_error *error) {
    *parsed = (arguments){.settings = unbraid_default_settings(),
                          .samples = UNBRAID_AUTO,
                          .sensors = UNBRAID_AUTO,
                          .taps = UNBRAID_AUTO,
                          .snr = NAN};
    parsed->settings.highpass = NAN;
    if (argc < 2) {
        return WRONG(error, "no command was given");
    }
    parsed->version = strcmp(argv[1], "--version") == 0;
    parsed->help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (parsed->version || parsed->help) {
        return parsed->help && argc > 2 ? find_command(argv[2], parsed, error) : UNBRAID_OK;
    }
    UB_TRY(find_command(argv[1], parsed, error));
    UB_TRY(parse_options(argc - 1, argv + 1, parsed, error));
    const command *chosen = parsed->command;
    const char *fault = parsed->operand_count < chosen->least_operands  ? "too few arguments"
                        : parsed->operand_count > chosen->most_operands ? "too many arguments"
                        : chosen->needs_output && !parsed->output       ? "-o is missing"
                                                                        : NULL;
    if (fault != NULL && !parsed->help) {
        return WRONG(error, "%s. Usage: unbraid %s %s", fault, chosen->name, chosen->synopsis);
    }
    if (parsed->states.count > 0) {
        parsed->settings.states = parsed->states.values;
        parsed->settings.state_counts = parsed->states.count;
    }
    return UNBRAID_OK;
}

/* The bit of the label with this name, or 0. */
static unsigned label_bit(const char *name) {
    unsigned bit = 0;
    for (unsigned kind = 0; unbraid_label_name(kind) != NULL; kind++) {
        bit |= strcasecmp(name, unbraid_label_name(kind)) == 0 ? 1U << kind : 0;
    }
    return bit;
}

unbraid_status parse_sources(const char *option_name, const char *list, size_t count, bool *chosen,
                             unsigned *kinds, unbraid_error *error) {
    char item[CHOICES_BYTES];
    while (list != NULL && list[0] != '\0' && next_item(&list, item)) {
        if (label_bit(item) != 0) {
            *kinds |= label_bit(item);
            continue;
        }
        char *end = item;
        const size_t first = isdigit((unsigned char)item[0]) ? strtoul(item, &end, 10) : 0;
        const bool range = end > item && end[0] == '-' && isdigit((unsigned char)end[1]);
        const size_t last = range ? strtoul(end + 1, &end, 10) : first;
        if (end == item || *end != '\0' || last < first) {
            return WRONG(error,
                         "%s takes numbers and ranges such as 0,3-5, not \"%s\". The labels are "
                         "eyes, heart, muscle, mains, channel and other",
                         option_name, item);
        }
        if (last >= count) {
            return WRONG(error, "%s %s: the model's sources are 0 to %zu", option_name, item,
                         count - 1);
        }
        for (size_t i = first; i <= last; i++) {
            chosen[i] = true;
        }
    }
    return UNBRAID_OK;
}
