#include <limits.h>
#include <string.h>

#include "usage/usage.h"

#define FIELD(name) offsetof(arguments, name)

static const char *among(unsigned index, const char *const *names) {
    while (index > 0 && *names != NULL) {
        index--;
        names++;
    }
    return *names;
}

#define AMONG(index, ...) among((index), (const char *const[]){__VA_ARGS__, NULL})

/* Choices are in the order of the values that they stand for. */

static const char *parts(unsigned index) {
    return AMONG(index, "mixing", "noise", "sources", "mean");
}

static const char *corrections(unsigned index) {
    return AMONG(index, "auto", "off", "on");
}

static const char *times(unsigned index) {
    return AMONG(index, "always", "active");
}

static const char *orientations(unsigned index) {
    return AMONG(index, "auto", "samples-first", "channels-first");
}

static const char *joins(unsigned index) {
    return AMONG(index, "auto", "segments", "channels");
}

static const char *decimals(unsigned index) {
    return AMONG(index, "auto", "point", "comma");
}

const char *output_formats(unsigned index) {
    return AMONG(index, "npy", "csv", "tsv", "txt", "dat", "wav", "flac", "edf", "bdf", "vhdr",
                 "mat", "set");
}

static const char *kinds(unsigned index) {
    return unbraid_kind_name(index);
}

static const char *structures(unsigned index) {
    return unbraid_structure_name(index);
}

static const char *algorithms(unsigned index) {
    return unbraid_algorithm_name(index);
}

static const char *noise_forms(unsigned index) {
    return unbraid_form_name(index);
}

static const char *innovation_forms(unsigned index) {
    return index <= UNBRAID_FORM_DIAGONAL ? unbraid_form_name(index) : NULL;
}

static const char *presets(unsigned index) {
    return unbraid_preset_at(index) != NULL ? unbraid_preset_at(index)->name : NULL;
}

enum {
    FITS = SEPARATE | FIT,
    USES = APPLY | CLEAN | REPORT,
    CHOOSES = FITS | INFO | CONVERT,
    READS = CHOOSES | USES,
    WRITES = FITS | USES | SIMULATE | COMBINE | CONVERT,
    ALL = WRITES | SCORE | INFO | GENERATE
};

static const option outputs[] = {
    {"output", WRITES, PATH, FIELD(output), "PATH", .help = "The file or folder to write",
     .letter = 'o'},
    {"format", SEPARATE | SIMULATE, TEXT, FIELD(format), "EXTENSION",
     "The format of the sources or the simulated mixture. By default wav for audio, csv for a "
     "table, and else npy",
     .choices = output_formats},
    {"states-out", APPLY, PATH, FIELD(states_output), "FILE",
     .help = "Write the most likely path of states, with a column for each chain"},
    {"posteriors-out", APPLY, PATH, FIELD(posteriors_output), "FILE",
     .help = "Write the probability of each state, source after source"},
    {"beats-out", APPLY, PATH, FIELD(beats_output), "FILE",
     .help = "Write the beats that a cyclic model finds: source, sample and time"},
    {"confidence-out", APPLY, PATH, FIELD(confidence_output), "FILE",
     .help = "Write each source's confidence and rate in each five seconds"},
    {"wfdb-out", SEPARATE | APPLY, PATH, FIELD(wfdb_output), "RECORD",
     .help = "Write the beats as WFDB annotation files: RECORD.qrs0 for source 0, and so on"},
    {"remove", CLEAN, TEXT, FIELD(remove), "LIST",
     .help = "The sources to take out, by number or by label (eyes, heart, muscle, mains, "
             "channel), as in 0,3-5,eyes"},
    {"keep", CLEAN, TEXT, FIELD(keep), "LIST", .help = "Take out all sources but these"},
    {"when", CLEAN, CHOICE, FIELD(when), "WHEN",
     "active takes a source out only where its artefact shows, and leaves the rest as recorded",
     .choices = times},
    {"all-channels", CLEAN, SWITCH, FIELD(all_channels),
     .help = "Clean the EOG, ECG and EMG channels of an EEG too, which otherwise stay as recorded"},
    {"reference", SEPARATE | REPORT, TEXT, FIELD(reference), "LIST",
     .help = "Channels to correlate the sources with in the report, besides EOG and ECG"},
    {"no-report", SEPARATE, SWITCH, FIELD(no_report), .help = "Leave out report.html"},
    {"no-residual", COMBINE, SWITCH, FIELD(no_residual),
     .help = "Add no source for the rest of the total, so that apply can use the model as it is"},
    {"round", CONVERT | CLEAN | APPLY | SEPARATE | SIMULATE, SWITCH, FIELD(round),
     .help = "Let values be rounded to fit EDF, BDF or FLAC"},
    {0},
};

