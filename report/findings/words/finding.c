/* Who was held up, and what it cost them. */
#include "report/findings/words/finding.h"

#include "base/instant.h"
#include "format/schema.h"
#include "report/print/text.h"
#include "report/resources/words.h"
#include "report/words/object.h"

#include <string.h>

#define MAX_NAMED 3
/* Callers are left out of a sentence once the names are this long. */
#define MAX_FRAMES_BYTES 56
#define NOTABLE_PERCENT 10

static const char *name_of(const struct sr_ledger *ledger, uint32_t name)
{
    const char *text = sr_dict_string(ledger->input->dict, name);

    return text && *text ? text : NULL;
}

void sr_say_process(struct sr_phrase *phrase, const struct sr_ledger *ledger, uint32_t id)
{
    const struct sr_process *process = sr_process_at(ledger, id);
    const char *name = name_of(ledger, process->name);

    if (process->shared)
        sr_say(phrase, "short-lived processes such as %s", name ? name : "one without a name");
    else
        sr_say(phrase, name ? "%s (pid %lu)" : "%spid %lu", name ? name : "",
               (unsigned long)process->tgid);
}

void sr_tell_party(struct sr_telling *telling, struct sr_party party)
{
    const struct sr_process *process = sr_process_at(telling->ledger, party.process);
    const char *name = name_of(telling->ledger, party.who.name);
    const char *process_name = name_of(telling->ledger, process->name);
    const char *thread = sr_starts_sentence(&telling->text) ? "Thread" : "thread";

    if (process->shared) {
        sr_say(&telling->text, "%s (tid %lu)", name ? name : "a thread",
               (unsigned long)party.who.tid);
        return;
    }
    if (name && process_name && strcmp(name, process_name) != 0 && process->threads > 1)
        sr_say(&telling->text, "%s %s of ", thread, name);
    else if (party.who.tid != process->tgid)
        sr_say(&telling->text, "%s %lu of ", thread, (unsigned long)party.who.tid);
    sr_say_process(&telling->text, telling->ledger, party.process);
}

void sr_tell_frames(struct sr_telling *telling, const struct sr_own_frames *frames)
{
    const struct sr_dict *dict = telling->ledger->input->dict;
    const char *joint = " in ";
    size_t bytes = 0;

    if (frames->language) {
        sr_say(&telling->text, " in %s code", frames->language);
        joint = " < ";
    }
    /* An offset in a stripped program tells a reader nothing. */
    for (size_t i = 0; i < frames->count; i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, frames->frames[i]);
        const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;

        bytes += name ? strlen(name) : 0;
        if (i && bytes > MAX_FRAMES_BYTES)
            break;
        if (name)
            sr_say(&telling->text, "%s%s", joint, name);
        joint = " < ";
    }
}

static bool is_one_of_several(const struct sr_telling *telling, const struct sr_object_key *object)
{
    return object == &telling->diagnosis->object && telling->diagnosis->several_objects;
}

/* A serial number tells a reader nothing. */
static void tell_named(struct sr_telling *telling, const char *joint,
                       const struct sr_object_key *object)
{
    if (!name_of(telling->ledger, object->name) && !object->port)
        return;
    sr_say(&telling->text, " %s %s", joint,
           !is_one_of_several(telling, object) ? ""
           : object->kind == SR_OBJECT_FILE    ? "files such as "
                                               : "peers such as ");
    sr_say_object_key(&telling->text, telling->ledger->input->dict, object);
}

void sr_tell_lock(struct sr_telling *telling, const char *plain, const struct sr_object_key *object)
{
    const char *name = name_of(telling->ledger, object->name);

    if (!name || !sr_object_is_lock((enum sr_object_kind)object->kind) ||
        strncmp(plain, "a ", 2) != 0)
        sr_say(&telling->text, "%s", plain);
    else if (is_one_of_several(telling, object))
        sr_say(&telling->text, "%s, such as %s%s,", plain,
               object->kind == SR_OBJECT_FUTEX ? "" : "that on ", name);
    else if (object->kind == SR_OBJECT_FUTEX)
        sr_say(&telling->text, "the %s '%s'", plain + 2, name);
    else
        sr_say(&telling->text, "a lock on %s", name);
}

