#include "record/stacks/answers.h"

#include "base/array.h"
#include "base/map.h"

#include <stdatomic.h>

#define MAX_TICKETS (1U << 17)
#define MIN_SERIALS (1U << 15)
#define PROVISIONAL_NS SR_SECOND

/* The drain reads the first five fields without the lock. */
struct answer_entry {
    _Atomic uint32_t ref;
    _Atomic uint32_t stack;
    _Atomic int64_t valid_until_ns;
    _Atomic uint32_t late_tid; /* Whom to get a late stack for, if this one will not do. */
    _Atomic bool is_watched;
    uint32_t position; /* In the paths or the chains. */
    bool is_installed;
    struct sr_answer answer;
};

struct ticket {
    struct sr_answer answer;
    int64_t valid_until_ns;
};

struct sr_answers {
    pthread_mutex_t lock; /* Taken after the dictionary's, and before that of the spaces. */
    struct sr_hook_tables hook;
    struct sr_spaces *spaces;
    int64_t ticket_life_ns;
    _Atomic int64_t polled_ns;
    uint32_t missing[SR_STACK_STATUSES];
    struct sr_map tickets;
    uint32_t next_serial, entry_count, used_entries, provisional_count;
    struct sr_map guard_lists; /* A hash of the words -> a position in the circle. */
    uint32_t next_guard;
    struct answer_entry *entries; /* By serial number, in a circle. */
};

struct sr_answer sr_answer_of(const struct sr_unwound *unwound, const struct sr_stack_copy *copy,
                              uint32_t tid)
{
    return (struct sr_answer){.asked_ns = copy->time_ns,
                              .mappings = unwound->mappings,
                              .watched = unwound->watched,
                              .stack = unwound->stack,
                              .tgid = copy->tgid,
                              .tid = tid,
                              .is_provisional = unwound->is_provisional,
                              .is_cut_short = unwound->uncopied != 0 || unwound->is_doubted};
}

struct sr_answers *sr_answers_new(struct sr_hook_tables hook, struct sr_spaces *spaces,
                                  struct sr_dict *dict, int64_t ticket_life_ns)
{
    struct sr_answers *answers = calloc(1, sizeof(*answers));
    bool whole;

    if (!answers)
        return NULL;
    pthread_mutex_init(&answers->lock, NULL);
    answers->hook = hook;
    answers->spaces = spaces;
    answers->ticket_life_ns = ticket_life_ns;
    answers->tickets = SR_MAP(uint32_t, struct ticket);
    answers->guard_lists = SR_MAP(uint64_t, uint32_t);
    answers->entry_count = SR_MAX(MIN_SERIALS, (hook.bucket_mask + 1) * SR_PATH_WAYS * 2);
    answers->entries = calloc(answers->entry_count, sizeof(struct answer_entry));
    whole = answers->entries != NULL;
    for (unsigned status = SR_STACK_RATE_LIMITED; whole && status < SR_STACK_STATUSES; status++)
        whole = (answers->missing[status] = sr_dict_add_stack(dict, status, NULL, 0)) != 0;
    if (whole)
        return answers;
    sr_answers_free(answers);
    return NULL;
}

void sr_answers_free(struct sr_answers *answers)
{
    if (!answers)
        return;
    sr_map_free(&answers->tickets);
    sr_map_free(&answers->guard_lists);
    free(answers->entries);
    pthread_mutex_destroy(&answers->lock);
    free(answers);
}

uint32_t sr_answers_missing(const struct sr_answers *answers, enum sr_stack_status status)
{
    return answers->missing[status];
}

void sr_answers_want_late(struct sr_answers *answers, uint32_t tid)
{
    struct sr_stack_tables *tables = answers->hook.tables;
    uint32_t generation = __atomic_load_n(&tables->generation, __ATOMIC_RELAXED);

    __atomic_store_n(&tables->wanted[tid % SR_WANTED_COUNT], generation, __ATOMIC_RELAXED);
    __atomic_store_n(&tables->wanted_generation, generation, __ATOMIC_RELAXED);
}

