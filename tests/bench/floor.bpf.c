/* Programs that do nothing: what any BPF tracer must pay for these tracepoints. The other build
 * adds the busiest of default rec's, and reads the clock. */
#ifdef AS_DEFAULT_REC
#define READ_CLOCK() ((unsigned long (*)(void))5)() /* bpf_ktime_get_ns */
#else
#define READ_CLOCK()
#endif

#define HOOK(tracepoint)                                                      \
    __attribute__((section("tp_btf/" #tracepoint))) int on_##tracepoint(void) \
    {                                                                         \
        READ_CLOCK();                                                         \
        return 0;                                                             \
    }

HOOK(sched_switch)
HOOK(sched_waking)
HOOK(sched_wakeup_new)
HOOK(sched_migrate_task)
#ifdef AS_DEFAULT_REC
HOOK(softirq_raise)
HOOK(softirq_entry)
HOOK(softirq_exit)
#endif

__attribute__((section("license"))) char program_license[] = "GPL";
