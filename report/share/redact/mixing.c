#include "report/share/redact/mixing.h"

#include "sites/traits.h"

#include <string.h>

#define SYMBOL_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

struct sr_mixing sr_mixing_of(const struct sr_reader *reader)
{
    const struct sr_reader_status *status = sr_reader_status(reader);

    return (struct sr_mixing){status, status->damage_count, false, SR_SPARSE_SET};
}

void sr_mixing_free(struct sr_mixing *mixing)
{
    sr_map_free(&mixing->private_strings.words);
}

static bool note_private(struct sr_mixing *mixing, uint32_t string)
{
    return !string || sr_sparse_set_add(&mixing->private_strings, string);
}

bool sr_mixing_note(struct sr_mixing *mixing, const struct sr_event *event)
{
    if (mixing->status->recording_id)
        return true;
    switch (event->type) {
    case SR_EVENT_LOST:
        mixing->suspected |= event->lost.cause == SR_LOSS_DAMAGE;
        return true;
    case SR_EVENT_FORK:
    case SR_EVENT_THREAD:
        return (event->thread.flags & SR_THREAD_KERNEL) || note_private(mixing, event->thread.name);
    case SR_EVENT_RENAME:
        return note_private(mixing, event->rename.name);
    case SR_EVENT_WHOLE_NAME:
        return note_private(mixing, event->whole_name.name);
    case SR_EVENT_ATTRIBUTES:
        return note_private(mixing, event->attributes.cgroup);
    default:
        return true;
    }
}

static bool note_frame(struct sr_mixing *mixing, const struct sr_dict *dict,
                       const struct sr_frame *frame)
{
    const struct sr_module *module = sr_dict_module(dict, frame->module);
    const char *name = sr_dict_string(dict, frame->name), *path;

    if (module && (module->kind == SR_MODULE_KERNEL || module->kind == SR_MODULE_VDSO)) {
        mixing->suspected |= name && name[strspn(name, SYMBOL_BYTES)];
        return true;
    }
    path = module ? sr_dict_string(dict, module->path) : NULL;
    if (path && !note_private(mixing, module->path))
        return false;
    /* The C library and the kernel have some names in common. */
    return (path && strrchr(path, '/') && sr_is_system_library(strrchr(path, '/') + 1)) ||
           note_private(mixing, frame->name);
}

bool sr_mixing_finish(struct sr_mixing *mixing, const struct sr_dict *dict)
{
    if (mixing->status->recording_id)
        return true;
    mixing->suspected |= mixing->status->damage_count > mixing->damage_outside_rounds;
    for (size_t i = 0; i < sr_dict_count(dict, SR_DEFINE_FRAME); i++)
        if (!note_frame(mixing, dict, sr_dict_frame(dict, sr_dict_id_at(dict, SR_DEFINE_FRAME, i))))
            return false;
    return true;
}

bool sr_mixing_spares(const struct sr_mixing *mixing, uint32_t string)
{
    return !mixing->suspected && !sr_sparse_set_has(&mixing->private_strings, string);
}