static struct answer_entry *entry_of(const struct sr_answers *answers, uint32_t ref)
{
    return &answers->entries[ref & (answers->entry_count - 1)];
}

static uint32_t resolve_serial(struct sr_answers *answers, int64_t time_ns, uint32_t ref)
{
    struct answer_entry *entry = entry_of(answers, ref);
    uint32_t before = entry->ref, stack = entry->stack, late_tid = entry->late_tid;
    int64_t valid_until_ns = entry->valid_until_ns;

    if (before != ref || entry->ref != ref)
        return answers->missing[SR_STACK_NOT_UNWOUND];
    if (late_tid)
        sr_answers_want_late(answers, late_tid);
    return time_ns < valid_until_ns ? stack : answers->missing[SR_STACK_UNREADABLE];
}

static bool resolve_ticket(struct sr_answers *answers, int64_t time_ns, uint32_t ref,
                           uint32_t *stack)
{
    uint32_t number = ref & SR_TICKET_MASK;
    int64_t polled_ns = answers->polled_ns;
    const struct ticket *found;
    struct ticket ticket;

    pthread_mutex_lock(&answers->lock);
    found = sr_map_find(&answers->tickets, &number);
    if (found)
        ticket = *found;
    pthread_mutex_unlock(&answers->lock);
    /* Numbers come round again. */
    if (!found || time_ns - ticket.answer.asked_ns > answers->ticket_life_ns)
        return false;
    if (ref & SR_REF_ALIKE && ticket.answer.watched && time_ns >= polled_ns)
        return false;
    *stack = ticket.answer.stack;
    if (!*stack)
        *stack = answers->missing[SR_STACK_RATE_LIMITED];
    else if (ticket.answer.asked_ns - time_ns > answers->ticket_life_ns / 2 ||
             (ref & SR_REF_ALIKE && !ticket.answer.fits_alike))
        *stack = answers->missing[SR_STACK_NOT_UNWOUND];
    else if (ref & SR_REF_ALIKE && time_ns >= ticket.valid_until_ns)
        *stack = answers->missing[SR_STACK_UNREADABLE];
    if (ticket.answer.tid && (*stack != ticket.answer.stack || ticket.answer.is_cut_short))
        sr_answers_want_late(answers, ticket.answer.tid);
    return true;
}

bool sr_answers_resolve(struct sr_answers *answers, int64_t time_ns, uint32_t ref, uint32_t *stack)
{
    uint32_t number = ref & SR_REF_NUMBER_MASK;

    switch (ref & SR_REF_KIND_MASK) {
    case SR_REF_ANSWER:
        if (entry_of(answers, ref)->is_watched && time_ns >= answers->polled_ns)
            return false;
        *stack = resolve_serial(answers, time_ns, ref);
        return true;
    case SR_REF_TICKET:
        return resolve_ticket(answers, time_ns, ref, stack);
    case SR_REF_SKIPPED:
        *stack = number < SR_STACK_STATUSES ? answers->missing[number] : 0;
        return true;
    default:
        *stack = 0;
        return true;
    }
}

static int64_t validity_of(const struct sr_answers *answers, const struct sr_answer *answer)
{
    if (!answer->tgid)
        return SR_NEVER;
    return sr_spaces_valid_until(answers->spaces, answer->asked_ns, answer->tgid, answer->mappings);
}

void sr_answers_close_ticket(struct sr_answers *answers, uint32_t ticket,
                             const struct sr_answer *answer)
{
    uint32_t number = ticket & SR_TICKET_MASK;
    struct ticket *slot = NULL;

    pthread_mutex_lock(&answers->lock);
    if (answers->tickets.count < MAX_TICKETS)
        slot = sr_map_put(&answers->tickets, &number);
    if (slot)
        *slot = (struct ticket){*answer, validity_of(answers, answer)};
    pthread_mutex_unlock(&answers->lock);
}

