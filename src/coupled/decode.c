#include "solve/decode.h"

#include "coupled/given.h"

typedef struct {
    ub_arena arena;
    ub_coupling coupling;
    ub_shared_emitter emitter;
} emitting;

static void emit(void *context, const ub_signal *sources, size_t chain, ub_block block,
                 size_t worker, float *emissions, size_t stride) {
    (void)chain;
    const ub_rows rows = {sources->values + block.first * UB_LANES, (ptrdiff_t)sources->stride,
                          sources->rows};
    ub_shared_emit(&((const emitting *)context)->emitter, worker, rows, block.steps * UB_LANES,
                   emissions, stride);
}

static unbraid_status set_up(ub_job *job, const unbraid_model *model, emitting *work) {
    work->coupling = ub_coupling_create(&work->arena, model->sources, ub_is_full(model),
                                        model->shared_chain.states, NULL);
    if (work->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    ub_take_filters(model, &work->coupling);
    ub_take_states(model, &work->coupling);
    work->emitter =
        ub_shared_emitter_create(&work->arena, &work->coupling, ub_pool_size(job->pool));
    if (work->arena.failed) {
        return UB_NO_MEMORY(job->error);
    }
    return ub_shared_emitter_set(&work->emitter, &work->coupling, false)
               ? UNBRAID_OK
               : UB_FAIL(job->error, UNBRAID_BAD_MODEL, "the covariances are too near singular");
}

unbraid_status ub_coupled_decode(ub_job *job, const unbraid_model *model, const unbraid_data *data,
                                 const unbraid_outputs *outputs) {
    emitting work = {0};
    unbraid_status status = set_up(job, model, &work);
    if (status == UNBRAID_OK) {
        status = ub_decode(job, &(ub_decoder){model, emit, &work}, data, outputs);
    }
    ub_release(&work.arena);
    return status;
}

unbraid_status ub_coupled_likelihood(ub_job *job, ub_signal *signal, unbraid_model *model) {
    emitting work = {0};
    unbraid_status status = set_up(job, model, &work);
    if (status == UNBRAID_OK) {
        status = ub_decode_likelihood(job, &(ub_decoder){model, emit, &work}, signal, &model->fit);
    }
    ub_release(&work.arena);
    return status;
}
