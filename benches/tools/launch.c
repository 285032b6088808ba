/* launch REPORT SECONDS [NAME=VALUE...] -- PROGRAM [ARGUMENT...]
 *
 * Runs the program with those variables and a time limit, and writes what it cost
 * to REPORT. A child's peak RSS starts from that of the process that forked it, so
 * the parent must be as small as this one. The variables, LD_PRELOAD among them,
 * reach the program alone. SIGTERM is passed on, and then is a good end for it. */
#include "../bench.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

static volatile sig_atomic_t program_id, was_stopped;

static void pass_on(int cause) {
    was_stopped = 1;
    kill(program_id, cause);
}

int main(int argc, char **argv) {
    int program = 3;
    while (program < argc && strcmp(argv[program], "--") != 0)
        putenv(argv[program++]);
    require(++program < argc, "usage: launch REPORT SECONDS [NAME=VALUE...] -- PROGRAM...");
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    uint64_t began = nanoseconds(CLOCK_MONOTONIC);
    pid_t child = fork();
    require(child >= 0, "cannot fork");
    if (child == 0) {
        /* Both outlast exec. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(atoi(argv[2]));
        execvp(argv[program], argv + program);
        perror(argv[program]);
        _exit(127);
    }
    program_id = child;
    signal(SIGTERM, pass_on);
    int status;
    struct rusage usage;
    require(wait4(child, &status, 0, &usage) == child, "cannot wait for the program");
    uint64_t took = nanoseconds(CLOCK_MONOTONIC) - began;

    if (WIFSIGNALED(status) && !(was_stopped && WTERMSIG(status) == SIGTERM)) {
        int cause = WTERMSIG(status);
        fprintf(stderr, "%s\n", cause == SIGALRM ? "Ran out of time" : strsignal(cause));
        return 128 + cause;
    }
    FILE *report = fopen(argv[1], "w");
    require(report != NULL, "cannot write the report");
    fprintf(report, "seconds %.9f\npeak_kib %ld\nfaults %ld\nsystem_seconds %f\n", took / 1e9,
            usage.ru_maxrss, usage.ru_minflt + usage.ru_majflt, seconds(usage.ru_stime));
    fprintf(report, "processor_seconds %f\n", seconds(usage.ru_utime) + seconds(usage.ru_stime));
    require(fclose(report) == 0, "cannot write the report");
    return WEXITSTATUS(status);
}
