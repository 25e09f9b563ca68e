/* Completion scripts for bash and zsh. */
#include <string.h>

#include "usage/usage.h"

static void print_bash_values(FILE *out) {
    fputs("    case $previous in\n", out);
    for (size_t i = 0; option_at(i) != NULL; i++) {
        const option *entry = option_at(i);
        if (entry->type != SWITCH && entry->type != PATH) {
            char choices[CHOICES_BYTES];
            fprintf(out, "        --%s) words='%s'; compopt +o default 2>/dev/null ;;\n",
                    entry->name, join_choices(entry, " ", choices));
        }
    }
    fputs("    esac\n", out);
}

/* With no words to offer, `-o default` completes file names. */
void print_bash_completion(FILE *out) {
    fputs("_unbraid() {\n"
          "    local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD-1]} words\n"
          "    if ((COMP_CWORD == 1)); then\n"
          "        words='--help --version",
          out);
    for (const command *next = commands; next->name != NULL; next++) {
        fprintf(out, " %s", next->name);
    }
    fputs("'\n    elif [[ $current == -* ]]; then\n        case ${COMP_WORDS[1]} in\n", out);
    for (const command *next = commands; next->name != NULL; next++) {
        fprintf(out, "            %s) words='", next->name);
        for (size_t i = 0; option_at(i) != NULL; i++) {
            if (option_at(i)->commands & next->flag) {
                fprintf(out, " --%s", option_at(i)->name);
            }
        }
        fputs("' ;;\n", out);
    }
    fputs("        esac\n    fi\n", out);
    print_bash_values(out);
    fputs("    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
          "}\n"
          "complete -o default -F _unbraid unbraid\n",
          out);
}

/* The first clause of a text, for use between single quotes. */
static void print_zsh_text(FILE *out, const char *text) {
    for (; *text != '\0' && strchr(".;:", *text) == NULL; text++) {
        if (*text == '\'') {
            fputs("'\\'", out);
        }
        fputc(*text, out);
    }
}

static void print_zsh_option(FILE *out, const option *entry) {
    const bool valued = entry->type != SWITCH;
    if (entry->letter != '\0') {
        fprintf(out, "        {-%c,--%s}'[", entry->letter, entry->name);
    } else {
        fprintf(out, "        '--%s[", entry->name);
    }
    print_zsh_text(out, entry->help);
    fputc(']', out);
    if (valued && entry->choices != NULL) {
        char choices[CHOICES_BYTES];
        fprintf(out, ":%s:(%s)", entry->name, join_choices(entry, " ", choices));
    } else if (valued) {
        fprintf(out, ":%s:%s", entry->name, entry->type == PATH ? "_files" : " ");
    }
    fputs("' \\\n", out);
}

void print_zsh_completion(FILE *out) {
    fputs("#compdef unbraid\nif ((CURRENT == 2)); then\n    local -a names=(\n", out);
    for (const command *next = commands; next->name != NULL; next++) {
        fprintf(out, "        '%s:", next->name);
        print_zsh_text(out, next->summary);
        fputs("'\n", out);
    }
    fputs("    )\n    _describe command names\n    return\nfi\n"
          "shift words\n((CURRENT--))\ncase $words[1] in\n",
          out);
    for (const command *next = commands; next->name != NULL; next++) {
        fprintf(out, "    %s) _arguments \\\n", next->name);
        for (size_t i = 0; option_at(i) != NULL; i++) {
            if (option_at(i)->commands & next->flag) {
                print_zsh_option(out, option_at(i));
            }
        }
        fputs("        '*:file:_files' ;;\n", out);
    }
    fputs("esac\n", out);
}
