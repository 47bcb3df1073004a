/* The questions that hooks ask about stacks, and the tables in which rec answers them. Both sides
 * read and write the tables without locks, so an entry is one word, or carries a hash that covers
 * all of it. docs/internals.md, "Stacks", tells the story. */
#ifndef SR_BPF_STACKS_TABLES_H
#define SR_BPF_STACKS_TABLES_H

#include "bpf/account.h"
#include "bpf/stacks_records.h"

/* Indexes into the kernel's pt_regs, taken as words. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define SR_REGISTERS 21
#define SR_REGISTER_FP 4
#define SR_REGISTER_LINK 14 /* rdi, where vfork keeps its return address. */
#define SR_REGISTER_IP 16
#define SR_REGISTER_MODE 17
#define SR_REGISTER_SP 19
#define SR_ADDRESS_MASK 0xffffffffffffffffULL
#else
#define SR_REGISTERS 34
#define SR_REGISTER_FP 29
#define SR_REGISTER_LINK 30
#define SR_REGISTER_SP 31
#define SR_REGISTER_IP 32
#define SR_REGISTER_MODE 33
#define SR_ADDRESS_MASK 0xff00ffffffffffffULL /* Leaves out a return address's signature. */
#endif

#define SR_SHARED static inline __attribute__((always_inline))

/* A ticket with this bit was issued for an earlier stack that had the same fingerprint. */
#define SR_REF_ALIKE 0x20000000U
#define SR_TICKET_MASK 0x1fffffffU

/* Wakings and locks come in four contexts each, and the other sites in one. */
#define SR_SCRATCH_SLOTS (SR_SITES + 2 * 3)

#define SR_COPY_PAGE_BYTES 4096
#define SR_COPY_MAX_PAGES 32
#define SR_KERNEL_MAX_FRAMES 127
#define SR_KERNEL_CHAIN_WORDS 128
#define SR_WINDOW_WORDS 1024

#define SR_RULE_COUNT 16384
#define SR_CHAIN_COUNT 16384
#define SR_RECENT_COUNT 16384
#define SR_WANTED_COUNT 16384

#define SR_PATH_WAYS 8
#define SR_PATH_MAX_BUCKETS 8192
#define SR_PATH_SPANS 16
#define SR_PATH_SLOTS 180
#define SR_PATH_PARTS 8
#define SR_SLOTS_PER_GROUP 12 /* A path has whole groups, one at least. */
#define SR_SPAN_MAX_WORDS 512 /* Bounds a span's length, and where in the window it starts. */

#define SR_STACK_COMM_BYTES 16
#define SR_MAX_GUARDS 240
#define SR_GUARDS_PER_GROUP 16
#define SR_GUARD_WORDS 65536
#define SR_PYTHON_THREADS 16384
#define SR_KNOWN_CODES 32768
#define SR_SENT_CODES 16384
#define SR_RUNTIME_SLOTS 1024
#define SR_RUNTIME_WAYS 4
#define SR_RUNTIME_WORDS 14

struct sr_stack_settings {
    uint64_t ring_bytes;
    uint32_t kernel, user, verify;
    uint32_t bucket_mask;
    uint32_t scratch_count;      /* On all CPUs. */
    uint32_t recent_ms;          /* How long a ticket may be used again. */
    uint32_t pid_namespace;      /* The inode of rec's, or 0 for the initial one. */
    uint32_t kernel_stack_bytes; /* Only for kernels without bpf_task_pt_regs. */
};

enum sr_question_kind {
    SR_QUESTION_KERNEL,
    SR_QUESTION_USER,
    SR_QUESTION_CODE, /* See heap_frames.h. It has no answer. */
};

struct sr_stack_question {
    uint64_t time_ns;
    uint64_t key;
    uint32_t ticket;   /* 0 if no event waits for the answer. */
    uint32_t expected; /* With --verify-stacks, the reference that the tables gave. */
    uint16_t kind, site;
    uint32_t tid;
    uint32_t account, padding;
};

/* Cut short after `word_count` words. */
struct sr_kernel_question {
    struct sr_stack_question head;
    uint32_t depth, word_count;
    uint64_t chain[SR_KERNEL_CHAIN_WORDS];
    uint64_t words[SR_WINDOW_WORDS]; /* The stack, from the hook's arguments to its top. */
};

