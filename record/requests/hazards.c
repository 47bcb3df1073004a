#include "record/requests/hazards.h"

#include <errno.h>
#include <fnmatch.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char throws[] = "an exception or a panic may unwind through it";
static const char switches[] = "the program switches between stacks";
static const char inspects[] = "the program's runtime reads return addresses from its stacks";

/* Symbols, defined or imported, the gravest first. A * can only end one. */
static const struct sign {
    const char *symbol, *danger;
} signs[] = {
    {"swapcontext", switches},
    {"setcontext", switches},
    {"makecontext", switches},
    {"jump_fcontext", switches},
    {"co_switch", switches},
    {"coctx_swap", switches},
    {"coro_transfer", switches},
    {"bthread_jump_fcontext", switches},
    {"PyInit__greenlet", switches},
    {"rb_fiber_resume", switches},
    {"zend_fiber_switch_context", switches},
    {"luaJIT_setmode", switches},
    {"erts_schedule", switches},
    {"__morestack", switches},
    {"JNI_CreateJavaVM", inspects},
    {"graal_create_isolate", inspects},
    {"_ZN2v87Isolate*", inspects},
    {"coreclr_initialize", inspects},
    {"mono_jit_init", inspects},
    {"caml_startup*", inspects},
    {"hs_init*", inspects},
    {"__gxx_personality_v0", throws},
    {"__cxa_throw", throws},
    {"rust_eh_personality", throws},
    {"_ZN3std9panicking*", throws},
};

/* Functions that return twice, have no return address, or look at theirs. */
static const char *const unusual[] = {
    "*setjmp",      "*vfork",    "clone",   "__clone*",   "*getcontext",  "_start",
    "dlopen",       "dlmopen",   "dlsym",   "dlvsym",     "_dl_runtime*", "_Unwind_*",
    "__cxa_*throw", "backtrace", "*mcount", "__fentry__", "__restore_rt",
};

struct search {
    bool nothrow;
    const struct sign *found;
};

static bool shows(const char *name, const char *symbol)
{
    size_t length = strcspn(symbol, "*");

    return *name == *symbol && strncmp(name, symbol, length) == 0 &&
           (symbol[length] || !name[length] || name[length] == '@');
}

static bool look_at(void *context, const char *name, const GElf_Sym *symbol)
{
    struct search *search = context;

    (void)symbol;
    for (const struct sign *sign = signs; sign < signs + SR_COUNT(signs); sign++)
        if (shows(name, sign->symbol) && !(sign->danger == throws && search->nothrow))
            search->found = !search->found || sign < search->found ? sign : search->found;
    return true;
}

static bool is_go(const struct sr_probed_binary *binary)
{
    static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".go.buildinfo",
                                           ".note.go.buildid"};

    for (size_t i = 0; i < SR_COUNT(sections); i++)
        if (sr_probed_binary_has_section(binary, sections[i]))
            return true;
    return false;
}

bool sr_hazards_check(const struct sr_probed_binary *binary, const struct sr_request_spec *spec,
                      struct sr_hazard *out, struct sr_error *err)
{
    struct search search = {.nothrow = spec->nothrow || spec->preset};

    *out = (struct sr_hazard){0};
    if (is_go(binary))
        return sr_fail(err, SR_USAGE,
                       "%.200s is a Go program. Go moves its stacks, so a return probe can crash "
                       "it, and a call does not stay on one thread; give it USDT probes with an id",
                       binary->path);
    if (spec->end)
        return true;
    for (size_t i = 0; i < SR_COUNT(unusual); i++)
        if (fnmatch(unusual[i], spec->begin, 0) == 0 && !strstr(spec->begin, "::"))
            return sr_fail(err, SR_USAGE,
                           "%.100s does not return as other functions do, so a return probe can "
                           "crash the program",
                           spec->begin);
    sr_probed_binary_symbols(binary, look_at, &search);
    if (search.found && search.found->danger == switches)
        return sr_fail(err, SR_USAGE,
                       "%.200s switches between stacks (it has %s), so a return probe can crash "
                       "it, and calls overlap on a thread; give USDT probes with an id, or marks",
                       binary->path, search.found->symbol);
    if (sr_kernel_breaks_returns())
        out->danger = "a seccomp filter can deny the system call that this kernel makes for it";
    else if (search.found)
        *out = (struct sr_hazard){search.found->danger, search.found->danger == throws};
    return true;
}

#ifdef __x86_64__

/* Since Linux 6.11 a return probe makes this system call, which raises SIGILL from anywhere else.
 * At first a seccomp filter could deny it, as those of Docker and systemd did. */
#define URETPROBE_CALL 335

static volatile sig_atomic_t was_reached;

static void note_reached(int signal_number)
{
    (void)signal_number;
    was_reached = true;
}

static bool reaches_the_call(void)
{
    was_reached = false;
    syscall(URETPROBE_CALL);
    return was_reached;
}

static bool can_be_denied(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {SR_COUNT(steps), steps};
    sigset_t none;

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_handler = note_reached}, NULL);
    return reaches_the_call() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0 && !reaches_the_call();
}

static bool breaks_returns;

/* A test that cannot be made counts as failed. */
static void test_returns(void)
{
    pid_t child = fork();
    int status = 0;

    if (child == 0)
        _exit(can_be_denied());
    breaks_returns = child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status;
}

bool sr_kernel_breaks_returns(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, test_returns);
    return breaks_returns;
}

#else

bool sr_kernel_breaks_returns(void)
{
    return false;
}

#endif
