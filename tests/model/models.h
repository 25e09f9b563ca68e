/* Models for the tests, from text. */
#ifndef TESTS_MODELS_H
#define TESTS_MODELS_H

#include "unbraid.h"

/* Reads JSON that is written with ' for ". */
unbraid_status try_model(const char *text, unbraid_model **model, unbraid_error *error);

/* The same, for text that must be valid. */
unbraid_model *model_from(const char *text);

/* The same, completed for use. */
unbraid_model *whole_model_from(const char *text);

#endif
