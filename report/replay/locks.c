/* Pairs the begins and ends of lock contention. */
#include "report/replay/frames.h"
#include "report/replay/machine.h"

#include <string.h>

static bool is_intact(const struct sr_replay *replay, const struct sr_lock_wait *wait)
{
    const struct sr_live_thread *thread = (const struct sr_live_thread *)wait->thread;

    /* A thread that has left its CPU may have ended the wait, unseen, on any other. */
    if (thread && thread->last_out_ns >= wait->start_ns)
        return replay->gaps_anywhere.end_ns[SR_GAP_LOCK] <= wait->start_ns;
    return sr_cpu_intact(replay, replay->cpu_by_id[wait->cpu], SR_GAP_LOCK, wait->start_ns);
}

/* Its depth, counting from 1; 0 if there is no such wait. */
static size_t find_open(const struct sr_open_locks *locks, const struct sr_lock *lock)
{
    size_t depth = locks->count;

    while (depth && (locks->waits[depth - 1].lock != lock->lock ||
                     locks->waits[depth - 1].context != lock->context))
        depth--;
    return depth;
}

static void begin(struct sr_replay *replay, struct sr_open_locks *locks, struct sr_lock_wait *wait,
                  const struct sr_lock *lock)
{
    size_t depth = find_open(locks, lock);
    struct sr_lock_wait *open = depth ? &locks->waits[depth - 1] : NULL;

    /* A mutex begins again each time it turns from spinning to sleeping, or back. */
    if (open && open->flags & lock->flags & SR_LOCK_MUTEX && is_intact(replay, open)) {
        open->owner = open->owner ? open->owner : wait->owner;
        open->kernel_stack = open->kernel_stack ? open->kernel_stack : wait->kernel_stack;
        open->user_stack = open->user_stack ? open->user_stack : wait->user_stack;
        locks->count = depth;
        return;
    }
    /* Otherwise the end was missed, unless this is the spinlock at a sleeping lock's address. */
    if (open && (lock->flags != SR_LOCK_SPIN || open->flags == SR_LOCK_SPIN))
        locks->count = depth - 1;
    if (locks->count == SR_MAX_OPEN_LOCKS)
        memmove(locks->waits, locks->waits + 1, --locks->count * sizeof(*locks->waits));
    locks->waits[locks->count++] = *wait;
}

static void report(struct sr_replay *replay, struct sr_lock_wait *wait, bool finished)
{
    wait->end_ns = replay->now_ns;
    wait->finished = finished;
    if (is_intact(replay, wait))
        SR_NOTIFY(replay, lock, wait);
}

static void end(struct sr_replay *replay, struct sr_open_locks *locks, size_t depth)
{
    struct sr_lock_wait *wait = &locks->waits[depth - 1];

    locks->count = depth - 1;
    report(replay, wait, true);
    if (wait->flags != SR_LOCK_SPIN)
        locks->last_slept = (struct sr_last_lock){wait->owner, wait->end_ns, wait->lock};
}

/* Whoever lets go of a lock wakes its waiter. If that one spent most of the time waiting for the
 * same lock, it only passed it on. A semaphore has no owner. */
void sr_locks_woken(const struct sr_replay *replay, struct sr_live_thread *thread)
{
    const struct sr_live_thread *waker = (const struct sr_live_thread *)thread->wake.waker;
    const struct sr_last_lock *ahead = waker->locks ? &waker->locks->last_slept : NULL;
    struct sr_lock_wait *wait =
        thread->locks->count ? &thread->locks->waits[thread->locks->count - 1] : NULL;

    if (!wait || wait->owner || !wait->flags || wait->flags == SR_LOCK_SPIN || waker == thread ||
        sr_stack_sends_signal(sr_reader_dict(replay->reader), thread->wake.kernel_stack))
        return;
    wait->owner = &waker->seen;
    wait->owner_inferred = true;
    if (ahead && ahead->lock == wait->lock && ahead->owner && ahead->owner != wait->thread &&
        ahead->end_ns - wait->start_ns > replay->now_ns - ahead->end_ns)
        wait->owner = ahead->owner;
}

/* Waits seldom nest, and a trace can have many threads. False if memory ran out. */
static bool make_room(struct sr_open_locks **locks)
{
    struct sr_open_locks *grown, old;

    if (*locks && ((*locks)->count < (*locks)->capacity || (*locks)->count == SR_MAX_OPEN_LOCKS))
        return true;
    old = *locks ? **locks : (struct sr_open_locks){0};
    old.capacity++;
    grown = realloc(*locks, sizeof(old) + old.capacity * sizeof(*old.waits));
    if (!grown)
        return false;
    *grown = old;
    *locks = grown;
    return true;
}

void sr_locks_apply(struct sr_replay *replay, struct sr_live_cpu *cpu, const struct sr_event *event)
{
    const struct sr_lock *lock = &event->lock;
    struct sr_live_thread *thread = sr_thread_current(replay, cpu, lock->tid);
    struct sr_open_locks **locks = thread ? &thread->locks : &cpu->idle_locks;
    size_t depth;

    if (!replay->callers.lock)
        return;
    if (event->type == SR_EVENT_LOCK_END) {
        depth = *locks ? find_open(*locks, lock) : 0;
        if (depth)
            end(replay, *locks, depth);
        return;
    }
    if (sr_machine_check(replay, make_room(locks)))
        begin(replay, *locks,
              &(struct sr_lock_wait){
                  .thread = sr_thread_seen(thread),
                  .owner = sr_thread_seen(sr_thread_find(replay, lock->owner_tid)),
                  .start_ns = replay->now_ns,
                  .cpu = event->cpu,
                  .context = (enum sr_context)lock->context,
                  .lock = lock->lock,
                  .name = lock->name,
                  .flags = lock->flags,
                  .kernel_stack = lock->kernel_stack,
                  .user_stack = lock->user_stack,
              },
              lock);
}

void sr_locks_end_pass(struct sr_replay *replay, struct sr_open_locks *locks)
{
    for (size_t i = 0; locks && i < locks->count; i++)
        report(replay, &locks->waits[i], false);
}