void sr_tell_object(struct sr_telling *telling, const struct sr_site *site,
                    const struct sr_object_key *object)
{
    const char *plain = sr_mechanisms[site->mechanism].object;

    if (plain) {
        sr_say(&telling->text, " for ");
        sr_tell_lock(telling, plain, object);
    } else if (site->iowait) {
        sr_say(&telling->text, " for I/O");
    } else if (site->mechanism == SR_BY_BLOCKING) {
        sr_say(&telling->text, " uninterruptibly");
    }
    if (!plain && site->what)
        sr_say(&telling->text, " (%s)", site->what);
    if (!sr_object_is_lock((enum sr_object_kind)object->kind))
        tell_named(telling, "on", object);
}

static const struct sr_crowd *crowd_of(const struct sr_harmed *harmed, bool direct)
{
    return direct ? &harmed->direct : &harmed->behind;
}

/* The first few processes that have such threads, and how many there are. */
struct roll {
    const struct sr_harmed *first[MAX_NAMED + 1];
    size_t count;
    bool direct, one_name;
};

static struct roll call_roll(const struct sr_telling *telling, bool direct)
{
    const struct sr_ledger *ledger = telling->ledger;
    struct roll roll = {.direct = direct, .one_name = true};

    for (size_t i = 0; i < telling->diagnosis->victims.count; i++) {
        const struct sr_harmed *harmed = &telling->diagnosis->victims.items[i];
        const struct sr_process *process = sr_process_at(ledger, harmed->process);
        const char *name = name_of(ledger, process->name), *first;

        if (!crowd_of(harmed, direct)->threads)
            continue;
        if (roll.count <= MAX_NAMED)
            roll.first[roll.count] = harmed;
        roll.count++;
        first = name_of(ledger, sr_process_at(ledger, roll.first[0]->process)->name);
        roll.one_name &= first && name && !process->shared && !strcmp(first, name);
    }
    return roll;
}

static void tell_victim(struct sr_telling *telling, uint32_t id, const struct sr_crowd *crowd)
{
    const struct sr_process *process = sr_process_at(telling->ledger, id);

    if (crowd->threads == 1 && (crowd->who.name != process->name || process->shared)) {
        sr_tell_party(telling, (struct sr_party){id, crowd->who});
        return;
    }
    if (crowd->threads > 1 && !process->shared)
        sr_say(&telling->text, "%s threads of ", sr_show_count(crowd->threads).text);
    sr_say_process(&telling->text, telling->ledger, id);
}

static void tell_victims(struct sr_telling *telling, const struct roll *roll)
{
    const struct sr_ledger *ledger = telling->ledger;
    struct sr_phrase *text = &telling->text;
    size_t named = roll->count > MAX_NAMED ? MAX_NAMED - 1 : roll->count;

    if (roll->count > 1 && roll->one_name) {
        sr_say(text, "%s %s processes (pids ", sr_show_count(roll->count).text,
               name_of(ledger, sr_process_at(ledger, roll->first[0]->process)->name));
        for (size_t i = 0; i < SR_MIN(roll->count, MAX_NAMED + 1); i++)
            sr_say(text, "%s%lu", i ? ", " : "",
                   (unsigned long)sr_process_at(ledger, roll->first[i]->process)->tgid);
        sr_say(text, roll->count > MAX_NAMED + 1 ? "...)" : ")");
        return;
    }
    for (size_t i = 0; i < named; i++) {
        sr_say_joint(text, i, named + (named < roll->count));
        tell_victim(telling, roll->first[i]->process, crowd_of(roll->first[i], roll->direct));
    }
    if (named < roll->count)
        sr_say(text, " and %s more processes", sr_show_count(roll->count - named).text);
}

static bool is_plural(const struct sr_diagnosis *diagnosis)
{
    const struct sr_harmed *victims = diagnosis->victims.items;

    return victims->direct.threads > 1 ||
           (diagnosis->victims.count > 1 && victims[1].direct.threads);
}

static bool has_own_name(const struct sr_telling *telling, struct sr_who victim)
{
    const struct sr_ledger *ledger = telling->ledger;
    uint32_t process = sr_place_of_edge(ledger, telling->diagnosis->lead.hold.key.edge)->process;

    return name_of(ledger, victim.name) && victim.name != sr_process_at(ledger, process)->name;
}

