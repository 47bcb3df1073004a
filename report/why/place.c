#include "report/why/place.h"

#include "report/cli/filter.h"

#include <stdio.h>
#include <string.h>

struct known_wait {
    const char *function; /* A glob. */
    struct sr_wait_place place;
};

/* The match nearest the leaf counts. */
static const struct known_wait kernel_waits[] = {
    {"*pipe_read*", {"pipe read", SR_HABIT_UNKNOWN}},
    {"*pipe_write*", {"pipe write", SR_HABIT_UNKNOWN}},
    {"*futex_lock_pi*", {"futex", SR_HABIT_MUTEX}},
    {"*futex*", {"futex", SR_HABIT_CONDITION}},
    {"*ep_poll*", {"epoll_wait", SR_HABIT_EVENTS}},
    {"*epoll_*wait*", {"epoll_wait", SR_HABIT_EVENTS}},
    {"do_sys_poll*", {"poll", SR_HABIT_EVENTS}},
    {"do_select*", {"select", SR_HABIT_EVENTS}},
    {"io_cqring_wait*", {"io_uring", SR_HABIT_EVENTS}},
    {"*_accept*", {"accept", SR_HABIT_PATIENT}},
    {"*notify_read*", {"file events", SR_HABIT_PATIENT}},
    {"*nanosleep*", {"nanosleep", SR_HABIT_PATIENT}},
    {"do_wait", {"wait for child", SR_HABIT_PATIENT}},
    {"kernel_wait*", {"wait for child", SR_HABIT_PATIENT}},
    /* A wait inside these three is none of the three after them. */
    {"copy_process", {NULL, SR_HABIT_UNKNOWN}},
    {"process_one_work", {NULL, SR_HABIT_UNKNOWN}},
    {"process_scheduled_works", {NULL, SR_HABIT_UNKNOWN}},
    {"kernel_clone", {"vfork", SR_HABIT_PATIENT}},
    {"worker_thread", {"waiting for work", SR_HABIT_PATIENT}},
    {"smpboot_thread_fn", {"waiting for work", SR_HABIT_PATIENT}},
    {"*sigtimedwait*", {"wait for signal", SR_HABIT_PATIENT}},
    {"*sigsuspend*", {"wait for signal", SR_HABIT_PATIENT}},
    {"*sys_pause", {"wait for signal", SR_HABIT_PATIENT}},
    {"signalfd_*", {"wait for signal", SR_HABIT_PATIENT}},
    {"do_signal_stop*", {"stopped", SR_HABIT_PATIENT}},
    {"ptrace_stop*", {"stopped by a tracer", SR_HABIT_PATIENT}},
    {"*tty_read*", {"terminal read", SR_HABIT_PATIENT}},
    {"timerfd_read*", {"timerfd read", SR_HABIT_PATIENT}},
    {"*_recvmsg*", {"socket read", SR_HABIT_UNKNOWN}},
    {"unix_stream_read*", {"socket read", SR_HABIT_UNKNOWN}},
    {"*_sendmsg*", {"socket write", SR_HABIT_UNKNOWN}},
    {"*_stream_connect*", {"connect", SR_HABIT_UNKNOWN}},
    {"*_lock_*_wait*", {"file lock", SR_HABIT_MUTEX}},
    {"fcntl_setlk*", {"file lock", SR_HABIT_MUTEX}},
    {"rwsem_down_*", {"kernel rwsem", SR_HABIT_KERNEL_LOCK}},
    {"__mutex_lock*", {"kernel mutex", SR_HABIT_KERNEL_LOCK}},
    {"*do_user_addr_fault*", {"page fault", SR_HABIT_UNKNOWN}},
    {"do_page_fault", {"page fault", SR_HABIT_UNKNOWN}},
    {0},
};

