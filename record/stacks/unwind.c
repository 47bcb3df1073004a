#include "record/stacks/unwind.h"

#include "record/stacks/binaries.h"
#include "record/stacks/machine.h"
#include "record/stacks/rules.h"

#include <setjmp.h>
#include <signal.h>

#define RULE_BUDGET 4096
#define MAX_FRAME_BYTES (UINT64_C(1) << 24)

/* A register's value is fetched only if something needs it: a callee-saved one that nothing needs
 * must not become a dependency. */
struct location {
    enum {
        NOWHERE,
        SAVED,
        IN_MEMORY,
        KNOWN
    } kind;
    uint64_t where;
};

struct walk {
    const struct sr_stack_copy *copy;
    struct sr_unwound *result;
    unw_cursor_t cursor;
    struct location registers[SR_DWARF_REGISTERS]; /* As of the cursor's start. */
    struct sr_file_reader reader;
    struct sr_mapping mapping;
    struct sr_process process;
    uint64_t ip, sp;
    bool is_return, is_guessed, sp_is_unknown;
    size_t depth;
    struct sr_place *places[SR_MAX_STACK_FRAMES];
};

struct sr_unwinder {
    pthread_mutex_t lock;
    struct sr_spaces *spaces;
    struct sr_binaries *binaries;
    struct sr_dict_link *link;
    unw_addr_space_t space;
    uint32_t max_depth;
    struct walk walk;
};

enum step {
    STEPPED,
    FINISHED,
    STUCK
};

/* An expression in a malformed file can make libunwind divide the lowest number by -1. */
static _Thread_local sigjmp_buf *arithmetic_escape;

