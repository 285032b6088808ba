/* The scan on demand of docs/leaks.md. */
#include <stdio.h>
#include <tapmalloc.h>

int main(void) {
    tapmalloc_leaks found;
    if (tapmalloc_scan_leaks(&found) == 0 && found.lost_blocks > 0)
        printf("%zu bytes are lost\n", found.lost_bytes + found.indirect_bytes);
}
