/* How well a simpler form of the noise would do, judged without fitting it. */
#ifndef UB_FORM_H
#define UB_FORM_H

#include "factorial/update.h"

/* The likelihood, in nats a sample, that an estimate with full noise would lose under the rules'
 * form if its sources' variances could make up for it. NaN when out of memory. */
double ub_form_loss(const ub_rules *rules, const ub_estimate *estimate);

#endif
