/* Programs that do nothing: what any BPF tracer must pay for these tracepoints. */
#define HOOK(tracepoint)                                                      \
    __attribute__((section("tp_btf/" #tracepoint))) int on_##tracepoint(void) \
    {                                                                         \
        return 0;                                                             \
    }

HOOK(sched_switch)
HOOK(sched_waking)
HOOK(sched_wakeup_new)
HOOK(sched_migrate_task)

__attribute__((section("license"))) char program_license[] = "GPL";
