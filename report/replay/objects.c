/* What each sleep waited on, and who had it. spec/format.md, "Objects", has the rules. */
#include "report/replay/frames.h"
#include "report/replay/machine.h"

/* One holder's time with a lock, as its waiters saw it. It lasts while any of them points to it. */
struct sr_tenure {
    struct tenure_key {
        uint32_t object;
        uint32_t holder_tid; /* 0 for a futex. A file can have many locks. */
    } key;
    const struct sr_thread *holder;
    int64_t released_ns; /* INT64_MAX until then. */
    size_t users;
    bool is_current; /* It is in the replay's map. */
};

void sr_objects_init(struct sr_replay *replay)
{
    replay->tenures = SR_MAP(struct tenure_key, struct sr_tenure *);
    replay->earlier_releases = SR_MAP(uint32_t, int64_t);
}

static void end_tenure(struct sr_replay *replay, struct sr_tenure *tenure)
{
    if (!tenure || !tenure->is_current)
        return;
    tenure->released_ns = replay->now_ns;
    tenure->is_current = false;
    sr_map_remove(&replay->tenures, &tenure->key);
}

static void leave_tenure(struct sr_replay *replay, struct sr_object *object)
{
    struct sr_tenure *tenure = object->tenure;

    object->tenure = NULL;
    if (!tenure || --tenure->users)
        return;
    end_tenure(replay, tenure);
    free(tenure);
}

static struct sr_tenure *current_tenure(const struct sr_replay *replay, struct tenure_key key)
{
    struct sr_tenure **place = sr_map_find(&replay->tenures, &key);

    return place ? *place : NULL;
}

static void join_tenure(struct sr_replay *replay, struct sr_object *object)
{
    struct tenure_key key = {object->id, object->kind == SR_OBJECT_FUTEX ? 0 : object->holder->tid};
    struct sr_tenure *tenure = current_tenure(replay, key), **place;

    if (!tenure || tenure->holder != object->holder) {
        end_tenure(replay, tenure);
        tenure = malloc(sizeof(*tenure));
        place = tenure ? sr_map_put(&replay->tenures, &key) : NULL;
        if (!sr_machine_check(replay, place)) {
            free(tenure);
            return;
        }
        *tenure = (struct sr_tenure){key, object->holder, INT64_MAX, 0, true};
        *place = tenure;
    }
    tenure->users++;
    object->tenure = tenure;
}

/* A thread that has exited holds nothing, and its tid may be about to be another's. */
static void set_holder(struct sr_replay *replay, struct sr_thread_objects *objects, uint32_t tid)
{
    struct sr_object *object = &objects->current;
    const struct sr_live_thread *holder = sr_thread_find(replay, tid);

    leave_tenure(replay, object);
    objects->held_ns = replay->now_ns;
    object->holder = holder && !holder->seen.exited ? &holder->seen : NULL;
    if (object->holder && sr_object_is_lock(object->kind))
        join_tenure(replay, object);
}

static void attach(struct sr_replay *replay, struct sr_live_thread *thread,
                   const struct sr_waited *waited, bool is_ready)
{
    struct sr_object *object = &thread->objects->current;

    /* The call was on that file, but the wait is for the memory that the call uses. */
    if (waited->kind == SR_OBJECT_FILE && !(waited->flags & SR_OBJECT_PAGE) &&
        sr_stack_is_in_fault(sr_reader_dict(replay->reader), thread->open.kernel_stack))
        return;
    *object = (struct sr_object){.id = waited->object,
                                 .kind = (enum sr_object_kind)waited->kind,
                                 .flags = waited->flags,
                                 .name = waited->name,
                                 .device = waited->device,
                                 .port = waited->port,
                                 .is_ready = is_ready,
                                 .tenure = object->tenure};
    set_holder(replay, thread->objects, waited->holder_tid);
    thread->open.object = object;
}

/* A gap may hide a later one. */
static bool still_holds(const struct sr_replay *replay, const struct sr_standing *standing)
{
    return standing->waited.tid && standing->time_ns >= replay->objects_from_ns;
}

void sr_objects_sleep(struct sr_replay *replay, struct sr_live_thread *thread)
{
    if (thread->objects && sr_thread_is_asleep(thread) &&
        still_holds(replay, &thread->objects->wait))
        attach(replay, thread, &thread->objects->wait.waited, false);
}

