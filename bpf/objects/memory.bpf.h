/* Reads the kernel's memory by address, and finds what a sleeper has left on its kernel stack.
 *
 * A system call's arguments only suggest an object: a descriptor can be reused, and a call can be
 * waiting for something else. The proof is the sleeper's own entry in that object's queue.
 *
 * Functions that are not static are verified once, take only numbers, and may nest 8 deep. */
#ifndef SR_BPF_OBJECTS_MEMORY_H
#define SR_BPF_OBJECTS_MEMORY_H

#include "bpf/focus.bpf.h"
#include "bpf/objects/records.h"
#include "bpf/stacks_tables.h"

#define CHUNK_WORDS 64
#define NEAR_CHUNKS 3 /* What a thread sleeps on lies close to the scheduler's frame. */
#define NAME_BYTES 256
#define DEVICE_BYTES 32
#define QUEUE_STEPS 4
#define PID_TREE_LEVELS 4

#define READS(feature) (settings.objects.features >> SR_READS_##feature & 1)
#define AT(place) (settings.objects.at.place)
/* A word, or with a cast any narrower field. Inlined reads are faster, but slow the loading. */
#define GET(address, place) fetch_word((address) + AT(place))
#define GET_INLINE(address, place) load_word((address) + AT(place))

enum sought {
    SOUGHT_FUTEX,
    SOUGHT_POLL,
    SOUGHT_SELECT, /* The same struct, at another depth. */
    SOUGHT_ENTRY,  /* In any wait queue. */
    SOUGHT_VALUE,
    SOUGHT_KINDS
};

struct object_scratch {
    uint64_t task;
    uint64_t bottom, registers; /* The ends of its kernel stack. */
    uint64_t sleep;             /* For its waiter slot. */
    uint64_t subject;           /* The file, or the sock, that the record is still to describe. */
    uint64_t dentry, mount;     /* How far a path has been followed. */
    uint32_t is_32_bit, text_bytes;
    uint32_t depths[SOUGHT_VALUE]; /* Above the bottom, where each was last found. */
    struct sr_raw_object record;
    char text[SR_OBJECT_TEXT_BYTES + NAME_BYTES];
    uint64_t chunk[CHUNK_WORDS];
} __attribute__((aligned(64)));

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct object_scratch));
} object_scratch SEC(".maps");

static __always_inline struct object_scratch *scratch_at(uint32_t slot)
{
    return READS(ANY) ? bpf_map_lookup_elem(&object_scratch, &slot) : NULL;
}

__noinline uint64_t fetch_word(uint64_t address)
{
    return load_word(address);
}

/* With sr_mix alone, an address and a counter could cancel each other out. */
static __always_inline uint64_t hash_pair(uint64_t first, uint64_t second)
{
    return sr_mix(sr_mix(0, first), second);
}

static __always_inline bool is_linked(uint64_t node)
{
    uint64_t next = load_word(node);

    return next != node && GET_INLINE(next, list_prev) == node;
}

/* The task's entry in a wait queue, or 0. A new one is at one end, or was a moment ago. */
__noinline uint64_t search_queue(uint64_t queue, uint64_t task)
{
    uint64_t head = queue + AT(queue_head), front = head, back = head;

#pragma nounroll
    for (int step = 0; step < QUEUE_STEPS; step++) {
        front = fetch_word(front);
        back = GET(back, list_prev);
        if (front == head)
            break;
        if (GET(front - AT(entry_link), entry_task) == task)
            return front - AT(entry_link);
        if (GET(back - AT(entry_link), entry_task) == task)
            return back - AT(entry_link);
    }
    return 0;
}

static __always_inline bool is_queued(uint64_t queue, uint64_t task)
{
    uint64_t head = queue + AT(queue_head), first = load_word(head);

    return first != head &&
           (GET_INLINE(first - AT(entry_link), entry_task) == task || search_queue(queue, task));
}

/* The struct that has the task's address in this word, if that is one in use now; or 0. */
__noinline uint64_t struct_around(uint64_t word, uint32_t sought)
{
    uint64_t start = word - AT(entry_task), node = start + AT(entry_link);

    if (sought == SOUGHT_VALUE)
        return word;
    if (sought == SOUGHT_FUTEX) {
        start = word - AT(futex_task);
        node = start + AT(futex_link);
    } else if (sought != SOUGHT_ENTRY) {
        start = word - AT(poll_task);
        node = start + AT(poll_entries) + AT(polled_entry);
        if (GET_INLINE(node, entry_task) != start)
            return 0;
        node += AT(entry_link);
    }
    return is_linked(node) ? start : 0;
}

