/* Tables, printed in parallel. A cleaned table keeps its input's dialect and untouched cells. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/decimal.h"
#include "files/map.h"
#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"

enum { TASK_CELLS = 1 << 13 };

/* One worker's text. Padded, so that workers share no cache line. */
typedef struct {
    _Alignas(64) char *text;
    size_t size;
    size_t capacity;
    bool failed;
    ub_bytes *cells; /* of `split`, the input's row that was split last */
    const ub_bytes *split;
    size_t split_count;
} page;

typedef struct {
    ub_writer *writer;
    ub_staged *file;
    char separator;
    char mark;
    const ub_table *like;    /* the input, if its layout is kept */
    bool verbatim;           /* and its dialect too, so that its other lines can be copied */
    bool timed;              /* a time column is put in front */
    const ub_channel *clock; /* where it is copied from, or NULL */
    page *pages;
    size_t first; /* the block in hand */
    size_t count;
    size_t per_task;
} printer;

static bool make_room(page *out, size_t more) {
    if (out->size + more > out->capacity && !out->failed) {
        const size_t capacity = 2 * (out->size + more);
        char *larger = realloc(out->text, capacity);
        out->failed = larger == NULL;
        out->text = larger != NULL ? larger : out->text;
        out->capacity = larger != NULL ? capacity : out->capacity;
    }
    return !out->failed;
}

static bool is_formula(const printer *job, ub_bytes text) {
    double value = 0;
    return text.size > 0 && strchr("=+-@", text.start[0]) != NULL &&
           ub_read_cell(text, job->mark, &value) == UB_CELL_TEXT;
}

/* A spreadsheet would run text that begins as a formula does; an apostrophe keeps it text. Quotes
 * that are `doubled` already stay as they are. */
static void put_text(const printer *job, page *out, ub_bytes text, bool doubled) {
    if (!make_room(out, 2 * text.size + 8)) {
        return;
    }
    const bool formula = is_formula(job, text);
    bool quoted = text.size == 0 ? job->separator == ' ' : strchr("#%/'", text.start[0]) != NULL;
    for (size_t i = 0; i < text.size; i++) {
        quoted |= text.start[i] == job->separator || strchr("\"\r\n\t;", text.start[i]) != NULL;
    }
    char *next = out->text + out->size;
    *next = '"';
    next += quoted;
    *next = '\'';
    next += formula;
    for (size_t i = 0; i < text.size; i++) {
        if (text.start[i] == '"') {
            *next++ = '"';
            i += doubled && i + 1 < text.size && text.start[i + 1] == '"';
        }
        *next++ = text.start[i];
    }
    *next = '"';
    next += quoted;
    *next++ = job->separator;
    out->size = (size_t)(next - out->text);
}

static inline void put_number(const printer *job, page *out, double value, bool single) {
    if (make_room(out, UB_NUMBER_BYTES + 1)) {
        char *end = ub_print_number(out->text + out->size, value, single, job->mark);
        *end++ = job->separator;
        out->size = (size_t)(end - out->text);
    }
}

static void end_row(page *out) {
    if (!out->failed) {
        out->text[out->size - 1] = '\n';
    }
}

static void split_input(page *out, const ub_piece *piece, size_t sample) {
    const ub_bytes *row = &piece->table->rows[sample - piece->first];
    if (out->split != row) {
        out->split_count =
            ub_split_row(*row, piece->table->separator, out->cells, piece->table->columns);
        out->split = row;
    }
}

/* Copies a table's own text where it can, so that 007 and long time stamps stay as they were. */
static void put_carried(const printer *job, page *out, const ub_channel *channel, size_t sample) {
    const ub_piece *piece = ub_piece_at(channel, sample);
    const ub_table *table = piece->table;
    double value = 0;
    ub_read_channel(channel, sample, 1, &value, 1);
    if (table == NULL || (table->marks[piece->column] != job->mark && !channel->wordy)) {
        put_number(job, out, value, false);
        return;
    }
    split_input(out, piece, sample);
    put_text(job, out, out->cells[piece->column], true);
}

static void put_strings(const printer *job, page *out, const char *const *texts) {
    for (size_t c = 0; c < job->writer->column_count; c++) {
        put_text(job, out, (ub_bytes){texts[c], strlen(texts[c])}, false);
    }
    end_row(out);
}

static bool holds_formula(const printer *job, ub_bytes line) {
    for (const char *next = line.start; next != NULL;) {
        const char separator = (char)(job->separator == ' ' ? '\t' : job->separator);
        if (is_formula(job, ub_next_cell(&next, line.start + line.size, separator))) {
            return true;
        }
    }
    return false;
}

