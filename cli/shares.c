#include "shares.h"

bool splits_a_total(const unbraid_model *model) {
    bool named = false;
    for (size_t j = 0; model->source != NULL && j < model->sources; j++) {
        named |= model->source[j].name != NULL;
    }
    return named && model->kind == UNBRAID_MODEL_FACTORIAL && model->channels == 1;
}

void describe_shares(const application *work) {
    session *self = work->session;
    const unbraid_model *model = work->model;
    const unbraid_share *shares = work->whole.shares;
    const double rate = work->recording->data.rate > 0 ? work->recording->data.rate : model->rate;
    const double step = rate > 0 ? 1 / (3600 * rate) : 1;
    double total = 0;
    for (size_t j = 0; j < model->sources; j++) {
        total += shares[j].sum;
    }
    json_t *sources = json_array();
    for (size_t j = 0; j < model->sources; j++) {
        const char *name = model->source[j].name;
        json_array_append_new(sources,
                              json_pack("{sosososososo}", "name",
                                        name != NULL ? json_text(self, name) : json_null(), "mean",
                                        json_measure(shares[j].sum / (double)shares[j].samples),
                                        "energy", json_measure(step * shares[j].sum), "least",
                                        json_measure(step * shares[j].least), "most",
                                        json_measure(step * shares[j].most), "share",
                                        json_measure(shares[j].sum / total)));
    }
    json_object_set_new(
        self->result, "split",
        json_pack("{ssso}", "time_unit", rate > 0 ? "hours" : "samples", "sources", sources));
}