void sr_objects_woken(struct sr_replay *replay, struct sr_live_thread *thread, uint32_t flags)
{
    const struct sr_object *object = thread->open.object;

    if (!thread->objects || !sr_thread_is_asleep(thread))
        return;
    if (!object && flags & SR_WAKING_READY && still_holds(replay, &thread->objects->ready))
        attach(replay, thread, &thread->objects->ready.waited, true);
    if (!object || !(flags & SR_WAKING_RELEASED))
        return;
    end_tenure(replay, object->tenure);
    if (object->kind == SR_OBJECT_FUTEX)
        end_tenure(replay, current_tenure(replay, (struct tenure_key){object->id, 0}));
}

void sr_objects_released_earlier(struct sr_replay *replay, uint32_t object)
{
    int64_t *time_ns = sr_map_put(&replay->earlier_releases, &object);

    if (sr_machine_check(replay, time_ns))
        *time_ns = replay->now_ns;
}

void sr_objects_begin_pass(struct sr_replay *replay)
{
    for (size_t i = 0; replay->earlier_releases.count && i < replay->current_threads.count; i++) {
        struct sr_live_thread *thread = replay->current_threads.items[i];
        const struct sr_object *object = thread->open.object;
        const int64_t *released_ns =
            object && object->tenure ? sr_map_find(&replay->earlier_releases, &object->id) : NULL;

        if (released_ns && *released_ns > thread->objects->held_ns)
            set_holder(replay, thread->objects, SR_NO_TID);
    }
    sr_map_free(&replay->earlier_releases);
}

static void amend_standing(struct sr_waited *waited, const struct sr_waited *news)
{
    if (waited->object != news->object)
        return;
    waited->name = news->name ? news->name : waited->name;
    if (news->holder_tid == SR_NO_TID || news->flags & SR_OBJECT_FOUND)
        return;
    waited->holder_tid = news->holder_tid;
    waited->flags = (waited->flags & ~(uint32_t)SR_OBJECT_HOLDER_FLAGS) | news->flags;
}

static void amend(struct sr_replay *replay, struct sr_live_thread *thread,
                  const struct sr_waited *news)
{
    struct sr_object *object = &thread->objects->current;

    amend_standing(&thread->objects->wait.waited, news);
    amend_standing(&thread->objects->ready.waited, news);
    if (!thread->open.object || object->id != news->object)
        return;
    object->name = news->name ? news->name : object->name;
    if (news->holder_tid == SR_NO_TID || news->flags & ~object->flags & SR_OBJECT_FOUND)
        return;
    object->flags = (object->flags & ~(uint32_t)SR_OBJECT_HOLDER_FLAGS) | news->flags;
    set_holder(replay, thread->objects, news->holder_tid);
}

void sr_objects_apply(struct sr_replay *replay, const struct sr_event *event)
{
    const struct sr_waited *waited = &event->waited;
    struct sr_live_thread *thread = sr_thread_find(replay, waited->tid);
    struct sr_standing standing = {*waited, event->time_ns};

    if (!thread || thread->seen.exited)
        return;
    if (!thread->objects)
        thread->objects = calloc(1, sizeof(*thread->objects));
    if (!sr_machine_check(replay, thread->objects))
        return;
    if (event->type == SR_EVENT_OBJECT)
        amend(replay, thread, waited);
    else if (event->type == SR_EVENT_READY)
        thread->objects->ready = standing;
    else if (!(waited->flags & SR_OBJECT_FOUND))
        thread->objects->wait = standing;
    else if (sr_thread_is_asleep(thread) && !thread->open.object)
        attach(replay, thread, waited, false);
}

void sr_objects_forget(struct sr_replay *replay, struct sr_live_thread *thread)
{
    if (thread->objects)
        leave_tenure(replay, &thread->objects->current);
    free(thread->objects);
    thread->objects = NULL;
    thread->open.object = NULL;
}

int64_t sr_object_released_ns(const struct sr_object *object)
{
    return object->tenure ? object->tenure->released_ns : INT64_MAX;
}

const struct sr_thread *sr_replay_holder_now(const struct sr_replay *replay,
                                             const struct sr_object *object)
{
    const struct sr_tenure *tenure = object->tenure;

    if (!sr_object_is_lock(object->kind))
        return object->holder;
    if (object->kind == SR_OBJECT_FUTEX)
        tenure = current_tenure(replay, (struct tenure_key){object->id, 0});
    return tenure && tenure->is_current ? tenure->holder : NULL;
}
