/* Tells `--trigger wait>...` which sleeps are for a reply: on a TCP connection that this end
 * opened, and sent on last. An idle worker's long poll is one too, so a wait counts only if the
 * thread's last on that connection was neither long nor found at the start. */
#ifndef SR_BPF_REPLIES_H
#define SR_BPF_REPLIES_H

#include "bpf/objects/objects.bpf.h"
#include "bpf/stalls.bpf.h"

/* Right after the sleep's object has been identified in that slot. */
__noinline int watch_reply(uint32_t slot, uint32_t tid, uint32_t is_found)
{
    const struct object_scratch *scratch;
    struct sr_watch *watch;
    uint64_t sock;

    if (!settings.trigger_ns[SR_TRIGGER_WAIT] || !(scratch = scratch_at(slot)) ||
        scratch->record.kind != SR_OBJECT_TCP || !(scratch->record.flags & SR_OBJECT_SENT_LAST) ||
        !(watch = bpf_map_lookup_elem(&sr_watched, &tid)))
        return 0;
    sock = scratch->subject;
    if (who_began_tcp(sock, GET_INLINE(sock, sock_state), true) != SR_OBJECT_OPENED)
        return 0;
    watch->reply = scratch->record.identity;
    if (is_found)
        watch->slow_reply = watch->reply;
    else
        watch->sleep.is_for_reply = watch->reply != watch->slow_reply;
    return 0;
}

#endif
