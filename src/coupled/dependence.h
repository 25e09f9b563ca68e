/* Quick tests of whether separated sources depend on each other as the coupled model has it. */
#ifndef UB_DEPENDENCE_H
#define UB_DEPENDENCE_H

#include "coupled/coupling.h"
#include "prepare/signal.h"

/* Standard scores, and the share that the first one stands for. */
typedef struct {
    /* The innovations' sizes vary together, in either direction. */
    double envelope_test;
    /* The mean squared correlation of those sizes, less what chance gives. */
    double envelope_share;
    /* Some pair's innovations correlate more than they would with the two filters swapped. Leakage
     * between sources and sensor noise cannot cause that. Allows for the number of pairs. */
    double correlation_test;
    /* The innovations correlate, for whatever reason. */
    bool plainly_correlated;
} ub_dependence;

/* A correlation_test that chance reaches about once in a thousand. BIC has the last word. */
#define UB_CORRELATED 3.3

/* With this few sources, a fit that takes them for uncorrelated can hide even a strong correlation,
 * by finding mixtures with much the same filter. The full form's sources must then be tested too.
 */
enum { UB_SOURCES_THAT_HIDE = 3 };

/* Uses only the coupling's unmixing and filters. */
unbraid_status ub_test_dependence(ub_job *job, const ub_signal *signal, const ub_coupling *coupling,
                                  ub_dependence *dependence);

#endif
