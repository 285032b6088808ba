/* glibc's fortified `fprintf`, which Debian's libunwind.a calls and musl lacks. */
#include <stdarg.h>
#include <stdio.h>

int __fprintf_chk(FILE *stream, int level, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int written = vfprintf(stream, format, arguments);
    va_end(arguments);
    return written;
}
