#include "record/stacks/unwind.h"

#include "base/array.h"
#include "record/runtimes/runtimes.h"
#include "record/stacks/machine.h"
#include "record/stacks/rules.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>

#define RULE_BUDGET 4096
#define MAX_FRAME_BYTES (UINT64_C(1) << 24)
#define MAX_NATIVE_FRAMES (4 * SR_MAX_STACK_FRAMES) /* A source need not add one for each. */
#define TEXT_BYTES (256U << 10)
#define MAX_TEXT_BYTES 1024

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

/* A native frame, or else one that a name source gave. */
struct frame {
    struct sr_code_place *place;
    const char *function, *file;
    uint32_t line;
};

struct walk {
    struct sr_unwind_walk at; /* First, so that one leads to the other. */
    struct sr_unwinder *unwinder;
    struct sr_unwound *result;
    unw_cursor_t cursor;
    struct location registers[SR_DWARF_REGISTERS]; /* As of the cursor's start. */
    struct sr_file_reader reader;
    struct sr_mapped_process process;
    bool is_guessed, sp_is_unknown, is_full;
    size_t frame_count, text_bytes;
    size_t sure_count; /* How many frames rest on no guess. */
    struct frame frames[SR_MAX_STACK_FRAMES];
    char text[TEXT_BYTES];
};

struct sr_unwinder {
    pthread_mutex_t lock;
    struct sr_spaces *spaces;
    struct sr_binaries *binaries;
    struct sr_runtimes *runtimes;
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
    enum sr_read_result status = walk->at.copy->read(walk->at.copy->context, address, word);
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
        *word = walk->at.copy->registers[location.where];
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

struct sr_unwinder *sr_unwinder_new(const struct sr_unwinder_options *options)
{
    struct sr_unwinder *unwinder = calloc(1, sizeof(*unwinder));

    if (!unwinder)
        return NULL;
    pthread_mutex_init(&unwinder->lock, NULL);
    unwinder->walk.unwinder = unwinder;
    unwinder->spaces = options->spaces;
    unwinder->link = options->link;
    unwinder->max_depth = SR_MIN(options->max_depth, SR_MAX_STACK_FRAMES);
    unwinder->binaries = sr_binaries_new(options->namer);
    unwinder->runtimes = sr_runtimes_new(options, unwinder->binaries);
    unwinder->space = sr_address_space_new(
        (unw_accessors_t){.access_mem = access_memory, .access_reg = access_register});
    if (unwinder->binaries && unwinder->runtimes && unwinder->space)
        return unwinder;
    sr_unwinder_free(unwinder);
    return NULL;
}

void sr_unwinder_free(struct sr_unwinder *unwinder)
{
    if (!unwinder)
        return;
    sr_runtimes_free(unwinder->runtimes);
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

    walk->at.ip = ip & SR_CODE_ADDRESS_MASK;
    walk->at.sp = sp;
    walk->registers[SR_DWARF_IP] = (struct location){KNOWN, walk->at.ip};
    walk->registers[SR_DWARF_SP] = (struct location){KNOWN, sp};
    return unw_init_remote(&walk->cursor, unwinder->space, walk) == 0 ? STEPPED : STUCK;
}

static enum step step_by_rule(struct walk *walk, struct sr_code_place *place)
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
    walk->at.ip = ip & SR_CODE_ADDRESS_MASK;
    walk->at.sp = sp;
    walk->at.is_return = !place->is_signal_frame;
    return STEPPED;
}

static enum step step_out_of_signal(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    uint64_t ip, sp;

    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i] = (struct location){IN_MEMORY, walk->at.sp + sr_signal_offset(i)};
    if (!read_stack(walk, walk->registers[SR_DWARF_IP].where, &ip) ||
        !read_stack(walk, walk->registers[SR_DWARF_SP].where, &sp))
        return STUCK;
    walk->at.is_return = false;
    return restart(unwinder, ip, sp);
}

/* The frame is empty, and every register is still the caller's. */
static enum step step_out_of_bare_leaf(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    uint64_t ip = walk->at.copy->registers[SR_REGISTER_LINK];

    walk->is_guessed = walk->at.is_return = true;
    if (SR_CALL_PUSHES)
        return read_stack(walk, walk->at.sp, &ip) ? restart(unwinder, ip, walk->at.sp + 8) : STUCK;
    walk->result->registers |= UINT64_C(1) << SR_REGISTER_LINK;
    return restart(unwinder, ip, walk->at.sp);
}