static const option models[] = {
    {"model", FITS, CHOICE, FIELD(settings.model), "KIND",
     "independent gives each source its own chain and filter; factorial also models noise, and "
     "can have more sources than channels; coupled has one chain for dependent sources; "
     "convolutive is for sound with delays and echoes; cyclic is for sources that repeat, such as "
     "hearts",
     .choices = kinds},
    {"structure", FITS, CHOICE, FIELD(settings.structure), "WHAT",
     "What may tell sources apart; densities ignores the order of the rows. By default densities "
     "for EEG and MEG, and else time unless the data speak against it",
     .choices = structures},
    {"sources", FITS | SIMULATE, COUNT, FIELD(settings.sources), "N", "The number of sources",
     .least = 1, .most = UNBRAID_MAX_SOURCES},
    {"states", FITS, COUNTS, FIELD(states), "K[,K...]",
     "The number of hidden states: one count for all sources, or one for each", .least = 1,
     .most = UNBRAID_MAX_STATES},
    {"order", FITS, COUNT, FIELD(settings.order), "L",
     "The order of the autoregressive filters; 0 for none", .most = UNBRAID_MAX_ORDER},
    {"noise", FITS, CHOICE, FIELD(settings.noise), "FORM",
     "The noise covariance of a factorial model", .choices = noise_forms},
    {"innovations", FITS, CHOICE, FIELD(settings.innovations), "FORM",
     "The innovations' covariance in a coupled model", .choices = innovation_forms},
    {"noise-correction", FITS, CHOICE, FIELD(settings.noise_correction), "WHEN",
     "Correct an independent or coupled fit for white sensor noise", corrections,
     .least = UNBRAID_AUTO},
    {"dereverberate", FITS, SWITCH, FIELD(settings.dereverberate),
     .help = "Give each source of a convolutive model without its late echoes"},
    {"highpass", FITS, NUMBER, FIELD(settings.highpass), "HZ",
     "Filter what the fit sees; outputs stay unfiltered. By default 1 for EDF, BDF, BrainVision "
     "and EEGLAB, and else 0 for none",
     .most = 1e12},
    {"init", FITS, PATH, FIELD(init), "MODEL", .help = "Start from this model, whole or partial"},
    {"fix", FITS, FLAG_LIST, FIELD(settings.fix), "PART[,PART...]",
     "The parts of --init that stay as given", .choices = parts},
    {0},
};

static const option simulation[] = {
    {"preset", SIMULATE, TEXT, FIELD(preset), "NAME", "A ready-made model; by default demo",
     .choices = presets},
    {"sensors", SIMULATE, COUNT, FIELD(sensors), "N", "The number of channels of a preset",
     .least = 1, .most = UNBRAID_MAX_CHANNELS},
    {"samples", SIMULATE, COUNT, FIELD(samples), "N",
     "The length of the draw. By default the preset's, or 10000", .least = 1, .most = INT_MAX},
    {"snr", SIMULATE, NUMBER, FIELD(snr), "DB",
     "White sensor noise at this signal to noise ratio, in place of the model's", .least = -200,
     .most = 200},
    {"taps", SCORE, COUNT, FIELD(taps), "N",
     "Allow each source a filter of this length. By default 512 for a convolutive truth or result, "
     "and else 1",
     .least = 1, .most = 8192},
    {0},
};

