/* Unix, TCP and UDP sockets: who began the connection, who spoke last, and the other end. */
#ifndef SR_BPF_OBJECTS_SOCKETS_H
#define SR_BPF_OBJECTS_SOCKETS_H

#include "bpf/objects/memory.bpf.h"

#define FAMILY_UNIX 1
#define FAMILY_INET 2
#define FAMILY_INET6 10
#define TYPE_STREAM 1
#define TYPE_DATAGRAM 2
#define PROTOCOL_TCP 6
#define PROTOCOL_UDP 17
#define PROTOCOL_MPTCP 262
#define STATE_ESTABLISHED 1
#define STATE_SYN_SENT 2
#define STATE_CLOSE_WAIT 8
#define STATE_LISTEN 10
#define CHOSE_ITS_PORT 8
#define FIRST_EPHEMERAL_PORT 32768
#define UNIX_PATH_BYTES 108
#define MAPPED_IPV4 0xffff0000ULL

/* As IPv6, in the network's order. Any address is zeros. */
struct endpoint {
    uint64_t high, low;
    uint32_t port;
};

static __always_inline uint64_t inode_of_sock(uint64_t sock)
{
    return GET(GET(GET(GET(sock, sock_socket), socket_file), file_inode), inode_number);
}

/* A Unix socket is known by its inode; one that has yet to be accepted, by its peer's. */
static __always_inline uint64_t unix_key(uint64_t inode, bool of_its_peer)
{
    return inode ? sr_mix(hash_pair(SR_OBJECT_UNIX, inode), of_its_peer) : 0;
}

/* The clock is coarse. Within a tick, a send came last if it is unacknowledged, or if what
 * acknowledged it followed all of the peer's data. */
__noinline int tcp_sent_last(uint64_t sock)
{
    int32_t lead = GET_INLINE(sock, tcp_sent_at) - GET_INLINE(sock, tcp_received_at);

    if (!GET_INLINE(sock, tcp_sent) || lead < 0)
        return false;
    return lead > 0 || (uint32_t)(GET(sock, tcp_written_to) - GET(sock, tcp_acked_to)) ||
           !(uint32_t)(GET(sock, tcp_received_to) - GET(sock, tcp_updated_by));
}

static __always_inline bool chose_its_port(uint64_t sock)
{
    return GET(sock, sock_choices) >> AT(sock_choices_bit) & CHOSE_ITS_PORT;
}

/* A client's address must not be recorded, so "opened" takes evidence. */
static __always_inline uint32_t who_began_tcp(uint64_t sock, uint8_t state, bool is_plain)
{
    uint64_t acked;

    if ((uint32_t)GET_INLINE(sock, sock_backlog))
        return SR_OBJECT_ACCEPTED; /* It has its listener's. */
    /* Only connect() marks a port's bucket so. */
    if (state == STATE_SYN_SENT ||
        (is_plain && (uint8_t)GET_INLINE(GET_INLINE(sock, tcp_bucket), bucket_reuse) == 0xff) ||
        chose_its_port(sock))
        return SR_OBJECT_OPENED;
    /* The caller's count includes its SYN. */
    acked = is_plain && (state == STATE_ESTABLISHED || state == STATE_CLOSE_WAIT)
                ? GET(sock, tcp_acked)
                : 0;
    return acked > GET(sock, tcp_sent) ? SR_OBJECT_OPENED : 0;
}

static __always_inline void read_ends(uint64_t sock, struct endpoint *local,
                                      struct endpoint *remote)
{
    uint64_t both = GET_INLINE(sock, sock_addresses);
    uint32_t ports = GET_INLINE(sock, sock_ports);

    *remote = (struct endpoint){0, both << 32 | MAPPED_IPV4, __builtin_bswap16(ports)};
    *local = (struct endpoint){0, both >> 32 ? both >> 32 << 32 | MAPPED_IPV4 : 0, ports >> 16};
    if (!READS(INET6) || (uint16_t)GET_INLINE(sock, sock_family) != FAMILY_INET6)
        return;
    remote->high = GET(sock, sock_remote6);
    remote->low = GET(sock + 8, sock_remote6);
    local->high = GET(sock, sock_local6);
    local->low = GET(sock + 8, sock_local6);
}

