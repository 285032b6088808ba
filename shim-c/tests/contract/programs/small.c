/* Makes a few calls, and prints the resident KiB of each stretch of the library's code. */
#include "check.h"
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    for (size_t size = 24; size < 8192; size *= 4)
        free(realloc(calloc(1, size), size + 16));
    FILE *maps = fopen("/proc/self/smaps", "r");
    CHECK(maps != NULL);
    bool is_code = false;
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        long resident;
        if (strstr(line, " r-xp ") != NULL && strstr(line, "libtapmalloc") != NULL)
            is_code = true;
        if (is_code && sscanf(line, "Rss: %ld", &resident) == 1) {
            printf("%ld\n", resident);
            is_code = false;
        }
    }
    fclose(maps);
}