/* A line of the input that is no sample: as it was, or else cell by cell. A comment that a
 * spreadsheet would find a formula in is left. */
static void put_line(const printer *job, page *out, const ub_table *table, ub_bytes line) {
    const bool comment = ub_is_comment(line), safe = !holds_formula(job, line);
    if (safe && (comment || (job->verbatim && table->separator == job->separator))) {
        if (make_room(out, line.size + 1)) {
            memcpy(out->text + out->size, line.start, line.size);
            out->size += line.size + 1;
            end_row(out);
        }
    } else if (!comment) {
        for (const char *next = line.start; next != NULL;) {
            put_text(job, out, ub_next_cell(&next, line.start + line.size, table->separator), true);
        }
        end_row(out);
    }
}

/* The lines that lay between the table's rows `row` - 1 and `row`. */
static void put_asides(const printer *job, page *out, const ub_table *table, size_t row) {
    const size_t rows = table->row_count;
    const size_t earlier = table->reversed ? row : row - 1, later = table->reversed ? row - 1 : row;
    const char *from = earlier < rows ? table->rows[earlier].start : table->text.start;
    const char *to = later < rows ? table->rows[later].start : table->text.start + table->text.size;
    size_t first = 0;
    for (size_t high = table->aside_count; first < high;) {
        const size_t middle = (first + high) / 2;
        const bool before = table->asides[middle].line.start < from;
        first = before ? middle + 1 : first;
        high = before ? high : middle;
    }
    for (size_t i = first; i < table->aside_count && table->asides[i].line.start < to; i++) {
        const ub_aside *aside = &table->asides[i];
        if (aside->kind == UB_ASIDE_COMMENT || aside->kind == UB_ASIDE_EVENT || job->verbatim) {
            put_line(job, out, table, aside->line);
        } else if (aside->kind == UB_ASIDE_NEW_BLOCK && job->like->names != NULL) {
            put_strings(job, out, job->like->names);
        }
    }
}

/* Optional last cells stay off where the input left them off. */
static size_t cells_to_print(const printer *job, page *out, const ub_piece *piece, size_t sample) {
    size_t count = job->writer->column_count;
    if (piece != NULL && piece->table == job->like && job->like->ragged && job->verbatim) {
        split_input(out, piece, sample);
        while (count > out->split_count && job->writer->columns[count - 1].carried) {
            count--;
        }
    }
    return count;
}

static void print_rows(void *context, size_t index, size_t worker) {
    const printer *job = context;
    const ub_writer *writer = job->writer;
    const bool single =
        writer->output->content == UB_NEW_COLUMNS && writer->type == UNBRAID_FLOAT32;
    page *out = &job->pages[worker];
    for (size_t t = index * job->per_task; t < ub_min((index + 1) * job->per_task, job->count);
         t++) {
        const size_t sample = job->first + t;
        const ub_piece *piece =
            job->like != NULL ? ub_piece_at(writer->recording->channels, sample) : NULL;
        const bool asides = piece != NULL && piece->table != NULL && piece->table->aside_count > 0;
        if (asides) {
            put_asides(job, out, piece->table, sample - piece->first);
        }
        if (job->clock != NULL) {
            put_carried(job, out, job->clock, sample);
        } else if (job->timed) {
            put_number(job, out, (double)sample / writer->rate, false);
        }
        const size_t count = cells_to_print(job, out, piece, sample);
        for (size_t c = 0; c < count; c++) {
            if (writer->columns[c].carried) {
                put_carried(job, out, writer->columns[c].channel, sample);
            } else {
                put_number(job, out, writer->rows[t * writer->column_count + c], single);
            }
        }
        end_row(out);
        if (asides && sample + 1 == piece->first + piece->count) {
            put_asides(job, out, piece->table, piece->count);
        }
    }
}

static void flush_page(void *context, size_t index, size_t worker) {
    (void)index;
    const printer *job = context;
    ub_append(job->file, job->pages[worker].text, job->pages[worker].size);
    job->pages[worker].size = 0;
}

static unbraid_status print_block(ub_writer *writer, size_t first, size_t count, void *context) {
    printer *job = context;
    job->first = first;
    job->count = count;
    ub_parallel_ordered(writer->pool, ub_divide_up(count, job->per_task), print_rows, flush_page,
                        job);
    return ub_staged_status(job->file, writer->error);
}

static void put_heading(const printer *job, const char *name, const char *unit) {
    const char *text = unit[0] != '\0' ? ub_print(job->writer->arena, "%s [%s]", name, unit) : name;
    put_text(job, job->pages, (ub_bytes){text, strlen(text)}, false);
}