static __always_inline bool is_loopback(const struct endpoint *end)
{
    return !end->high &&
           (end->low == 1ULL << 56 || end->low << 24 == (127ULL << 32 | MAPPED_IPV4) << 24);
}

/* Any other address may be another container's, so only these go with their network namespace. */
static __always_inline uint64_t end_key(uint32_t kind, uint64_t net, const struct endpoint *end)
{
    bool is_private = !(end->high | end->low) || is_loopback(end);

    return sr_mix(sr_mix(hash_pair(kind << 16 | end->port, end->high), end->low),
                  is_private ? net : 0);
}

/* SR_OBJECT_OTHER if it is none of ours. */
static __always_inline enum sr_object_kind kind_of_socket(uint64_t socket, uint64_t sock)
{
    uint16_t family = GET_INLINE(sock, sock_family), type, protocol;

    if (family == FAMILY_UNIX)
        return READS(UNIX) ? SR_OBJECT_UNIX : SR_OBJECT_OTHER;
    if (!READS(INET) || (family != FAMILY_INET && (family != FAMILY_INET6 || !READS(INET6))))
        return SR_OBJECT_OTHER;
    type = GET_INLINE(socket, socket_type);
    protocol = GET_INLINE(sock, sock_protocol);
    if (type == TYPE_STREAM && (protocol == PROTOCOL_TCP || protocol == PROTOCOL_MPTCP))
        return SR_OBJECT_TCP;
    return type == TYPE_DATAGRAM && protocol == PROTOCOL_UDP ? SR_OBJECT_UDP : SR_OBJECT_OTHER;
}

/* `identity` is its inode's. */
__noinline int identify_socket(uint32_t slot, uint64_t socket, uint64_t identity, uint32_t flags,
                               uint32_t is_asleep)
{
    struct object_scratch *scratch = scratch_at(slot);
    enum sr_object_kind kind;
    uint64_t sock;
    uint8_t state;

    if (!scratch || !READS(SOCKET))
        return false;
    scratch->subject = sock = GET_INLINE(socket, socket_sock);
    kind = kind_of_socket(socket, sock);
    if (kind == SR_OBJECT_OTHER)
        return false;
    state = GET_INLINE(sock, sock_state);
    if (state == STATE_LISTEN)
        return found_object(scratch, kind, identity, SR_OBJECT_ACCEPT);
    if (kind == SR_OBJECT_UDP) /* It can connect again. */
        identity =
            sr_mix(sr_mix(identity, (uint32_t)GET(sock, sock_ports)),
                   GET(sock, sock_addresses) + (READS(INET6) ? GET(sock + 8, sock_remote6) : 0));
    else if (kind == SR_OBJECT_TCP && state == STATE_SYN_SENT)
        flags = SR_OBJECT_CONNECT;
    else if (is_asleep && kind == SR_OBJECT_UNIX)
        flags |= (uint32_t)GET_INLINE(sock, sock_unread) > 1 ? SR_OBJECT_SENT_LAST : 0;
    else if (is_asleep && (uint16_t)GET_INLINE(sock, sock_protocol) == PROTOCOL_TCP)
        flags |= tcp_sent_last(sock) ? SR_OBJECT_SENT_LAST : 0;
    return found_object(scratch, kind, identity, flags);
}

/* A datagram or a connection for which there is no room waits in its receiver's queue. */
__noinline int identify_unix_receiver(uint32_t slot, uint64_t identity, uint32_t flags)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t entry, node, sock;

    if (!scratch || !READS(UNIX) || !(entry = find_on_stack(slot, SOUGHT_ENTRY)))
        return false;
    /* The entry is at the back, just before the head. */
    node = GET(entry, entry_link);
    sock = node - AT(queue_head) - AT(unix_senders);
    if ((uint16_t)GET(sock, sock_family) != FAMILY_UNIX ||
        GET(GET(sock, sock_socket), socket_sock) != sock)
        return false;
    scratch->subject = sock;
    return found_object(scratch, SR_OBJECT_UNIX, sr_mix(identity, inode_of_sock(sock)),
                        flags | SR_OBJECT_OPENED);
}

