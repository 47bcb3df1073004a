/* What unwinding needs to know about the processor. Registers have DWARF's numbers. */
#ifndef SR_RECORD_STACKS_MACHINE_H
#define SR_RECORD_STACKS_MACHINE_H

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __x86_64__

#define SR_MACHINE EM_X86_64
#define SR_DWARF_REGISTERS 17
#define SR_DWARF_FP 6
#define SR_DWARF_SP 7
#define SR_DWARF_IP 16
/* Of a system call, in the kernel's pt_regs. */
#define SR_SAVED_CALL_NUMBER 15
#define SR_SAVED_FIRST_ARGUMENT 14
#define SR_SAVED_SECOND_ARGUMENT 13
#define SR_CODE_ADDRESS_MASK UINT64_MAX
/* A saved frame pointer is right below the caller's stack. */
#define SR_FRAME_POINTER_GIVES_SP true
#define SR_CALL_PUSHES true
#define SR_CLEAR_FP_CODE "\x31\xed"
#define SR_SYSTEM_CALL_CODE "\x0f\x05"
#define SR_SIGNAL_RETURN_CODE "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"

/* Where the kernel's pt_regs has a register, in words. */
static inline unsigned sr_saved_index(unsigned dwarf)
{
    static const uint8_t index[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};

    return index[dwarf];
}

/* Where a signal's frame has it, in bytes above the stack pointer of the return from it. */
static inline unsigned sr_signal_offset(unsigned dwarf)
{
    static const uint8_t index[] = {13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16};

    return 40 + 8U * index[dwarf];
}

static inline bool sr_is_32_bit(uint64_t mode)
{
    return (mode & 0xffff) == 0x23;
}

#else

#define SR_MACHINE EM_AARCH64
#define SR_DWARF_REGISTERS 33
#define SR_DWARF_FP 29
#define SR_DWARF_SP 31
#define SR_DWARF_IP 32
#define SR_SAVED_CALL_NUMBER 8
#define SR_SAVED_FIRST_ARGUMENT 0
#define SR_SAVED_SECOND_ARGUMENT 1
#define SR_CODE_ADDRESS_MASK UINT64_C(0xffffffffffff)
#define SR_FRAME_POINTER_GIVES_SP false
#define SR_CALL_PUSHES false
#define SR_CLEAR_FP_CODE "\x1d\x00\x80\xd2"
#define SR_SYSTEM_CALL_CODE "\x01\x00\x00\xd4"
#define SR_SIGNAL_RETURN_CODE "\x68\x11\x80\xd2\x01\x00\x00\xd4"

static inline unsigned sr_saved_index(unsigned dwarf)
{
    return dwarf;
}

static inline unsigned sr_signal_offset(unsigned dwarf)
{
    return 312 + 8 * dwarf;
}

static inline bool sr_is_32_bit(uint64_t mode)
{
    return mode & 0x10;
}

#endif

#endif
