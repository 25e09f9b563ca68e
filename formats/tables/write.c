/* Tables, printed in parallel. A cleaned table keeps its input's dialect and untouched cells. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "files/map.h"
#include "recording/names.h"
#include "tables/table.h"
#include "text/encoding.h"
#include "text/number.h"

enum { TASK_CELLS = 1 << 13 };

/* One worker's text. Padded, so that workers share no cache line. */
typedef struct {
    _Alignas(64) char *text;
    size_t size;
    size_t capacity;
    bool failed;
    ub_bytes *cells; /* of `split`, the input's row that was split last */
    const ub_bytes *split;
} page;

typedef struct {
    ub_writer *writer;
    ub_staged *file;
    char separator;
    char mark;
    const ub_table *like;    /* the input, if its layout is kept */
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

/* A spreadsheet would run text that begins as a formula does; an apostrophe keeps it text. Quotes
 * that are `doubled` already stay as they are. */
static void put_text(const printer *job, page *out, ub_bytes text, bool doubled) {
    if (!make_room(out, 2 * text.size + 8)) {
        return;
    }
    double value = 0;
    const bool formula = text.size > 0 && strchr("=+-@", text.start[0]) != NULL &&
                         ub_read_cell(text, job->mark, &value) == UB_CELL_TEXT;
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
    const ub_bytes *row = &table->rows[sample - piece->first];
    if (out->split != row) {
        ub_split_row(*row, table->separator, out->cells, table->columns);
        out->split = row;
    }
    put_text(job, out, out->cells[piece->column], true);
}

static void print_rows(void *context, size_t index, size_t worker) {
    const printer *job = context;
    const ub_writer *writer = job->writer;
    const bool single =
        writer->output->content == UB_NEW_COLUMNS && writer->type == UNBRAID_FLOAT32;
    page *out = &job->pages[worker];
    for (size_t t = index * job->per_task; t < ub_min((index + 1) * job->per_task, job->count);
         t++) {
        if (job->clock != NULL) {
            put_carried(job, out, job->clock, job->first + t);
        } else if (job->timed) {
            put_number(job, out, (double)(job->first + t) / writer->rate, false);
        }
        for (size_t c = 0; c < writer->column_count; c++) {
            if (writer->columns[c].carried) {
                put_carried(job, out, writer->columns[c].channel, job->first + t);
            } else {
                put_number(job, out, writer->rows[t * writer->column_count + c], single);
            }
        }
        end_row(out);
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

static void put_string(const printer *job, const char *text) {
    put_text(job, job->pages, (ub_bytes){text, strlen(text)}, false);
}

static void put_heading(const printer *job, const char *name, const char *unit) {
    ub_arena *arena = job->writer->arena;
    put_string(job, unit[0] != '\0' ? ub_print(arena, "%s [%s]", name, unit) : name);
}

/* The input's comments may give the rate. One that a spreadsheet would find a formula in is left.
 */
static void copy_comments(const printer *job) {
    for (size_t i = 0; i < job->like->preamble_count; i++) {
        const ub_bytes line = job->like->preamble[i];
        bool safe = ub_is_comment(line) && line.start != job->like->header;
        for (const char *next = line.start; safe && next != NULL;) {
            const ub_bytes cell = ub_next_cell(&next, line.start + line.size,
                                               job->separator == ' ' ? '\t' : job->separator);
            safe = cell.size == 0 || strchr("=+-@", cell.start[0]) == NULL;
        }
        if (safe) {
            ub_append(job->file, line.start, line.size);
            ub_append(job->file, "\n", 1);
        }
    }
}

static void print_header(const printer *job) {
    const ub_writer *writer = job->writer;
    const ub_table *like = job->like;
    if (like != NULL) {
        copy_comments(job);
    }
    if (like != NULL && like->names == NULL) {
        return;
    }
    if (job->timed) {
        const bool named = job->clock != NULL && job->clock->given_name == NULL;
        put_heading(job, named ? job->clock->name : "time",
                    job->clock != NULL ? job->clock->unit : "s");
    }
    for (size_t c = 0; c < writer->column_count; c++) {
        const ub_column *column = &writer->columns[c];
        if (like != NULL) {
            put_string(job, like->names[c]);
        } else {
            put_heading(job, ub_written_name(column), column->unit);
        }
    }
    end_row(job->pages);
    if (like != NULL && like->units != NULL) {
        for (size_t c = 0; c < writer->column_count; c++) {
            put_string(job, like->units[c]);
        }
        end_row(job->pages);
    }
    flush_page((void *)job, 0, 0);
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
    print_header(&job);
    const unbraid_status status = ub_visit_blocks(writer, print_block, &job);
    for (size_t i = 0; i < workers; i++) {
        writer->arena->failed |= job.pages[i].failed;
        free(job.pages[i].text);
    }
    return status;
}
