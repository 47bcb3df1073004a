/* Enough of UTF-8 and Unicode to print safely, the same in every locale. */
#ifndef SR_REPORT_PRINT_UNICODE_H
#define SR_REPORT_PRINT_UNICODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sr_character {
    uint32_t code; /* The byte itself, if it is not valid. */
    size_t size;
    bool valid;
};

/* The first character of text that is not empty. An invalid one is a single byte. */
struct sr_character sr_character_at(const char *text);
/* Whether it controls a terminal, or reorders or hides the text around it. */
bool sr_character_is_unsafe(uint32_t code);
/* 0, 1 or 2 terminal cells. */
size_t sr_character_width(uint32_t code);

#endif