static void on_arithmetic_fault(int number)
{
    if (arithmetic_escape)
        siglongjmp(*arithmetic_escape, 1);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_arithmetic_faults(void)
{
    static _Thread_local bool is_caught;
    struct sigaction action = {.sa_handler = on_arithmetic_fault, .sa_flags = SA_NODEFER};
    sigset_t signals;

    if (is_caught)
        return;
    is_caught = true;
    sigaction(SIGFPE, &action, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGFPE);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static bool read_stack(struct walk *walk, uint64_t address, uint64_t *word)
{
    enum sr_read_result status = walk->copy->read(walk->copy->context, address, word);
    struct sr_unwound *result = walk->result;

    if (status == SR_READ_NOT_COPIED)
        result->uncopied = address;
    if (status != SR_READ_DONE)
        return false;
    /* A frame pointer is read again for each frame that leaves it alone. */
    for (size_t i = SR_MIN(result->word_count, SR_MAX_STACK_WORDS), n = 0; i-- > 0 && n < 8; n++)
        if (result->words[i].address == address)
            return true;
    if (result->word_count < SR_MAX_STACK_WORDS)
        result->words[result->word_count] = (struct sr_stack_word){address, *word};
    result->word_count++;
    return true;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int write,
                         void *argument)
{
    struct walk *walk = argument;

    (void)space;
    if (write)
        return -UNW_EINVAL;
    if (address & SR_IN_FILE && walk->reader.file)
        return sr_file_reader_read(&walk->reader, address, word);
    return read_stack(walk, address, word) ? 0 : -UNW_EINVAL;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *word, int write,
                           void *argument)
{
    struct walk *walk = argument;
    struct location location;

    (void)space;
    if (write || number < 0 || number >= SR_DWARF_REGISTERS)
        return -UNW_EBADREG;
    location = walk->registers[number];
    switch (location.kind) {
    case SAVED:
        walk->result->registers |= UINT64_C(1) << location.where;
        *word = walk->copy->registers[location.where];
        return 0;
    case IN_MEMORY:
        return read_stack(walk, location.where, word) ? 0 : -UNW_EINVAL;
    case KNOWN:
        *word = location.where;
        return 0;
    default:
        return -UNW_EBADREG;
    }
}

struct sr_unwinder *sr_unwinder_new(struct sr_spaces *spaces, struct sr_namer *namer,
                                    struct sr_dict_link *link, uint32_t max_depth)
{
    struct sr_unwinder *unwinder = calloc(1, sizeof(*unwinder));

    if (!unwinder)
        return NULL;
    pthread_mutex_init(&unwinder->lock, NULL);
    unwinder->spaces = spaces;
    unwinder->link = link;
    unwinder->max_depth = SR_MIN(max_depth, SR_MAX_STACK_FRAMES);
    unwinder->binaries = sr_binaries_new(namer);
    unwinder->space = sr_address_space_new(
        (unw_accessors_t){.access_mem = access_memory, .access_reg = access_register});
    if (unwinder->binaries && unwinder->space)
        return unwinder;
    sr_unwinder_free(unwinder);
    return NULL;
}

void sr_unwinder_free(struct sr_unwinder *unwinder)
{
    if (!unwinder)
        return;
    sr_binaries_free(unwinder->binaries);
    if (unwinder->space)
        unw_destroy_addr_space(unwinder->space);
    pthread_mutex_destroy(&unwinder->lock);
    free(unwinder);
}

/* Starts the cursor afresh at a frame, once the other registers' locations are set. */
static enum step restart(struct sr_unwinder *unwinder, uint64_t ip, uint64_t sp)
{
    struct walk *walk = &unwinder->walk;

    walk->ip = ip & SR_CODE_ADDRESS_MASK;
    walk->sp = sp;
    walk->registers[SR_DWARF_IP] = (struct location){KNOWN, walk->ip};
    walk->registers[SR_DWARF_SP] = (struct location){KNOWN, sp};
    return unw_init_remote(&walk->cursor, unwinder->space, walk) == 0 ? STEPPED : STUCK;
}

static enum step step_by_rule(struct walk *walk, struct sr_place *place)
{
    unw_word_t ip, sp;

    walk->reader = (struct sr_file_reader){place->file, RULE_BUDGET};
    if (unw_apply_reg_state(&walk->cursor, place->rule) < 0 ||
        unw_get_reg(&walk->cursor, UNW_REG_IP, &ip) < 0)
        return STUCK;
    if (!ip)
        return FINISHED;
    if (unw_get_reg(&walk->cursor, UNW_REG_SP, &sp) < 0)
        return STUCK;
    walk->ip = ip & SR_CODE_ADDRESS_MASK;
    walk->sp = sp;
    walk->is_return = !place->is_signal_frame;
    return STEPPED;
}

static enum step step_out_of_signal(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    uint64_t ip, sp;

    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i] = (struct location){IN_MEMORY, walk->sp + sr_signal_offset(i)};
    if (!read_stack(walk, walk->registers[SR_DWARF_IP].where, &ip) ||
        !read_stack(walk, walk->registers[SR_DWARF_SP].where, &sp))
        return STUCK;
    walk->is_return = false;
    return restart(unwinder, ip, sp);
}

/* The frame is empty, and every register is still the caller's. */
static enum step step_out_of_bare_leaf(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    uint64_t ip = walk->copy->registers[SR_REGISTER_LINK];

    walk->is_guessed = walk->is_return = true;
    if (SR_CALL_PUSHES)
        return read_stack(walk, walk->sp, &ip) ? restart(unwinder, ip, walk->sp + 8) : STUCK;
    walk->result->registers |= UINT64_C(1) << SR_REGISTER_LINK;
    return restart(unwinder, ip, walk->sp);
}

static enum step step_by_frame_pointer(struct sr_unwinder *unwinder, const struct sr_place *place)
{
    struct walk *walk = &unwinder->walk;
    unw_word_t frame;
    uint64_t ip;

    if (unw_get_reg(&walk->cursor, SR_DWARF_FP, &frame) < 0)
        return STUCK;
    if (!frame && (walk->is_guessed || place->exit == SR_EXIT_NONE_IF_NO_FP))
        return FINISHED;
    if (frame % 8 || frame - walk->sp > MAX_FRAME_BYTES || !read_stack(walk, frame + 8, &ip))
        return STUCK;
    if (!ip)
        return walk->is_guessed ? FINISHED : STUCK;
    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i].kind = NOWHERE;
    walk->registers[SR_DWARF_FP] = (struct location){IN_MEMORY, frame};
    walk->is_guessed = walk->is_return = true;
    walk->sp_is_unknown = !SR_FRAME_POINTER_GIVES_SP;
    return restart(unwinder, ip, frame + 16);
}

static enum step step(struct sr_unwinder *unwinder, struct sr_place *place)
{
    struct walk *walk = &unwinder->walk;

    if (place->exit == SR_EXIT_NONE)
        return FINISHED;
    if (walk->sp_is_unknown)
        return step_by_frame_pointer(unwinder, place);
    if (place->exit == SR_EXIT_BY_RULE)
        return step_by_rule(walk, place);
    if (place->exit == SR_EXIT_SIGNAL_RETURN)
        return step_out_of_signal(unwinder);
    if (place->exit == SR_EXIT_BARE_LEAF && walk->depth == 1)
        return step_out_of_bare_leaf(unwinder);
    return step_by_frame_pointer(unwinder, place);
}

