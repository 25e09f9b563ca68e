/* The fields of a `convolutive` model. Its filters apply to (x - mean) / scale. */
#ifndef UB_ROOM_H
#define UB_ROOM_H

#include "convolutive/bank.h"

/* The rates, in Hz, at which the model's times and frequencies make sense. */
#define UB_LOWEST_RATE 4000.0
#define UB_HIGHEST_RATE 384000.0

/* Filters at one frame length: from microphones to sources, and from each source back to them. */
typedef struct {
    size_t frame;
    ub_bank demix, remix;
} ub_layer;

/* A source's late echoes are predicted from this many microphones at most. More have more taps to
 * estimate than they bring. */
enum { UB_ECHO_MICROPHONES = 4 };

struct unbraid_room {
    size_t step; /* samples to a step of the sources' chains */

    /* Of a fitted model. */
    size_t microphones;
    size_t *used;   /* microphones: their channels */
    double *spread; /* channels x microphones: each channel from those that are used */
    double scale;
    double *levels; /* sources: their mean powers */
    ub_layer
        separation;   /* with more sources than microphones, `demix` holds the clusters' shapes */
    ub_layer *echoes; /* sources, or NULL: each from its image to its early sound */

    /* Of a simulated model. */
    size_t response_length;
    double *responses; /* sources x channels x response_length */
};

static inline bool ub_room_masks(const unbraid_model *model) {
    return model->sources > model->room->microphones;
}

/* Complex values in a bank's bin. */
static inline size_t ub_bank_values(const ub_bank *bank) {
    return bank->outputs * ub_bank_size(bank);
}

#endif
