/* What the hooks tell rec about objects. */
#ifndef SR_BPF_OBJECTS_RECORDS_H
#define SR_BPF_OBJECTS_RECORDS_H

#include "bpf/records.h"

#define SR_OBJECT_TEXT_BYTES 1024
#define SR_WAITER_SLOTS 16384
#define SR_LOCK_WORDS 10

/* Each CPU has scratch space for its switches and for its wakings. The iterator over waits has one
 * more. */
#define SR_OBJECT_SCRATCH_SLOTS(cpu_count) (2 * (cpu_count) + 1)

/* A hook cannot tell which process has a file open. So it gives keys for the other end of the
 * object, best first, and rec looks for them among those of all open files. */
enum sr_peer_key {
    SR_PEER_EXACT,
    SR_PEER_BOUND,    /* What listens on that address and port. */
    SR_PEER_WILDCARD, /* Or on that port. */
    SR_PEER_KEYS
};

enum sr_raw_object_flags {
    SR_RAW_ABSOLUTE = 1 << 0,  /* The path reaches its root. */
    SR_RAW_CUT_SHORT = 1 << 1, /* It is too long. */
    SR_RAW_GLOBAL = 1 << 2,    /* The futex may be in a variable. */
    SR_RAW_UNREAD = 1 << 3,    /* Its owner is still to be read from the process's memory. */
};

enum sr_futex_form {
    SR_FUTEX_PI = 1 << 0,
    SR_FUTEX_32_BIT = 1 << 1,
    SR_FUTEX_SHARED = 1 << 2, /* In memory that other processes can map. */
};

struct sr_raw_futex {
    uint64_t address;
    uint64_t code, program; /* Where the process's program starts, and its inode's number. */
    uint32_t local_tgid;    /* In rec's pid namespace, or 0. */
    uint32_t value;         /* That the thread expects there. */
    uint32_t form, padding;
};

/* A `wait` or a `ready`. The head's flags are sr_raw_object_flags. Text may follow: the device, and
 * then the path's names from the leaf up, each with a NUL. */
struct sr_raw_object {
    struct sr_raw_head head;
    uint64_t identity; /* A hash that differs between objects, also at one address. */
    union {
        struct {
            uint64_t peers[SR_PEER_KEYS]; /* 0 for none. */
            uint64_t remote[2];           /* As IPv6. Only if this host called it. */
        };
        struct sr_raw_futex futex;
    };
    uint32_t kind, flags, holder_tid;
    uint32_t tgid, account;
    uint16_t port, remote_port;
};

/* Comes just before the waking of its subject, and tells which lock that releases. */
struct sr_raw_release {
    struct sr_raw_head head;
    uint64_t identity;
};

/* What the task iterator writes for each user thread. A record follows, padded to 8 bytes. */
struct sr_raw_found_wait {
    uint32_t tid, tgid;
    uint32_t inner_tid; /* As its own process knows it. */
    uint32_t record_bytes;
};

/* What the file iterator writes. */
struct sr_raw_open_file {
    uint64_t keys[2]; /* 0 for none. */
    uint64_t started_ns;
    uint32_t tgid, padding;
};

#define SR_RWLOCK_CONTENDED 3U
#define SR_FUTEX_HAS_WAITERS 0x80000000U
#define SR_FUTEX_TID_MASK 0x3fffffffU

/* Where the SR_LOCK_WORDS words that can name a futex's owner begin; 0 if it has none. */
static inline __attribute__((always_inline)) uint64_t
sr_lock_words_at(const struct sr_raw_futex *futex)
{
    if (futex->form & SR_FUTEX_PI || futex->value == 2 || futex->value & SR_FUTEX_HAS_WAITERS)
        return futex->address;
    return futex->value == SR_RWLOCK_CONTENDED && futex->address ? futex->address - 12 : 0;
}

static inline __attribute__((always_inline)) uint32_t sr_rwlock_writer(const uint32_t *lock)
{
    const uint32_t write_locked = 3;

    return (lock[0] & write_locked) == write_locked && !(lock[4] | lock[5]) ? lock[6] : 0;
}

/* The owner as its own process knows it, or 0. Many locks wait on the same values as glibc's, so
 * every word has to fit; and the caller must still find a live thread. */
static inline __attribute__((always_inline)) uint32_t
sr_lock_owner(const struct sr_raw_futex *futex, const uint32_t *words)
{
    const uint32_t recursive = 1, types = 3, robust = 16, shared_or_elided = 128 | 256 | 512;
    bool is_narrow = futex->form & SR_FUTEX_32_BIT;
    uint32_t count = words[1], owner = words[2], third = words[3], fourth = words[4];
    uint32_t users = is_narrow ? fourth : third;
    uint32_t kind = (is_narrow ? third : fourth) & ~shared_or_elided;

    if (futex->form & SR_FUTEX_PI)
        return words[0] & SR_FUTEX_TID_MASK;
    if (futex->value == SR_RWLOCK_CONTENDED) {
        /* Readers wait on the lock's third word, and writers on its fourth. */
        owner = sr_rwlock_writer(words + 1);
        return is_narrow ? 0 : owner ? owner : sr_rwlock_writer(words);
    }
    if (!users || users >= 1U << 22)
        return 0;
    if (futex->value & SR_FUTEX_HAS_WAITERS)
        return (kind & ~types) == robust && (words[0] & SR_FUTEX_TID_MASK) == owner ? owner : 0;
    if (words[0] != 2 || kind > types || (count != 0) != (kind == recursive))
        return 0;
    return is_narrow || !(words[6] | words[7] | words[8] | words[9]) ? owner : 0;
}

#endif
