#include "record/requests/operand.h"

#include "base/array.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/user.h>

#define AT(member) ((uint16_t)offsetof(struct user_regs_struct, member))

static bool skip(const char **text, const char *wanted)
{
    if (strncmp(*text, wanted, strlen(wanted)) != 0)
        return false;
    *text += strlen(wanted);
    return true;
}

static bool take_number(const char **text, int64_t *number)
{
    char *end;

    if (!isdigit((unsigned char)(*text)[**text == '-']))
        return false;
    *number = (int64_t)strtoull(*text, &end, 0);
    *text = end;
    return true;
}

#ifdef __x86_64__

#define STACK_POINTER AT(rsp)
#define PROGRAM_COUNTER AT(rip)

static const uint16_t call_registers[] = {AT(rdi), AT(rsi), AT(rdx), AT(rcx), AT(r8), AT(r9)};

/* The names of each register, and of its lower parts. */
static const struct {
    const char *names;
    uint16_t offset;
} registers[] = {
#define NUMBERED(name)                                           \
    {                                                            \
        " " #name " " #name "d " #name "w " #name "b ", AT(name) \
    }
    {" rax eax ax al ", AT(rax)},
    {" rbx ebx bx bl ", AT(rbx)},
    {" rcx ecx cx cl ", AT(rcx)},
    {" rdx edx dx dl ", AT(rdx)},
    {" rsi esi si sil ", AT(rsi)},
    {" rdi edi di dil ", AT(rdi)},
    {" rbp ebp bp bpl ", AT(rbp)},
    {" rsp esp sp spl ", AT(rsp)},
    NUMBERED(r8),
    NUMBERED(r9),
    NUMBERED(r10),
    NUMBERED(r11),
    NUMBERED(r12),
    NUMBERED(r13),
    NUMBERED(r14),
    NUMBERED(r15),
};

static bool take_register(const char **text, uint16_t *offset)
{
    const char *name = *text + (**text == '%');
    size_t length = strcspn(name, " ,)");
    char word[8];

    if (!length || length > 4)
        return false;
    snprintf(word, sizeof(word), " %.*s ", (int)length, name);
    for (size_t i = 0; i < SR_COUNT(registers); i++) {
        if (strstr(registers[i].names, word)) {
            *offset = registers[i].offset;
            *text = name + length;
            return true;
        }
    }
    return false;
}

/* $5, %rax, or -8(%rax,%rbx,4) with any part left out. */
static bool take_place(const char **text, struct sr_operand *out)
{
    int64_t scale = 1;

    if (skip(text, "$"))
        return take_number(text, &out->offset);
    if (take_register(text, &out->base))
        return true;
    out->in_memory = true;
    take_number(text, &out->offset);
    if (!skip(text, "(") || (**text != ',' && !take_register(text, &out->base)))
        return false;
    if (skip(text, ",") &&
        (!take_register(text, &out->index) || (skip(text, ",") && !take_number(text, &scale))))
        return false;
    out->scale = (uint8_t)scale;
    return skip(text, ")");
}

#else

#define STACK_POINTER AT(sp)
#define PROGRAM_COUNTER AT(pc)

static const uint16_t call_registers[] = {0, 8, 16, 24, 32, 40, 48, 56};

static bool take_register(const char **text, uint16_t *offset)
{
    int64_t number;

    *offset = STACK_POINTER;
    if (skip(text, "sp"))
        return true;
    if (!(skip(text, "x") || skip(text, "w")) || !take_number(text, &number) || number < 0 ||
        number > 30)
        return false;
    *offset = (uint16_t)(8 * number);
    return true;
}

/* 5, x1, [x1] or [sp, 12]. */
static bool take_place(const char **text, struct sr_operand *out)
{
    if (!skip(text, "["))
        return take_number(text, &out->offset) || take_register(text, &out->base);
    out->in_memory = true;
    if (!take_register(text, &out->base))
        return false;
    if (skip(text, ",")) {
        *text += strspn(*text, " #");
        if (!take_number(text, &out->offset))
            return false;
    }
    return skip(text, "]");
}

#endif

uint16_t sr_stack_pointer_offset(void)
{
    return STACK_POINTER;
}

uint16_t sr_program_counter_offset(void)
{
    return PROGRAM_COUNTER;
}

bool sr_operand_of_call(int argument, struct sr_operand *out)
{
    if ((size_t)argument >= SR_COUNT(call_registers))
        return false;
    *out =
        (struct sr_operand){.base = call_registers[argument], .index = SR_NO_REGISTER, .bytes = 8};
    return true;
}

const char *sr_operand_find(const char *arguments, int argument)
{
    const char *text = arguments + strspn(arguments, " ");

    for (; *text && argument; argument--) {
        for (bool in_brackets = false; *text && (in_brackets || *text != ' '); text++)
            in_brackets = *text == '[' || (in_brackets && *text != ']');
        text += strspn(text, " ");
    }
    return *text ? text : NULL;
}

bool sr_operand_parse(const char *text, struct sr_operand *out)
{
    int64_t bytes = 0;

    *out = (struct sr_operand){.base = SR_NO_REGISTER, .index = SR_NO_REGISTER};
    skip(&text, "-");
    if (!take_number(&text, &bytes) || (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8))
        return false;
    out->bytes = (uint8_t)bytes;
    return skip(&text, "@") && take_place(&text, out) && (!*text || *text == ' ');
}
