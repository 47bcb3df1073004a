/* Reads lines of hexadecimal bytes, each an instruction. Prints what rec makes of each, followed by
 * other bytes: its size, flow and distance; or a dash. */
#include "record/requests/instruction.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void)
{
    char line[256];

    while (fgets(line, sizeof(line), stdin)) {
        struct sr_instruction instruction;
        uint8_t code[32];
        char *at = line;

        memset(code, 0x90, sizeof(code));
        for (size_t size = 0; size < sizeof(code) && *at != '\n'; size++)
            code[size] = (uint8_t)strtoul(at, &at, 16);
        if (sr_instruction_decode(code, sizeof(code), &instruction))
            printf("%zu %d %" PRId64 "\n", instruction.size, instruction.flow,
                   instruction.distance);
        else
            puts("-");
    }
    return 0;
}
