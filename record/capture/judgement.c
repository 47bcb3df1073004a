#include "record/capture/judgement.h"

#include "sites/site.h"

static uint32_t judge_site(const struct sr_site *site)
{
    enum sr_role role = sr_site_role(site);

    if (sr_role_is_harm(role))
        return SR_HOLDS_UP;
    if (role == SR_ROLE_WORK)
        return sr_site_is(site, SR_FAMILY_CHILD) ? 0 : SR_ENDS_TURN;
    if (role != SR_ROLE_UNKNOWN || !sr_site_is(site, SR_FAMILY_FUTEX))
        return 0;
    /* A condition or a semaphore may be a pool's, unless the function that waits says not. */
    if (site->hints & (SR_TRAIT_ACQUIRES | SR_TRAIT_GIVES))
        return SR_HOLDS_UP;
    return site->hints & SR_TRAIT_LOOP ? 0 : SR_ENDS_TURN;
}

/* Python's conditions and queues are made of its locks, and only its own frames tell them apart. */
static bool is_ambiguous(struct sr_classifier *classifier, const struct sr_site *site)
{
    const struct sr_stack *stack = sr_dict_stack(classifier->dict, site->stacks.user);
    bool has_names = false;

    if (site->mechanism != SR_BY_PYTHON_LOCK || !stack)
        return false;
    for (size_t i = 0; i < stack->depth; i++) {
        uint32_t flags = sr_traits_of(classifier, stack->frames[i], false).flags;

        if (flags & SR_TRAIT_JIT && !(flags & SR_TRAIT_NAMED))
            return true;
        has_names |= flags & SR_TRAIT_JIT;
    }
    return !has_names;
}

uint32_t sr_judge_sleep(const struct sr_dict *dict, const struct sr_sleep_facts *sleep)
{
    struct sr_classifier classifier = sr_classifier_new(dict);
    struct sr_site site =
        sr_site_of(&classifier, (struct sr_stacks){sleep->stacks.kernel, sleep->stacks.user},
                   (enum sr_task_state)sleep->state, sleep->iowait);
    uint32_t judgement = is_ambiguous(&classifier, &site) ? SR_ENDS_TURN : judge_site(&site);

    sr_classifier_free(&classifier);
    return judgement;
}
