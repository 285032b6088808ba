// A service that does what each line of its input says, and answers each with a line. Between lines it
// is idle. It links nothing of ours.
#include <check.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define SITE __attribute__((noipa))

__attribute__((weak)) int tapmalloc_profile_start(size_t);
__attribute__((weak)) void tapmalloc_profile_stop(void);
__attribute__((weak)) int tapmalloc_profile_write(int (*)(const void *, size_t, void *), void *);

static void *volatile sink;

static inline __attribute__((always_inline)) void *used(void *block, size_t size) {
    CHECK(block != NULL);
    return sink = memset(block, 1, size);
}

#define NEW(size) used(malloc(size), size)

// 12.8 MB stay, and 64 MB come and go.
static SITE void remember(void) { NEW(640); }
static SITE void scratch(void) { free(NEW(3200)); }

static void leak(void) {
    for (int count = 0; count < 20000; count++) {
        remember();
        scratch();
    }
}

// 1 MB of survivors among 100 MB of rows.
static SITE void survive(void) { NEW(128); }
static SITE void *new_row(void) { return NEW(128); }

static void fragment(void) {
    void **rows = NULL;
    for (int count = 0; count < 800000; count++) {
        void **row = new_row();
        *row = rows;
        rows = row;
        if (count % 100 == 0)
            survive();
    }
    for (void **next; rows != NULL; rows = next) {
        next = *rows;
        free(rows);
    }
    malloc_trim(0);
}

// Each site allocates about 30 MB, in its own way, and keeps its own share.
static SITE void tiny_kept(int turn) { for (int n = 0; n < 100; n++) NEW(1 + (size_t)(turn + n) % 40); }
static SITE void small_brief(int turn) { for (int n = 0; n < 10; n++) free(NEW(100 + (size_t)turn % 200)); }
static SITE void zeroed_half_kept(int turn) {
    void *block = used(calloc(4, 500), 1);
    if (turn % 2)
        free(block);
}
static SITE void aligned_kept(int turn) {
    if (turn % 2)
        used(memalign(4096, 4000), 1);
}
static SITE void large_slowly_freed(int turn) {
    static __thread void *queue[20];
    if (turn % 50 == 0) {
        free(queue[turn / 50 % 20]);
        queue[turn / 50 % 20] = used(malloc(100000), 1);
    }
}
static SITE void resized(int turn) {
    void *block = NULL;
    for (size_t size = 190; size < 210; size += 2)
        block = used(realloc(block, size), 1);
    if (turn % 2)
        free(block);
}

static void *mix_on_a_thread(void *turns) {
    for (int turn = 0; turn < (intptr_t)turns; turn++) {
        tiny_kept(turn), small_brief(turn), zeroed_half_kept(turn);
        aligned_kept(turn), large_slowly_freed(turn), resized(turn);
    }
    return NULL;
}

static void mix(void) {
    for (int count = 0; count < 100; count++) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, mix_on_a_thread, (void *)(intptr_t)50) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
    }
    mix_on_a_thread((void *)(intptr_t)10000);
}

static void run_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin != NULL);
    ((void (*)(void))dlsym(plugin, "run"))();
    CHECK(dlclose(plugin) == 0);
}

static int put(const void *bytes, size_t size, void *file) {
    return fwrite(bytes, 1, size, file) != size;
}

static void write_profile(const char *path) {
    FILE *file = fopen(path, "w");
    CHECK(file != NULL && tapmalloc_profile_write(put, file) == 0 && fclose(file) == 0);
}

// The child leaks too, and writes its profile.
static void in_child(const char *path) {
    int status;
    if (fork() == 0) {
        leak();
        write_profile(path);
        _exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

// Has 100 MB each of a block that is never written, a mapping of its own, and an untouched file.
static void map_memory(void) {
    size_t size = 100000000;
    int file = fileno(tmpfile()), access = PROT_READ | PROT_WRITE;
    CHECK((sink = calloc(1, size)) != NULL && ftruncate(file, (off_t)size) == 0);
    used(mmap(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size);
    CHECK(mmap(NULL, size, access, MAP_PRIVATE, file, 0) != MAP_FAILED);
    NEW(size / 2);
}

int main(void) {
    char line[4096];
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (fgets(line, sizeof line, stdin) != NULL) {
        const char *word = strtok(line, " \n"), *argument = strtok(NULL, "\n");
        if (strcmp(word, "leak") == 0)
            leak();
        else if (strcmp(word, "fragment") == 0)
            fragment();
        else if (strcmp(word, "mix") == 0)
            mix();
        else if (strcmp(word, "plugin") == 0)
            run_plugin(argument);
        else if (strcmp(word, "start") == 0)
            CHECK(tapmalloc_profile_start((size_t)atol(argument)) == 0);
        else if (strcmp(word, "stop") == 0)
            tapmalloc_profile_stop();
        else if (strcmp(word, "write") == 0)
            write_profile(argument);
        else if (strcmp(word, "child") == 0)
            in_child(argument);
        else if (strcmp(word, "map") == 0)
            map_memory();
        else if (strcmp(word, "poke") == 0)
            free(NEW(100000));
        else
            FAIL("no such command: %s", word);
        puts("done");
    }
}