static uint32_t *tag_at(const struct sr_answers *answers, uint32_t position)
{
    return &answers->hook.tables->tags[position / SR_PATH_WAYS][position % SR_PATH_WAYS];
}

/* Events may still have its reference, so the entry itself stays. */
static void withdraw(struct sr_answers *answers, struct answer_entry *entry)
{
    if (!entry->is_installed)
        return;
    entry->is_installed = false;
    answers->provisional_count -= entry->answer.is_provisional;
    if (entry->answer.tgid)
        *tag_at(answers, entry->position) = 0;
    else
        answers->hook.tables->chains[entry->position] = (struct sr_memo){0};
}

/* An answer leaves the tables half a circle before its entry is used again. */
static uint32_t add_entry(struct sr_answers *answers, const struct sr_answer *answer,
                          uint32_t position)
{
    uint32_t ref = SR_REF_ANSWER | (answers->next_serial++ & SR_REF_NUMBER_MASK);
    struct answer_entry *entry = entry_of(answers, ref);

    if (answers->used_entries >= answers->entry_count / 2)
        withdraw(answers, entry_of(answers, ref + answers->entry_count / 2));
    answers->used_entries = SR_MIN(answers->used_entries + 1, answers->entry_count);
    answers->provisional_count += answer->is_provisional;
    entry->ref = 0;
    entry->answer = *answer;
    entry->position = position;
    entry->is_installed = true;
    entry->stack = answer->stack;
    entry->is_watched = answer->watched;
    entry->valid_until_ns = SR_NEVER;
    entry->late_tid = answer->is_cut_short ? answer->tid : 0;
    entry->ref = ref;
    return ref;
}

static uint32_t age_of(const struct sr_answers *answers, uint32_t ref)
{
    return (answers->next_serial - ref) & SR_REF_NUMBER_MASK;
}

/* A list that is written over fails its paths, which are then asked for and replaced. */
static uint64_t add_guards(struct sr_answers *answers, const struct sr_draft_path *draft)
{
    uint64_t *circle = answers->hook.tables->guards, hash = 0;
    uint32_t position, *known;

    if (!draft->guard_count)
        return 0;
    for (size_t i = 0; i < draft->guard_count; i++)
        hash = sr_mix(hash + draft->guards[i].address, draft->guards[i].value);
    known = sr_map_find(&answers->guard_lists, &hash);
    if (known)
        return SR_GUARDS(hash, *known, draft->guard_count);
    if (answers->next_guard >= SR_GUARD_WORDS) {
        answers->next_guard = 0;
        sr_map_clear(&answers->guard_lists);
    }
    position = answers->next_guard;
    answers->next_guard += 1 + (uint32_t)draft->guard_count;
    for (size_t i = 0; i < draft->guard_count; i++)
        circle[position + 1 + i] = draft->guards[i].address;
    known = sr_map_put(&answers->guard_lists, &hash);
    if (known)
        *known = position;
    return SR_GUARDS(hash, position, draft->guard_count);
}

/* The way that has this stack with other guards, or a free one, or else the oldest. If the bucket
 * has this very part, it sets `known_ref`. */
static int choose_way(const struct sr_answers *answers, uint32_t first, uint64_t key,
                      struct sr_draft_path *draft, uint32_t *known_ref)
{
    uint64_t guards = draft->path.guards;
    uint32_t best_age = 0;
    int best = 0;

    for (int way = 0; way < SR_PATH_WAYS; way++) {
        const struct sr_unwind_path *path = &answers->hook.paths[first + way];
        uint32_t tag = *tag_at(answers, first + way);
        uint32_t age = tag ? age_of(answers, path->ref) : UINT32_MAX;

        if (tag == sr_path_tag(key)) {
            draft->path.guards = path->guards;
            sr_path_seal(draft, key, path->ref);
            draft->path.guards = guards;
            if (draft->path.check == path->check) {
                if (guards == path->guards &&
                    !(path->ref & SR_REF_GOES_ON) == (draft->rest == draft->end))
                    *known_ref = path->ref;
                return way;
            }
        }
        if (age > best_age) {
            best_age = age;
            best = way;
        }
    }
    return best;
}

