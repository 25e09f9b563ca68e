#include "commands/commands.h"

const char program_summary[] = "separate mixed signals into their sources";

const char program_description[] =
    "unbraid finds the sources behind a multichannel recording: voices in a mix, blinks in EEG, a "
    "foetal heartbeat under the mother's. It models each source as a hidden Markov, "
    "autoregressive process, and chooses the model and its sizes from the data.\n"
    "It reads WAV, FLAC, EDF, BDF, BrainVision, EEGLAB, WFDB, MAT, NPY, NPZ and tables. An "
    "output's "
    "extension picks its format, and - is standard input or output. Arrays are samples x "
    "channels, and sources and states count from 0. Outputs are written whole or not at all.\n"
    "The exit status is 0 when done, 1 on failure and 2 for wrong usage.";

#define ANY SIZE_MAX

const command commands[] = {
    {.name = "separate",
     .flag = SEPARATE,
     .run = run_separate,
     .synopsis = "INPUT... [-o DIR]",
     .least_operands = 1,
     .most_operands = ANY,
     .summary = "Find the sources of a recording, and write them with a report",
     .description =
         "Writes model.json, sources.*, states.* and report.html into DIR, which by default is the "
         "input's name followed by -separated. Audio also gives a playable file for each source, "
         "and --model cyclic gives beats.csv and confidence.csv in the place of states. "
         "Several inputs are segments of one recording, or its channels if each has only one.\n"
         "Ctrl-C stops the fit and goes on with the best model so far. A second one quits at once.",
     .examples = {"separate mixture.wav", "separate eeg.edf -o eeg --exclude 'ECG*'",
                  "separate abdomen.hea --model cyclic"}},
    {.name = "fit",
     .flag = FIT,
     .run = run_fit,
     .synopsis = "INPUT... -o MODEL",
     .least_operands = 1,
     .most_operands = ANY,
     .needs_output = true,
     .summary = "Fit a model to a recording",
     .description =
         "Writes the model as JSON, for apply, clean and report. Several inputs are segments of "
         "one "
         "recording, or its channels if each has only one.\n"
         "Ctrl-C saves the best model so far, marked as interrupted, and --init resumes from it.",
     .examples = {"fit run1.edf run2.edf -o model.json",
                  "fit x.npy -o model.json --model factorial --sources 3 --states 2",
                  "fit x.npy -o model.json --init known.json --fix mixing"}},
    {.name = "apply",
     .flag = APPLY,
     .run = run_apply,
     .synopsis = "MODEL INPUT... -o FILE",
     .least_operands = 2,
     .most_operands = ANY,
     .summary = "Compute the sources and states of a recording",
     .description = "The sources are unmixing x (input - mean), or their posterior mean under a "
                    "factorial model. "
                    "Channels are matched to the model's by name. What cannot be computed is NaN.",
     .examples = {"apply model.json mixture.wav -o sources.wav",
                  "apply model.json x.npy -o sources.npy --states-out states.npy"}},
    {.name = "clean",
     .flag = CLEAN,
     .run = run_clean,
     .synopsis = "MODEL INPUT... [--remove LIST | --keep LIST] -o FILE",
     .least_operands = 2,
     .most_operands = ANY,
     .needs_output = true,
     .summary = "Take sources out of a recording",
     .description =
         "Writes the input less the chosen sources, in its own units and unfiltered, with its "
         "other "
         "channels and annotations. Channels are matched to the model's by name. Removing nothing "
         "gives the input, and an input is never overwritten. An EEGLAB .set also gets the "
         "decomposition.",
     .examples = {"clean model.json eeg.edf --remove 0,3 -o cleaned.edf",
                  "clean model.json eeg.edf --remove eyes,heart --when active -o cleaned.set",
                  "clean model.json ecg.csv --keep 4 -o foetal.csv"}},
    {.name = "report",
     .flag = REPORT,
     .run = run_report,
     .synopsis = "MODEL INPUT... -o PAGE",
     .least_operands = 2,
     .most_operands = ANY,
     .needs_output = true,
     .summary = "Show the sources of a recording on a web page",
     .description =
         "The page is one file that works offline. Ticking sources in it builds the clean command.",
     .examples = {"report model.json eeg.edf -o report.html --reference Fp1,Fp2"}},
    {.name = "simulate",
     .flag = SIMULATE,
     .run = run_simulate,
     .synopsis = "[--preset NAME | MODEL] -o DIR",
     .least_operands = 0,
     .most_operands = 1,
     .needs_output = true,
     .summary = "Draw a mixture whose sources are known",
     .description = "Writes mixture.npy (for a room, mixture.wav), and its true sources.npy, "
                    "states.npy and model.json, into DIR.",
     .examples = {"simulate -o truth", "simulate --preset same-spectrum --snr 20 --seed 7 -o truth",
                  "simulate model.json --samples 100000 -o truth"}},
    {.name = "score",
     .flag = SCORE,
     .run = run_score,
     .synopsis = "TRUTH_DIR RESULT",
     .least_operands = 2,
     .most_operands = 2,
     .summary = "Measure a separation against the truth",
     .description =
         "TRUTH_DIR comes from simulate. RESULT is a folder from separate, a model, or a file of "
         "sources from any program. After matching order, sign and state labels, it gives the "
         "signal "
         "to interference ratio (SIR), the signal to distortion ratio (SDR), the Moreau-Macchi "
         "index "
         "and the fraction of states that are right.",
     .examples = {"score truth result", "score truth model.json --json"}},
    {.name = "combine",
     .flag = COMBINE,
     .run = run_combine,
     .synopsis = "MODEL... -o MODEL",
     .least_operands = 1,
     .most_operands = UNBRAID_MAX_SOURCES,
     .needs_output = true,
     .summary = "Join one-channel models into a model of their sum",
     .description =
         "Learn each part from a recording of its own, such as an appliance from its meter, and "
         "then split a total. The sources keep their order, and a last one is left blank for all "
         "else in the total, to be learnt from it with --init and --fix mixing,sources,mean.",
     .examples = {"combine fridge.json kettle.json -o home.json",
                  "separate total.csv --init home.json --fix mixing,sources,mean"}},
    {.name = "info",
     .flag = INFO,
     .run = run_info,
     .synopsis = "FILE...",
     .least_operands = 1,
     .most_operands = ANY,
     .summary = "Show what a recording or a model holds",
     .description = "A recording is shown as the other commands will read it, with the channels "
                    "that they leave "
                    "out and why.",
     .examples = {"info eeg.edf", "info model.json"}},
    {.name = "convert",
     .flag = CONVERT,
     .run = run_convert,
     .synopsis = "INPUT... -o FILE",
     .least_operands = 1,
     .most_operands = ANY,
     .needs_output = true,
     .summary = "Write the signal channels in another format",
     .description =
         "No precision is lost: a format that cannot hold the values exactly is refused, unless "
         "--round allows it.",
     .examples = {"convert eeg.vhdr -o eeg.npy", "convert left.wav right.wav -o stereo.flac"}},
    {.name = "generate",
     .flag = GENERATE,
     .run = run_generate,
     .synopsis = "man|bash|zsh",
     .least_operands = 1,
     .most_operands = 1,
     .summary = "Print the manual page or a shell's completion script",
     .description = "For installations that did not put them in place, such as one by pip.",
     .examples = {"generate bash > ~/.local/share/bash-completion/completions/unbraid"}},
    {0},
};