static void tell_cost(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_held *held = &diagnosis->lead.hold.held;
    struct sr_phrase *text = &telling->text;
    int percent = sr_percent(held->total_ns, diagnosis->thread_ns);
    bool unfinished = diagnosis->lead.hold.key.flags & SR_HOLD_UNFINISHED;

    if (held->count > 1) {
        sr_say(text, "%s in all", sr_show_time(held->total_ns).text);
        if (percent >= NOTABLE_PERCENT && percent <= 100 &&
            diagnosis->lead.hold.key.kind != SR_HOLD_ANSWER)
            sr_say(text, " (%d%% of %s time)", percent, is_plural(diagnosis) ? "their" : "its");
        sr_say(text, ", %s times, at worst ", sr_show_count(held->count).text);
    }
    sr_say(text, "%s%s%s", unfinished && held->count <= 1 ? "at least " : "",
           sr_show_time(sr_window_ns(telling->worst->window)).text,
           unfinished && held->count > 1 ? " or more" : "");
    if (is_plural(diagnosis) && has_own_name(telling, telling->worst->victim))
        sr_say(text, " for %s", name_of(telling->ledger, telling->worst->victim.name));
    if (diagnosis->usual_ns >= 0)
        sr_say(text, " (usually %s)", sr_show_time(diagnosis->usual_ns).text);
}

static void tell_waits(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_hold_key *key = &diagnosis->lead.hold.key;
    enum sr_role role = sr_edge_at(telling->ledger, key->edge)->role;
    const char *lock = name_of(telling->ledger, telling->worst->lock_name);
    struct sr_phrase *text = &telling->text;

    if (role == SR_ROLE_STOPPED) {
        sr_say(text, " stood still");
    } else if (telling->site->mechanism == SR_BY_QUOTA) {
        sr_say(text, is_plural(diagnosis) ? " were throttled" : " was throttled");
    } else if (role == SR_ROLE_PAUSE) {
        sr_say(text, " slept and tried again");
    } else if (role == SR_ROLE_REPLY) {
        sr_say(text, " waited for replies");
        tell_named(telling, "from", &diagnosis->object);
    } else if (role == SR_ROLE_WRITE) {
        sr_say(text, " blocked on %s",
               sr_site_role(telling->site) == role ? sr_mechanisms[telling->site->mechanism].object
                                                   : "a full queue");
        if (diagnosis->object.kind != SR_OBJECT_FUTEX)
            tell_named(telling, "at", &diagnosis->object);
    } else if (lock) {
        sr_say(text, " waited for the kernel's %s", lock);
    } else if (role == SR_ROLE_LOCK && telling->site->mechanism == SR_BY_CONDITION) {
        sr_say(text, " waited for ");
        sr_tell_lock(telling, "a lock", &diagnosis->object);
    } else {
        sr_say(text, " waited");
        sr_tell_object(telling, telling->site, &diagnosis->object);
    }
    if (!sr_site_is(telling->site, SR_FAMILY_POLL) && role != SR_ROLE_STOPPED)
        sr_tell_frames(telling, &diagnosis->sites[0]);
    sr_say(text, ": ");
    tell_cost(telling);
    sr_say(text, ".");
    if (role == SR_ROLE_LOCK && !telling->blame->culprit.process &&
        telling->blame->cause.doing == SR_DOING_UNKNOWN)
        sr_say(text, " The trace does not show who held it.");
}

static void tell_stuck(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_symptom *lead = &diagnosis->lead;
    struct sr_phrase *text = &telling->text;
    bool plural = is_plural(diagnosis);

    sr_say(text, plural ? " are stuck, waiting" : " is stuck, waiting");
    sr_tell_object(telling, telling->site,
                   diagnosis->several_objects ? &(struct sr_object_key){0} : &diagnosis->object);
    sr_tell_frames(telling, &diagnosis->sites[0]);
    if (diagnosis->sites[1].count) {
        sr_say(text, " and");
        sr_tell_frames(telling, &diagnosis->sites[1]);
    }
    sr_say(text,
           lead->found ? ": since before the trace began, so for at least %s" : ": for the last %s",
           sr_show_time(sr_symptom_worst_ns(lead)).text);
    if (plural)
        sr_say(text, " (%s in all)", sr_show_time(lead->hold.held.total_ns).text);
    sr_say(text, ".");
}

