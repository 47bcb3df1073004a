/* A task's state as tracers give it. What a letter means depends on the kernel, which only the
 * whole file shows:
 *
 *   before 4.14       x is dead, and D|N is idle
 *   4.14 to 4.19.8    each state has the letter of the next; R is preempted or idle
 *   trace-cmd's and perf's plugin has the old letters for any kernel's bits */
#ifndef SR_REPORT_IMPORT_LETTERS_H
#define SR_REPORT_IMPORT_LETTERS_H

#include "format/event.h"
#include "report/import/pattern.h"

/* The first eight are today's bits, in the order of enum sr_task_state. */
enum sr_letters {
    SR_LETTER_S = 1 << 0,
    SR_LETTER_D = 1 << 1,
    SR_LETTER_T = 1 << 2,
    SR_LETTER_TRACED = 1 << 3,
    SR_LETTER_X = 1 << 4,
    SR_LETTER_Z = 1 << 5,
    SR_LETTER_P = 1 << 6,
    SR_LETTER_I = 1 << 7,
    SR_LETTER_PLUS = 1 << 8,
    SR_LETTER_DEAD = 1 << 9,
    SR_LETTER_NO_LOAD = 1 << 10,
    SR_LETTER_DEAD_OR_PARKED = 1 << 11, /* Bit 6, of a kernel that is not known. */
    SR_LETTER_X_OR_Z = 1 << 12,         /* Some plugins exchange the two. */
};

struct sr_dialect {
    bool is_shifted;
    bool is_since_4_14;
};

/* False if the word is no state. It may be a number. */
bool sr_letters_parse(struct sr_slice word, bool by_plugin, uint32_t *letters);
/* For the kernel's number, when the layout of its bits is not known. */
uint32_t sr_letters_of_bits(uint64_t bits);

/* Fills the state and the flags. With shifted letters, "preempted" may be "idle". */
void sr_letters_read(uint32_t letters, struct sr_dialect dialect, bool exiting,
                     struct sr_switch *switched);

#endif
