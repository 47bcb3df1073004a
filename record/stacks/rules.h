/* Asks libunwind how to leave the frame at an address. The answer is the same in every process
 * that maps the file, so it is worked out once and kept. */
#ifndef SR_RECORD_STACKS_RULES_H
#define SR_RECORD_STACKS_RULES_H

#include "symbols/debug_frame.h"

#include <libunwind.h>

/* libunwind sees a file's linked addresses with this bit set, where no stack can be. */
#define SR_IN_FILE (UINT64_C(1) << 62)
#define SR_MAX_RULE_BYTES 2048

struct sr_rule {
    size_t size;
    bool is_signal_frame;
    uint64_t state[SR_MAX_RULE_BYTES / 8]; /* For unw_apply_reg_state. */
};

/* What the rules of one binary are read from. */
struct sr_rule_file {
    const struct sr_elf *elf;
    struct sr_source source;
    struct sr_fde_index index;
    struct sr_debug_frame debug_frame;
};

/* Of the tables that have been loaded so far. */
size_t sr_rule_file_size_bytes(const struct sr_rule_file *file);
void sr_rule_file_free(struct sr_rule_file *file);

/* Serves a file's words. Its budget ends the loops that a malformed file can ask for. */
struct sr_file_reader {
    const struct sr_rule_file *file;
    uint32_t reads_left;
};

/* An accessor's result, for an address with SR_IN_FILE. */
int sr_file_reader_read(struct sr_file_reader *reader, unw_word_t address, unw_word_t *word);

/* An address space that only reads, with these accessors. NULL if memory ran out. */
unw_addr_space_t sr_address_space_new(unw_accessors_t accessors);

/* The space for sr_rule_find. */
unw_addr_space_t sr_rule_space_new(void);
/* False if the file has no usable rule for a linked address. */
bool sr_rule_find(unw_addr_space_t space, struct sr_rule_file *file, uint64_t address,
                  struct sr_rule *rule);

#endif
