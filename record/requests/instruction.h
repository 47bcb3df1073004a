/* As much of a machine instruction as it takes to find where a function returns, on the
 * architecture that rec runs on. */
#ifndef SR_RECORD_REQUESTS_INSTRUCTION_H
#define SR_RECORD_REQUESTS_INSTRUCTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sr_flow {
    SR_FLOW_ONWARD, /* Calls too. */
    SR_FLOW_ADDS,   /* Onward; it adds two registers, as is done with an entry of a jump table. */
    SR_FLOW_RETURN,
    SR_FLOW_JUMP,   /* By `distance`. */
    SR_FLOW_BRANCH, /* The same, on a condition. */
    SR_FLOW_JUMP_BY_TABLE,
    SR_FLOW_JUMP_TO_REGISTER,
    SR_FLOW_JUMP_TO_POINTER,
};

struct sr_instruction {
    size_t size;
    enum sr_flow flow;
    int64_t distance; /* From its own start. */
};

/* False if it is not known, or is cut short. */
bool sr_instruction_decode(const uint8_t *code, size_t size, struct sr_instruction *out);
/* Of code that only jumps through a slot in memory, as an entry of the PLT does: that slot's
 * address. 0 for other code. */
#define SR_STUB_BYTES 16
uint64_t sr_stub_slot(const uint8_t code[SR_STUB_BYTES], uint64_t address);

#endif
