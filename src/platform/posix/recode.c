#include "platform/recode.h"

#include <errno.h>
#include <iconv.h>

size_t ub_os_recode(const char *from, const char *to, const char *text, size_t size, char *out) {
    iconv_t converter = iconv_open(to, from);
    if ((intptr_t)converter == -1) {
        return SIZE_MAX;
    }
    char *rest = (char *)text, *next = out;
    size_t room = 4 * size;
    while (iconv(converter, &rest, &size, &next, &room) == (size_t)-1 && errno == EILSEQ &&
           size > 0) {
        rest++;
        size--;
    }
    iconv_close(converter);
    return (size_t)(next - out);
}
