/* Assertions and case selection for C and C++ test programs.
 *
 * A failed check exits with 1, so that it is never taken for the allocator's abort. It goes round
 * stdio and atexit, so it is safe in a forked child and in an event handler. */
#ifndef TAPMALLOC_CHECK_H
#define TAPMALLOC_CHECK_H

#include "lacking.h"
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

__attribute__((noreturn, format(printf, 3, 4))) static inline void
check_failed(const char *file, int line, const char *format, ...) {
    char message[512], text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(text, sizeof text, "%s:%d: %s\n", file, line, message);
    _exit(write(STDERR_FILENO, text, strlen(text)) < 0 ? 2 : 1);
}

#define FAIL(...) check_failed(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition) ((condition) ? (void)0 : FAIL("failed: %s", #condition))

/* Compares two integers, and shows both if the comparison fails: CHECK_THAT(size, <=, 64). */
#define CHECK_THAT(left, relation, right)                                                          \
    do {                                                                                           \
        long long left_value = (long long)(left), right_value = (long long)(right);                \
        if (!(left_value relation right_value))                                                    \
            FAIL("failed: %s %s %s, with %lld and %lld", #left, #relation, #right, left_value,     \
                 right_value);                                                                     \
    } while (0)

/* Ends a case that cannot run here. The harness says so aloud. */
#define SKIP(reason) (dprintf(STDERR_FILENO, "SKIPPED: %s, since %s\n", __func__, reason), _exit(0))

struct check_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) {#function, function}

/* The program's arguments after the case's name, ending in a null. */
__attribute__((unused)) static char **case_arguments;

/* Defines a `main` that runs the case named by the first argument, or lists the cases without one:
 * MAIN(CASE(size_zero), CASE(overflow)) */
#define MAIN(...)                                                                                  \
    int main(int argc, char **argv) {                                                              \
        static const struct check_case cases[] = {__VA_ARGS__};                                    \
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {                                \
            if (argc < 2) {                                                                        \
                puts(cases[i].name);                                                               \
            } else if (strcmp(argv[1], cases[i].name) == 0) {                                      \
                case_arguments = argv + 2;                                                         \
                cases[i].run();                                                                    \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        fflush(stdout);                                                                            \
        FAIL("name one of the cases that this program lists when run without arguments");          \
    }

#endif
