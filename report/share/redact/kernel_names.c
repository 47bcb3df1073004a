#include "report/share/redact/kernel_names.h"

#include <string.h>

#define WORKER_PREFIX "kworker/"

struct sr_kernel_names sr_kernel_names_of(const struct sr_dict *dict)
{
    return (struct sr_kernel_names){dict, SR_MAP(uint32_t, uint32_t), SR_MAP(uint64_t, bool),
                                    SR_SPARSE_SET};
}

void sr_kernel_names_free(struct sr_kernel_names *names)
{
    sr_map_free(&names->kernel_threads);
    sr_map_free(&names->kernel_names);
    sr_map_free(&names->user_names.words);
}

static uint64_t hash_of(const char *name)
{
    return sr_hash_bytes(name, strlen(name));
}

static bool note_kernel_thread(struct sr_kernel_names *names, uint32_t tid, uint32_t id,
                               bool renamed)
{
    const char *name = sr_dict_string(names->dict, id);
    uint32_t *latest = sr_map_put(&names->kernel_threads, &tid);
    bool *only_kernels;

    if (!latest)
        return false;
    *latest = id;
    /* Only a description shows the name and the kernel's flag at once. Before a rename, the trace
     * may have missed the tid's reuse; after it, the exec. */
    if (!name || (renamed && strncmp(name, WORKER_PREFIX, strlen(WORKER_PREFIX)) != 0))
        return true;
    only_kernels = sr_map_put(&names->kernel_names, &(uint64_t){hash_of(name)});
    if (only_kernels)
        *only_kernels = true;
    return only_kernels != NULL;
}

static bool note_user_thread(struct sr_kernel_names *names, uint32_t tid, uint32_t id)
{
    sr_map_remove(&names->kernel_threads, &tid);
    return sr_sparse_set_add(&names->user_names, id);
}

static bool note_event(struct sr_kernel_names *names, const struct sr_event *event)
{
    uint32_t tid = event->words[0]; /* Each of these types has it first. */
    const uint32_t *kernel_name;

    switch (event->type) {
    case SR_EVENT_FORK:
    case SR_EVENT_THREAD:
        return event->thread.flags & SR_THREAD_KERNEL
                   ? note_kernel_thread(names, tid, event->thread.name, false)
                   : note_user_thread(names, tid, event->thread.name);
    case SR_EVENT_RENAME:
        return sr_map_find(&names->kernel_threads, &tid)
                   ? note_kernel_thread(names, tid, event->rename.name, true)
                   : note_user_thread(names, tid, event->rename.name);
    case SR_EVENT_EXEC:
        kernel_name = sr_map_find(&names->kernel_threads, &tid);
        return !kernel_name || note_user_thread(names, tid, *kernel_name);
    default:
        return true;
    }
}

bool sr_kernel_names_visit(void *context, const struct sr_event *event, struct sr_error *err)
{
    return note_event(context, event) || sr_fail_memory(err);
}

void sr_kernel_names_finish(struct sr_kernel_names *names)
{
    for (size_t i = 0; i < sr_sparse_set_places(&names->user_names); i++) {
        const char *name = sr_dict_string(names->dict, sr_sparse_set_at(&names->user_names, i));
        bool *only_kernels =
            name ? sr_map_find(&names->kernel_names, &(uint64_t){hash_of(name)}) : NULL;

        if (only_kernels)
            *only_kernels = false;
    }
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
    const bool *only_kernels = sr_map_find(&names->kernel_names, &(uint64_t){hash_of(name)});

    return only_kernels && *only_kernels && !starts_with_address(name);
}