/* A futex is many things; the caller tells which. The first rows are for pseudonyms. */
static const struct known_wait futex_waits[] = {
    {"function-*.on-condition", {"futex (condition)", SR_HABIT_CONDITION}},
    {"function-*.on-mutex", {"futex (mutex)", SR_HABIT_MUTEX}},
    {"function-*.on-rwlock", {"futex (rwlock)", SR_HABIT_MUTEX}},
    {"function-*.on-join", {"thread join", SR_HABIT_PATIENT}},
    {"*cond*wait*", {"futex (condition)", SR_HABIT_CONDITION}},
    {"*mutex_*lock*", {"futex (mutex)", SR_HABIT_MUTEX}},
    {"*lll_lock_wait*", {"futex (mutex)", SR_HABIT_MUTEX}},
    {"*Mutex*lock*", {"futex (mutex)", SR_HABIT_MUTEX}},
    {"*rwlock_*lock*", {"futex (rwlock)", SR_HABIT_MUTEX}},
    {"*pthread_*join*", {"thread join", SR_HABIT_PATIENT}},
    {0},
};

static const char *const system_libraries[] = {
    "libc.so*",      "libc-*.so",     "libpthread*",  "ld-*.so*",    "librt[.-]*",
    "libstdc++.so*", "libc++.so*",    "libgcc_s.so*", "lib?san.so*", "libubsan.so*",
    "*vdso*",        "system-[1-9]*", NULL,
};

/* Also found in programs that are linked statically. */
static const char *const runtime_functions[] = {
    "__*",
    "_start",
    "_IO_*",
    "start_thread",
    "clone",
    "clone3",
    "syscall",
    "std::*",
    "core::*",
    "runtime.*",
    "syscall.*",
    "clock_gettime",
    "function-*.runtime*",
    NULL,
};

static const char *const kernel_plumbing[] = {
    "*bpf_*",          "*traceiter*", "*schedule*",     "asm_*",           "*sysvec_*",
    "irqentry*",       "entry_*",     "*exit_to_user*", "*_cond_resched*", "ret_from_*",
    "el[01]*",         "kthread",     "do_syscall_*",   "*_sys_call",      "*preempt*",
    "invoke_syscall*", NULL,
};

/* A function with one of these words in its name is how a program waits, not why. */
static const char *const waiting_words[] = {
    "sleep", "nanosleep", "usleep", "wait",      "timedwait", "poll",   "epoll", "select",
    "futex", "park",      "lock",   "mutex",     "cond",      "read",   "recv",  "write",
    "send",  "receive",   "fsync",  "fdatasync", "mmap",      "munmap", NULL,
};

static bool matches_any(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++) {
        if (sr_glob_matches(*patterns, text))
            return true;
    }
    return false;
}

static const char *name_of(const struct sr_dict *dict, uint32_t id)
{
    const struct sr_frame *frame = sr_dict_frame(dict, id);

    return frame ? sr_dict_string(dict, frame->name) : NULL;
}

static const struct known_wait *find_wait(const struct sr_dict *dict, uint32_t id,
                                          const struct known_wait *table, size_t max_depth)
{
    const struct sr_stack *stack = sr_dict_stack(dict, id);

    for (size_t i = 0; stack && i < SR_MIN(stack->depth, max_depth); i++) {
        const char *name = name_of(dict, stack->frames[i]);

        for (const struct known_wait *known = table; name && known->function; known++) {
            if (sr_glob_matches(known->function, name))
                return known;
        }
    }
    return NULL;
}

