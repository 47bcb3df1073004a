/* The binaries in recent stacks, and what is known of each address seen in them. Memory and
 * descriptors are bounded by forgetting those used least recently. One thread at a time. */
#ifndef SR_RECORD_STACKS_BINARIES_H
#define SR_RECORD_STACKS_BINARIES_H

#include "record/stacks/image.h"
#include "record/stacks/namer.h"

enum sr_exit_kind {
    SR_EXIT_UNKNOWN,
    SR_EXIT_BY_RULE,
    SR_EXIT_SIGNAL_RETURN,
    SR_EXIT_NONE,          /* The program's entry. */
    SR_EXIT_NONE_IF_NO_FP, /* Just after the frame pointer is cleared, as a thread begins. */
    SR_EXIT_BARE_LEAF,     /* Just after a system call that has no rule, as clone has not. */
};

/* An address in a binary. Valid until sr_binaries_trim. */
struct sr_code_place {
    struct sr_binary *binary;
    struct sr_image *image; /* NULL for JIT code, and if the binary could not be opened. */
    struct sr_rule_file *file;
    uint64_t offset;
    uint64_t address; /* As linked. */
    uint64_t region;  /* Tells a process's JIT mappings apart. */
    uint32_t frame, sweeps;
    enum sr_exit_kind exit;
    bool has_address, is_signal_frame;
    bool is_foreign; /* In no ELF file. */
    uint64_t rule[];
};

struct sr_binaries;

struct sr_binaries *sr_binaries_new(struct sr_namer *namer);
void sr_binaries_free(struct sr_binaries *binaries);

/* It may open the file. Valid until sr_binaries_trim; or NULL. */
struct sr_image *sr_binaries_image(struct sr_binaries *binaries, const struct sr_mapping *mapping,
                                   const struct sr_mapped_process *process);
/* `is_return` says that `ip` follows a call. It may open the file. NULL if memory ran out. */
struct sr_code_place *sr_binaries_place(struct sr_binaries *binaries,
                                        const struct sr_mapping *mapping,
                                        const struct sr_mapped_process *process, uint64_t ip,
                                        bool is_return);
/* The place's frame in the locked dictionary, or 0. A new one is sent to be named. */
uint32_t sr_binaries_frame(struct sr_binaries *binaries, struct sr_code_place *place,
                           struct sr_dict *dict, uint32_t sweeps);
/* Counts failed attempts too. */
uint64_t sr_binaries_files_opened(const struct sr_binaries *binaries);
/* Call it between unwinds, and now and then when there are none. */
void sr_binaries_trim(struct sr_binaries *binaries, int64_t now_ns);

#endif