static enum step step_by_frame_pointer(struct sr_unwinder *unwinder,
                                       const struct sr_code_place *place)
{
    struct walk *walk = &unwinder->walk;
    unw_word_t frame;
    uint64_t ip;

    if (unw_get_reg(&walk->cursor, SR_DWARF_FP, &frame) < 0)
        return STUCK;
    if (!frame && (walk->is_guessed || place->exit == SR_EXIT_NONE_IF_NO_FP))
        return FINISHED;
    if (frame % 8 || frame - walk->at.sp > MAX_FRAME_BYTES || !read_stack(walk, frame + 8, &ip))
        return STUCK;
    if (!ip)
        return walk->is_guessed ? FINISHED : STUCK;
    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i].kind = NOWHERE;
    walk->registers[SR_DWARF_FP] = (struct location){IN_MEMORY, frame};
    walk->is_guessed = walk->at.is_return = true;
    walk->sp_is_unknown = !SR_FRAME_POINTER_GIVES_SP;
    return restart(unwinder, ip, frame + 16);
}

static enum step step(struct sr_unwinder *unwinder, struct sr_code_place *place)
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
    if (place->exit == SR_EXIT_BARE_LEAF && !walk->at.depth)
        return step_out_of_bare_leaf(unwinder);
    return step_by_frame_pointer(unwinder, place);
}

static bool find_mapping(struct walk *walk)
{
    const struct sr_stack_copy *copy = walk->at.copy;
    struct sr_mapping *mapping = &walk->at.mapping;
    uint64_t address = walk->at.ip - walk->at.is_return;

    if ((address < mapping->start || address >= mapping->end) &&
        !sr_spaces_find(walk->unwinder->spaces, copy->time_ns, copy->tgid, address, mapping,
                        &walk->process))
        return false;
    walk->result->mappings |= sr_set_bit(mapping->start);
    return true;
}

static struct sr_code_place *find_place(struct walk *walk)
{
    struct sr_code_place *place =
        sr_binaries_place(walk->unwinder->binaries, &walk->at.mapping, &walk->process, walk->at.ip,
                          walk->at.is_return);

    walk->result->is_provisional |= !place || (!place->image && !place->is_foreign);
    return place;
}

static void add_frame(struct walk *walk, struct frame frame)
{
    walk->is_full |= walk->frame_count == walk->unwinder->max_depth;
    if (!walk->is_full)
        walk->frames[walk->frame_count++] = frame;
}

/* Adds the frames that a native one stands for, and moves to its caller. */
static enum step pass_frame(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    enum sr_walk_step told = sr_runtimes_step(unwinder->runtimes, &walk->at);
    struct sr_code_place *place;

    if (told != SR_STEP_NATIVE && told != SR_STEP_NAMED)
        return told == SR_STEP_LEFT ? STEPPED : told == SR_STEP_FINISHED ? FINISHED : STUCK;
    place = find_place(walk);
    if (!place)
        return STUCK;
    if (told == SR_STEP_NATIVE && place->is_foreign)
        told = sr_runtimes_step_foreign(unwinder->runtimes, &walk->at);
    if (told == SR_STEP_NATIVE)
        add_frame(walk, (struct frame){.place = place});
    return walk->is_full ? STUCK : step(unwinder, place);
}

static enum sr_stack_status walk_frames(struct sr_unwinder *unwinder)
{
    struct walk *walk = &unwinder->walk;
    enum step outcome = STEPPED;