/* The pages follow, from the one that holds the stack pointer. */
struct sr_user_question {
    struct sr_stack_question head;
    uint64_t code_start, code_size, stack_end; /* What the fingerprint went by. */
    uint64_t process;                          /* As for sr_path_key. */
    uint64_t epoch;                            /* See sr_runtime_slot. */
    uint64_t memory_map;                       /* The address of its mm_struct. */
    char comm[SR_STACK_COMM_BYTES];
    uint32_t local_tgid; /* In rec's pid namespace, or 0. */
    uint32_t page_count, absent_pages;
    uint32_t heap_page; /* Which of the pages is a struct sr_heap_frames; or 0. */
    uint64_t registers[SR_REGISTERS];
};

/* An entry that maps a hash to a reference. */
struct sr_memo {
    uint64_t check; /* sr_mix(hash, value) */
    uint64_t value; /* The reference, and above it the time at which a ticket was issued. */
};

/* From a kernel return address to the slot of the next one. The step is in words, and is 0 if it
 * is not known. An address that is `last_at` words below the top ends its chain. */
#define SR_RULE(address, step, flags, last_at) \
    ((uint64_t)(address) << 32 | (uint64_t)(last_at) << 16 | (flags) | (step))
#define SR_RULE_FROM_TOP 0x8000 /* The step counts down from the top. */
#define SR_RULE_ALIGNS 0x4000   /* The frame aligns itself, and so may be a word longer. */
#define SR_RULE_ENTERS 0x2000   /* An exception came in here, so the next address made no call. */
/* What the rule after `rule` is filed under. An interrupted instruction may also be a return
 * address, but then its frame is another size. */
#define SR_RULE_KEY(rule, address) ((address) ^ ((rule)&SR_RULE_ENTERS) << 18)
#define SR_RULE_IS_FOR(rule, address) ((uint32_t)((rule) >> 32) == (uint32_t)(address))
#define SR_RULE_STEP(rule) ((uint32_t)(rule)&0x1fff)
#define SR_RULE_LAST_AT(rule) ((uint32_t)(rule) >> 16)
#define SR_RULE_INDEX(address) ((uint32_t)(address)*0x9e3779b1U >> 18)
#define SR_FIRST_RULE(site) ((site) + 1) /* In place of an address, for the hook's own frame. */

/* A run of user stack: `words` words from `offset` bytes above the stack pointer, read into the
 * window at `first`. The window begins with the registers. */
#define SR_SPAN(offset, first, words) \
    ((uint64_t)(uint32_t)(offset) << 32 | (uint64_t)(first) << 16 | (words))
#define SR_SPAN_OFFSET(span) ((int64_t)(span) >> 32)
#define SR_SPAN_FIRST(span) ((span) >> 16 & (SR_SPAN_MAX_WORDS - 1))
#define SR_SPAN_WORDS(span) ((((span)-1) & (SR_SPAN_MAX_WORDS - 1)) + 1)

/* In the reference of a path that is not the last part of a long one. The next part's key is a hash
 * of this one's key and reference. */
#define SR_REF_GOES_ON 0x80000000U

/* All that one user unwind depended on, or a part of that. */
struct sr_unwind_path {
    uint64_t check; /* Over the key, the reference, the guards, the spans, and the slots with their
                       words. */
    uint32_t ref;
    uint16_t span_count, slot_count;
    uint64_t spans[SR_PATH_SPANS];
    uint16_t slots[SR_PATH_SLOTS]; /* Indexes into the window. */
    uint64_t guards;               /* Or 0. */
};

/* Words outside the stack that a path depends on. Paths share a list: a note of when a hook last
 * found its words unchanged, and then their addresses. The tag is of a hash of the words. */
#define SR_GUARDS(hash, position, count) ((hash) >> 32 << 32 | (uint64_t)(position) << 16 | (count))
#define SR_GUARDS_POSITION(guards) ((guards) >> 16 & (SR_GUARD_WORDS - 1))
#define SR_GUARDS_COUNT(guards) ((guards)&0xff)

#define SR_EPOCH_WAS_READ (1ULL << 32)

/* What the hooks know of a process that runs a language runtime. Zeros ask for nothing. */
struct sr_runtime_slot {
    uint64_t lowest_pointer;          /* Words from this up go into its fingerprints. */
    uint64_t epoch_address;           /* Of a 32-bit word, which goes with each copy of a stack. */
    uint64_t words[SR_RUNTIME_WORDS]; /* For a runtime that has code of its own in the hooks. */
};

