/* EDF, EDF+ and BDF: a text header, then records that hold a run of samples of each signal. */
#ifndef UB_EDF_H
#define UB_EDF_H

#include <string.h>

#include "survey.h"

/* EDF+ wants a record to be no larger than UB_EDF_RECORD_BYTES. Annotations take at most a part of
 * that, unless they crowd at the very end. */
enum { UB_EDF_BLOCK = 256, UB_EDF_RECORD_BYTES = 61440, UB_EDF_ANNOTATION_BYTES = 16384 };

/* The first block of the header, as it is stored: ASCII, padded with spaces. */
typedef struct {
    char version[8];
    char patient[80];
    char recording[80];
    char date[8];
    char time[8];
    char header_bytes[8];
    char reserved[44];
    char records[8];
    char duration[8];
    char signals[4];
} ub_edf_header;

/* One signal's fields. A file stores the first field of every signal, then the second, and so on.
 */
typedef struct {
    char label[16];
    char transducer[80];
    char unit[8];
    char physical_min[8];
    char physical_max[8];
    char digital_min[8];
    char digital_max[8];
    char prefilter[80];
    char samples[8];
    char reserved[32];
} ub_edf_fields;

_Static_assert(sizeof(ub_edf_header) == UB_EDF_BLOCK && sizeof(ub_edf_fields) == UB_EDF_BLOCK,
               "no padding");

static const unsigned char UB_EDF_WIDTHS[] = {16, 80, 8, 8, 8, 8, 8, 80, 8, 32};

#define UB_EDF_PUT(field, text) ub_put_edf_field((field), sizeof(field), (text))
#define UB_EDF_FIELD(field) ((ub_bytes){(field), sizeof(field)})

typedef struct ub_edf_signal {
    ub_edf_fields fields;
    size_t samples; /* in a record */
    size_t place;   /* in a record, in bytes */
    double gain;    /* a value is gain x digital + offset */
    double offset;
    double digital_min;
    double digital_max;
    bool holds_annotations;
    bool raw_bits; /* a status word */
} ub_edf_signal;

typedef struct ub_edf_file {
    ub_edf_header header;
    size_t sample_bytes; /* 2, or 3 for BDF */
    bool plus;
    double duration; /* of a record */
    size_t records;
    size_t record_bytes;
    const char *first_record;
    ub_edf_signal *signals;
    size_t signal_count;
} ub_edf_file;

/* BioSemi's status word is a set of bits, whatever range the header gives it. */
static inline bool ub_is_status_word(size_t sample_bytes, const char *label) {
    return sample_bytes == 3 && strcmp(label, "Status") == 0;
}

/* Sets the gain and offset from the four limits in the fields. */
void ub_calibrate_edf_signal(ub_edf_signal *signal);

/* Reads the annotations, the pauses between records and the fraction of the start's second. */
unbraid_status ub_read_edf_annotations(const ub_input *input, const ub_edf_file *file);

/* The annotation signal of a file that is being written. */
typedef struct {
    struct ub_edf_list *lists; /* one for each annotation, by record */
    size_t count;
    size_t written;
    size_t bytes;       /* in a record */
    double duration;    /* of a record */
    bool discontinuous; /* the pauses are kept as such, and not only as boundary marks */
    size_t next_break;
    double paused;
} ub_edf_annotator;

/* Takes `duration` and `discontinuous` as given. `padding` is the seconds added at the end. */
unbraid_status ub_plan_edf_annotations(const ub_writer *writer, size_t records, double padding,
                                       ub_edf_annotator *annotator);

/* Fills the annotation signal of the next record. */
void ub_put_edf_annotations(const ub_writer *writer, ub_edf_annotator *annotator, size_t record,
                            char *place);

/* Chooses a column's limits, so that nothing clips and as little as possible is rounded. The header
 * states them in a unit in which values are `factor` times as large. */
unbraid_status ub_scale_edf_signal(const ub_writer *writer, size_t column, const ub_range *range,
                                   double factor, size_t sample_bytes, ub_edf_signal *signal);

/* Fills in a column's label, unit and other texts, as ASCII. Returns the `factor` for its unit. */
double ub_name_edf_signal(const ub_writer *writer, size_t column, ub_edf_fields *fields);

/* Fills in the patient, the recording and its start. */
void ub_describe_edf_subject(const ub_writer *writer, bool plus, ub_edf_header *header);

/* Pads a field with spaces. False if the text had to be cut. */
bool ub_put_edf_field(char *field, size_t width, const char *text);

/* Prints a number into a field of 8, rounded down (-1), up (1) or to the nearest (0). Returns the
 * number as it will be read, or NaN if it cannot be printed. */
double ub_put_edf_number(char *field, double value, int direction);

unbraid_status ub_read_edf(const ub_input *input);
unbraid_status ub_write_edf(ub_writer *writer);
unbraid_status ub_write_bdf(ub_writer *writer);

#endif
