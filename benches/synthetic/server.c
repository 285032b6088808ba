/* Server threads that inherit each other's blocks. Each serves one table of
 * connections for a while, starts its successor and exits. */
#include "../bench.h"

#include <semaphore.h>

enum { TABLES = 4, CONNECTIONS = 5000, REQUESTS = 50000 };

typedef struct {
    void **blocks;
    Random random;
    size_t generations;
    uint64_t bytes;
} Table;

static sem_t finished;

static void *serve(void *argument) {
    Table table = *(Table *)argument;
    for (size_t request = 0; request < REQUESTS; request++) {
        void **slot = &table.blocks[below(&table.random, CONNECTIONS)];
        table.bytes += block_free(*slot);
        *slot = block_new(between(&table.random, 8, 1000));
    }
    table.generations--;
    *(Table *)argument = table;
    pthread_detach(pthread_self());
    if (table.generations)
        start(serve, (uintptr_t)argument);
    else
        sem_post(&finished);
    return NULL;
}

int main(int argc, char **argv) {
    size_t generations = 1 + scaled(argc, argv, 18);
    Table tables[TABLES];
    sem_init(&finished, 0, 0);
    for (size_t index = 0; index < TABLES; index++) {
        Table *table = &tables[index];
        *table = (Table){slots_new(CONNECTIONS), seeded(index), generations, 0};
        for (size_t slot = 0; slot < CONNECTIONS; slot++)
            table->blocks[slot] = block_new(between(&table->random, 8, 1000));
    }
    for (size_t index = 0; index < TABLES; index++)
        start(serve, (uintptr_t)&tables[index]);
    for (size_t index = 0; index < TABLES; index++)
        sem_wait(&finished);
    uint64_t bytes = 0;
    for (size_t index = 0; index < TABLES; index++)
        bytes += tables[index].bytes + slots_free(tables[index].blocks, CONNECTIONS);
    return finish(bytes);
}
