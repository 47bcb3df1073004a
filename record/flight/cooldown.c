#include "record/flight/cooldown.h"

#include "base/array.h"

/* Each save within a cool-down raises the bar by this factor, so there can be only a few. */
#define MUCH_WORSE 3

static int64_t tripped_ns(const struct sr_stall *stall)
{
    return sr_stall_start_ns(stall) + (int64_t)stall->trigger.threshold_ns;
}

bool sr_cooldown_is_unsaved(const struct sr_cooldown *cooldown, const struct sr_stall *stall)
{
    return tripped_ns(stall) > cooldown->saved_ns[0];
}

bool sr_cooldown_awaits(const struct sr_cooldown *cooldown, const struct sr_stall *stall)
{
    return stall->is_going && tripped_ns(stall) > cooldown->saved_ns[1];
}

/* In time, or beside its own threshold: a block of 10 s must not hide a delay of 5 s. */
static bool is_much_worse(const struct sr_trigger *trigger, const struct sr_trigger *than)
{
    return trigger->waited_ns >= MUCH_WORSE * than->waited_ns ||
           (trigger->kind != than->kind &&
            (double)trigger->waited_ns * (double)than->threshold_ns >=
                MUCH_WORSE * (double)than->waited_ns * (double)trigger->threshold_ns);
}

/* A stall that an earlier save holds a part of. */
static bool deserves_another(const struct sr_cooldown *cooldown, const struct sr_stall *stall,
                             bool is_cooling)
{
    int64_t saved_part_ns = cooldown->saved_ns[0] - sr_stall_start_ns(stall);

    if (stall->is_going)
        return !is_cooling && sr_cooldown_awaits(cooldown, stall);
    return (int64_t)stall->trigger.waited_ns >= MUCH_WORSE * saved_part_ns &&
           (!is_cooling || is_much_worse(&stall->trigger, &cooldown->started_by));
}

static void note_save(struct sr_cooldown *cooldown, const struct sr_stall *stall, bool is_new_file)
{
    if (is_new_file)
        cooldown->saved_ns[1] = cooldown->saved_ns[0];
    cooldown->saved_ns[0] = SR_MAX(cooldown->saved_ns[0], stall->time_ns);
}

bool sr_cooldown_admit(struct sr_cooldown *cooldown, const struct sr_stall *stall, bool is_in_save)
{
    bool is_cooling = stall->time_ns < cooldown->ends_ns;
    bool is_unsaved = sr_cooldown_is_unsaved(cooldown, stall);
    bool is_worse = is_much_worse(&stall->trigger, &cooldown->started_by);
    bool admitted;

    if (is_in_save) {
        /* It is saved anyway. But a trace opens on its last trigger, which should be its worst. */
        admitted = is_worse && (is_unsaved || (stall->trigger.tid != cooldown->started_by.tid &&
                                               tripped_ns(stall) > cooldown->saved_ns[1]));
    } else if (is_unsaved) {
        admitted = !is_cooling || is_worse || (stall->is_going && cooldown->is_last_chance);
    } else {
        /* This starts no cool-down, in which an old hang would hide new stalls. */
        if (!deserves_another(cooldown, stall, is_cooling))
            return false;
        note_save(cooldown, stall, true);
        return true;
    }
    if (admitted) {
        note_save(cooldown, stall, !is_in_save);
        cooldown->ends_ns = stall->time_ns + cooldown->length_ns;
        cooldown->started_by = stall->trigger;
    }
    return admitted;
}
