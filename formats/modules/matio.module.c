#include "modules/matio_calls.h"

UB_MODULE(ub_matio, UB_MATIO_CALLS);
