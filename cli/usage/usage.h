/* The commands and options, as tables. Parsing, --help, the manual page and the completions all
 * come from them. */
#ifndef CLI_USAGE_H
#define CLI_USAGE_H

#include <stdio.h>

#include "formats.h"

typedef enum {
    SEPARATE = 1 << 0,
    FIT = 1 << 1,
    APPLY = 1 << 2,
    CLEAN = 1 << 3,
    REPORT = 1 << 4,
    SIMULATE = 1 << 5,
    SCORE = 1 << 6,
    COMBINE = 1 << 7,
    INFO = 1 << 8,
    CONVERT = 1 << 9,
    GENERATE = 1 << 10
} command_flag;

struct session;

typedef struct {
    const char *name;
    command_flag flag;
    bool needs_output;
    unbraid_status (*run)(struct session *session);
    const char *synopsis; /* what follows the name */
    size_t least_operands;
    size_t most_operands;
    const char *summary;
    const char *description;
    const char *examples[4]; /* each follows "unbraid "; NULL ends them */
} command;

enum { WHEN_ALWAYS, WHEN_ACTIVE };

enum { MOST_OPTIONS = 64 };

typedef struct {
    int values[UNBRAID_MAX_SOURCES];
    size_t count;
} count_list;

/* What the command line asks for. Text that was not given is NULL, and such numbers are NaN or
 * UNBRAID_AUTO. */
typedef struct {
    const command *command; /* NULL for the program's own --help and --version */
    const char *const *operands;
    size_t operand_count;
    unbraid_settings settings;
    ub_read_options reading;
    const char *given[MOST_OPTIONS]; /* the text of each option's value, by option_at's index */
    count_list states;
    const char *init;
    const char *output;
    const char *format;
    const char *states_output;
    const char *posteriors_output;
    const char *beats_output;
    const char *confidence_output;
    const char *wfdb_output;
    const char *remove;
    const char *keep;
    int when;
    const char *reference;
    const char *preset;
    int samples;
    int sensors;
    int taps;
    double snr;
    bool all_channels;
    bool no_report;
    bool no_residual;
    bool round;
    bool json;
    bool quiet;
    bool help;
    bool version;
} arguments;

/* Each names the type of its field in `arguments`. */
typedef enum {
    SWITCH,   /* bool */
    TEXT,     /* const char *; its choices are only suggestions */
    PATH,     /* const char * */
    COUNT,    /* int from `least` to `most`, or "auto" */
    COUNTS,   /* count_list */
    SEED,     /* uint64_t */
    NUMBER,   /* double from `least` to `most`, or "auto" */
    CHOICE,   /* int or enum: `least` plus the index among the choices */
    FLAG_LIST /* unsigned: a bit for each choice in a list with commas */
} value_type;

typedef struct {
    const char *name;
    unsigned commands; /* command_flag bits */
    value_type type;
    size_t offset;     /* in `arguments` */
    const char *value; /* its placeholder, such as "N" */
    const char *help;
    const char *(*choices)(unsigned index); /* NULL past the last */
    double least;
    double most;
    char letter;
} option;

typedef struct {
    const char *title;
    const option *options; /* up to one with no name */
} option_group;

/* Each ends with an entry that has no name or title. */
extern const command commands[];
extern const option_group option_groups[];

extern const char program_summary[];
extern const char program_description[];

/* The extensions that can be written. NULL past the last. */
const char *output_formats(unsigned index);

/* All options in order. NULL past the last. */
const option *option_at(size_t index);

/* The option's choices between separators, as in "auto|full|diagonal". */
enum { CHOICES_BYTES = 256 };
const char *join_choices(const option *entry, const char *separator, char text[CHOICES_BYTES]);

/* Fails with UNBRAID_BAD_SETTING. Reorders `argv`, and keeps pointers into it. */
unbraid_status parse_arguments(int argc, char **argv, arguments *parsed, unbraid_error *error);

/* Sets chosen[i] (count) for each source in a list such as "0,3-5,eyes", and in `kinds` a bit for
 * each unbraid_label_kind there. */
unbraid_status parse_sources(const char *option_name, const char *list, size_t count, bool *chosen,
                             unsigned *kinds, unbraid_error *error);

/* The help of a command, or with NULL that of the program. */
void print_help(FILE *out, const command *topic);

void print_manual(FILE *out);
void print_bash_completion(FILE *out);
void print_zsh_completion(FILE *out);

#endif