static const option search[] = {
    {"algorithm", FITS | USES, CHOICE, FIELD(settings.algorithm), "NAME",
     "How a factorial model's states are inferred. auto takes em, which is exact, where it is "
     "affordable, and beam for a total of appliances",
     .choices = algorithms},
    {"anneal", FITS, SWITCH, FIELD(settings.anneal),
     .help = "Let gibbs and metropolis cool into EM, instead of averaging their draws"},
    {"iterations", FITS, COUNT, FIELD(settings.iterations), "N",
     "The most iterations; 0 only evaluates", .most = INT_MAX},
    {"tolerance", FITS, NUMBER, FIELD(settings.tolerance), "X",
     "Smaller values stop later, and 0 never stops early", .most = 1e12},
    {"restarts", FITS, COUNT, FIELD(settings.restarts), "N",
     "The number of starts, of which the most likely is kept", .least = 1, .most = INT_MAX},
    {"seed", FITS | USES | SIMULATE, SEED, FIELD(settings.seed), "N",
     .help = "For all that is drawn at random; by default 0"},
    {"threads", READS | SIMULATE | SCORE, COUNT, FIELD(settings.threads), "N",
     "By default OMP_NUM_THREADS, or else all cores. Results are the same on any number",
     .least = 1, .most = UNBRAID_MAX_THREADS},
    {0},
};

static const option reading[] = {
    {"channels", READS, TEXT, FIELD(reading.channels), "LIST",
     .help = "Use only these: names, patterns (EEG*), numbers from 0 and ranges (0-7, Fp1:O2)"},
    {"exclude", READS, TEXT, FIELD(reading.exclude), "LIST",
     .help = "Leave these channels out. Triggers, clocks and labels are left out anyway"},
    {"rate", READS | SIMULATE, NUMBER, FIELD(reading.rate), "HZ",
     "The sampling rate, in place of the file's", .least = 1e-12, .most = 1e12},
    {"variable", READS, TEXT, FIELD(reading.variable), "NAME",
     .help = "Which array of a MAT or NPZ file"},
    {"orientation", READS, CHOICE, FIELD(reading.orientation), "WAY",
     "Which axis of an array is time", .choices = orientations},
    {"join", READS, CHOICE, FIELD(reading.join), "AS", "What several inputs are of one recording",
     .choices = joins},
    {"decimal", READS, CHOICE, FIELD(reading.decimal), "MARK", "The decimal mark of a table",
     .choices = decimals},
    {"encoding", READS, TEXT, FIELD(reading.encoding), "NAME",
     .help = "Of a table that is in none of UTF-8, UTF-16 and Windows-1252, by iconv's name"},
    {0},
};

static const option general[] = {
    {"json", ALL & ~GENERATE, SWITCH, FIELD(json), .help = "Print the result as JSON, for scripts"},
    {"quiet", WRITES, SWITCH, FIELD(quiet), .help = "Print only errors and warnings",
     .letter = 'q'},
    {"help", ALL, SWITCH, FIELD(help), .help = "Show the command's help", .letter = 'h'},
    {0},
};

const option_group option_groups[] = {
    {"Output", outputs},
    {"Model", models},
    {"Simulation", simulation},
    {"Computation", search},
    {"Input", reading},
    {"General", general},
    {0},
};

const option *option_at(size_t index) {
    for (const option_group *group = option_groups; group->title != NULL; group++) {
        for (const option *next = group->options; next->name != NULL; next++) {
            if (index-- == 0) {
                return next;
            }
        }
    }
    return NULL;
}

const char *join_choices(const option *entry, const char *separator, char text[CHOICES_BYTES]) {
    text[0] = '\0';
    for (unsigned i = 0; entry->choices != NULL && entry->choices(i) != NULL; i++) {
        const size_t used = strlen(text);
        snprintf(text + used, CHOICES_BYTES - used, "%s%s", i > 0 ? separator : "",
                 entry->choices(i));
    }
    return text;
}
