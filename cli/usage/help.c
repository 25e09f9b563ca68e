/* --help. */
#include <string.h>

#include "usage/usage.h"

enum { WIDTH = 80, OPTION_COLUMN = 26 };

/* Fills lines with words, from `column` on. A newline in the text starts a paragraph. */
static void print_wrapped(FILE *out, const char *text, int column, int indent) {
    while (*text != '\0') {
        const int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length >= WIDTH) {
            fputc('\n', out);
            column = 0;
        }
        column += fprintf(out, "%*s%.*s", column <= indent ? indent - column : 1, "", length, text);
        text += length;
        if (*text == '\n') {
            fputs("\n\n", out);
            column = 0;
        }
        text += *text != '\0';
    }
    fputc('\n', out);
}

/* The text goes below a term that reaches into its column. */
static void print_definition(FILE *out, int term_width, const char *text, int indent) {
    const bool fits = term_width + 2 <= indent;
    fputs(fits ? "" : "\n", out);
    print_wrapped(out, text, fits ? term_width : 0, indent);
}

static void print_option(FILE *out, const option *entry) {
    int column = entry->letter ? fprintf(out, "  -%c, ", entry->letter) : fprintf(out, "  ");
    column += fprintf(out, "--%s%s%s", entry->name, entry->value ? " " : "",
                      entry->value ? entry->value : "");
    print_definition(out, column, entry->help, OPTION_COLUMN);
    if (entry->type == CHOICE || entry->type == FLAG_LIST) {
        char choices[CHOICES_BYTES];
        print_wrapped(out, join_choices(entry, " | ", choices), 0, OPTION_COLUMN);
    }
}

static void print_command_help(FILE *out, const command *topic) {
    fprintf(out, "Usage: unbraid %s %s\n\n%s.\n\n", topic->name, topic->synopsis, topic->summary);
    print_wrapped(out, topic->description, 0, 0);
    fputs("\nExamples:\n", out);
    for (const char *const *example = topic->examples; *example != NULL; example++) {
        fprintf(out, "  unbraid %s\n", *example);
    }
    for (const option_group *group = option_groups; group->title != NULL; group++) {
        size_t shown = 0;
        for (const option *entry = group->options; entry->name != NULL; entry++) {
            if (entry->commands & topic->flag) {
                if (shown++ == 0) {
                    fprintf(out, "\n%s:\n", group->title);
                }
                print_option(out, entry);
            }
        }
    }
    if (topic->flag == SIMULATE) {
        fputs("\nPresets:\n", out);
        for (size_t i = 0; unbraid_preset_at(i) != NULL; i++) {
            const unbraid_preset *preset = unbraid_preset_at(i);
            print_definition(out, fprintf(out, "  %s", preset->name), preset->description, 19);
        }
    }
}

void print_help(FILE *out, const command *topic) {
    if (topic != NULL) {
        print_command_help(out, topic);
        return;
    }
    fputs("Usage: unbraid COMMAND [ARGUMENT...] [OPTION...]\n\n", out);
    print_wrapped(out, program_description, 0, 0);
    fputs("\nCommands:\n", out);
    for (const command *next = commands; next->name != NULL; next++) {
        print_definition(out, fprintf(out, "  %s", next->name), next->summary, 12);
    }
    fputs("\nExamples:\n"
          "  unbraid separate eeg.edf -o eeg          then open eeg/report.html\n"
          "  unbraid clean eeg/model.json eeg.edf --remove 0,3 -o cleaned.edf\n"
          "\n"
          "unbraid COMMAND --help shows a command's options, and unbraid --version the\n"
          "version.\n",
          out);
}
