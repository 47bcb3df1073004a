#include "report/waits/vote.h"

struct function_key {
    uint64_t identity, subject;
};

struct function {
    struct sr_choice best; /* Its heaviest glimpse. */
    int64_t weight;
    size_t last_voter; /* Recursion votes once. */
};

struct sr_vote sr_vote_new(struct sr_classifier *classifier)
{
    return (struct sr_vote){.classifier = classifier,
                            .functions = SR_MAP(struct function_key, struct function),
                            .choices = SR_MAP(uint32_t, struct sr_choice)};
}

void sr_vote_free(struct sr_vote *vote)
{
    sr_map_free(&vote->functions);
    sr_map_free(&vote->choices);
}

bool sr_vote_cast(struct sr_vote *vote, uint32_t subject, struct sr_stacks glimpse, int64_t weight)
{
    const struct sr_dict *dict = vote->classifier->dict;
    const struct sr_stack *user = sr_dict_stack(dict, glimpse.user);
    const struct sr_stack *stack = user ? user : sr_dict_stack(dict, glimpse.kernel);
    struct sr_choice *choice;

    if (!stack || !stack->depth)
        return true;
    choice = sr_map_put(&vote->choices, &subject);
    if (!choice)
        return false;
    choice->weight += weight;
    vote->voters++;
    for (uint32_t i = 0; i < stack->depth; i++) {
        struct sr_traits traits = sr_traits_of(vote->classifier, stack->frames[i], !user);
        struct function *function;

        if (!sr_traits_tell(traits))
            continue;
        function = sr_map_put(&vote->functions, &(struct function_key){traits.identity, subject});
        if (!function)
            return false;
        if (function->last_voter == vote->voters)
            continue;
        function->last_voter = vote->voters;
        function->weight += weight;
        if (weight > function->best.weight)
            function->best =
                (struct sr_choice){glimpse, stack->frames[i], i, weight, stack->depth - i};
    }
    return true;
}

void sr_vote_count(struct sr_vote *vote)
{
    for (size_t i = 0; i < vote->functions.count; i++) {
        const struct function_key *key = sr_map_key_at(&vote->functions, i);
        const struct function *function = sr_map_value_at(&vote->functions, i);
        struct sr_choice *choice = sr_map_find(&vote->choices, &(uint32_t){(uint32_t)key->subject});
        int64_t all = choice->weight;

        if (function->weight >= all - all / 6 && function->best.height > choice->height) {
            *choice = function->best;
            choice->weight = all;
        }
    }
}

struct sr_choice sr_vote_choice(const struct sr_vote *vote, uint32_t subject)
{
    const struct sr_choice *choice = sr_map_find(&vote->choices, &subject);

    return choice ? *choice : (struct sr_choice){0};
}
