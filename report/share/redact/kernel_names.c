#include "report/share/redact/kernel_names.h"

#include <string.h>

#define WORKER_PREFIX "kworker/"

enum holder {
    HELD_BY_KERNEL = 1 << 0,
    HELD_BY_USER = 1 << 1,
};

struct thread {
    bool is_kernel;
    uint32_t name;
};

struct sr_kernel_names sr_kernel_names_of(const struct sr_dict *dict)
{
    return (struct sr_kernel_names){dict, SR_MAP(uint32_t, struct thread),
                                    SR_MAP(uint64_t, uint32_t)};
}

void sr_kernel_names_free(struct sr_kernel_names *names)
{
    sr_map_free(&names->threads);
    sr_map_free(&names->holders);
}

static uint64_t hash_of(const char *name)
{
    return sr_hash_bytes(name, strlen(name));
}

static bool note_holder(struct sr_kernel_names *names, const struct thread *thread, bool renamed)
{
    const char *name = sr_dict_string(names->dict, thread->name);
    uint64_t hash = name ? hash_of(name) : 0;

    /* Only a description shows the name and the kernel's flag at once. Before a rename, the trace
     * may have missed the tid's reuse; after it, the exec. */
    if (renamed && thread->is_kernel &&
        !(name && !strncmp(name, WORKER_PREFIX, strlen(WORKER_PREFIX))))
        return true;

    uint32_t *holders = sr_map_put(&names->holders, &hash);

    if (holders)
        *holders |= thread->is_kernel ? HELD_BY_KERNEL : HELD_BY_USER;
    return holders != NULL;
}

bool sr_kernel_names_visit(void *context, const struct sr_event *event, struct sr_error *err)
{
    struct sr_kernel_names *names = context;
    bool describes = event->type == SR_EVENT_FORK || event->type == SR_EVENT_THREAD;
    struct thread *thread;

    if (!describes && event->type != SR_EVENT_RENAME && event->type != SR_EVENT_EXEC)
        return true;
    /* Each of these has its tid first. */
    thread = sr_map_put(&names->threads, &event->words[0]);
    if (!thread)
        return sr_fail_memory(err);
    if (describes)
        *thread = (struct thread){event->thread.flags & SR_THREAD_KERNEL, event->thread.name};
    else if (event->type == SR_EVENT_RENAME)
        thread->name = event->rename.name;
    else
        thread->is_kernel = false;
    return note_holder(names, thread, event->type == SR_EVENT_RENAME) || sr_fail_memory(err);
}

/* An NFS client names a thread after its server's address: "10.1.2.3-manager", cut to 15 bytes. */
static bool starts_with_address(const char *name)
{
    size_t length = strspn(name, "0123456789abcdef.:");

    return (!name[length] || name[length] == '-' || name[length] == '%') &&
           strcspn(name, ".:") < length;
}

bool sr_kernel_names_has(const struct sr_kernel_names *names, const char *name)
{
    uint64_t hash = hash_of(name);
    const uint32_t *holders = sr_map_find(&names->holders, &hash);

    return holders && *holders == HELD_BY_KERNEL && !starts_with_address(name);
}
