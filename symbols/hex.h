/* Hexadecimal numbers in the kernel's and JIT compilers' text, where strtoull is slow and lax. */
#ifndef SR_SYMBOLS_HEX_H
#define SR_SYMBOLS_HEX_H

#include <stddef.h>
#include <stdint.h>

/* Reads 1 to 16 digits, with or without "0x", then one or more spaces. Returns what follows, or
 * NULL. The text must end with a NUL or a newline; it may be NULL. */
static inline const char *sr_take_hex(const char *text, uint64_t *number)
{
    int digits = 0;

    *number = 0;
    if (!text)
        return text;
    if (text[0] == '0' && text[1] == 'x')
        text += 2;
    for (;; text++, digits++) {
        unsigned decimal = (unsigned)*text - '0', letter = ((unsigned)*text | 0x20) - 'a';

        if (decimal > 9 && letter > 5)
            break;
        *number = *number << 4 | (decimal <= 9 ? decimal : letter + 10);
    }
    if (digits < 1 || digits > 16 || *text != ' ')
        return NULL;
    while (*text == ' ')
        text++;
    return text;
}

#endif
