#include "record/requests/cost.h"

#include "record/host/clock.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sys/auxv.h>
#include <unistd.h>

#define OWN_FILE "/proc/self/exe"
#define BATCHES 9
#define BATCH_CALLS 32

#ifdef __x86_64__
#define STEPPED "mov %rdi, %rax"
#else
#define STEPPED "mov x0, x1"
#endif

void sr_emulated_target(void), sr_stepped_target(void), sr_return_target(void);

__asm__(".pushsection .text\n"
        ".balign 16\n"
        ".globl sr_emulated_target, sr_stepped_target, sr_return_target\n"
        ".hidden sr_emulated_target, sr_stepped_target, sr_return_target\n"
        "sr_emulated_target: nop; ret\n"
        "sr_stepped_target: " STEPPED "; ret\n"
        "sr_return_target: nop; ret\n"
        ".popsection");

/* Directly, since these have no landing pads for indirect calls. */
static void call_target(enum sr_trap trap)
{
    if (trap == SR_TRAP_EMULATED)
        sr_emulated_target();
    else if (trap == SR_TRAP_STEPPED)
        sr_stepped_target();
    else
        sr_return_target();
}

static int compare_times(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

    return (a > b) - (a < b);
}

static uint32_t time_calls(enum sr_trap trap)
{
    int64_t batches_ns[BATCHES];

    for (int batch = 0; batch < BATCHES; batch++) {
        int64_t start_ns = sr_clock_now_ns();

        for (int call = 0; call < BATCH_CALLS; call++)
            call_target(trap);
        batches_ns[batch] = sr_clock_now_ns() - start_ns;
    }
    qsort(batches_ns, BATCHES, sizeof(*batches_ns), compare_times);
    return (uint32_t)(batches_ns[BATCHES / 2] / BATCH_CALLS);
}

static bool find_own_offset(void (*target)(void), uint64_t *offset)
{
    int fd = sr_open_regular(OWN_FILE, 0);
    struct sr_source source;
    struct sr_elf layout;
    bool found;

    if (fd < 0)
        return false;
    source = sr_source_of_fd(fd);
    found =
        sr_elf_parse(&source, &layout) &&
        sr_elf_offset_of(&layout, (uintptr_t)target - getauxval(AT_ENTRY) + layout.entry, offset);
    close(fd);
    errno = ENOEXEC;
    return found;
}

bool sr_trap_costs_measure(struct sr_trap_costs *costs, struct bpf_program *program,
                           bool with_returns)
{
    static void (*const targets[SR_TRAPS])(void) = {sr_emulated_target, sr_stepped_target,
                                                    sr_return_target};

    for (enum sr_trap trap = 0; trap < (with_returns ? SR_TRAPS : SR_TRAP_RETURN); trap++) {
        LIBBPF_OPTS(bpf_uprobe_opts, options, .retprobe = trap == SR_TRAP_RETURN);
        uint64_t offset;

        if (!find_own_offset(targets[trap], &offset))
            return false;
        costs->links[trap] =
            bpf_program__attach_uprobe_opts(program, 0, OWN_FILE, offset, &options);
        if (!costs->links[trap])
            return false;
        costs->ns[trap] = time_calls(trap);
    }
    /* The trap at a function's entry is counted there. */
    costs->ns[SR_TRAP_RETURN] -= SR_MIN(costs->ns[SR_TRAP_RETURN], costs->ns[SR_TRAP_EMULATED]);
    return true;
}

void sr_trap_costs_detach(struct sr_trap_costs *costs)
{
    for (size_t trap = 0; trap < SR_TRAPS; trap++) {
        bpf_link__destroy(costs->links[trap]);
        costs->links[trap] = NULL;
    }
}
