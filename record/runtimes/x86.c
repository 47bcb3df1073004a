#include "record/runtimes/x86.h"

#include "base/array.h"

#include <string.h>

#define PAGE_BYTES 4096

bool sr_nearby_code_read(const struct sr_runtime *runtime, uint64_t ip, struct sr_nearby_code *code)
{
    size_t before = SR_MIN(SR_CODE_BEFORE_BYTES, ip % PAGE_BYTES);
    size_t after = SR_MIN(sizeof(code->bytes) - SR_CODE_BEFORE_BYTES, PAGE_BYTES - ip % PAGE_BYTES);

    if (sr_runtime_read(runtime, ip - SR_CODE_BEFORE_BYTES, code->bytes, sizeof(code->bytes)))
        return true;
    memset(code, 0, sizeof(*code));
    return sr_runtime_read(runtime, ip - before, code->bytes + SR_CODE_BEFORE_BYTES - before,
                           before + after);
}

static unsigned digit_of(char letter)
{
    return (unsigned)(letter <= '9' ? letter - '0' : letter - 'a' + 10);
}

bool sr_nearby_code_is(const struct sr_nearby_code *code, int offset, const char *pattern)
{
    for (int at = SR_CODE_BEFORE_BYTES + offset;; at++, pattern += 3) {
        if (at < 0 || at >= (int)sizeof(code->bytes) ||
            (pattern[0] != '.' && digit_of(pattern[0]) != code->bytes[at] >> 4) ||
            (pattern[1] != '.' && digit_of(pattern[1]) != (code->bytes[at] & 15U)))
            return false;
        if (!pattern[2])
            return true;
    }
}

int sr_nearby_code_find(const struct sr_nearby_code *code, uint64_t reach, const char *pattern)
{
    for (int back = (int)(strlen(pattern) + 1) / 3;
         back <= (int)SR_MIN(reach, SR_CODE_BEFORE_BYTES); back++)
        if (sr_nearby_code_is(code, -back, pattern))
            return back;
    return 0;
}

bool sr_nearby_code_follows_call(const struct sr_nearby_code *code)
{
    return sr_nearby_code_is(code, -5, "e8") || sr_nearby_code_is(code, -2, "ff d.") ||
           sr_nearby_code_is(code, -2, "ff 1.") || sr_nearby_code_is(code, -3, "ff 5.") ||
           sr_nearby_code_is(code, -6, "ff 9.") || sr_nearby_code_is(code, -6, "ff 15");
}

enum sr_walk_step sr_leave_empty_frame(struct sr_unwind_walk *walk, bool has_saved_fp)
{
    uint64_t slot = walk->sp + (has_saved_fp ? 8 : 0), ip;

    if (!sr_walk_read_stack(walk, slot, &ip))
        return SR_STEP_STUCK;
    return sr_walk_leave(walk, ip, slot + 8, has_saved_fp ? walk->sp : 0);
}

enum sr_walk_step sr_leave_linked_frame(struct sr_unwind_walk *walk)
{
    uint64_t fp, ip;

    if (!sr_walk_read_register(walk, SR_X86_FP, &fp) || fp < walk->sp || fp % 8 ||
        !sr_walk_read_stack(walk, fp + 8, &ip))
        return SR_STEP_STUCK;
    return sr_walk_leave(walk, ip, fp + 16, fp);
}
