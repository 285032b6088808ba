/* tapmalloc's events and hooks. docs/events.md and docs/hooks.md are the manual.
 * Generated from shim-c/src/public; do not edit. */

#ifndef TAPMALLOC_H
#define TAPMALLOC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** Tracks the `count` elements at `pointer`, under the name that they have in the source. */
#define TAPMALLOC_TRACK_BUFFER(pointer, count) \
  tapmalloc_track_buffer((pointer), (count) * sizeof *(pointer), #pointer)

/**
 * Gives the program its own default for a setting. It holds from the first allocation, and
 * variables override it. Use it at file scope, in the program and not in a shared library:
 *
 *     TAPMALLOC_DEFAULT(trim_threshold, "64 MiB");
 *
 * It refers to no symbol, so the program need not link the library, and runs without it.
 */
#define TAPMALLOC_DEFAULT(name, value) \
  __attribute__((used, section(".note.tapmalloc"), aligned(4))) static const struct { \
    uint32_t header[3]; \
    char owner[12]; \
    char entry[(sizeof(#name "=" value) + 3) / 4 * 4]; \
  } tapmalloc_default_##name = {{10, sizeof(#name "=" value), 1}, "tapmalloc", #name "=" value}

/**
 * A call to `mmap`.
 */
#define TAPMALLOC_EVENT_MMAP (1 << 0)

/**
 * A call to `munmap`.
 */
#define TAPMALLOC_EVENT_MUNMAP (1 << 1)

/**
 * A call to `mremap`.
 */
#define TAPMALLOC_EVENT_MREMAP (1 << 2)

/**
 * A call to `shmat`.
 */
#define TAPMALLOC_EVENT_SHMAT (1 << 3)

/**
 * A call to `shmdt`.
 */
#define TAPMALLOC_EVENT_SHMDT (1 << 4)

/**
 * A call to `sbrk`.
 */
#define TAPMALLOC_EVENT_SBRK (1 << 5)

/**
 * A call to `madvise`.
 */
#define TAPMALLOC_EVENT_MADVISE (1 << 6)

/**
 * A call to `brk`.
 */
#define TAPMALLOC_EVENT_BRK (1 << 7)

/**
 * A range of pages has been mapped.
 */
#define TAPMALLOC_EVENT_VM_MAPPED (1 << 8)

/**
 * A range is about to lose its pages. It may cover too much, never too little.
 */
#define TAPMALLOC_EVENT_VM_UNMAPPED (1 << 9)

/**
 * The heap has handed out a block.
 */
#define TAPMALLOC_EVENT_ALLOC (1 << 10)

/**
 * The heap is about to take a block back.
 */
#define TAPMALLOC_EVENT_FREE (1 << 11)

/**
 * The heap has resized or moved a block.
 */
#define TAPMALLOC_EVENT_REALLOC (1 << 12)

/**
 * Memory that the CPU may not be able to touch has been allocated.
 */
#define TAPMALLOC_EVENT_MEM_TYPE_ALLOC (1 << 13)

/**
 * Memory that the CPU may not be able to touch is about to be freed.
 */
#define TAPMALLOC_EVENT_MEM_TYPE_FREE (1 << 14)

/**
 * The pages are the heap's own.
 */
#define TAPMALLOC_FLAG_HEAP (1 << 0)

/**
 * The mapping was there before the subscription.
 */
#define TAPMALLOC_FLAG_EXISTING (1 << 1)

/**
 * The program emitted the event itself.
 */
#define TAPMALLOC_FLAG_EXTERNAL (1 << 2)

/**
 * The range may well keep its pages: only the call itself will tell.
 */
#define TAPMALLOC_FLAG_TENTATIVE (1 << 3)

/**
 * A queue was full, so the event covers every address.
 */
#define TAPMALLOC_FLAG_OVERFLOW (1 << 4)

/**
 * The call has been made or answered: `result` and `error` hold its outcome.
 */
#define TAPMALLOC_FLAG_DONE (1 << 5)

/**
 * The block was asked for filled with zeros.
 */
#define TAPMALLOC_FLAG_ZEROED (1 << 6)

/**
 * Another `malloc` may be holding its lock on this thread. If it is glibc's, the handler's calls
 * of it are diverted; otherwise the handler must not call it.
 */
#define TAPMALLOC_FLAG_MALLOC_LOCKED (1 << 7)

/**
 * The backstop reports it, so the pages have gone already.
 */
#define TAPMALLOC_FLAG_LATE (1 << 8)

/**
 * Other code's calls are not caught. The heap still reports its own pages.
 */
#define TAPMALLOC_HOOK_MODE_NONE 0

/**
 * GOT slots, data relocations and libc's symbol table lead to the hooks.
 */
#define TAPMALLOC_HOOK_MODE_RELOC 1

/**
 * libc's entry points lead to the hooks too, which catches its internal calls.
 */
#define TAPMALLOC_HOOK_MODE_PATCH 2

/**
 * Any address that no provider has told of.
 */
#define TAPMALLOC_MEMORY_HOST 0

/**
 * An NVIDIA GPU's.
 */
#define TAPMALLOC_MEMORY_CUDA 1

/**
 * Migrates between the host and NVIDIA GPUs.
 */
#define TAPMALLOC_MEMORY_CUDA_MANAGED 2

/**
 * An AMD GPU's.
 */
#define TAPMALLOC_MEMORY_ROCM 3

/**
 * Migrates between the host and AMD GPUs.
 */
#define TAPMALLOC_MEMORY_ROCM_MANAGED 4

/**
 * From `tapmalloc_software_alloc`.
 */
#define TAPMALLOC_MEMORY_SOFTWARE 5

/**
 * NVIDIA's driver, `libcuda`, and its runtime, `libcudart`.
 */
#define TAPMALLOC_VENDOR_CUDA 1

/**
 * AMD's `libamdhip64`.
 */
#define TAPMALLOC_VENDOR_HIP 2

/**
 * Collects releases, for code that cannot take a handler's call at any moment. Releases may be
 * made in signal handlers, and the child of a `fork` may go on using its copy.
 */
typedef struct tapmalloc_queue tapmalloc_queue;

/**
 * Something that happens to memory. A field that the kind has no use for is zero.
 */
typedef struct tapmalloc_event {
  /**
   * Exactly one kind.
   */
  uint32_t kind;
  /**
   * The start of the range or block, or a call's address argument.
   */
  void *address;
  /**
   * The bytes in the range, the size asked of the heap (for `FREE`, the usable size), or a
   * call's length argument.
   */
  size_t size;
  /**
   * What else there is to know.
   */
  uint32_t flags;
  /**
   * `VM_MAPPED` and `VM_UNMAPPED`: the kind of call behind it, if there is one.
   */
  uint32_t cause;
  /**
   * Calls: the return value, be it a pointer or a number; -1 for a failure.
   */
  ptrdiff_t result;
  /**
   * Calls: the `errno` of one that failed.
   */
  int32_t error;
  /**
   * Blocks: the number of the arena that serves the calling thread.
   */
  uint32_t arena;
  /**
   * `REALLOC`: where the block was.
   */
  void *old_address;
  /**
   * `MREMAP`: the target, with `MREMAP_FIXED`.
   */
  void *new_address;
  /**
   * `MREMAP`: the new length.
   */
  size_t new_size;
  /**
   * `SBRK`: how far the break moves.
   */
  ptrdiff_t increment;
  /**
   * `MMAP`: the offset in the file.
   */
  int64_t offset;
  /**
   * `MMAP`: the `PROT_` bits.
   */
  int32_t protection;
  /**
   * `MMAP`, `MREMAP` and `SHMAT`: the flags argument. `MADVISE`: the advice.
   */
  int32_t options;
  /**
   * `MMAP`: the file descriptor. `SHMAT`: the segment's id.
   */
  int32_t descriptor;
  /**
   * `MEM_TYPE_ALLOC` and `MEM_TYPE_FREE`: the number of the memory's type.
   */
  uint32_t memory_type;
  /**
   * `MEM_TYPE_ALLOC` and `MEM_TYPE_FREE`: which device of that type, or -1 if that is not known.
   */
  int32_t device;
} tapmalloc_event;

/**
 * Takes an event, which is valid during the call, and the `arg` that was given with it.
 * It must return: no `longjmp`, exception or cancellation may leave it.
 *
 * It may allocate and free, unless the event's call was made in a signal handler. It then runs in
 * that handler, which may have interrupted `malloc`, and must be async-signal-safe. A queue is.
 */
typedef void (*tapmalloc_handler)(struct tapmalloc_event *event, void *arg);

/**
 * The live blocks, by what points to them. Sizes are those that were asked for.
 */
typedef struct tapmalloc_leaks {
  /**
   * The bytes of the blocks that nothing points to, and of one block in each lost cycle.
   */
  size_t lost_bytes;
  /**
   * Their number.
   */
  size_t lost_blocks;
  /**
   * The bytes of the blocks that only lost blocks lead to.
   */
  size_t indirect_bytes;
  /**
   * Their number.
   */
  size_t indirect_blocks;
  /**
   * The bytes of the blocks that the program can still reach.
   */
  size_t reachable_bytes;
  /**
   * Their number.
   */
  size_t reachable_blocks;
} tapmalloc_leaks;

/**
 * What the heap holds, in bytes, and what it has done.
 *
 * `resident` is the sum of the six figures that follow it. While other threads allocate, all are
 * approximate.
 */
typedef struct tapmalloc_stats {
  /**
   * The heap's part of RSS, if the program has written all that it allocated.
   */
  size_t resident;
  /**
   * What the program asked for, in the blocks that it has.
   */
  size_t live;
  /**
   * What those blocks have beyond that: headers, and sizes rounded up to a class. It is estimated from
   * a sample of requests.
   */
  size_t rounding;
  /**
   * In free blocks that threads keep at hand, or that are on their way from one thread to another.
   */
  size_t cached;
  /**
   * Free and resident in slabs, where live blocks of the same class keep it from other uses.
   */
  size_t slab_free;
  /**
   * Free and resident elsewhere.
   */
  size_t dirty;
  /**
   * In the heap's own records.
   */
  size_t metadata;
  /**
   * In blocks that the program has: `live`, `rounding`, and any room for a direct map to grow into.
   */
  size_t in_use;
  /**
   * Mapped for blocks, whether or not it is resident: all arenas and direct maps.
   */
  size_t mapped;
  /**
   * The part of `dirty` that trimming would give back.
   */
  size_t releasable;
  /**
   * In blocks that have a mapping of their own. This is part of `in_use` and of `mapped`.
   */
  size_t direct;
  /**
   * How many blocks have a mapping of their own.
   */
  size_t direct_blocks;
  /**
   * How many arenas there are.
   */
  size_t arenas;
  /**
   * How many blocks the program has.
   */
  size_t live_blocks;
  /**
   * How many blocks have been allocated. A resize that copies is an allocation and a free.
   */
  uint64_t allocations;
  /**
   * How many have been freed.
   */
  uint64_t frees;
  /**
   * How many calls have given pages back to the kernel and kept their addresses.
   */
  uint64_t purges;
  /**
   * The bytes that those calls covered.
   */
  uint64_t purged;
  /**
   * How many system calls the heap has made on pages, purges included.
   */
  uint64_t system_calls;
} tapmalloc_stats;

/**
 * The blocks of one size class.
 */
typedef struct tapmalloc_class_stats {
  /**
   * The bytes of a block.
   */
  size_t size;
  /**
   * How many blocks the program has.
   */
  size_t live_blocks;
  /**
   * How many are free in threads' caches.
   */
  size_t cached_blocks;
  /**
   * How many slabs there are. Classes above 1 KiB have none, unless they are aligned.
   */
  size_t slabs;
  /**
   * How many blocks those hold when they are full.
   */
  size_t slab_blocks;
  /**
   * Whether the class is for blocks that are aligned to 2 KiB or more.
   */
  bool is_aligned;
} tapmalloc_class_stats;

/**
 * The counts of one kind of call on all threads, with the cost of measuring taken off.
 *
 * The median and the percentile are exact up to 64, and at most 3% low above that.
 */
typedef struct tapmalloc_perf_figures {
  /**
   * How many calls were measured.
   */
  uint64_t events;
  /**
   * The sum of their counts.
   */
  uint64_t total;
  /**
   * The count that half of them stayed within.
   */
  uint64_t median;
  /**
   * The count that 99% of them stayed within.
   */
  uint64_t percentile_99;
  /**
   * The greatest count.
   */
  uint64_t maximum;
} tapmalloc_perf_figures;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Has the kernel report each release in the mappings that hold this range, however it is made.
 * The first call starts a thread, so it must not come from a handler.
 *
 * Returns 0; `-ENOTSUP` if the kernel refuses `userfaultfd`; `-EBUSY` if another one watches the
 * pages; `-EAGAIN` if the thread did not start; or the kernel's reason for refusing these pages,
 * which is `-EINVAL` for those that are unmapped or of a kind that it cannot watch.
 */
int tapmalloc_backstop_watch(const void *address, size_t size);

/**
 * Sends a `VM_UNMAPPED` with `TAPMALLOC_FLAG_LATE` for each release of watched pages that began
 * before this call and has not been sent. Call it before each look-up, holding no lock that a
 * handler takes.
 */
void tapmalloc_backstop_barrier(void);

/**
 * Returns the type of the memory at `address`. It takes no lock and does not touch the address.
 */
int tapmalloc_memory_type(const void *address);

/**
 * As `tapmalloc_memory_type`. Unless that is `TAPMALLOC_MEMORY_HOST`, it also writes the start,
 * size and device of the allocation, each where its pointer is not null.
 */
int tapmalloc_memory_find(const void *address, void **start, size_t *size, int *device);

/**
 * Returns the name of a memory type, which lasts as long as the process, or null if there is none.
 */
const char *tapmalloc_memory_type_name(int memory_type);

/**
 * Returns the memory type called `name`, which is made if there is none; `-EINVAL` unless the
 * name has 1 to 31 bytes; or `-ENOSPC` if 32 have been made.
 */
int tapmalloc_memory_type_register(const char *name);

/**
 * For a provider: tells of memory that it has allocated, and raises `MEM_TYPE_ALLOC`.
 * Returns 0; `-EINVAL` for the host's type, an unknown one or an empty range; or `-ENOMEM`.
 */
int tapmalloc_device_allocated(int memory_type, int device, void *address, size_t size);

/**
 * For a provider: raises `MEM_TYPE_FREE` for the allocation that starts at `address`, and then
 * calls `release(address, arg)` to free it, unless that is null.
 *
 * Returns 0; `-ENOENT`, with neither done, if there is no such allocation; or `-ECANCELED` if
 * `release` did not return 0, in which case the allocation stays and is announced again.
 */
int tapmalloc_device_free(void *address, int (*release)(void *address, void *arg), void *arg);

/**
 * Hooks a vendor's allocation calls, after loading its driver if that is not loaded yet. Call it
 * before the program's first use of the GPU, and not from a handler.
 *
 * Returns 0; `-ENOENT` if there is no such library; `-ENOTSUP` if `TAPMALLOC_MMAP_HOOK_MODE` is
 * `none`; `-EACCES` if the system refused; or `-EINVAL` for an unknown vendor.
 */
int tapmalloc_device_hook(int vendor);

/**
 * Has `handler` called for each event of `events`, an OR of kinds, on the thread that raised it.
 *
 * Handlers run from the lowest priority up. One below 0 hears of a call before it is made, and
 * may change its arguments, or take its place by setting `result`, `error` and
 * `TAPMALLOC_FLAG_DONE`.
 *
 * Returns an id above 0; `-EINVAL` for no kinds, unknown kinds or a null handler; or `-ENOSPC`
 * if there are 64 subscribers already.
 */
int tapmalloc_subscribe(uint32_t events, int priority, tapmalloc_handler handler, void *arg);

/**
 * As `tapmalloc_subscribe`, and before it returns, sends `handler` a `VM_MAPPED` for each mapping
 * that exists. `events` must include that kind.
 */
int tapmalloc_subscribe_existing(uint32_t events,
                                 int priority,
                                 tapmalloc_handler handler,
                                 void *arg);

/**
 * Ends a subscription: no call starts after this. Outside a handler it also waits for the calls
 * under way. Returns 0, or `-ENOENT` if there is no such subscription.
 */
int tapmalloc_unsubscribe(int id);

/**
 * Returns 1 if a release that may touch the range has been announced and has not finished, else 0.
 *
 * A cache first enters the range where its handler will find it, then asks this, then pins the
 * pages; and keeps the entry only if the answer was 0.
 */
int tapmalloc_release_in_flight(const void *address, size_t size);

/**
 * Sends subscribers an event of one kind, not a call's, that the program has seen by its own means.
 *
 * Then it calls `release(arg)`, unless that is null. A release counts as in flight until that
 * returns, so it is the place for the system call. Returns 0, or `-EINVAL` and does neither.
 */
int tapmalloc_emit(uint32_t kind,
                   void *address,
                   size_t size,
                   void (*release)(void *arg),
                   void *arg);

/**
 * Returns the library's version, such as "0.1.0".
 */
const char *tapmalloc_version(void);

/**
 * Returns 1 if `block` came from this heap, and 0 if it did not. It is not touched, so any
 * address will do. For a freed block or a pointer into one, either answer may come.
 */
int tapmalloc_owns(const void *block);

/**
 * Walks the heap and verifies every invariant. Returns 0 if it is sound; otherwise prints what
 * is wrong on standard error and returns -1.
 */
int tapmalloc_check(void);

/**
 * Returns the `TAPMALLOC_HOOK_MODE_` in use. This installs nothing.
 */
int tapmalloc_hook_mode(void);

/**
 * Puts the hooks in now, if they are not in yet, and returns the `TAPMALLOC_HOOK_MODE_` in use.
 *
 * If they are switched off, the program is static or the system forbids them, it returns
 * `-ENOTSUP` and, unless `reason` is null, points `*reason` to a static string that says which.
 */
int tapmalloc_hook_install(const char **reason);

/**
 * Declares that the program has hooks of its own for `events`, among `VM_MAPPED` and
 * `VM_UNMAPPED`, and will emit them. Subscribing to those then installs nothing. This replaces
 * the last declaration; hooks that are in stay in. Returns 0 or `-EINVAL`.
 */
int tapmalloc_set_external(uint32_t events);

/**
 * Releases a page by each route, and then calls `report` for each: `reason` is null if its event
 * came, and otherwise says why not. Both strings are static. A handler must not call this.
 * Returns 0, `-EINVAL` for a null `report`, or `-ENOSPC` if it cannot subscribe.
 */
int tapmalloc_health_check(void (*report)(const char *route, const char *reason, void *arg),
                           void *arg);

/**
 * Stops the other threads, sorts the live blocks by what points to them, and fills in `*leaks`. It
 * works under `tapmalloc leaks` and `tapmalloc record`, and with `TAPMALLOC_LEAKS=1`.
 * Returns 0, `-ENOTSUP` in any other process, `-ENOENT` without `/proc`, `-ENOMEM`, `-EBUSY` if a
 * thread does not stop, or `-EINVAL` for a null. docs/leaks.md is the manual.
 */
int tapmalloc_scan_leaks(struct tapmalloc_leaks *leaks);

/**
 * Fills in `*stats`. Pass `sizeof *stats` as `size`, since later releases may add fields at the end.
 * Returns 0, or `-EINVAL` for a null. docs/services.md is the manual.
 */
int tapmalloc_read_stats(struct tapmalloc_stats *stats,
                         size_t size);

/**
 * Fills in up to `count` of `classes`, one for each size class. Pass `sizeof *classes` as `size`.
 * Returns how many classes there are, so a null array tells how long one has to be.
 */
size_t tapmalloc_read_class_stats(struct tapmalloc_class_stats *classes, size_t count, size_t size);

/**
 * Starts a heap profile that samples one block for each `interval` bytes allocated, or changes the
 * interval of the one that is running. Returns 0, `-EINVAL` for an interval of 0, or `-ENOMEM`.
 */
int tapmalloc_profile_start(size_t interval);

/**
 * Ends the heap profile, if there is one, and gives its memory back.
 */
void tapmalloc_profile_stop(void);

/**
 * Returns the heap profile's interval, or 0 if none is running.
 */
size_t tapmalloc_profile_interval(void);

/**
 * Passes the heap profile to `output` in pprof's format, piece by piece and not compressed. `output`
 * may allocate. Once it returns anything but 0 it is not called again, and this returns the same.
 * Otherwise this returns 0, `-ENOENT` if no profile is running, `-ENOMEM`, or `-EINVAL` for a null.
 */
int tapmalloc_profile_write(int (*output)(const void *bytes, size_t size, void *argument),
                            void *argument);

/**
 * `mmap`, without events.
 */
void *tapmalloc_orig_mmap(void *address,
                          size_t size,
                          int protection,
                          int flags,
                          int descriptor,
                          int64_t offset);

/**
 * `munmap`, without events.
 */
int tapmalloc_orig_munmap(void *address, size_t size);

/**
 * `mremap`, without events. `new_address` is null unless the flags ask for one.
 */
void *tapmalloc_orig_mremap(void *address,
                            size_t size,
                            size_t new_size,
                            int flags,
                            void *new_address);

/**
 * `madvise`, without events.
 */
int tapmalloc_orig_madvise(void *address, size_t size, int advice);

/**
 * `shmat`, without events.
 */
void *tapmalloc_orig_shmat(int segment, const void *address, int flags);

/**
 * `shmdt`, without events.
 */
int tapmalloc_orig_shmdt(const void *address);

/**
 * `brk`, without events.
 */
int tapmalloc_orig_brk(void *address);

/**
 * `sbrk`, without events.
 */
void *tapmalloc_orig_sbrk(ptrdiff_t increment);

/**
 * Returns the absolute path of the file that this process records to, or null if it has no trace.
 * It differs from `TAPMALLOC_RECORD` in a child, after an `exec`, and where that file was there
 * already. Under a size limit, it is that of the piece being written. The string lasts for good.
 */
const char *tapmalloc_trace_path(void);

/**
 * Names `size` bytes at `address`. While the process is recorded, the trace notes which of their
 * pages each phase touches, until they are freed, resized or unmapped. Otherwise it does nothing.
 * Up to 255 bytes of `name` are copied. docs/counters.md is the manual.
 */
void tapmalloc_track_buffer(const void *address, size_t size, const char *name);

/**
 * Stops tracking every buffer that starts at `address`.
 */
void tapmalloc_untrack_buffer(const void *address);

/**
 * Ends the current phase of the whole process, and begins one called `name`.
 */
void tapmalloc_phase(const char *name);

/**
 * Returns the name of the counter that measures each call, or null if `TAPMALLOC_PERF_COUNTER`
 * asks for none. It is "time" if the one asked for is unavailable.
 */
const char *tapmalloc_perf_counter(void);

/**
 * Fills in `*figures` for `call`, a name from the table such as "malloc". Returns 0, `-ENOENT` if
 * no such call has been measured, `-ENOTSUP` if no counter is on, or `-EINVAL` for a null.
 */
int tapmalloc_perf_read(const char *call, struct tapmalloc_perf_figures *figures);

/**
 * Sets `*queue` to a queue with room for at least `capacity` events of `events`, which are among
 * `VM_UNMAPPED`, `FREE` and `MEM_TYPE_FREE`. Returns 0, `-EINVAL`, `-ENOSPC` or `-ENOMEM`.
 */
int tapmalloc_queue_create(uint32_t events, size_t capacity, struct tapmalloc_queue **queue);

/**
 * Calls `handler` for each release since the last drain. If some found no room, one more event
 * has `TAPMALLOC_FLAG_OVERFLOW` and covers every address. One thread may drain a queue at a time.
 * Returns 0, or `-EINVAL` for a null queue or handler.
 */
int tapmalloc_queue_drain(struct tapmalloc_queue *queue, tapmalloc_handler handler, void *arg);

/**
 * Ends a queue's subscription and frees it. Null is ignored.
 */
void tapmalloc_queue_destroy(struct tapmalloc_queue *queue);

/**
 * Changes a setting now, whatever a variable has said. `name` is that of the variable, in any case
 * and with or without `TAPMALLOC_`. `value` is written as in the variable, and "" brings back
 * tapmalloc's own default. docs/configuration.md is the manual.
 *
 * Returns 0, `-ENOENT` for an unknown name, `-EINVAL` for a bad value or a null, `-EPERM` if the
 * setting is read only at start-up, or the negative `errno` with which what it turns on failed.
 */
int tapmalloc_set(const char *name, const char *value);

/**
 * Writes the value that a setting was last given, or else its default, as text: "on", "off", a
 * decimal number, a word or a path. It is "" if tapmalloc chooses as it goes. As `snprintf` does,
 * it writes at most `size` bytes, the last a zero, and returns the length of the whole text.
 *
 * Returns `-ENOENT` for an unknown name, or `-EINVAL` for a null; `buffer` may be null if `size` is 0.
 */
int tapmalloc_get(const char *name,
                  char *buffer,
                  size_t size);

/**
 * Returns `size` bytes of zeros on a device in software, which fault when the CPU touches them;
 * or null if `size` is 0 or there is no memory. `device` may be any number.
 */
void *tapmalloc_software_alloc(int device, size_t size);

/**
 * Frees what `tapmalloc_software_alloc` returned. Returns 0, or `-ENOENT` for any other address.
 */
int tapmalloc_software_free(void *address);

/**
 * Copies `size` bytes between the host and the software device, in either direction.
 * Returns 0, or `-EINVAL` unless one range is the host's and the other lies within one buffer.
 */
int tapmalloc_software_copy(void *to, const void *from, size_t size);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TAPMALLOC_H */
