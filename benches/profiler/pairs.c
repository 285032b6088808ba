/* Nothing but malloc and free, of small blocks that the thread's cache serves. */
#include <stdlib.h>

int main(int argc, char **argv) {
    static void *volatile blocks[64];
    for (long count = argc > 1 ? atol(argv[1]) : 0; count > 0; count--) {
        free(blocks[count % 64]);
        blocks[count % 64] = malloc(16 + (size_t)count % 8 * 16);
    }
}
