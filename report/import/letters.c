#include "report/import/letters.h"

#include <stdlib.h>
#include <string.h>

#define STATE_LETTERS 0xffU

uint32_t sr_letters_of_bits(uint64_t bits)
{
    /* Before 4.14. After it, nothing but preemption is above bit 7, and bit 7 stands alone. */
    const uint64_t old_parked = 0x200, old_no_load = 0x400;
    uint32_t letters = (uint32_t)bits & (SR_LETTER_P - 1);

    if (letters)
        return letters | (bits & old_no_load ? SR_LETTER_NO_LOAD : 0);
    if (bits & SR_LETTER_P)
        return SR_LETTER_DEAD_OR_PARKED;
    if (bits == old_parked)
        return SR_LETTER_P;
    return bits == SR_LETTER_I ? SR_LETTER_I : bits ? SR_LETTER_PLUS : 0;
}

bool sr_letters_parse(struct sr_slice word, bool by_plugin, uint32_t *letters)
{
    static const char by_bit[] = "SDTtXZPI+xN";

    *letters = 0;
    if (word.size && sr_is_digit(*word.text)) {
        *letters = sr_letters_of_bits(strtoull(word.text, NULL, 0));
        return true;
    }
    for (size_t i = 0; i < word.size; i++) {
        const char *letter = memchr(by_bit, word.text[i], sizeof(by_bit) - 1);

        if (letter)
            *letters |= 1U << (letter - by_bit);
        else if (!strchr("R|KWn", word.text[i]))
            return false;
    }
    /* The kernel's W is a sleeper that is being woken. */
    if (sr_slice_is(word, "W"))
        *letters = by_plugin ? SR_LETTER_I : SR_LETTER_S;
    if (by_plugin && *letters == SR_LETTER_DEAD)
        *letters = SR_LETTER_DEAD_OR_PARKED;
    if (by_plugin && *letters & (SR_LETTER_X | SR_LETTER_Z))
        *letters |= SR_LETTER_X_OR_Z;
    return word.size && word.size <= 8;
}

static uint32_t first_state(uint32_t letters)
{
    return letters & STATE_LETTERS ? (uint32_t)__builtin_ctz(letters) + 1 : SR_TASK_RUNNABLE;
}

static void read_shifted(uint32_t letters, struct sr_switch *switched)
{
    if (letters & SR_LETTER_DEAD_OR_PARKED)
        letters = SR_LETTER_P;
    else if (letters & SR_LETTER_X_OR_Z)
        letters = SR_LETTER_Z;
    switched->state = first_state(letters >> 1 & STATE_LETTERS >> 1);
    switched->flags = letters & STATE_LETTERS ? 0 : SR_SWITCH_PREEMPT;
}

void sr_letters_read(uint32_t letters, struct sr_dialect dialect, bool exiting,
                     struct sr_switch *switched)
{
    if (dialect.is_shifted) {
        read_shifted(letters, switched);
        return;
    }
    switched->flags = letters & SR_LETTER_PLUS ? SR_SWITCH_PREEMPT : 0;
    if (letters & SR_LETTER_DEAD)
        switched->state = SR_TASK_DEAD;
    else if (letters & SR_LETTER_DEAD_OR_PARKED)
        switched->state = dialect.is_since_4_14 && !exiting ? SR_TASK_PARKED : SR_TASK_DEAD;
    else if (letters & SR_LETTER_NO_LOAD)
        switched->state = SR_TASK_IDLE;
    else
        switched->state = first_state(letters);
}
