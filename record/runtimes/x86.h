/* Recognises the few x86-64 instructions that say what state an interrupted frame is in. */
#ifndef SR_RECORD_RUNTIMES_X86_H
#define SR_RECORD_RUNTIMES_X86_H

#include "record/runtimes/source.h"

#define SR_X86_FP 6 /* DWARF's numbers. */
#define SR_X86_RAX 0
#define SR_X86_R13 13
#define SR_CODE_BEFORE_BYTES 96

/* The code around an instruction. What cannot be read is zeros. */
struct sr_nearby_code {
    uint8_t bytes[SR_CODE_BEFORE_BYTES + 32];
};

bool sr_nearby_code_read(const struct sr_runtime *runtime, uint64_t ip,
                         struct sr_nearby_code *code);
/* Whether the bytes from `ip + offset` on are as a pattern says, such as "0f 87 .. c3". */
bool sr_nearby_code_is(const struct sr_nearby_code *code, int offset, const char *pattern);
/* How many bytes before `ip` a pattern last starts, within `reach`; or 0. */
int sr_nearby_code_find(const struct sr_nearby_code *code, uint64_t reach, const char *pattern);
bool sr_nearby_code_follows_call(const struct sr_nearby_code *code);

/* Leaves a frame whose return address is on top of the stack, or under the saved frame pointer. */
enum sr_walk_step sr_leave_empty_frame(struct sr_unwind_walk *walk, bool has_saved_fp);
/* Leaves one that has its frame pointer. */
enum sr_walk_step sr_leave_linked_frame(struct sr_unwind_walk *walk);

#endif
