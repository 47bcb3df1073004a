#include "record/requests/instruction.h"

#include <string.h>

#ifdef __x86_64__

#define LONGEST_BYTES 15

/* What follows each opcode:
 *   .  nothing                        b w z  an immediate of 1 byte, 2, or 2 or 4 by operand size
 *   m  a ModRM byte and its address   B Z    that, and such an immediate
 *   j J  a jump of 1 or 4 bytes       c      a call's 4 bytes
 *   v  up to 8 bytes by operand size  a      an address
 *   t T  as B and Z, but with an immediate only for TEST
 *   p  a prefix   r  REX   x  an escape to another table   !  not known */
static const char first_map[] = "mmmmbz!!mmmmbz!x"
                                "mmmmbz!!mmmmbz!!"
                                "mmmmbzp!mmmmbzp!"
                                "mmmmbzp!mmmmbzp!"
                                "rrrrrrrrrrrrrrrr"
                                "................"
                                "!!xmppppzZbB...."
                                "jjjjjjjjjjjjjjjj"
                                "BZ!Bmmmmmmmmmmmm"
                                "..........!....."
                                "aaaa....bz......"
                                "bbbbbbbbvvvvvvvv"
                                "BBw.xxBZ!.!!.b!!"
                                "mmmm!!!.mmmmmmmm"
                                "jjjjbbbbcJ!j...."
                                "p.pp..tT......mm";
static const char second_map[] = "mmmm!.....!.!m!!"
                                 "mmmmmmmmmmmmmmmm"
                                 "!!!!!!!!mmmmmmmm"
                                 "......!.x!x!!!!!"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "BBBBmmm.!!mmmmmm"
                                 "JJJJJJJJJJJJJJJJ"
                                 "mmmmmmmmmmmmmmmm"
                                 "...mBm!!...mBmmm"
                                 "mmmmmmmmmmBmmmmm"
                                 "mmBmBBBm........"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm"
                                 "mmmmmmmmmmmmmmmm";

struct prefixes {
    bool narrow_operand, narrow_address, wide, untracked;
};

/* Moves past an escape and the opcode after it, and gives that one's form. */
static char take_escaped(const uint8_t **at, uint8_t escape)
{
    const uint8_t *bytes = *at;
    unsigned map = escape == 0xc5 ? 1 : escape == 0xc4 ? bytes[0] & 31 : bytes[0] & 7;
    uint8_t opcode;

    if (escape == 0x0f) {
        *at += 1 + (second_map[bytes[0]] == 'x');
        if (second_map[bytes[0]] != 'x')
            return second_map[bytes[0]];
        return bytes[0] == 0x3a ? 'B' : 'm';
    }
    /* VEX and EVEX. */
    *at += escape == 0xc5 ? 1 : escape == 0xc4 ? 2 : 3;
    opcode = *(*at)++;
    if (map == 1 && opcode == 0x77)
        return '.';
    if (map == 3 || (map == 1 && second_map[opcode] == 'B'))
        return 'B';
    return map == 1 || map == 2 || (escape == 0x62 && (map == 5 || map == 6)) ? 'm' : '!';
}

