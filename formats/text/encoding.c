#include "text/encoding.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "platform/recode.h"
#include "text/number.h"

ub_bytes ub_recode(ub_arena *arena, ub_bytes bytes, const char *from, const char *to) {
    /* Pages that are never touched cost nothing. */
    char *start = UB_NEW(arena, 4 * bytes.size + 1, char);
    const size_t size =
        start != NULL ? ub_os_recode(from, to, bytes.start, bytes.size, start) : SIZE_MAX;
    return size != SIZE_MAX ? (ub_bytes){start, size} : (ub_bytes){0};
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

/* The bytes of the letter that starts here, or 0 unless that is valid UTF-8 beyond ASCII: in its
 * shortest form, no surrogate, and at most U+10FFFF. */
static size_t letter_length(const unsigned char *start, size_t size) {
    static const uint32_t LEAST[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const size_t length = start[0] >= 0xF0 ? 4 : start[0] >= 0xE0 ? 3 : 2;
    bool valid = start[0] >= 0xC0 && length <= size;
    uint32_t code = start[0] & 0xFFU >> length;
    for (size_t i = 1; valid && i < length; i++) {
        valid = (start[i] & 0xC0U) == 0x80;
        code = code << 6U | (start[i] & 0x3FU);
    }
    valid = valid && code >= LEAST[length] && code <= 0x10FFFF && code >> 11U != 0xD800 >> 11U;
    return valid ? length : 0;
}

static bool is_utf8(ub_bytes bytes) {
    size_t done = ascii_length(bytes.start, bytes.size);
    for (size_t length = 1; length > 0 && done < bytes.size;) {
        length = letter_length((const unsigned char *)bytes.start + done, bytes.size - done);
        done += length;
        done += ascii_length(bytes.start + done, bytes.size - done);
    }
    return done == bytes.size;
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
