#include <math.h>

#include "report/page/page.h"

static json_t *layer(const ub_study *study, size_t source) {
    const ub_stack *stack = &study->stack;
    const unbraid_share *shares = study->options->shares;
    json_t *means = json_array();
    double sum = 0;
    for (size_t bin = 0; bin < stack->bins; bin++) {
        const double part = study->model->mixing[source] * stack->sums[source * stack->bins + bin];
        ub_page_append(&means,
                       ub_page_number(stack->counts[bin] > 0 ? part / stack->counts[bin] : NAN));
        sum += part;
    }
    return json_pack("{sososososo}", "name", ub_page_text(study->model->source[source].name),
                     "means", means, "sum", ub_page_number(sum), "least",
                     ub_page_number(shares != NULL ? shares[source].least : NAN), "most",
                     ub_page_number(shares != NULL ? shares[source].most : NAN));
}

json_t *ub_page_stack(const ub_study *study) {
    if (study->stack.bins == 0) {
        return json_null();
    }
    json_t *layers = json_array();
    for (size_t j = 0; j < study->model->sources; j++) {
        ub_page_append(&layers, layer(study, j));
    }
    return json_pack("{sIso}", "span", (json_int_t)study->stack.span, "layers", layers);
}
