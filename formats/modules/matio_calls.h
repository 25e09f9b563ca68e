/* The part of matio that is used. */
#ifndef UB_MATIO_CALLS_H
#define UB_MATIO_CALLS_H

#include <matio.h>

#include "modules/table.h"

#define UB_MATIO_CALLS(CALL)                                                                       \
    CALL(Mat_LogInitFunc)                                                                          \
    CALL(Mat_Open)                                                                                 \
    CALL(Mat_Close)                                                                                \
    CALL(Mat_VarReadNextInfo)                                                                      \
    CALL(Mat_VarReadDataAll)                                                                       \
    CALL(Mat_VarFree)                                                                              \
    CALL(Mat_VarGetNumberOfFields) CALL(Mat_VarGetStructFieldnames)                                \
        CALL(Mat_VarGetStructFieldByIndex)

typedef struct {
    UB_MATIO_CALLS(UB_CALL_FIELD)
} ub_matio;

#endif