static const char *without_prefix(const char *name)
{
    static const char *const prefixes[] = {"__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__do_sys_",
                                           "__se_sys_",  "__sys_",       "ksys_"};

    for (size_t i = 0; i < SR_COUNT(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    }
    return NULL;
}

const char *sr_place_syscall(const struct sr_dict *dict, uint32_t kernel_stack)
{
    const struct sr_stack *stack = sr_dict_stack(dict, kernel_stack);
    const char *outermost = "a system call";

    for (size_t i = 0; stack && i < stack->depth; i++) {
        const char *name = name_of(dict, stack->frames[i]);

        if (!name)
            continue;
        if (without_prefix(name))
            return without_prefix(name);
        /* A call's entry function is often a tail call, and so is missing from the stack. */
        if (sr_glob_matches("do_syscall_*", name) || sr_glob_matches("el0_svc*", name))
            return outermost;
        if (sr_place_telling_name(dict, stack->frames[i]))
            outermost = name;
    }
    return NULL;
}

struct sr_wait_place sr_place_wait(const struct sr_dict *dict, uint32_t kernel_stack,
                                   uint32_t user_stack)
{
    const struct known_wait *known = find_wait(dict, kernel_stack, kernel_waits, 32);
    const struct known_wait *futex = NULL;

    if (!known)
        return (struct sr_wait_place){.what = sr_place_syscall(dict, kernel_stack)};
    if (known->place.habit == SR_HABIT_CONDITION)
        futex = find_wait(dict, user_stack, futex_waits, 4);
    return futex ? futex->place : known->place;
}

bool sr_place_is_system_library(const char *file_name)
{
    return matches_any(system_libraries, file_name);
}

static bool in_system_library(const struct sr_dict *dict, uint32_t frame)
{
    const char *module = sr_frame_module_name(dict, frame);

    return module && sr_place_is_system_library(module);
}

const char *sr_place_telling_name(const struct sr_dict *dict, uint32_t id)
{
    const struct sr_frame *frame = sr_dict_frame(dict, id);
    const struct sr_module *module = frame ? sr_dict_module(dict, frame->module) : NULL;
    const char *name = name_of(dict, id);

    if (!frame || !name)
        return NULL;
    if (module && module->kind == SR_MODULE_KERNEL)
        return frame->flags || matches_any(kernel_plumbing, name) ? NULL : name;
    return in_system_library(dict, id) || matches_any(runtime_functions, name) ? NULL : name;
}

static bool is_wrapper(const char *name)
{
    while (*name) {
        size_t length = strcspn(name, "_:.(<");

        for (const char *const *word = waiting_words; *word; word++) {
            if (strlen(*word) == length && strncmp(name, *word, length) == 0)
                return true;
        }
        name += length + (name[length] != '\0');
    }
    return false;
}

static const char *first_telling(const struct sr_dict *dict, const struct sr_stack *stack)
{
    const char *wrapper = NULL;
    size_t wrappers = 0;

    for (size_t i = 0; i < stack->depth; i++) {
        const char *name = sr_place_telling_name(dict, stack->frames[i]);

        if (!name)
            continue;
        if (wrapper && (wrappers == 3 || strcmp(name, "main") == 0))
            break;
        if (!is_wrapper(name))
            return name;
        wrapper = name;
        wrappers++;
    }
    return wrapper;
}

const char *sr_place_function(const struct sr_dict *dict, uint32_t kernel_stack,
                              uint32_t user_stack, struct sr_frame_label *label)
{
    const struct sr_stack *stack = sr_dict_stack(dict, user_stack);
    const char *name;

    if (!stack) {
        stack = sr_dict_stack(dict, kernel_stack);
        return stack && !sr_place_syscall(dict, kernel_stack) ? first_telling(dict, stack) : NULL;
    }
    name = first_telling(dict, stack);
    /* In a stripped program, an offset is all there is. */
    for (size_t i = 0; !name && i < stack->depth; i++) {
        if (!name_of(dict, stack->frames[i]) && !in_system_library(dict, stack->frames[i]))
            name = sr_frame_name(dict, stack->frames[i], label);
    }
    return name;
}

struct sr_role sr_place_role(const char *function)
{
    const struct known_wait *known = futex_waits, *alias = futex_waits;
    struct sr_role role;

    while (known->function && !sr_glob_matches(known->function, function))
        known++;
    while (known->function && strcmp(alias->place.what, known->place.what) != 0)
        alias++;
    (void)snprintf(role.text, sizeof(role.text), "%s%s%s",
                   matches_any(runtime_functions, function) ? ".runtime" : "",
                   is_wrapper(function) ? ".wait" : "",
                   known->function ? strchr(alias->function, '.') : "");
    return role;
}

static size_t length_if_first(const char *text, const char *part)
{
    return strncmp(text, part, strlen(part)) == 0 ? strlen(part) : 0;
}

size_t sr_place_role_length(const char *text)
{
    size_t length = length_if_first(text, ".runtime");

    length += length_if_first(text + length, ".wait");
    for (const struct known_wait *alias = futex_waits; strchr(alias->function, '.'); alias++)
        length += length_if_first(text + length, strchr(alias->function, '.'));
    return length;
}
