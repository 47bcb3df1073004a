#include "report/findings/words/overview.h"

#include "report/findings/words/finding.h"

#include <string.h>

/* Less than this share of a process's running time is not worth a word. */
#define LEAST_RATIO 20
#define MAX_TOLD_ROLES 2

static bool is_listed(const struct sr_process *process)
{
    return process->selected_threads && !process->recorder && !process->kernel;
}

static void sum_roles(const struct sr_ledger *ledger, uint32_t process, int64_t ns[SR_ROLES])
{
    for (size_t i = 1; i < ledger->edges.count; i++) {
        const struct sr_edge *edge = &ledger->edges.items[i];
        uint32_t owner = sr_place_at(ledger, edge->key.place)->process;

        if (process ? owner == process : is_listed(sr_process_at(ledger, owner)))
            ns[edge->role] = sr_add_ns(ns[edge->role], edge->tally.total_ns);
    }
}

static void say_time(struct sr_phrase *text, const struct sr_ledger *ledger, uint32_t id)
{
    static const char *const words[] = {
        [SR_ROLE_LOCK] = "for locks", [SR_ROLE_REPLY] = "for replies",
        [SR_ROLE_WRITE] = "to write", [SR_ROLE_IO] = "for I/O",
        [SR_ROLE_CPU] = "for a CPU",  [SR_ROLE_STOPPED] = "stopped",
    };
    const struct sr_process *process = sr_process_at(ledger, id);
    int64_t ns[SR_ROLES] = {0};
    size_t told = 0;

    sum_roles(ledger, id, ns);
    sr_say_process(text, ledger, id);
    sr_say(text, " ran %s (%d%% of a CPU)", sr_show_time(process->selected_running_ns).text,
           sr_percent(process->selected_running_ns, sr_window_ns(ledger->window)));
    for (; told < MAX_TOLD_ROLES; told++) {
        size_t most = 0;

        for (size_t role = 1; role < SR_COUNT(words); role++)
            most = ns[role] > ns[most] ? role : most;
        if (ns[most] <= process->selected_running_ns / LEAST_RATIO)
            break;
        sr_say(text, "%s %s %s", told ? " and" : ", waited", sr_show_time(ns[most]).text,
               words[most]);
        ns[most] = 0;
    }
    if (!told)
        sr_say(text, ", and was hardly held up");
}

static bool word_busiest(const struct sr_ledger *ledger, char *lines[SR_BUSIEST])
{
    uint32_t busiest[SR_BUSIEST + 1] = {0};
    bool ok = true;

    for (uint32_t id = SR_FIRST_PROCESS; id < ledger->processes.count; id++) {
        const struct sr_process *process = sr_process_at(ledger, id);
        size_t at = SR_BUSIEST;

        for (; at && is_listed(process) &&
               process->selected_running_ns >
                   sr_process_at(ledger, busiest[at - 1])->selected_running_ns;
             at--)
            busiest[at] = busiest[at - 1];
        busiest[at] = id;
    }
    for (size_t i = 0; ok && i < SR_BUSIEST && busiest[i]; i++) {
        struct sr_phrase text = {0};

        say_time(&text, ledger, busiest[i]);
        ok = sr_phrase_take(&text, &lines[i]);
    }
    return ok;
}

static void say_scope(struct sr_phrase *text, const struct sr_ledger *ledger)
{
    uint32_t facts = ledger->input->header->facts;
    uint64_t threads = 0, unclear = 0;
    int64_t ns[SR_ROLES] = {0}, all_ns = 0;

    for (size_t id = SR_FIRST_PROCESS; id < ledger->processes.count; id++) {
        const struct sr_process *process = &ledger->processes.items[id];

        threads += process->recorder ? 0 : process->selected_threads;
        all_ns = sr_add_ns(all_ns, is_listed(process) ? process->thread_ns : 0);
    }
    for (size_t id = 1; id < ledger->places.count; id++) {
        const struct sr_place *place = &ledger->places.items[id];

        if (place->role == SR_ROLE_UNKNOWN && is_listed(sr_process_at(ledger, place->process)))
            unclear += place->threads;
    }
    sum_roles(ledger, SR_NOBODY, ns);
    sr_say(text, "Looked at the waits of %s thread%s for %s.", sr_show_count(threads).text,
           sr_plural(threads),
           !(facts & SR_FACT_WAKINGS)      ? "a CPU after a preemption"
           : facts & SR_FACT_KERNEL_STACKS ? "CPUs, locks, I/O, writes and replies, and at pauses "
                                             "and event loops"
                                           : "CPUs, I/O and replies");
    if (unclear && sr_percent(ns[SR_ROLE_UNKNOWN], all_ns))
        sr_say(text, " For %d%% of their time, %s not show whether a wait was for work.",
               sr_percent(ns[SR_ROLE_UNKNOWN], all_ns),
               facts & SR_FACT_USER_STACKS ? "the trace does" : "a trace without user stacks does");
}

bool sr_word_overview(const struct sr_ledger *ledger, struct sr_findings *out)
{
    struct sr_trust_verdict verdict = sr_trust_judge(&ledger->trust, ledger->replay);
    struct sr_phrase scope = {0};

    out->trusted = verdict.trusted;
    out->trust = strdup(verdict.line.text);
    out->overview = strdup(sr_trust_overview(&ledger->trust, ledger->replay).text);
    say_scope(&scope, ledger);
    return sr_phrase_take(&scope, &out->scope) && out->trust && out->overview &&
           word_busiest(ledger, out->busiest) && sr_word_no_match(ledger, &out->no_match);
}
