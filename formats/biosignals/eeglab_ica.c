/* A model as EEGLAB's ICA. All sources stay in it under their own numbers, with the removed ones
 * marked as rejected. The unmixing is icaweights, and icasphere the identity. */
#include <math.h>

#include "base/linalg.h"
#include "biosignals/eeglab_parts.h"

/* Less of a source than this in the channels that were kept is none: the rest would be rounding. */
static const double LEAST_PIVOT = 1e-3;

typedef struct {
    size_t channels, sources;
    double *indices;  /* channels: their places in the file, from 1 and rising */
    bool *kept;       /* channels: left as recorded */
    double *mixing;   /* channels x sources */
    double *unmixing; /* sources x channels */
} ica;

static void take_matrices(const ub_writer *writer, const double *scales, ica *made) {
    const unbraid_model *model = writer->output->decomposition.model;
    for (size_t column = 0, c = 0; column < writer->column_count; column++) {
        const ub_column *next = &writer->columns[column];
        if (next->channel->left_out != NULL) {
            continue;
        }
        made->indices[c] = (double)(column + 1);
        made->kept[c] = next->carried;
        for (size_t i = 0; i < made->sources; i++) {
            made->mixing[c * made->sources + i] =
                model->mixing[next->source * made->sources + i] * scales[column];
            made->unmixing[i * made->channels + c] =
                model->unmixing[i * made->channels + next->source] / scales[column];
        }
        c++;
    }
}

/* How much source `row` would see of `source`, if that lay in the kept channels alone. */
static double seen_in_kept(const ica *made, size_t row, size_t source) {
    double sum = 0;
    for (size_t c = 0; c < made->channels; c++) {
        sum += made->kept[c] ? made->unmixing[row * made->channels + c] *
                                   made->mixing[c * made->sources + source]
                             : 0;
    }
    return sum;
}

/* A removed source lives on in the channels that were left as recorded, and from there the model's
 * unmixing would spread it over all others. So its pattern becomes what is left of it, by an
 * exchange of basis vectors, and the other sources come out as before. There are at most as many
 * exchanges as kept channels; these then span all that is left. */
static void confine_removed(ica *made, bool *pending) {
    for (;;) {
        size_t best = 0;
        double pivot = 0;
        for (size_t i = 0; i < made->sources; i++) {
            const double seen = pending[i] ? seen_in_kept(made, i, i) : 0;
            best = fabs(seen) > fabs(pivot) ? i : best;
            pivot = fabs(seen) > fabs(pivot) ? seen : pivot;
        }
        if (fabs(pivot) < LEAST_PIVOT) {
            return;
        }
        double *row = made->unmixing + best * made->channels;
        ub_scale(made->channels, 1 / pivot, row);
        for (size_t i = 0; i < made->sources; i++) {
            ub_add_scaled(made->channels, i != best ? -seen_in_kept(made, i, best) : 0, row,
                          made->unmixing + i * made->channels);
        }
        for (size_t c = 0; c < made->channels; c++) {
            made->mixing[c * made->sources + best] *= made->kept[c];
        }
        pending[best] = false;
    }
}

static unbraid_status make_ica(const ub_writer *writer, const double *scales, ica *made) {
    const ub_decomposition *given = &writer->output->decomposition;
    const size_t channels = given->model->channels, sources = given->model->sources;
    ub_arena *arena = writer->arena;
    *made = (ica){.channels = channels,
                  .sources = sources,
                  .indices = UB_NEW(arena, channels, double),
                  .kept = UB_NEW(arena, channels, bool),
                  .mixing = UB_NEW(arena, channels * sources, double),
                  .unmixing = UB_NEW(arena, channels * sources, double)};
    bool *pending = UB_COPY(arena, given->removed, sources, bool);
    if (arena->failed) {
        return UB_NO_MEMORY(writer->error);
    }
    take_matrices(writer, scales, made);
    if (given->model->kind == UNBRAID_MODEL_FACTORIAL) { /* its own does not undo the mixing */
        UB_TRY(ub_blas_enter(writer->error));
        const unbraid_status status =
            ub_pseudo_inverse(channels, sources, made->mixing, made->unmixing, writer->error);
        ub_blas_leave();
        UB_TRY(status);
    }
    if (given->whole) {
        confine_removed(made, pending);
    }
    return UNBRAID_OK;
}

static void put_verdicts(const ub_mat_builder *out, size_t sources) {
    const ub_decomposition *given = &out->writer->output->decomposition;
    double *rejected = sources > 0 ? UB_NEW(out->writer->arena, sources, double) : NULL;
    for (size_t i = 0; rejected != NULL && i < sources; i++) {
        rejected[i] = given->removed[i];
    }
    long place = ub_mat_begin_struct(out, "reject", 1, "gcompreject");
    ub_mat_put_matrix(out, "", rejected, 1, sources);
    ub_mat_end(out, place, 0);
    if (sources == 0 || given->model->labels == NULL) {
        ub_mat_put_matrix(out, "etc", NULL, 0, 0);
        return;
    }
    place = ub_mat_begin_struct(out, "etc", 1, "unbraid");
    const long labels = ub_mat_begin_struct(out, "", sources, "label confidence reason");
    for (size_t i = 0; i < sources; i++) {
        const unbraid_label *label = &given->model->labels[i];
        ub_mat_put_text(out, "", unbraid_label_name(label->kind));
        ub_mat_put_number(out, "", label->confidence);
        ub_mat_put_text(out, "", label->reason != NULL ? label->reason : "");
    }
    ub_mat_end(out, labels, 0);
    ub_mat_end(out, place, 0);
}

unbraid_status ub_put_eeglab_ica(const ub_mat_builder *out, const double *scales) {
    const ub_writer *writer = out->writer;
    const unbraid_model *model = writer->output->decomposition.model;
    ica made = {0};
    double *sphere = NULL;
    if (model != NULL && (model->mixing == NULL || model->sources > model->channels)) {
        UB_WRITER_NOTE(writer, "the model is not kept: EEGLAB holds only a mixing matrix with no "
                               "more sources than channels.");
    } else if (model != NULL) {
        UB_TRY(make_ica(writer, scales, &made));
        sphere = UB_NEW(writer->arena, made.channels * made.channels, double);
    }
    if (sphere != NULL) {
        ub_identity(made.channels, sphere);
    }
    ub_mat_put_matrix(out, "icaweights", made.unmixing, made.sources, made.channels);
    ub_mat_put_matrix(out, "icasphere", sphere, made.channels, made.channels);
    ub_mat_put_matrix(out, "icawinv", made.mixing, made.channels, made.sources);
    ub_mat_put_matrix(out, "icachansind", made.indices, 1, made.channels);
    put_verdicts(out, made.sources);
    return UNBRAID_OK;
}
