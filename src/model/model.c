#include "model/model.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/type.h"

typedef struct {
    unbraid_model model;
    ub_arena arena;
} owned_model;

ub_arena *ub_model_arena(unbraid_model *model) {
    return &((owned_model *)model)->arena;
}

unbraid_model *ub_model_empty(unbraid_kind kind) {
    owned_model *owned = calloc(1, sizeof *owned);
    if (owned == NULL) {
        return NULL;
    }
    owned->model.kind = kind;
    owned->model.fit.log_likelihood = NAN;
    return &owned->model;
}

unbraid_model *ub_model_create(unbraid_kind kind, size_t channels, size_t sources) {
    unbraid_model *model = ub_model_empty(kind);
    if (model == NULL) {
        return NULL;
    }
    ub_arena *arena = ub_model_arena(model);
    model->channels = channels;
    model->sources = sources;
    model->mean = UB_NEW(arena, channels, double);
    model->mixing = UB_NEW(arena, channels * sources, double);
    model->unmixing = UB_NEW(arena, sources * channels, double);
    model->source = UB_NEW(arena, sources, unbraid_source);
    if (arena->failed) {
        unbraid_model_free(model);
        return NULL;
    }
    return model;
}

void unbraid_model_free(unbraid_model *model) {
    if (model != NULL) {
        ub_release(ub_model_arena(model));
        free(model);
    }
}

void unbraid_text_free(char *text) {
    free(text);
}

void ub_chain_allocate(ub_arena *arena, unbraid_chain *chain, size_t states) {
    chain->states = states;
    chain->initial = UB_NEW(arena, states, double);
    chain->transitions = UB_NEW(arena, states * states, double);
}

void ub_source_allocate(ub_arena *arena, unbraid_source *source, size_t states, size_t order) {
    ub_chain_allocate(arena, &source->chain, states);
    source->means = UB_NEW(arena, states, double);
    source->variances = UB_NEW(arena, states, double);
    source->order = order;
    source->shared_filter = true;
    source->filters = UB_NEW(arena, states * order, double);
}

unbraid_chain ub_chain_copy(ub_arena *arena, const unbraid_chain *chain) {
    const size_t states = chain->states;
    return (unbraid_chain){states, UB_COPY(arena, chain->initial, states, double),
                           UB_COPY(arena, chain->transitions, states * states, double)};
}

unbraid_source ub_source_copy(ub_arena *arena, const unbraid_source *source) {
    const size_t states = source->chain.states;
    unbraid_source copy = *source;
    copy.chain = ub_chain_copy(arena, &source->chain);
    copy.means = UB_COPY(arena, source->means, states, double);
    copy.variances = UB_COPY(arena, source->variances, states, double);
    copy.filters = UB_COPY(arena, source->filters, states * source->order, double);
    copy.onset_means = UB_COPY(arena, source->onset_means, states, double);
    copy.onset_variances = UB_COPY(arena, source->onset_variances, states, double);
    copy.name =
        source->name != NULL ? UB_COPY(arena, source->name, strlen(source->name) + 1, char) : NULL;
    return copy;
}

size_t unbraid_model_chains(const unbraid_model *model) {
    const ub_model_type *type = ub_model_type_of(model->kind);
    if (type != NULL && type->own_fields != NULL && model->source == NULL) {
        return 0;
    }
    return model->kind == UNBRAID_MODEL_COUPLED ? 1 : model->sources;
}

const unbraid_chain *unbraid_model_chain(const unbraid_model *model, size_t index) {
    if (model->kind == UNBRAID_MODEL_COUPLED) {
        return index == 0 ? &model->shared_chain : NULL;
    }
    return model->source != NULL && index < model->sources ? &model->source[index].chain : NULL;
}

size_t unbraid_model_states(const unbraid_model *model) {
    size_t total = 0;
    for (size_t i = 0; unbraid_model_chain(model, i) != NULL; i++) {
        total += unbraid_model_chain(model, i)->states;
    }
    return total;
}

void ub_note(ub_notes *notes, const char *format, ...) {
    if (notes->count < UB_MAX_NOTES) {
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(notes->text[notes->count++], UB_NOTE_BYTES, format, arguments);
        va_end(arguments);
    }
}

static char **copy_texts(ub_arena *arena, const char *const *texts, size_t count) {
    char **copies = UB_NEW(arena, count, char *);
    for (size_t i = 0; copies != NULL && i < count; i++) {
        copies[i] = UB_COPY(arena, texts[i], strlen(texts[i]) + 1, char);
    }
    return copies;
}

void ub_model_set_notes(unbraid_model *model, const ub_notes *notes) {
    const char *texts[UB_MAX_NOTES] = {0};
    for (size_t i = 0; i < notes->count; i++) {
        texts[i] = notes->text[i];
    }
    model->fit.notes = copy_texts(ub_model_arena(model), texts, notes->count);
    model->fit.note_count = notes->count;
}

void ub_model_set_names(unbraid_model *model, const char *const *channel_names) {
    if (channel_names != NULL) {
        model->channel_names = copy_texts(ub_model_arena(model), channel_names, model->channels);
    }
}
