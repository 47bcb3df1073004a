/* Keeps the address spaces up to date: from perf's records of fork, exec, mmap and exit, and from
 * /proc for what was mapped before those began. */
#ifndef SR_RECORD_STACKS_SIDEBAND_H
#define SR_RECORD_STACKS_SIDEBAND_H

#include "base/error.h"
#include "record/stacks/kernel_symbols.h"
#include "record/stacks/spaces.h"

struct sr_sideband;

/* `epoll_fd` is woken when a ring is filling up. `symbols`, if not NULL, is told of BPF programs.
 */
SR_MUST_CHECK bool sr_sideband_open(struct sr_spaces *spaces, struct sr_kernel_symbols *symbols,
                                    uint32_t cpu_count, int epoll_fd, struct sr_sideband **out,
                                    struct sr_error *err);
/* False if a thread is still reading /proc at the deadline. Accepts NULL. */
bool sr_sideband_stop(struct sr_sideband *sideband, int64_t deadline_ns);
/* Only once it has stopped. */
void sr_sideband_close(struct sr_sideband *sideband);

/* The rest may be called from any thread. */
/* False if its changes cannot be followed. Mappings are then read again from /proc each second. */
bool sr_sideband_add_cpu(struct sr_sideband *sideband, uint32_t cpu);
/* Applies every change until `time_ns`, which has passed. Mostly it has nothing to do. */
void sr_sideband_catch_up(struct sr_sideband *sideband, int64_t time_ns);
/* Catches up, and asks /proc if the process is partly unknown. If the process holds its
 * mmap_lock, that is left to finish by itself after a moment. */
void sr_sideband_prepare(struct sr_sideband *sideband, int64_t time_ns, uint32_t tgid);

#endif
