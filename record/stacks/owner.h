/* Whom an entry of the dictionary is charged to, and for what. */
#ifndef SR_RECORD_STACKS_OWNER_H
#define SR_RECORD_STACKS_OWNER_H

#include "bpf/account.h"

#include <stdint.h>

/* What a definition is for. A process that is short of room loses the later ones first. */
enum sr_purpose {
    SR_FOR_NAME,
    SR_FOR_LATE_STACK,
    SR_FOR_STACK,
    SR_FOR_SAMPLE,
};

/* For sr_dict_set_owner. `account` may be an owner already. */
static inline uint32_t sr_owner(uint32_t account, enum sr_purpose purpose)
{
    return account % (1U << SR_ACCOUNT_BITS) | (uint32_t)purpose << SR_ACCOUNT_BITS;
}

#endif
