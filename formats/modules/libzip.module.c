#include "modules/libzip_calls.h"

UB_MODULE(ub_libzip, UB_LIBZIP_CALLS);
