#include "text/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "text/number.h"

static bool opened(iconv_t converter) {
    return (intptr_t)converter != -1;
}

ub_bytes ub_recode(ub_arena *arena, ub_bytes bytes, const char *from, const char *to) {
    iconv_t converter = iconv_open(to, from);
    if (!opened(converter)) {
        return (ub_bytes){0};
    }
    size_t room = 4 * bytes.size; /* pages that are never touched cost nothing */
    char *start = UB_NEW(arena, room + 1, char), *next = start, *rest = (char *)bytes.start;
    while (start != NULL && iconv(converter, &rest, &bytes.size, &next, &room) == (size_t)-1 &&
           errno == EILSEQ && bytes.size > 0) {
        rest++;
        bytes.size--;
    }
    iconv_close(converter);
    return (ub_bytes){start, (size_t)(next - start)};
}

/* Nearly all of a table is ASCII, which is skipped 32 bytes at a time. */
static size_t ascii_length(const char *start, size_t size) {
    size_t length = 0;
    for (uint64_t words[4]; length + sizeof words <= size; length += sizeof words) {
        memcpy(words, start + length, sizeof words);
        if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080U) {
            break;
        }
    }
    while (length < size && (unsigned char)start[length] < 0x80) {
        length++;
    }
    return length;
}

static bool is_utf8(ub_bytes bytes) {
    size_t done = ascii_length(bytes.start, bytes.size);
    if (done == bytes.size) {
        return true;
    }
    iconv_t converter = iconv_open("UTF-16", "UTF-8");
    bool valid = opened(converter);
    while (valid && done < bytes.size) {
        char sink[512], *next = sink, *rest = (char *)bytes.start + done;
        size_t room = sizeof sink, left = bytes.size - done;
        valid = iconv(converter, &rest, &left, &next, &room) != (size_t)-1 || errno == E2BIG;
        done = bytes.size - left + ascii_length(rest, left);
    }
    if (opened(converter)) {
        iconv_close(converter);
    }
    return valid;
}

const char *ub_marked_encoding(ub_bytes bytes) {
    static const struct {
        const char *mark;
        size_t size;
        const char *encoding;
    } MARKS[] = {{"\xEF\xBB\xBF", 3, "UTF-8"},
                 {"\xFF\xFE\0\0", 4, "UTF-32"},
                 {"\0\0\xFE\xFF", 4, "UTF-32"},
                 {"\xFF\xFE", 2, "UTF-16"},
                 {"\xFE\xFF", 2, "UTF-16"}};
    for (size_t i = 0; i < sizeof MARKS / sizeof *MARKS; i++) {
        if (bytes.size >= MARKS[i].size && memcmp(bytes.start, MARKS[i].mark, MARKS[i].size) == 0) {
            return MARKS[i].encoding;
        }
    }
    return NULL;
}

unbraid_status ub_decode_file(const ub_input *input, ub_bytes bytes, ub_bytes *text) {
    const char *marked = ub_marked_encoding(bytes);
    const char *encoding = marked != NULL ? marked : input->options->encoding;
    if (marked != NULL && strcmp(marked, "UTF-8") == 0) {
        bytes = (ub_bytes){bytes.start + 3, bytes.size - 3};
        encoding = NULL;
    }
    if (encoding == NULL && is_utf8(bytes)) {
        *text = bytes;
        return UNBRAID_OK;
    }
    encoding = encoding != NULL ? encoding : "WINDOWS-1252";
    *text = ub_recode(input->arena, bytes, encoding, "UTF-8");
    return text->start != NULL ? UNBRAID_OK
                               : UB_FAIL(input->error, UNBRAID_BAD_SETTING,
                                         "%s: the encoding %s is not known", input->path, encoding);
}

static bool is_no_break_space(const char *text) {
    return text[0] == '\xC2' && text[1] == '\xA0';
}

ub_bytes ub_trim(ub_bytes bytes) {
    for (size_t space = 1; space > 0 && bytes.size > 0; bytes.size -= space) {
        space = (unsigned char)bytes.start[0] <= ' '
                    ? 1
                    : 2 * (bytes.size > 1 && is_no_break_space(bytes.start));
        bytes.start += space;
    }
    for (size_t space = 1; space > 0 && bytes.size > 0; bytes.size -= space) {
        const char *last = bytes.start + bytes.size - 1;
        space =
            (unsigned char)*last <= ' ' ? 1 : 2 * (bytes.size > 1 && is_no_break_space(last - 1));
    }
    return bytes;
}

const char *ub_decode_field(ub_arena *arena, ub_bytes bytes) {
    bytes = ub_trim(bytes);
    if (!is_utf8(bytes)) {
        bytes = ub_recode(arena, bytes, "WINDOWS-1252", "UTF-8");
    }
    char *text = bytes.size > 0 ? UB_NEW(arena, bytes.size + 1, char) : NULL;
    if (text == NULL) {
        return "";
    }
    for (size_t i = 0, length = 0; i < bytes.size; i++) {
        const bool no_break = i + 1 < bytes.size && is_no_break_space(bytes.start + i);
        text[length++] =
            (char)(no_break || (unsigned char)bytes.start[i] < ' ' ? ' ' : bytes.start[i]);
        i += no_break;
    }
    return text;
}

double ub_field_number(ub_bytes field) {
    field = ub_trim(field);
    if (field.size == 0) {
        return NAN;
    }
    const char *end = field.start + field.size;
    const char mark = memchr(field.start, ',', field.size) != NULL ? ',' : '.';
    double value = 0;
    return ub_scan_number(field.start, end, mark, &value) == end ? value : NAN;
}

bool ub_spells(ub_bytes bytes, const char *text) {
    return bytes.size == strlen(text) && strncasecmp(bytes.start, text, bytes.size) == 0;
}