/* The address of a word that has `value`, but for two low bits of flags, and is what is sought. */
__noinline uint64_t search_chunk(uint32_t slot, uint64_t from, uint64_t end, uint64_t value,
                                 uint32_t sought)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t bytes = end - from;

    if (!scratch || from >= end)
        return 0;
    if (bytes > sizeof(scratch->chunk))
        bytes = sizeof(scratch->chunk);
    barrier_var(bytes);
    if (bytes > sizeof(scratch->chunk) ||
        bpf_probe_read_kernel(scratch->chunk, bytes, (void *)from))
        return 0;
#pragma nounroll
    for (uint64_t i = 0; i < CHUNK_WORDS; i++)
        if ((scratch->chunk[i] ^ value) < 4 && from + 8 * i < end &&
            struct_around(from + 8 * i, sought))
            return from + 8 * i;
    return 0;
}

/* The sleeper's struct of this sort on its own stack, or 0. */
__noinline uint64_t find_on_stack(uint32_t slot, uint32_t sought)
{
    struct object_scratch *scratch = scratch_at(slot);
    uint64_t word, found;

    if (!scratch)
        return 0;
    word = scratch->bottom + scratch->depths[sought % SOUGHT_VALUE];
    if (load_word(word) == scratch->task && (found = struct_around(word, sought)))
        return found;
#pragma nounroll
    for (uint64_t chunk = 0; chunk < NEAR_CHUNKS; chunk++) {
        word = search_chunk(slot, scratch->bottom + chunk * sizeof(scratch->chunk),
                            scratch->registers, scratch->task, sought);
        if (word) {
            scratch->depths[sought % SOUGHT_VALUE] = word - scratch->bottom;
            return struct_around(word, sought);
        }
    }
    return 0;
}

static __always_inline uint64_t task_of_pid(uint64_t pid)
{
    uint64_t link = GET(pid, pid_tasks);

    return link ? link - AT(task_pid_link) : 0;
}

/* The task's id in its own pid namespace, or in the initial one. */
static __always_inline uint64_t upid_of(uint64_t task, bool is_own)
{
    uint64_t pid = GET(task, task_pid);

    return pid + AT(pid_numbers) + (is_own ? (uint32_t)GET(pid, pid_level) * AT(upid_bytes) : 0);
}

/* The live task with this number in that id's namespace, or 0. */
__noinline uint64_t find_task(uint64_t upid, uint32_t number)
{
    const uint64_t is_node = 2, slot_bits = 6;
    uint64_t entry = GET(GET(upid, upid_namespace), namespace_tree), rest = number;

#pragma nounroll
    for (int level = 0; level < PID_TREE_LEVELS && (entry & 3) == is_node; level++) {
        uint64_t node = entry - is_node, shift = GET(node, node_shift) & 63;

        if (rest >> shift >> slot_bits)
            return 0;
        entry = GET(node + (rest >> shift) * 8, node_slots);
        rest &= (1ULL << shift) - 1;
    }
    return entry && !(entry & 3) && !rest ? task_of_pid(entry) : 0;
}

/* Tells one run of a program from every other. */
static __always_inline uint64_t run_of(uint64_t task)
{
    uint64_t leader = GET_INLINE(task, task_leader);

    return sr_mix(hash_pair(leader, GET_INLINE(leader, task_start)), GET_INLINE(task, task_execs));
}

static __always_inline uint64_t file_at(uint64_t task, uint32_t fd)
{
    uint64_t table = GET_INLINE(GET_INLINE(task, task_files), files_table);

    if (fd >= (uint32_t)GET_INLINE(table, table_size))
        return 0;
    return load_word(GET_INLINE(table, table_files) + 8ULL * fd);
}

static __always_inline int found_object(struct object_scratch *scratch, enum sr_object_kind kind,
                                        uint64_t identity, uint32_t flags)
{
    scratch->record.kind = kind;
    scratch->record.identity = sr_mix(identity, kind);
    scratch->record.flags = flags;
    return true;
}

#endif
