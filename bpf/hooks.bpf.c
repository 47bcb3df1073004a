/* The one BPF object. Rec loads only the programs of the classes that it records.
 * A hook that reads its arguments' fields at every event is a tp_btf program, which needs no helper
 * call for that. The others are raw_tp ones, which load faster. */
#include "bpf/block.bpf.h"
#include "bpf/hotplug.bpf.h"
#include "bpf/ipi.bpf.h"
#include "bpf/lock.bpf.h"
#include "bpf/memory.bpf.h"
#include "bpf/objects/iterators.bpf.h"
#include "bpf/requests.bpf.h"
#include "bpf/sample.bpf.h"
#include "bpf/sched.bpf.h"
#include "bpf/snapshot.bpf.h"
#include "bpf/timers.bpf.h"
#include "bpf/work.bpf.h"

/* The kernel offers its tracing helpers only to programs under a licence compatible with its own.
 */
char licence[] SEC("license") = "Dual MIT/GPL";
