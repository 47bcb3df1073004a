#include "record/stacks/paths.h"

#include "base/array.h"

/* Each read costs about as much as copying this many more words. */
#define WIDEST_GAP_WORDS 256
#define LONG_PATH_GAP_WORDS 64

static int compare_words(const void *left, const void *right)
{
    const struct sr_stack_word *a = left, *b = right;

    return (a->address > b->address) - (a->address < b->address);
}

static void add_slot(struct sr_draft_path *draft, uint64_t slot, uint64_t value)
{
    draft->path.slots[draft->path.slot_count] = (uint16_t)slot;
    draft->values[draft->path.slot_count++] = value;
}

/* Takes as many of the rest as fit. A gap is shorter than a page, so a span touches only pages that
 * hold a needed word. */
static void lay_out(struct sr_draft_path *draft, uint64_t gap_words)
{
    const struct sr_stack_word *word = draft->rest, *end = draft->end;
    uint64_t first = SR_REGISTERS;

    if (end - word > SR_PATH_SLOTS - draft->path.slot_count)
        end = word + (SR_PATH_SLOTS - draft->path.slot_count);
    while (word < end) {
        uint64_t start = word->address, last = start, count;
        int64_t offset = (int64_t)(start - draft->sp);

        if (draft->path.span_count == SR_PATH_SPANS || first >= SR_SPAN_MAX_WORDS ||
            offset < INT32_MIN || offset > INT32_MAX)
            break;
        for (; word < end && word->address - last <= gap_words * 8 &&
               word->address - start < SR_SPAN_MAX_WORDS * 8 && (word->address - start) % 8 == 0;
             word++) {
            last = word->address;
            add_slot(draft, first + (last - start) / 8, word->value);
        }
        count = (last - start) / 8 + 1;
        draft->path.spans[draft->path.span_count++] = SR_SPAN(offset, first, count);
        first += count;
    }
    draft->rest = word;
    while (!draft->path.slot_count || draft->path.slot_count % SR_SLOTS_PER_GROUP)
        add_slot(draft, SR_REGISTER_SP, draft->sp);
}

static void draft_first(const struct sr_unwound *unwound, const uint64_t *registers,
                        uint64_t gap_words, struct sr_draft_path *draft)
{
    draft->path = (struct sr_unwind_path){0};
    draft->rest = unwound->words;
    for (unsigned i = 0; i < SR_REGISTERS; i++)
        if (unwound->registers >> i & 1)
            add_slot(draft, i, registers[i]);
    lay_out(draft, gap_words);
}

void sr_path_draft_next(struct sr_draft_path *draft)
{
    draft->path = (struct sr_unwind_path){0};
    lay_out(draft, LONG_PATH_GAP_WORDS);
}

bool sr_path_draft(struct sr_unwound *unwound, const uint64_t *registers,
                   struct sr_draft_path *draft)
{
    if (unwound->is_for_once || unwound->guard_count > SR_MAX_GUARDS ||
        unwound->word_count > SR_COUNT(unwound->words))
        return false;
    draft->guards = unwound->guards;
    draft->guard_count = unwound->guard_count;
    draft->end = unwound->words + unwound->word_count;
    draft->sp = registers[SR_REGISTER_SP];
    qsort(unwound->words, unwound->word_count, sizeof(*unwound->words), compare_words);
    for (uint64_t gap_words = WIDEST_GAP_WORDS; gap_words; gap_words /= 2) {
        draft_first(unwound, registers, gap_words, draft);
        if (draft->rest == draft->end)
            return true;
    }
    draft_first(unwound, registers, LONG_PATH_GAP_WORDS, draft);
    for (int part = 1; part < SR_PATH_PARTS && draft->rest != draft->end; part++)
        sr_path_draft_next(draft);
    if (draft->rest != draft->end)
        return false;
    draft_first(unwound, registers, LONG_PATH_GAP_WORDS, draft);
    return true;
}

void sr_path_seal(struct sr_draft_path *draft, uint64_t key, uint32_t ref)
{
    struct sr_unwind_path *path = &draft->path;
    uint64_t hash = sr_mix(key + path->guards, ref);

    for (size_t i = 0; i < path->span_count; i++)
        hash = sr_mix(hash, path->spans[i]);
    for (size_t i = 0; i < path->slot_count; i++)
        hash = sr_mix(hash + path->slots[i], draft->values[i]);
    path->ref = ref;
    path->check = hash;
}

/* A zero ends a chain. Another word there that is no code address would end it too. */
static bool is_covered(const struct sr_user_question *question, uint64_t value)
{
    return !value || sr_fingerprint_mask(value, question->registers[SR_REGISTER_SP],
                                         question->code_start, question->code_size);
}

bool sr_fingerprint_decides(const struct sr_unwound *unwound,
                            const struct sr_user_question *question)
{
    uint64_t sp = question->registers[SR_REGISTER_SP];
    uint64_t hashed = UINT64_C(1) << SR_REGISTER_FP | UINT64_C(1) << SR_REGISTER_LINK;

    if (unwound->is_for_once || unwound->word_count > SR_COUNT(unwound->words) ||
        unwound->registers & ~hashed)
        return false;
    for (unsigned i = 0; i < SR_REGISTERS; i++)
        if (unwound->registers >> i & 1 && !is_covered(question, question->registers[i]))
            return false;
    for (size_t i = 0; i < unwound->word_count; i++) {
        const struct sr_stack_word *word = &unwound->words[i];

        if (word->address < sp || word->address + 8 > question->stack_end ||
            (word->address - sp) % 8 || !is_covered(question, word->value))
            return false;
    }
    return true;
}