static size_t address_bytes(const uint8_t *modrm)
{
    unsigned mode = *modrm >> 6, base = *modrm & 7;
    bool has_sib = mode != 3 && base == 4;

    if (has_sib)
        base = modrm[1] & 7;
    return 1 + has_sib + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

static size_t immediate_bytes(char form, const uint8_t *modrm, const struct prefixes *prefixes)
{
    size_t sized = prefixes->narrow_operand && !prefixes->wide ? 2 : 4;

    if ((form == 't' || form == 'T') && (*modrm >> 3 & 7) > 1)
        return 0;
    if (strchr("bBjt", form))
        return 1;
    if (strchr("zZT", form))
        return sized;
    if (form == 'v')
        return prefixes->wide ? 8 : sized;
    if (form == 'a')
        return prefixes->narrow_address ? 4 : 8;
    return form == 'w' ? 2 : form == 'J' || form == 'c' ? 4 : 0;
}

static enum sr_flow flow_of(const uint8_t *opcode, const struct prefixes *prefixes)
{
    const uint8_t scaled_without_base = 0xc5;
    unsigned mode = opcode[1] >> 6, variant = opcode[1] >> 3 & 7;

    if (*opcode == 0xc3 || *opcode == 0xc2)
        return SR_FLOW_RETURN;
    if ((*opcode == 0x01 || *opcode == 0x03) && mode == 3 && prefixes->wide)
        return SR_FLOW_ADDS;
    if (*opcode != 0xff || (variant != 4 && variant != 5))
        return SR_FLOW_ONWARD;
    if (prefixes->untracked || (opcode[1] == 0x24 && (opcode[2] & 0xc7) == scaled_without_base))
        return SR_FLOW_JUMP_BY_TABLE;
    return mode == 3 ? SR_FLOW_JUMP_TO_REGISTER : SR_FLOW_JUMP_TO_POINTER;
}

bool sr_instruction_decode(const uint8_t *code, size_t size, struct sr_instruction *out)
{
    uint8_t padded[3 * LONGEST_BYTES] = {0};
    const uint8_t *at = padded, *opcode;
    struct prefixes prefixes = {0};
    int32_t distance;
    size_t immediate;
    char form;

    memcpy(padded, code, size < LONGEST_BYTES ? size : LONGEST_BYTES);
    for (; first_map[*at] == 'p'; at++) {
        prefixes.narrow_operand |= *at == 0x66;
        prefixes.narrow_address |= *at == 0x67;
        prefixes.untracked |= *at == 0x3e;
    }
    if (first_map[*at] == 'r')
        prefixes.wide = *at++ & 8;
    opcode = at++;
    form = first_map[*opcode];
    if (form == 'x')
        form = take_escaped(&at, *opcode);
    /* The last is AMD's XOP. */
    if (strchr("!pr", form) || (*opcode == 0x8f && *at & 0x38))
        return false;
    immediate = immediate_bytes(form, at, &prefixes);
    at += strchr("mBZtT", form) ? address_bytes(at) : 0;
    *out = (struct sr_instruction){.size = (size_t)(at - padded) + immediate,
                                   .flow = flow_of(opcode, &prefixes)};
    if (form == 'j' || form == 'J') {
        memcpy(&distance, at, sizeof(distance));
        out->flow = *opcode == 0xe9 || *opcode == 0xeb ? SR_FLOW_JUMP : SR_FLOW_BRANCH;
        out->distance = (int64_t)out->size + (form == 'j' ? (int8_t)*at : distance);
    }
    return out->size <= size && out->size <= LONGEST_BYTES;
}

uint64_t sr_stub_slot(const uint8_t code[SR_STUB_BYTES], uint64_t address)
{
    /* It may start with ENDBR64, and with a BND prefix. */
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    int32_t distance;

    at += code[at] == 0xf2;
    memcpy(&distance, code + at + 2, sizeof(distance));
    return code[at] == 0xff && code[at + 1] == 0x25 ? address + at + 6 + (uint64_t)distance : 0;
}

#else

/* A signed count of instructions, in those bits. */
static int64_t distance_in(uint32_t word, unsigned first, unsigned bits)
{
    return (int64_t)((int32_t)(word << (32 - first - bits)) >> (32 - bits)) * 4;
}

bool sr_instruction_decode(const uint8_t *code, size_t size, struct sr_instruction *out)
{
    uint32_t word;

    if (size < sizeof(word))
        return false;
    memcpy(&word, code, sizeof(word));
    *out = (struct sr_instruction){.size = sizeof(word), .flow = SR_FLOW_BRANCH};
    if ((word & 0xfc000000) == 0x14000000) /* B */
        *out = (struct sr_instruction){sizeof(word), SR_FLOW_JUMP, distance_in(word, 0, 26)};
    else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* B.cc, CBZ */
        out->distance = distance_in(word, 5, 19);
    else if ((word & 0x7e000000) == 0x36000000) /* TBZ */
        out->distance = distance_in(word, 5, 14);
    else if ((word & 0xfffff000) == 0xd65f0000) /* RET */
        out->flow = SR_FLOW_RETURN;
    else if ((word & 0xfefff000) == 0xd61f0000) /* BR */
        out->flow = SR_FLOW_JUMP_TO_REGISTER;
    else /* ADD */
        out->flow = (word & 0xff000000) == 0x8b000000 ? SR_FLOW_ADDS : SR_FLOW_ONWARD;
    return true;
}

uint64_t sr_stub_slot(const uint8_t code[SR_STUB_BYTES], uint64_t address)
{
    const uint32_t bti = 0xd503245f;
    uint32_t words[SR_STUB_BYTES / 4], *at;
    int64_t pages;

    memcpy(words, code, sizeof(words));
    at = words + (words[0] == bti);
    /* ADRP x16, then LDR x17 from there. */
    if ((at[0] & 0x9f00001f) != 0x90000010 || (at[1] & 0xffc003ff) != 0xf9400211)
        return 0;
    pages = distance_in(at[0], 5, 19) + (at[0] >> 29 & 3);
    return ((address + 4 * (uint64_t)(at - words)) & ~UINT64_C(0xfff)) + (uint64_t)(pages * 4096) +
           (uint64_t)(at[1] >> 10 & 0xfff) * 8;
}

#endif