    for (; outcome == STEPPED; walk->at.depth++) {
        if (!find_mapping(walk)) {
            walk->result->is_provisional = true;
            return walk->at.depth ? SR_STACK_BROKEN : SR_STACK_UNREADABLE;
        }
        if (!walk->at.depth)
            sr_runtimes_enter(unwinder->runtimes, walk->at.copy, &walk->process);
        outcome = pass_frame(unwinder);
        if (walk->is_full || walk->at.depth == MAX_NATIVE_FRAMES)
            return SR_STACK_TRUNCATED;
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
    sr_dict_set_owner(dict, walk->at.copy->owner);
    for (; depth < walk->frame_count; depth++) {
        const struct frame *frame = &walk->frames[depth];
        struct sr_code_place *place = frame->place;

        frames[depth] =
            place ? sr_binaries_frame(unwinder->binaries, place, dict, unwinder->link->sweeps)
                  : sr_dict_add_source_frame(dict, frame->function, frame->file, frame->line);
        if (!frames[depth])
            break;
        /* The namer had no room, so the stack must come by again. */
        walk->result->is_provisional |= place && place->frame != frames[depth];
    }
    if (depth == walk->frame_count)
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

    result->is_provisional = result->is_doubted = result->is_for_once = false;
    result->guard_count = result->watched = 0;
    result->uncopied = result->mappings = result->registers = result->word_count = 0;
    pthread_mutex_lock(&unwinder->lock);
    sr_binaries_trim(unwinder->binaries, sr_clock_now_ns());
    files_opened = sr_binaries_files_opened(unwinder->binaries);
    walk->at.copy = copy;
    walk->result = result;
    walk->reader.file = NULL;
    walk->at.mapping = (struct sr_mapping){0};
    walk->at.is_return = walk->is_guessed = walk->sp_is_unknown = walk->is_full = false;
    walk->at.depth = walk->frame_count = walk->text_bytes = 0;
    walk->sure_count = SR_MAX_STACK_FRAMES;
    walk->at.serial++;
    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        walk->registers[i] = (struct location){SAVED, sr_saved_index(i)};
    /* 32-bit code is not unwound, and has another vdso. */
    if (!sr_is_32_bit(registers[SR_REGISTER_MODE]) &&
        restart(unwinder, registers[SR_REGISTER_IP], registers[SR_REGISTER_SP]) == STEPPED)
        status = walk_guarded(unwinder);
    if (status == SR_STACK_BROKEN)
        walk->frame_count = SR_MIN(walk->frame_count, walk->sure_count);
    if (walk->at.depth)
        sr_runtimes_finish(unwinder->runtimes, &walk->at);
    result->stack = add_stack(unwinder, walk->is_full ? SR_STACK_TRUNCATED : status);
    result->met_new_file = sr_binaries_files_opened(unwinder->binaries) != files_opened;
    pthread_mutex_unlock(&unwinder->lock);
}

bool sr_unwinder_poll(struct sr_unwinder *unwinder, sr_outdate_fn *outdate, void *context)
{
    bool is_wanted;

    pthread_mutex_lock(&unwinder->lock);
    is_wanted = sr_runtimes_poll(unwinder->runtimes, outdate, context);
    pthread_mutex_unlock(&unwinder->lock);
    return is_wanted;
}

void sr_unwinder_tidy(struct sr_unwinder *unwinder, int64_t before_ns)
{
    pthread_mutex_lock(&unwinder->lock);
    sr_binaries_trim(unwinder->binaries, sr_clock_now_ns());
    sr_runtimes_tend(unwinder->runtimes);
    sr_spaces_prune(unwinder->spaces, before_ns);
    pthread_mutex_unlock(&unwinder->lock);
}

bool sr_walk_read_stack(struct sr_unwind_walk *walk, uint64_t address, uint64_t *word)
{
    return read_stack((struct walk *)walk, address, word);
}

bool sr_walk_read_register(struct sr_unwind_walk *walk, unsigned dwarf_number, uint64_t *word)
{
    /* On arm64, libunwind would give the instruction for the link register. */
    if (!walk->depth)
        return access_register(NULL, (unw_regnum_t)dwarf_number, word, false, walk) == 0;
    return unw_get_reg(&((struct walk *)walk)->cursor, (unw_regnum_t)dwarf_number, word) == 0;
}

bool sr_walk_peek_stack(const struct sr_unwind_walk *walk, uint64_t address, uint64_t *word)
{
    return walk->copy->read(walk->copy->context, address, word) == SR_READ_DONE;
}

bool sr_walk_is_code(const struct sr_unwind_walk *walk, uint64_t address)
{
    struct sr_mapping mapping;
    struct sr_mapped_process process;

    return sr_spaces_find(((const struct walk *)walk)->unwinder->spaces, walk->copy->time_ns,
                          walk->copy->tgid, address, &mapping, &process);
}

void sr_walk_guard(struct sr_unwind_walk *walk, uint64_t address, uint64_t value)
{
    struct sr_unwound *result = ((struct walk *)walk)->result;

    for (size_t i = 0; i < SR_MIN(result->guard_count, SR_MAX_GUARDS); i++)
        if (result->guards[i].address == address && result->guards[i].value == value)
            return;
    if (result->guard_count < SR_MAX_GUARDS)
        result->guards[result->guard_count] = (struct sr_stack_word){address, value};
    result->guard_count++;
}

void sr_walk_watch(struct sr_unwind_walk *walk, uint64_t set)
{
    ((struct walk *)walk)->result->watched |= set;
}

void sr_walk_doubt(struct sr_unwind_walk *walk)
{
    struct sr_unwound *result = ((struct walk *)walk)->result;

    result->is_provisional = result->is_doubted = true;
}

void sr_walk_use_once(struct sr_unwind_walk *walk)
{
    ((struct walk *)walk)->result->is_for_once = true;
}

void sr_walk_guess(struct sr_unwind_walk *walk)
{
    struct walk *whole = (struct walk *)walk;

    whole->sure_count = SR_MIN(whole->sure_count, whole->frame_count);
}

static const char *keep_text(struct walk *whole, const char *text)
{
    size_t size = text ? strnlen(text, MAX_TEXT_BYTES) : 0;
    char *copy = whole->text + whole->text_bytes;

    whole->is_full |= size >= TEXT_BYTES - whole->text_bytes;
    if (!size || whole->is_full)
        return NULL;
    memcpy(copy, text, size);
    copy[size] = '\0';
    whole->text_bytes += size + 1;
    return copy;
}

void sr_walk_add(struct sr_unwind_walk *walk, const char *function, const char *file, uint32_t line)
{
    struct walk *whole = (struct walk *)walk;
    struct frame frame = {.function = keep_text(whole, function), .line = line};

    frame.file = keep_text(whole, file);
    add_frame(whole, frame);
}

void sr_walk_add_native(struct sr_unwind_walk *walk)
{
    struct sr_code_place *place = find_place((struct walk *)walk);

    add_frame((struct walk *)walk, (struct frame){.place = place});
}

bool sr_walk_has_rule(struct sr_unwind_walk *walk)
{
    const struct sr_code_place *place = find_place((struct walk *)walk);

    return !place || place->exit == SR_EXIT_BY_RULE || place->exit == SR_EXIT_NONE;
}

void sr_walk_take_back(struct sr_unwind_walk *walk)
{
    struct walk *whole = (struct walk *)walk;

    whole->frame_count -= whole->frame_count && !whole->is_full;
}

void sr_walk_cut_short(struct sr_unwind_walk *walk)
{
    ((struct walk *)walk)->is_full = true;
}

uint32_t sr_walk_native_frame(struct sr_unwind_walk *walk)
{
    struct walk *whole = (struct walk *)walk;
    struct sr_dict_link *link = whole->unwinder->link;
    struct sr_code_place *place = find_place(whole);
    struct sr_dict *dict = place ? sr_link_lock(link) : NULL;
    uint32_t frame;

    if (!dict)
        return 0;
    sr_dict_set_owner(dict, walk->copy->owner);
    frame = sr_binaries_frame(whole->unwinder->binaries, place, dict, link->sweeps);
    sr_link_unlock(link);
    return frame;
}

enum sr_walk_step sr_walk_leave(struct sr_unwind_walk *walk, uint64_t ip, uint64_t sp,
                                uint64_t fp_address)
{
    struct walk *whole = (struct walk *)walk;
    struct location fp = {IN_MEMORY, fp_address};

    if (!fp_address)
        fp.kind = sr_walk_read_register(walk, SR_DWARF_FP, &fp.where) ? KNOWN : NOWHERE;
    for (unsigned i = 0; i < SR_DWARF_REGISTERS; i++)
        whole->registers[i].kind = NOWHERE;
    whole->registers[SR_DWARF_FP] = fp;
    whole->sp_is_unknown = false;
    walk->is_return = true;
    return restart(whole->unwinder, ip, sp) == STEPPED ? SR_STEP_LEFT : SR_STEP_STUCK;
}
