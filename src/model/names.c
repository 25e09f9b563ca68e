#include "unbraid.h"

#define NAME_OF(names, value)                                                                      \
    ((size_t)(value) < sizeof(names) / sizeof *(names) ? (names)[value] : NULL)

const char *unbraid_algorithm_name(unbraid_algorithm algorithm) {
    static const char *const names[] = {"auto",       "em",         "viterbi", "gibbs",
                                        "metropolis", "mean-field", "beam"};
    return NAME_OF(names, algorithm);
}

const char *unbraid_outcome_name(unbraid_outcome outcome) {
    static const char *const names[] = {"not fitted", "converged", "iteration limit", "stalled",
                                        "interrupted"};
    return NAME_OF(names, outcome);
}

const char *unbraid_form_name(unbraid_form form) {
    static const char *const names[] = {"auto", "full", "diagonal", "isotropic"};
    return NAME_OF(names, form);
}

const char *unbraid_structure_name(unbraid_structure structure) {
    static const char *const names[] = {"auto", "time", "densities"};
    return NAME_OF(names, structure);
}

const char *unbraid_label_name(unbraid_label_kind kind) {
    static const char *const names[] = {"other", "eyes", "heart", "muscle", "mains", "channel"};
    return NAME_OF(names, kind);
}
