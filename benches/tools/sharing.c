/* A valgrind tool that sees every store, and counts those that would move cache lines between
 * cores. A store is the allocator's if it is not in the program's own code, so the copies that
 * libc makes for it count too. It prints these, and a note on each of the busiest lines:
 *
 *   atomics        the allocator's atomic read-modify-write instructions
 *   shared_writes  its writes to lines that more than one thread wrote while it counted
 *   takeovers      its writes to a line that another thread wrote last
 *   busiest_line   the takeovers of the line that had most */
#if defined(__aarch64__)
#define VGA_arm64 1
#define VGP_arm64_linux 1
#else
#define VGA_amd64 1
#define VGP_amd64_linux 1
#endif
#define VGO_linux 1

#include <valgrind/pub_tool_basics.h>

#include <valgrind/pub_tool_debuginfo.h>
#include <valgrind/pub_tool_hashtable.h>
#include <valgrind/pub_tool_libcbase.h>
#include <valgrind/pub_tool_libcprint.h>
#include <valgrind/pub_tool_machine.h>
#include <valgrind/pub_tool_mallocfree.h>
#include <valgrind/pub_tool_threadstate.h>
#include <valgrind/pub_tool_tooliface.h>

#define INSIDE_THE_TOOL
#include "sharing.h"

enum { LINE_BYTES = 64, NOTES = 3 };

/* The first two fields are the hash table's. */
typedef struct Line {
    struct Line *next;
    UWord number;
    ThreadId last_writer;
    ULong writes, takeovers;
    Bool is_shared;
    /* The instruction that took it over last. */
    Addr taker;
} Line;

static VgHashTable *lines;
static Addr program_start, program_end;
static ULong atomics;

static void note_write(Addr address, UWord size, Addr instruction, UWord is_atomic) {
    if (!lines)
        return;
    Bool counts = instruction < program_start || instruction >= program_end;
    ThreadId writer = VG_(get_running_tid)();
    atomics += counts && is_atomic;
    for (UWord number = address / LINE_BYTES; number * LINE_BYTES < address + size; number++) {
        Line *line = VG_(HT_lookup)(lines, number);
        if (!line) {
            line = VG_(malloc)("line", sizeof *line);
            *line = (Line){.number = number, .last_writer = writer};
            VG_(HT_add_node)(lines, line);
        }
        line->writes += counts;
        if (line->last_writer != writer) {
            line->last_writer = writer;
            line->is_shared = True;
            line->takeovers += counts;
            line->taker = counts ? instruction : line->taker;
        }
    }
}

static Int by_takeovers(const void *left, const void *right) {
    ULong one = (*(Line *const *)left)->takeovers, other = (*(Line *const *)right)->takeovers;
    return (one < other) - (one > other);
}

static void report(void) {
    UInt count;
    Line **all = (Line **)VG_(HT_to_array)(lines, &count);
    VG_(ssort)(all, count, sizeof *all, by_takeovers);
    ULong shared_writes = 0, takeovers = 0;
    for (UInt at = 0; at < count; at++) {
        Line *line = all[at];
        shared_writes += line->is_shared ? line->writes : 0;
        takeovers += line->takeovers;
        if (at < NOTES && line->takeovers) {
            const HChar *function = "?";
            VG_(get_fnname)(VG_(current_DiEpoch)(), line->taker, &function);
            VG_(printf)("# line %#lx: %llu takeovers, last in %s\n", line->number * LINE_BYTES,
                        line->takeovers, function);
        }
    }
    VG_(printf)("atomics %llu\nshared_writes %llu\ntakeovers %llu\nbusiest_line %llu\n", atomics,
                shared_writes, takeovers, count ? all[0]->takeovers : 0);
}

static Bool serve(ThreadId thread, UWord *words, UWord *answer) {
    (void)thread;
    *answer = 0;
    if (words[0] == START_COUNTING) {
        program_start = words[1];
        program_end = words[2];
        lines = VG_(HT_construct)("lines");
    } else if (words[0] == STOP_COUNTING && lines) {
        report();
        lines = NULL;
    }
    return VG_IS_TOOL_USERREQ('S', 'H', words[0]);
}

static void watch(IRSB *block, IRExpr *address, Int size, IRExpr *guard, Addr at, Bool is_atomic) {
    IRExpr **arguments = mkIRExprVec_4(address, mkIRExpr_HWord(size), mkIRExpr_HWord(at),
                                       mkIRExpr_HWord(is_atomic));
    IRDirty *call = unsafeIRDirty_0_N(0, "note_write", VG_(fnptr_to_fnentry)(note_write), arguments);
    if (guard)
        call->guard = guard;
    addStmtToIRSB(block, IRStmt_Dirty(call));
}

static IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
                        const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                        IRType host_word) {
    (void)closure, (void)layout, (void)extents, (void)host, (void)guest_word, (void)host_word;
    IRSB *out = deepCopyIRSBExceptStmts(in);
    Addr at = 0;
#define SIZE(data) sizeofIRType(typeOfIRExpr(in->tyenv, data))
    for (Int index = 0; index < in->stmts_used; index++) {
        IRStmt *step = in->stmts[index];
        addStmtToIRSB(out, step);
        if (step->tag == Ist_IMark) {
            at = step->Ist.IMark.addr;
        } else if (step->tag == Ist_Store) {
            watch(out, step->Ist.Store.addr, SIZE(step->Ist.Store.data), NULL, at, False);
        } else if (step->tag == Ist_StoreG) {
            IRStoreG *store = step->Ist.StoreG.details;
            watch(out, store->addr, SIZE(store->data), store->guard, at, False);
        } else if (step->tag == Ist_CAS) {
            IRCAS *swap = step->Ist.CAS.details;
            watch(out, swap->addr, SIZE(swap->dataLo), NULL, at, True);
        } else if (step->tag == Ist_LLSC && step->Ist.LLSC.storedata) {
            watch(out, step->Ist.LLSC.addr, SIZE(step->Ist.LLSC.storedata), NULL, at, True);
        }
    }
    return out;
}

static void after_options(void) {}

static void at_exit(Int status) { (void)status; }

static void before_options(void) {
    VG_(details_name)("sharing");
    VG_(details_description)("counts writes to shared cache lines");
    VG_(details_copyright_author)("Part of tapmalloc's benchmarks");
    VG_(details_bug_reports_to)("tapmalloc's maintainers");
    VG_(basic_tool_funcs)(after_options, instrument, at_exit);
    VG_(needs_client_requests)(serve);
}

VG_DETERMINE_INTERFACE_VERSION(before_options)