static struct sr_place *find_place(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    uint64_t address = walk->ip - walk->is_return;
    struct sr_place *place;

    if ((address < walk->mapping.start || address >= walk->mapping.end) &&
        !sr_spaces_find(unwinder->spaces, walk->copy->time_ns, walk->copy->tgid, address,
                        &walk->mapping, &walk->process))
        return NULL;
    walk->result->mappings |= sr_set_bit(walk->mapping.start);
    place = sr_binaries_place(unwinder->binaries, &walk->mapping, &walk->process, walk->ip,
                              walk->is_return);
    walk->result->is_provisional |= place && !place->image;
    return place;
}

static enum sr_stack_status walk_frames(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    enum step outcome = STEPPED;

    while (outcome == STEPPED) {
        struct sr_place *place = find_place(unwinder);

        if (!place) {
            walk->result->is_provisional = true;
            return walk->depth ? SR_STACK_BROKEN : SR_STACK_UNREADABLE;
        }
        if (walk->depth == unwinder->max_depth)
            return SR_STACK_TRUNCATED;
        walk->places[walk->depth++] = place;
        outcome = step(unwinder, place);
    }
    if (outcome == FINISHED)
        return walk->is_guessed ? SR_STACK_GUESSED : SR_STACK_COMPLETE;
    walk->result->is_provisional |= walk->result->uncopied != 0;
    return walk->result->uncopied ? SR_STACK_TRUNCATED : SR_STACK_BROKEN;
}

static enum sr_stack_status walk_guarded(struct sr_unwinder *unwinder)
{
    enum sr_stack_status status;
    sigjmp_buf escape;

    catch_arithmetic_faults();
    if (sigsetjmp(escape, 0)) {
        arithmetic_escape = NULL;
        return SR_STACK_BROKEN;
    }
    arithmetic_escape = &escape;
    status = walk_frames(unwinder);
    arithmetic_escape = NULL;
    return status;
}

static uint32_t add_stack(struct sr_unwinder *unwinder, enum sr_stack_status status)
{
    struct sr_dict *dict = sr_link_lock(unwinder->link);
    const struct walk *walk = &unwinder->walk;
    uint32_t frames[SR_MAX_STACK_FRAMES], stack = 0;
    size_t depth = 0;

    if (!dict)
        return 0;
    sr_dict_set_owner(dict, walk->copy->owner);
    for (; depth < walk->depth; depth++) {
        struct sr_place *place = walk->places[depth];

        frames[depth] = sr_binaries_frame(unwinder->binaries, place, dict, unwinder->link->sweeps);
        if (!frames[depth])
            break;
        /* The namer had no room, so the stack must come by again. */
        walk->result->is_provisional |= place->frame != frames[depth];
    }
    if (depth == walk->depth)
        stack = sr_dict_add_stack(dict, status, frames, depth);
    sr_link_unlock(unwinder->link);
    return stack;
}

void sr_unwind(struct sr_unwinder *unwinder, const struct sr_stack_copy *copy,
               struct sr_unwound *result)
{
    enum sr_stack_status status = SR_STACK_UNREADABLE;
    struct walk *walk = &unwinder->walk;
    const uint64_t *registers = copy->registers;
    uint64_t files_opened;

    result->is_provisional = false;
    result->uncopied = result->mappings = result->registers = result->word_count = 0;
    pthread_mutex_lock(&unwinder->lock);
    sr_binaries_trim(unwinder->binaries, sr_clock_now_ns());
    files_opened = sr_binaries_files_opened(unwinder->binaries);
    walk->copy = copy;
    walk->result = result;
    walk->reader.file = NULL;
    walk->mapping = (struct sr_mapping){0};
    walk->is_return = walk->is_guessed = walk->sp_is_unknown = false;
    walk->depth = 0;
    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i] = (struct location){SAVED, sr_saved_index(i)};
    /* 32-bit code is not unwound, and has another vdso. */
    if (!sr_is_32_bit(registers[SR_REGISTER_MODE]) &&
        restart(unwinder, registers[SR_REGISTER_IP], registers[SR_REGISTER_SP]) == STEPPED)
        status = walk_guarded(unwinder);
    result->stack = add_stack(unwinder, status);
    result->met_new_file = sr_binaries_files_opened(unwinder->binaries) != files_opened;
    pthread_mutex_unlock(&unwinder->lock);
}

void sr_unwinder_tidy(struct sr_unwinder *unwinder, int64_t before_ns)
{
    pthread_mutex_lock(&unwinder->lock);
    sr_binaries_trim(unwinder->binaries, sr_clock_now_ns());
    sr_spaces_prune(unwinder->spaces, before_ns);
    pthread_mutex_unlock(&unwinder->lock);
}