/* Returns its reference. */
static uint32_t add_part(struct sr_answers *answers, uint64_t key, struct sr_draft_path *draft,
                         const struct sr_answer *answer)
{
    uint32_t position = (uint32_t)(key & answers->hook.bucket_mask) * SR_PATH_WAYS, ref = 0;
    bool is_last = draft->rest == draft->end;

    draft->path.guards = is_last ? add_guards(answers, draft) : 0;
    position += (uint32_t)choose_way(answers, position, key, draft, &ref);
    if (ref)
        return ref;
    if (*tag_at(answers, position))
        withdraw(answers, entry_of(answers, answers->hook.paths[position].ref));
    ref = add_entry(answers, answer, position) | (is_last ? 0 : SR_REF_GOES_ON);
    sr_path_seal(draft, key, ref);
    answers->hook.paths[position] = draft->path;
    __atomic_store_n(tag_at(answers, position), sr_path_tag(key), __ATOMIC_RELEASE);
    return ref;
}

void sr_answers_add_path(struct sr_answers *answers, uint64_t key, struct sr_draft_path *draft,
                         const struct sr_answer *answer)
{
    pthread_mutex_lock(&answers->lock);
    if (answer->stack && validity_of(answers, answer) == SR_NEVER) {
        for (uint32_t ref; (ref = add_part(answers, key, draft, answer)) & SR_REF_GOES_ON;) {
            key = sr_mix(key, ref);
            sr_path_draft_next(draft);
        }
    }
    pthread_mutex_unlock(&answers->lock);
}

static uint32_t recall_chain(const struct sr_answers *answers, uint64_t hash)
{
    for (uint64_t way = 0; way < 2; way++) {
        const struct sr_memo *memo = &answers->hook.tables->chains[(hash ^ way) % SR_CHAIN_COUNT];

        if (memo->value && memo->check == sr_mix(hash, memo->value))
            return (uint32_t)memo->value;
    }
    return 0;
}

void sr_answers_add_chain(struct sr_answers *answers, uint64_t hash, const struct sr_answer *answer)
{
    struct sr_memo *chains = answers->hook.tables->chains;
    uint32_t position = hash % SR_CHAIN_COUNT, ref, here, there;

    pthread_mutex_lock(&answers->lock);
    if (answer->stack && !recall_chain(answers, hash)) {
        here = (uint32_t)chains[position].value;
        there = (uint32_t)chains[position ^ 1].value;
        if (here && (!there || age_of(answers, there) > age_of(answers, here)))
            position ^= 1;
        if (chains[position].value)
            withdraw(answers, entry_of(answers, (uint32_t)chains[position].value));
        ref = add_entry(answers, answer, position);
        chains[position] = (struct sr_memo){sr_mix(hash, ref), ref};
    }
    pthread_mutex_unlock(&answers->lock);
}

bool sr_answers_is_provisional(struct sr_answers *answers, uint32_t ref)
{
    uint32_t number = ref & SR_TICKET_MASK;
    const struct ticket *ticket;
    bool is_provisional;

    pthread_mutex_lock(&answers->lock);
    ticket = sr_map_find(&answers->tickets, &number);
    if ((ref & SR_REF_KIND_MASK) == SR_REF_ANSWER)
        is_provisional = entry_of(answers, ref)->answer.is_provisional;
    else
        is_provisional = ticket && ticket->answer.is_provisional;
    pthread_mutex_unlock(&answers->lock);
    return is_provisional;
}

static void end_entry(struct sr_answers *answers, struct answer_entry *entry, int64_t until_ns)
{
    if (until_ns >= entry->valid_until_ns)
        return;
    entry->valid_until_ns = until_ns;
    entry->late_tid = entry->answer.tid;
    withdraw(answers, entry);
}

