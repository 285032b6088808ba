/* How a program talks to the valgrind tool in sharing.c. Without it, these do nothing. */
#pragma once

#include <valgrind/valgrind.h>

enum { START_COUNTING = VG_USERREQ_TOOL_BASE('S', 'H'), STOP_COUNTING };

#ifndef INSIDE_THE_TOOL
#include <poll.h>

/* The bounds of the program's own code, whose writes are not the allocator's. */
extern char __executable_start[], etext[];

static inline void start_counting_writes(void) {
    VALGRIND_DO_CLIENT_REQUEST_STMT(START_COUNTING, __executable_start, etext, 0, 0, 0);
}

static inline void stop_counting_writes(void) {
    VALGRIND_DO_CLIENT_REQUEST_STMT(STOP_COUNTING, 0, 0, 0, 0, 0);
}

/* Valgrind runs one thread at a time. Short turns bring that nearer to a core for each.
 * It passes the turn at any system call that may block, and this one keeps the processor. */
static inline void take_turns(void) {
    if (RUNNING_ON_VALGRIND)
        poll(NULL, 0, 0);
}
#endif
