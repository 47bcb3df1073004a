/* Where an argument is when a probe fires, on the architecture that rec runs on. */
#ifndef SR_RECORD_REQUESTS_OPERAND_H
#define SR_RECORD_REQUESTS_OPERAND_H

#include "bpf/requests.h"

#include <stdbool.h>

/* Offsets in the saved registers. */
uint16_t sr_stack_pointer_offset(void);
uint16_t sr_program_counter_offset(void);

/* At a function's entry. False if it is not passed in a register. */
bool sr_operand_of_call(int argument, struct sr_operand *out);

/* That argument's place in a USDT note's list, such as "8@%rbx -4@16(%rsp)"; or NULL. */
const char *sr_operand_find(const char *arguments, int argument);
/* False if it is of a form that the hook cannot read, such as a global variable or a float. */
bool sr_operand_parse(const char *text, struct sr_operand *out);

#endif