__noinline int describe_inet(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    struct endpoint local, remote;
    struct sr_raw_object *record;
    uint64_t sock, net;
    bool is_local;

    if (!scratch || !READS(INET))
        return 0;
    record = &scratch->record;
    sock = scratch->subject;
    read_ends(sock, &local, &remote);
    record->port = local.port;
    if (!remote.port)
        return 0;
    is_local = is_loopback(&remote) || (remote.high == local.high && remote.low == local.low);
    record->flags |= is_local ? SR_OBJECT_LOOPBACK : 0;
    if (record->kind == SR_OBJECT_TCP)
        record->flags |= who_began_tcp(sock, GET_INLINE(sock, sock_state),
                                       (uint16_t)GET_INLINE(sock, sock_protocol) == PROTOCOL_TCP);
    /* A UDP server may connect a socket to each client, even from a port that it did not choose. */
    else if (!chose_its_port(sock) && (is_local || remote.port < FIRST_EPHEMERAL_PORT))
        record->flags |= SR_OBJECT_OPENED;

    net = GET_INLINE(sock, sock_net);
    record->peers[SR_PEER_BOUND] = end_key(record->kind, net, &remote);
    record->peers[SR_PEER_EXACT] =
        hash_pair(record->peers[SR_PEER_BOUND], end_key(record->kind, net, &local));
    if (!(record->flags & SR_OBJECT_OPENED)) {
        record->peers[SR_PEER_BOUND] = 0;
        return 0;
    }
    record->remote[0] = remote.high;
    record->remote[1] = remote.low;
    record->remote_port = remote.port;
    remote.high = remote.low = 0;
    record->peers[SR_PEER_WILDCARD] = is_local ? end_key(record->kind, net, &remote) : 0;
    return 0;
}

/* By which a peer would look for this socket. */
__noinline uint64_t key_of_inet(uint64_t sock, uint32_t kind)
{
    struct endpoint local, remote;
    uint64_t net, key;

    if (!READS(INET))
        return 0;
    read_ends(sock, &local, &remote);
    net = GET(sock, sock_net);
    key = end_key(kind, net, &local);
    if (remote.port)
        return hash_pair(key, end_key(kind, net, &remote));
    return kind == SR_OBJECT_UDP || (uint8_t)GET(sock, sock_state) == STATE_LISTEN ? key : 0;
}

static __always_inline void add_unix_name(struct object_scratch *scratch, uint64_t address)
{
    const uint64_t family_bytes = 2;
    uint64_t bytes = (uint32_t)GET(address, address_bytes) - family_bytes;

    barrier_var(bytes);
    if (!bytes || bytes > UNIX_PATH_BYTES ||
        bpf_probe_read_kernel(scratch->text + 1, bytes,
                              (void *)(address + AT(address_name) + family_bytes)))
        return;
    scratch->text[0] = scratch->text[1 + bytes] = 0;
    if (!scratch->text[1])
        scratch->text[1] = '@';
    scratch->text_bytes = bytes + 2;
}

/* Its name is the server's. An accepted socket shares that with its listener. */
__noinline int describe_unix(uint32_t slot)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t sock, peer, own, peers, listener;
    struct sr_raw_object *record;

    if (!scratch || !READS(UNIX))
        return 0;
    record = &scratch->record;
    sock = scratch->subject;
    own = GET(sock, unix_address);
    if (record->flags & SR_OBJECT_OPENED) { /* The subject is the receiver. */
        record->peers[SR_PEER_EXACT] = unix_key(inode_of_sock(sock), false);
    } else if ((peer = GET(sock, unix_peer))) {
        peers = GET(peer, unix_address);
        if ((uint32_t)GET(own, address_users) > 1 ||
            (own && !peers && (uint16_t)GET(GET(sock, sock_socket), socket_type) != TYPE_DATAGRAM))
            record->flags |= SR_OBJECT_ACCEPTED;
        else if (peers)
            record->flags |= SR_OBJECT_OPENED;
        own = record->flags & SR_OBJECT_OPENED ? peers : own;
        record->peers[SR_PEER_EXACT] = unix_key(inode_of_sock(peer), false);
        if (!record->peers[SR_PEER_EXACT]) {
            record->peers[SR_PEER_EXACT] = unix_key(inode_of_sock(sock), true);
            listener = task_of_pid(GET(sock, sock_peer_pid));
            if (listener && record->flags & SR_OBJECT_OPENED) {
                record->holder_tid = GET(listener, task_tgid);
                record->flags |= SR_OBJECT_LISTENER;
            }
        }
    }
    if (own)
        add_unix_name(scratch, own);
    return 0;
}

#endif
