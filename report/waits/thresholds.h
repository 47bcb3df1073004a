/* What counts as a finding. docs/findings.md lists these for users. */
#ifndef SR_REPORT_WAITS_THRESHOLDS_H
#define SR_REPORT_WAITS_THRESHOLDS_H

#include "report/waits/ledger.h"

/* One wait this long is felt in a request's latency. A healthy host has the odd wait of
 * SR_LONG_WAIT_NS, so those count only for a lock or a CPU, or when they come again and again. */
#define SR_STALL_NS (50 * SR_MS)
#define SR_REPEATS 3
/* Every thread of the machine can meet a kernel lock, and should hold it for microseconds. */
#define SR_KERNEL_LOCK_NS (10 * SR_MS)
/* An interpreter hands its lock on every 5 ms or so, and a few threads may be ahead. */
#define SR_GIL_NS (100 * SR_MS)
/* A server may well compute for a while before it answers. */
#define SR_COMPUTED_REPLY_NS (100 * SR_MS)

/* An outlier is this many times the median at its place, of at least so many waits. */
#define SR_OUTLIER_RATIO 20
#define SR_OUTLIER_SAMPLE 8

/* Steady badness: this share of the threads' time, and enough of it to be more than chance. */
#define SR_STEADY_PERCENT 20
#define SR_STEADY_IO_PERCENT 10
#define SR_STEADY_NS (100 * SR_MS)
/* Threads that hand work to each other on one CPU wait that briefly for it, and lose nothing. */
#define SR_STEADY_DELAY_NS (200 * SR_US)

/* Threads that share a busy CPU fairly wait a few time slices. One that was just woken has
 * something to answer, a step of a batch has not, and a niced one asked to wait. */
#define SR_WOKEN_DELAY_NS SR_LONG_WAIT_NS
#define SR_PREEMPTED_DELAY_NS (100 * SR_MS)
#define SR_BATCH_DELAY_NS (2 * SR_SECOND)

/* A quota's period is 100 ms as a rule, and this is the least of it that is worth a word. */
#define SR_THROTTLED_NS (5 * SR_MS)

/* A loop is serving if it was woken this often, and lags if few of its turns are long. */
#define SR_LOOP_INPUTS 10
#define SR_LOOP_RARE_RATIO 5
#define SR_STARTUP_NS (500 * SR_MS)
/* A fork takes about 10 ms for each GB, and under 2 ms in a small process. */
#define SR_FORK_NS (4 * SR_MS)

/* Young collections take this share of a healthy runtime's time. */
#define SR_PAUSED_PERCENT 10

/* A wait whose role only behaviour tells is stuck after this. */
#define SR_SILENT_NS SR_SECOND
/* A lock's holder went to sleep at most this long before the first thread that waits for it. */
#define SR_HOLDER_LEAD_NS SR_SECOND

/* A storm: processes born within SR_BURST_NS, which do next to nothing but together keep a CPU
 * this busy. The steps of a build do more, and a script that paces itself does less. */
#define SR_STORM_BIRTHS 50
#define SR_STORM_WORK_NS (5 * SR_MS)
#define SR_STORM_PERCENT 10
#define SR_STORM_NS (100 * SR_MS)

/* A request is slow if it takes this long, and this many times the median of its name. A shorter
 * tail counts if enough requests show it, and contention is most of it. */
#define SR_SLOW_REQUEST_NS SR_LONG_WAIT_NS
#define SR_SLOW_REQUEST_RATIO 4
#define SR_TAIL_NS (5 * SR_MS)
#define SR_TAIL_RATIO 10
#define SR_TAIL_SAMPLE 300

/* A process that lives less than this, and less than half the trace, is a step of some job. */
#define SR_TRANSIENT_NS (2 * SR_SECOND)

/* A cause under a third of the main one at its place is told as part of that. */
#define SR_MINOR_RATIO 3
/* But one whose waits are this many times as long needs only half of that. */
#define SR_APART_RATIO 4

/* Others fill a disk if they put this many times the victims' load on it, and at least so much. A
 * request is as much work as moving some bytes more. */
#define SR_RIVAL_RATIO 2
#define SR_LEAST_RIVAL_BYTES (UINT64_C(256) << 10)
#define SR_REQUEST_LOAD_BYTES (UINT64_C(32) << 10)
/* A shortage is behind reads if this part of them is of pages that were evicted. Every cache fills,
 * so without direct reclaim or swap a host is short only with under this part of it available. */
#define SR_REREAD_RATIO 4
#define SR_SHORT_OF_MEMORY_RATIO 10

/* For ranking: what a second of each victim's time counts for. A loop's turn holds up all its
 * clients, who are mostly on other hosts. */
#define SR_WEIGHT_SERVICE 32
#define SR_WEIGHT_OTHER 8
#define SR_WEIGHT_BATCH 1
#define SR_WEIGHT_TURN 4
/* Waits for a CPU that are shorter than this on average count half. */
#define SR_BRIEF_DELAY_NS (5 * SR_MS)

#endif