/* In another dialect the settings would not read as they did, so a comment keeps the rate. */
static void copy_preamble(const printer *job) {
    const ub_table *like = job->like;
    bool dropped = false;
    for (size_t i = 0; i < like->preamble_count; i++) {
        const ub_bytes line = like->preamble[i];
        const bool heads = line.start == like->names_line.start;
        if (job->verbatim || (ub_is_comment(line) && !heads)) {
            put_line(job, job->pages, like, line);
        }
        dropped |= !job->verbatim && !ub_is_comment(line) && line.start != like->units_line.start &&
                   (!heads || like->preamble_count == 1);
    }
    if (dropped && like->rate > 0) {
        char rate[UB_NUMBER_BYTES];
        *ub_print_number(rate, job->writer->rate, false, '.') = '\0';
        const char *line = ub_print(job->writer->arena, "# Sample rate = %s Hz", rate);
        put_line(job, job->pages, like, (ub_bytes){line, strlen(line)});
    }
    if (!job->verbatim && like->names != NULL) {
        put_strings(job, job->pages, like->names);
    }
    if (!job->verbatim && like->units != NULL) {
        put_strings(job, job->pages, like->units);
    }
}

static void print_header(const printer *job) {
    const ub_writer *writer = job->writer;
    if (job->timed) {
        const bool named = job->clock != NULL && job->clock->given_name == NULL;
        put_heading(job, named ? job->clock->name : "time",
                    job->clock != NULL ? job->clock->unit : "s");
    }
    for (size_t c = 0; c < writer->column_count; c++) {
        put_heading(job, ub_written_name(&writer->columns[c]), writer->columns[c].unit);
    }
    end_row(job->pages);
}

/* Returns the most columns of any table that cells are copied from. */
static size_t choose_layout(printer *job) {
    const ub_writer *writer = job->writer;
    const ub_recording *recording = writer->recording;
    const char *extension = ub_extension(writer->path);
    const bool cleaned = writer->output->content == UB_CLEANED;
    const bool spaced = strcasecmp(extension, "txt") == 0 || strcasecmp(extension, "dat") == 0;
    job->separator = (char)(strcasecmp(extension, "tsv") == 0 ? '\t' : spaced ? ' ' : ',');
    job->mark = '.';
    size_t widest = 0;
    bool one_layout = cleaned && recording->origin->table != NULL;
    for (size_t c = 0; c < recording->channel_count; c++) {
        const ub_channel *channel = &recording->channels[c];
        one_layout &= channel->pieces->table == recording->origin->table;
        for (size_t i = 0; i < channel->piece_count; i++) {
            widest = ub_max(
                widest, channel->pieces[i].table != NULL ? channel->pieces[i].table->columns : 0);
        }
        if (job->clock == NULL && channel->type == UB_CLOCK && channel->left_out != NULL &&
            channel->samples == writer->samples) {
            job->clock = channel;
        }
    }
    job->like = one_layout ? recording->origin->table : NULL;
    if (job->like != NULL && strcasecmp(extension, ub_extension(recording->files[0])) == 0) {
        job->verbatim = true;
        job->separator = job->like->separator;
        job->mark = (char)(job->separator != ',' ? job->like->mark : '.');
    }
    job->timed = cleaned ? job->like == NULL && job->clock == NULL && writer->rate > 0
                         : job->clock != NULL || writer->rate > 0;
    job->clock = job->timed ? job->clock : NULL;
    return widest;
}

unbraid_status ub_write_table(ub_writer *writer) {
    const size_t workers = ub_pool_size(writer->pool);
    printer job = {.writer = writer, .per_task = TASK_CELLS / writer->column_count + 1};
    const size_t widest = choose_layout(&job);
    job.pages = UB_NEW(writer->arena, workers, page);
    for (size_t i = 0; i < workers && job.pages != NULL; i++) {
        job.pages[i].cells = UB_NEW(writer->arena, widest, ub_bytes);
    }
    UB_TRY(ub_prepare_blocks(writer, 1));
    UB_TRY(ub_batch_open(writer->batch, writer->path, &job.file, writer->error));
    job.like != NULL ? copy_preamble(&job) : print_header(&job);
    flush_page(&job, 0, 0);
    const unbraid_status status = ub_visit_blocks(writer, print_block, &job);
    for (size_t i = 0; i < workers; i++) {
        writer->arena->failed |= job.pages[i].failed;
        free(job.pages[i].text);
    }
    return status;
}
