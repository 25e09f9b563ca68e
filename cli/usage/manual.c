/* The manual page, in roff with the man macros. */
#include "usage/usage.h"

/* One line of text. A newline in it starts a paragraph. */
static void print_roff(FILE *out, const char *text) {
    for (; *text != '\0'; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '~'  ? "\\(ti"
                             : *text == '\n' ? "\n.PP\n"
                                             : NULL;
        if (escape != NULL) {
            fputs(escape, out);
        } else {
            fputc(*text, out);
        }
    }
}

static void print_command(FILE *out, const command *topic) {
    fprintf(out, ".SS \"unbraid %s ", topic->name);
    print_roff(out, topic->synopsis);
    fputs("\"\n", out);
    print_roff(out, topic->summary);
    fputs(".\n", out);
    print_roff(out, topic->description);
    fputs("\n.PP\n.RS\n.EX\n", out);
    for (const char *const *example = topic->examples; *example != NULL; example++) {
        fputs("unbraid ", out);
        print_roff(out, *example);
        fputc('\n', out);
    }
    fputs(".EE\n.RE\n", out);
}

static void print_option(FILE *out, const option *entry) {
    fputs(".TP\n\\fB", out);
    if (entry->letter != '\0') {
        fprintf(out, "\\-%c, ", entry->letter);
    }
    fputs("\\-\\-", out);
    print_roff(out, entry->name);
    fprintf(out, "\\fR \\fI%s\\fR\n", entry->value != NULL ? entry->value : "");
    print_roff(out, entry->help);
    if (entry->choices != NULL) {
        char choices[CHOICES_BYTES];
        fputs(".\nChoices: ", out);
        print_roff(out, join_choices(entry, ", ", choices));
    }
    const char *separator = ".\n.br\nFor ";
    for (const command *next = commands; next->name != NULL; next++) {
        if (entry->commands & next->flag) {
            fprintf(out, "%s%s", separator, next->name);
            separator = ", ";
        }
    }
    fputs(".\n", out);
}

void print_manual(FILE *out) {
    fprintf(out, ".TH UNBRAID 1 \"\" \"unbraid %s\"\n.nh\n.ad l\n.SH NAME\nunbraid \\- %s\n",
            unbraid_version(), program_summary);
    fputs(".SH SYNOPSIS\n.B unbraid\n.I COMMAND\n[\\fIARGUMENT\\fR...] [\\fIOPTION\\fR...]\n"
          ".br\n.B unbraid \\-\\-version\n.SH DESCRIPTION\n",
          out);
    print_roff(out, program_description);
    fputs("\n.SH COMMANDS\n", out);
    for (const command *next = commands; next->name != NULL; next++) {
        print_command(out, next);
    }
    fputs(".SH OPTIONS\n", out);
    for (const option_group *group = option_groups; group->title != NULL; group++) {
        fprintf(out, ".SS %s\n", group->title);
        for (const option *entry = group->options; entry->name != NULL; entry++) {
            print_option(out, entry);
        }
    }
    fputs(".SH PRESETS\n", out);
    for (size_t i = 0; unbraid_preset_at(i) != NULL; i++) {
        fputs(".TP\n.B ", out);
        print_roff(out, unbraid_preset_at(i)->name);
        fputc('\n', out);
        print_roff(out, unbraid_preset_at(i)->description);
        fputc('\n', out);
    }
}