static void tell_others(struct sr_telling *telling)
{
    struct roll behind = call_roll(telling, false);

    if (!behind.count)
        return;
    sr_say(&telling->text, " Also held up: ");
    tell_victims(telling, &behind);
    sr_say(&telling->text, "; %s for all together.",
           sr_show_time(telling->diagnosis->total_ns).text);
}

static void tell_effect(struct sr_telling *telling)
{
    const struct sr_diagnosis *diagnosis = telling->diagnosis;
    const struct sr_symptom *lead = &diagnosis->lead;
    struct roll direct = call_roll(telling, true);

    if (!direct.count)
        return;
    sr_say_next(&telling->text, " ");
    if (lead->hold.key.kind == SR_HOLD_TURN) {
        if (telling->blame->through || direct.count > 1) {
            sr_say(&telling->text, direct.count > 1 ? "The event loops of " : "The event loop of ");
            tell_victims(telling, &direct);
            if (telling->blame->through) {
                sr_say(&telling->text, " waited for that");
                sr_tell_frames(telling, &diagnosis->sites[0]);
            }
            sr_say(&telling->text, telling->blame->through ? ", and so did all clients: "
                                                           : " answered nobody at such times: ");
        } else {
            sr_say(&telling->text, "It answered nobody meanwhile: ");
        }
        tell_cost(telling);
        sr_say(&telling->text, ".");
    } else {
        tell_victims(telling, &direct);
        if (lead->kind == SR_FINDING_STUCK || lead->kind == SR_FINDING_DEADLOCK)
            tell_stuck(telling);
        else
            tell_waits(telling);
    }
    tell_others(telling);
}

bool sr_word_finding(const struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis,
                     char **text)
{
    const struct sr_trigger *trigger = &ledger->trigger.trigger;
    struct sr_telling telling = {ledger,
                                 diagnosis,
                                 &diagnosis->lead.blame,
                                 &diagnosis->lead.hold.held.worst,
                                 sr_site_of_edge(ledger, diagnosis->lead.hold.key.edge),
                                 {{0}, false}};

    if (diagnosis->kind == SR_FINDING_TRIGGER)
        sr_say(&telling.text, "Saved by %s>%s:", sr_name_at(sr_trigger_names, trigger->kind),
               sr_show_time((int64_t)SR_MIN(trigger->threshold_ns, (uint64_t)INT64_MAX)).text);
    sr_say_resource_cause(&telling.text, ledger->input->dict, &diagnosis->lead.resource);
    sr_tell_cause(&telling);
    tell_effect(&telling);
    sr_say_resource_time(&telling.text, ledger->input->dict, &diagnosis->lead.resource);
    return sr_phrase_take(&telling.text, text);
}

/* A number means nothing under other filters, so then the command spells the window out. */
bool sr_word_next_command(const struct sr_input *input, const struct sr_finding *finding,
                          char **text)
{
    const struct sr_filter *filter = &input->call->filter;
    bool by_number = !sr_filter_picks_threads(filter) && !filter->cpus.count &&
                     !filter->from.clock && !filter->to.clock && finding->tid != SR_NO_TID &&
                     finding->kind != SR_FINDING_IDLE_LOOP &&
                     !sr_call_has(input->call, "min-delay");
    struct sr_phrase command = {0};
    char word[4200];

    sr_say(&command, SR_REP_NAME " %s", finding->tid == SR_NO_TID ? "kwork" : "why");
    if (by_number)
        sr_say(&command, " %lu", (unsigned long)finding->number);
    if (!input->call->default_file)
        sr_say(&command, " %s", sr_shell_word(input->path, word, sizeof(word)));
    if (finding->tid == SR_NO_TID)
        sr_say(&command, " -C %lu", (unsigned long)finding->cpu);
    else if (!by_number)
        sr_say(&command, " -t %lu", (unsigned long)finding->tid);
    if (!by_number)
        sr_say(&command, " --from %s --to %s",
               sr_show_instant_exactly(finding->window.from_ns - input->start_ns).text,
               sr_show_instant_exactly(finding->window.to_ns - input->start_ns).text);
    return sr_phrase_take(&command, text);
}
