/* Functions of glibc's that Debian's libunwind.a and libgcc.a call, and musl lacks. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>

__attribute__((weak)) unsigned long __getauxval(unsigned long key) { return getauxval(key); }

int __fprintf_chk(FILE *stream, int level, const char *format, ...) {
    (void)level;
    va_list arguments;
    va_start(arguments, format);
    int written = vfprintf(stream, format, arguments);
    va_end(arguments);
    return written;
}
