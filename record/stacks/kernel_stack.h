/* Turns a chain of kernel addresses into a named stack. No address reaches the dictionary. */
#ifndef SR_RECORD_STACKS_KERNEL_STACK_H
#define SR_RECORD_STACKS_KERNEL_STACK_H

#include "record/stacks/kernel_symbols.h"
#include "record/stacks/link.h"

/* Frames of the kernel proper, whose code never moves. Guarded by the dictionary's lock. */
struct sr_kernel_frames {
    struct sr_known_frame {
        uint64_t address;
        uint32_t frame, sweeps;
        bool is_exception_entry;
    } known[4096];
    uint64_t switch_address; /* Where the scheduler calls the hook of a switch. */
};

struct sr_kernel_namer {
    struct sr_kernel_frames *frames;
    struct sr_kernel_symbols *symbols;
    struct sr_dict_link *link;
    uint32_t max_depth;
    uint32_t kernel_limit; /* A chain this long may have been cut by the kernel. */
};

enum sr_chain_origin {
    SR_CHAIN_OF_HOOK,   /* It begins with the tracer's frames. */
    SR_CHAIN_OF_SWITCH, /* So do these two, which are a few instructions apart in the scheduler. */
    SR_CHAIN_OF_RESUME,
    SR_CHAIN_OF_SAMPLE, /* It begins with an interrupted instruction. */
    SR_CHAIN_OF_SLEEPER,
};

struct sr_kernel_stack {
    uint32_t stack;      /* 0 if there was no room. */
    bool is_provisional; /* It has a frame that may get a name later. */
};

/* How many of a hook's frames lie below its arguments; 0 if that cannot be told. */
size_t sr_kernel_hook_depth(const struct sr_kernel_namer *namer, const uint64_t *chain,
                            size_t depth);
/* For a struct sr_kernel_namer. */
bool sr_kernel_is_exception_entry(const void *namer, uint64_t return_address);
struct sr_kernel_stack sr_kernel_stack_add(const struct sr_kernel_namer *namer,
                                           enum sr_chain_origin origin, uint32_t account,
                                           const uint64_t *chain, size_t depth);

#endif
