#include "solve/decode.h"

#include "independent/stage.h"

typedef struct {
    ub_emitter *emitters;
    ub_source_scratch *scratch; /* per worker */
} emitting;

static void emit(void *context, const ub_signal *sources, size_t chain, ub_block block,
                 size_t worker, float *emissions, size_t stride) {
    const emitting *work = context;
    ub_source_emit(&work->emitters[chain], &work->scratch[worker], block.steps * UB_LANES,
                   ub_signal_row(sources, chain) + block.first * UB_LANES, emissions, stride);
}

static unbraid_status set_up(ub_job *job, const unbraid_model *model, ub_arena *arena,
                             emitting *work) {
    work->emitters = UB_NEW(arena, model->sources, ub_emitter);
    work->scratch = UB_NEW(arena, ub_pool_size(job->pool), ub_source_scratch);
    size_t states = 1;
    for (size_t i = 0; !arena->failed && i < model->sources; i++) {
        ub_emitter_set(&work->emitters[i], &model->source[i], 0, false);
        states = ub_max(states, model->source[i].chain.states);
    }
    for (size_t worker = 0; !arena->failed && worker < ub_pool_size(job->pool); worker++) {
        work->scratch[worker] = ub_source_scratch_create(arena, states);
    }
    return arena->failed ? UB_NO_MEMORY(job->error) : UNBRAID_OK;
}

unbraid_status ub_independent_decode(ub_job *job, const unbraid_model *model,
                                     const unbraid_data *data, const unbraid_outputs *outputs) {
    ub_arena arena = {0};
    emitting work;
    unbraid_status status = set_up(job, model, &arena, &work);
    if (status == UNBRAID_OK) {
        status = ub_decode(job, &(ub_decoder){model, emit, &work}, data, outputs);
    }
    ub_release(&arena);
    return status;
}

unbraid_status ub_independent_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model) {
    ub_arena arena = {0};
    emitting work;
    unbraid_status status = set_up(job, model, &arena, &work);
    if (status == UNBRAID_OK) {
        status = ub_decode_likelihood(job, &(ub_decoder){model, emit, &work}, signal, &model->fit);
    }
    ub_release(&arena);
    return status;
}
