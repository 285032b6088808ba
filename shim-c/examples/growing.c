/* A service whose memory grows for two reasons, which docs/growth.md finds.
 * It prints its process id, goes into the background, and ends after two minutes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct row {
    struct row *next;
    char text[120];
};

static struct row *sessions;
static char *volatile last_reply;

static struct row *push(struct row *row, struct row *list) {
    *row = (struct row){.next = list};
    return row;
}

static void answer_request(void) {
    /* The leak: nothing frees the reply before this one. */
    last_reply = malloc(20000);
    memset(last_reply, ' ', 20000);
}

/* Sessions are small, and the program needs them. But they are made among the rows of an import. */
static void open_session(void) { sessions = push(malloc(sizeof *sessions), sessions); }

static void import_rows(void) {
    struct row *rows = NULL;
    for (int count = 0; count < 800000; count++) {
        rows = push(malloc(sizeof *rows), rows);
        if (count % 100 == 0)
            open_session();
    }
    for (struct row *next; rows != NULL; rows = next) {
        next = rows->next;
        free(rows);
    }
}

int main(void) {
    import_rows();
    pid_t child = fork();
    if (child != 0)
        return child < 0 || printf("%d\n", child) < 0;
    fclose(stdout);
    fclose(stderr);
    alarm(120);
    for (;;) {
        answer_request();
        usleep(10000);
    }
}
