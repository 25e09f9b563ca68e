/* A command's result, for people. It is made from the same JSON that scripts get. */
#ifndef CLI_SUMMARY_H
#define CLI_SUMMARY_H

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Long tables are cut short unless `in_full`. */
void print_summary(FILE *out, const json_t *result, bool in_full);

/* One line for each sentence of a list, after `prefix`. */
void print_sentences(FILE *out, const char *prefix, const json_t *list);

/* Text from a file must not steer the terminal: control characters become spaces. */
void print_plain(FILE *out, const char *text);

#endif
