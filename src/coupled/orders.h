/* Each source's order, by BIC. A source is autoregressive by itself too, whatever its innovation
 * shares with the others, so one weighted regression per source serves both forms. */
#ifndef UB_COUPLED_ORDERS_H
#define UB_COUPLED_ORDERS_H

#include "coupled/em.h"

typedef struct {
    size_t least, most;
} ub_orders;

/* Chooses among the orders that the evidence has lags for. A source whose order changes, or every
 * one if `afresh`, gets the regression's filter and variance. Returns whether an order changed. */
bool ub_regress_filters(const ub_evidence *evidence, ub_orders range, bool afresh,
                        ub_coupling *coupling);

/* The same from passes over the signal, with more lags for as long as they may be needed. */
unbraid_status ub_choose_orders(ub_job *job, const ub_signal *signal, ub_orders range, bool afresh,
                                ub_coupling *coupling, bool *changed);

/* What BIC would gain, in nats per sample, if each state had filters of its own. */
unbraid_status ub_weigh_state_filters(ub_job *job, const ub_signal *signal,
                                      const ub_coupling *coupling, double *gain);

/* The highest order whose sufficient statistics are cheap for this many sources. */
size_t ub_affordable_order(size_t n);

#endif
