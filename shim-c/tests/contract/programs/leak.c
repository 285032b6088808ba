/* Loses a block, for a sanitizer to find. */
#include <stdlib.h>

int main(void) {
    for (int count = 0; count < 10; count++) {
        void *volatile block = malloc(100);
        (void)block;
    }
}
