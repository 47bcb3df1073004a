#include "record/capture/direct_read.h"

#include "base/array.h"
#include "bpf/records.h"

#include <bpf/bpf.h>
#include <string.h>
#include <unistd.h>

static struct bpf_insn call_of(struct sr_direct_read direct_read)
{
    return (struct bpf_insn){.code = BPF_JMP | BPF_CALL,
                             .src_reg = BPF_PSEUDO_KFUNC_CALL,
                             .imm = (int32_t)direct_read.function};
}

bool sr_direct_read_works(struct sr_direct_read direct_read)
{
    const struct bpf_insn program[] = {
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_1, .imm = 8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = (int32_t)direct_read.word_type},
        call_of(direct_read),
        {.code = BPF_LDX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_0},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    int fd;

    if (!direct_read.function || !direct_read.word_type)
        return false;
    fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "sr_direct_read", "Dual MIT/GPL", program,
                       SR_COUNT(program), NULL);
    return fd >= 0 && close(fd) == 0;
}

void sr_direct_read_enable(struct sr_direct_read direct_read, void *object, size_t size)
{
    const struct bpf_insn stand_in = {.code = BPF_JMP | BPF_CALL, .imm = SR_DIRECT_READ_STAND_IN};
    const struct bpf_insn call = call_of(direct_read);
    char *at = object, *end = at + size;

    while ((at = memmem(at, (size_t)(end - at), &stand_in, sizeof(stand_in))))
        memcpy(at, &call, sizeof(call));
}