enum sr_sleeper_pass {
    SR_SLEEPERS_ALL,
    SR_SLEEPERS_WANTED,
    SR_SLEEPERS_CONFIRM, /* All, and without registers. */
};

struct sr_sleeper {
    uint64_t switches;
    uint32_t tid, tgid;
    uint32_t local_tid, local_tgid;
    uint32_t account, padding;
    uint64_t process, thread_pointer;
    uint64_t memory_map;
    char comm[SR_STACK_COMM_BYTES];
    uint64_t registers[SR_REGISTERS];
};

enum sr_answerer_state {
    SR_ANSWERER_AWAKE,
    SR_ANSWERER_NAPPING, /* It will look by itself, so only a filling ring wakes it. */
    SR_ANSWERER_ASLEEP,
};

/* Keeps one process from crowding out the others' new user stacks. */
struct sr_copy_limit {
    uint64_t spent_until_ns;  /* As in a scratch space, but for all CPUs. */
    uint64_t paused_until_ns; /* Set by rec, when it has no room for the process's stacks. */
};

/* What hooks last read of the Python code object at some address in some process. */
struct sr_known_code {
    uint64_t check, identity;
    uint32_t first_us, read_us;
};

struct sr_stack_tables {
    uint32_t answerer_state;
    uint32_t sleeper_pass;
    uint32_t generation;        /* A thread asks for a late stack by storing this in `wanted`. */
    uint32_t wanted_generation; /* The latest so stored. */
    uint32_t has_runtimes;      /* Some process has had a slot. */
    uint32_t padding[11];
    uint32_t wanted[SR_WANTED_COUNT];
    uint64_t code_generation; /* See sr_python_codes. Hooks write the next three. */
    uint64_t python_threads[SR_PYTHON_THREADS];
    uint64_t sent_codes[SR_SENT_CODES];
    struct sr_known_code known_codes[SR_KNOWN_CODES];
    uint64_t rules[SR_RULE_COUNT];          /* Two ways. */
    struct sr_memo chains[SR_CHAIN_COUNT];  /* Two ways: kernel chains that rec has answered. */
    struct sr_memo recent[SR_RECENT_COUNT]; /* Written by hooks: questions asked of late. */
    uint32_t tags[SR_PATH_MAX_BUCKETS][SR_PATH_WAYS]; /* Of the keys of the paths. */
    struct sr_copy_limit limits[SR_ACCOUNT_PROCESSES];
    uint64_t runtime_keys[SR_RUNTIME_SLOTS]; /* Processes, as for sr_path_key; or 0. */
    struct sr_runtime_slot runtimes[SR_RUNTIME_SLOTS];
    uint64_t guards[SR_GUARD_WORDS + 1 + SR_MAX_GUARDS + SR_GUARDS_PER_GROUP]; /* A circle. */
};

struct sr_stack_counts {
    uint64_t hits, misses;
};

SR_SHARED uint64_t sr_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

/* `process` is a hash of what tells one run of a program from every other. */
SR_SHARED uint64_t sr_path_key(uint64_t process, const uint64_t *registers)
{
    return sr_mix(sr_mix(process, registers[SR_REGISTER_IP]), registers[SR_REGISTER_SP]);
}

SR_SHARED uint64_t sr_runtime_bucket(uint64_t process)
{
    return process & (SR_RUNTIME_SLOTS - SR_RUNTIME_WAYS);
}

SR_SHARED uint32_t sr_path_tag(uint64_t key)
{
    return (uint32_t)(key >> 32) | 1;
}

/* A fingerprint covers the words that may be return addresses or saved frame pointers: those in
 * the program's code, and those near the stack, where libraries are too. For those the
 * mask is all ones, and for others 0. */
SR_SHARED uint64_t sr_fingerprint_mask(uint64_t word, uint64_t sp, uint64_t code_start,
                                       uint64_t code_size)
{
    uint64_t address = word & SR_ADDRESS_MASK, inside = address - code_start;
    uint64_t near = ((address ^ sp) >> 44) - 1, within = (inside - code_size) & ~inside;
    uint64_t either = near | within;

    /* Keeps the compiler from making branches of this. */
    __asm__("" : "+r"(either));
    return (uint64_t)((int64_t)either >> 63);
}

#endif