void sr_answers_outdate(void *context, uint32_t tgid, uint64_t watched, int64_t since_ns)
{
    struct sr_answers *answers = context;

    pthread_mutex_lock(&answers->lock);
    for (uint32_t i = 0; i < answers->used_entries; i++)
        if (answers->entries[i].answer.tgid == tgid && answers->entries[i].answer.watched & watched)
            end_entry(answers, &answers->entries[i], since_ns);
    for (size_t i = 0; i < answers->tickets.count; i++) {
        struct ticket *ticket = sr_map_value_at(&answers->tickets, i);

        if (ticket->answer.tgid == tgid && ticket->answer.watched & watched)
            ticket->valid_until_ns = SR_MIN(ticket->valid_until_ns, since_ns);
    }
    pthread_mutex_unlock(&answers->lock);
}

void sr_answers_note_poll(struct sr_answers *answers, int64_t polled_ns)
{
    answers->polled_ns = polled_ns;
}

void sr_answers_review(struct sr_answers *answers)
{
    uint64_t processes = sr_spaces_begin_review(answers->spaces);

    if (!processes)
        return;
    pthread_mutex_lock(&answers->lock);
    for (uint32_t i = 0; i < answers->used_entries; i++)
        if (processes & sr_set_bit(answers->entries[i].answer.tgid))
            end_entry(answers, &answers->entries[i],
                      validity_of(answers, &answers->entries[i].answer));
    for (size_t i = 0; i < answers->tickets.count; i++) {
        struct ticket *ticket = sr_map_value_at(&answers->tickets, i);

        if (processes & sr_set_bit(ticket->answer.tgid))
            ticket->valid_until_ns =
                SR_MIN(ticket->valid_until_ns, validity_of(answers, &ticket->answer));
    }
    pthread_mutex_unlock(&answers->lock);
    sr_spaces_end_review(answers->spaces);
}

void sr_answers_expire(struct sr_answers *answers, int64_t now_ns, int64_t watermark_ns)
{
    pthread_mutex_lock(&answers->lock);
    for (uint32_t i = 0; answers->provisional_count && i < answers->used_entries; i++) {
        struct answer_entry *entry = &answers->entries[i];

        if (entry->answer.is_provisional && entry->answer.asked_ns < now_ns - PROVISIONAL_NS)
            withdraw(answers, entry);
    }
    for (size_t i = answers->tickets.count; i-- > 0;) {
        const struct ticket *ticket = sr_map_value_at(&answers->tickets, i);
        uint32_t number = *(const uint32_t *)sr_map_key_at(&answers->tickets, i);

        if (ticket->answer.asked_ns + answers->ticket_life_ns < watermark_ns)
            sr_map_remove(&answers->tickets, &number);
    }
    pthread_mutex_unlock(&answers->lock);
}

void sr_answers_drop_unused(struct sr_answers *answers, const struct sr_dict *dict)
{
    pthread_mutex_lock(&answers->lock);
    for (uint32_t i = 0; i < answers->used_entries; i++) {
        struct answer_entry *entry = &answers->entries[i];

        if (sr_dict_is_kept(dict, SR_DEFINE_STACK, entry->stack))
            continue;
        withdraw(answers, entry);
        entry->ref = entry->stack = 0;
    }
    pthread_mutex_unlock(&answers->lock);
}

void sr_answers_keep(struct sr_answers *answers, struct sr_dict *dict)
{
    pthread_mutex_lock(&answers->lock);
    for (unsigned status = SR_STACK_RATE_LIMITED; status < SR_STACK_STATUSES; status++)
        sr_dict_keep(dict, SR_DEFINE_STACK, answers->missing[status]);
    for (uint32_t i = 0; i < answers->used_entries; i++)
        sr_dict_keep(dict, SR_DEFINE_STACK, answers->entries[i].stack);
    for (size_t i = 0; i < answers->tickets.count; i++) {
        const struct ticket *ticket = sr_map_value_at(&answers->tickets, i);

        sr_dict_keep(dict, SR_DEFINE_STACK, ticket->answer.stack);
    }
    pthread_mutex_unlock(&answers->lock);
}
