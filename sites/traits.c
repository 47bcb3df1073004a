#include "sites/traits.h"

#include "base/array.h"
#include "base/glob.h"

#include <stdio.h>
#include <string.h>

#define MAX_REMEMBERED_FRAMES 65536
#define MAX_WORD_BYTES 15
#define MAX_PLACE_BYTES 1024

/* Indexed by a trait's bit. Redacted traces hold them, so they must never change. */
static const char *const trait_tags[] = {".runtime", ".wait",  ".loop",     ".collects",
                                         ".takes",   ".gives", ".acquires", ".library"};

/* Each word has a space on both sides. */
#define WAITING_WORDS                                                                            \
    " sleep nanosleep usleep msleep nap wait timedwait poll epoll select futex park lock mutex " \
    "cond read recv write send receive fsync fdatasync mmap munmap "
#define FILLER_WORDS " all full exact safe timed for and byte bytes sec secs msec usec millis "
#define TAKING_WORDS                                                                             \
    " pop dequeue idle next consume consumer subscribe subscriber listen watch worker loop job " \
    "jobs work thread event events "
#define GIVING_WORDS " put push enqueue produce publish emit submit "
#define ACQUIRING_WORDS " acquire borrow checkout lease reserve "
#define GETTING_WORDS " get take obtain grab "
#define RESOURCE_WORDS " conn connection slot permit token "

static bool matches_any(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++)
        if (sr_glob_matches(*patterns, text))
            return true;
    return false;
}

static enum sr_mechanism find_wait(const struct sr_known_wait *known, const char *function)
{
    for (; known->function; known++)
        if (sr_glob_matches(known->function, function))
            return known->mechanism;
    return SR_MECHANISMS;
}

static bool is_lower(char letter)
{
    return letter >= 'a' && letter <= 'z';
}

static bool is_upper(char letter)
{
    return letter >= 'A' && letter <= 'Z';
}

/* Takes the next word of a snake_case or CamelCase name, in lower case between spaces. */
static bool take_word(const char **name, char word[MAX_WORD_BYTES + 3])
{
    const char *at = *name;
    size_t length = 0;

    while (*at && !is_lower(*at) && !is_upper(*at))
        at++;
    word[length++] = ' ';
    for (const char *first = at; is_lower(*at) || (is_upper(*at) && at == first); at++)
        if (length <= MAX_WORD_BYTES)
            word[length++] = (char)(*at | 0x20);
    memcpy(word + length, " ", 2);
    *name = at;
    return length > 1;
}

static uint32_t traits_of_words(const char *name)
{
    bool waits = false, says_more = false, takes = false, gives = false, acquires = false;
    bool gets = false, has_resource = false;
    char word[MAX_WORD_BYTES + 3];

    while (take_word(&name, word)) {
        if (strstr(WAITING_WORDS, word))
            waits = true;
        else
            says_more |= strlen(word) > strlen(" ms ") && !strstr(FILLER_WORDS, word);
        takes |= strstr(TAKING_WORDS, word) != NULL;
        gives |= strstr(GIVING_WORDS, word) != NULL;
        acquires |= strstr(ACQUIRING_WORDS, word) != NULL;
        gets |= strstr(GETTING_WORDS, word) != NULL;
        has_resource |= strstr(RESOURCE_WORDS, word) != NULL;
        /* In push_job the verb decides; in push_worker the noun does. */
        if (gives && (!strcmp(word, " job ") || !strcmp(word, " work ")))
            takes = false;
    }
    if (waits && !says_more)
        return SR_TRAIT_WRAPPER;
    if (takes)
        return SR_TRAIT_TAKES;
    if (acquires || (gets && has_resource))
        return SR_TRAIT_ACQUIRES;
    return gives ? SR_TRAIT_GIVES : 0;
}

/* The length of the tag that a text starts with, or 0. */
static size_t take_tag(const char *text, struct sr_traits *traits)
{
    size_t length = *text == '.' ? 1 + strspn(text + 1, "abcdefghijklmnopqrstuvwxyz-") : 0;

    for (size_t bit = 0; bit < SR_COUNT(trait_tags); bit++) {
        if (strlen(trait_tags[bit]) == length && !strncmp(text, trait_tags[bit], length)) {
            traits->flags |= 1U << bit;
            return length;
        }
    }
    for (const struct sr_known_language *known = sr_languages; known->tag; known++) {
        if (strlen(known->tag) == length && !strncmp(text, known->tag, length)) {
            traits->language = known;
            return length;
        }
    }
    for (size_t i = 0; i < SR_MECHANISMS && !strncmp(text, ".on-", 4); i++) {
        const char *tag = sr_mechanisms[i].tag;

        if (tag && strlen(tag) == length - 4 && !strncmp(text + 4, tag, length - 4)) {
            traits->mechanism = (enum sr_mechanism)i;
            return length;
        }
    }
    return 0;
}

static size_t take_tags(const char *text, struct sr_traits *traits)
{
    size_t length = 0;

    for (size_t more; (more = take_tag(text + length, traits));)
        length += more;
    return length;
}

bool sr_is_main(const char *function)
{
    return !strcmp(function, "main") || !strcmp(function, "<module>");
}

static void add_file_traits(const char *path, const char *name, struct sr_traits *traits)
{
    char place[MAX_PLACE_BYTES];

    snprintf(place, sizeof(place), "%s:%s", path, name);
    if (traits->mechanism == SR_MECHANISMS)
        traits->mechanism = find_wait(sr_runtime_file_waits, place);
    if (matches_any(sr_library_files, place))
        traits->flags |= SR_TRAIT_LIBRARY;
    else if (matches_any(sr_runtime_plumbing_files, place))
        traits->flags = SR_TRAIT_PLUMBING;
}

/* Either text may be empty. */
static struct sr_traits traits_of_function(const char *path, const char *name)
{
    struct sr_traits traits = {.mechanism = SR_MECHANISMS};

    if (sr_glob_matches("function-[1-9]*", name)) {
        take_tags(name + strcspn(name, "."), &traits);
        return traits;
    }
    traits.mechanism = find_wait(sr_runtime_waits, name);
    if (traits.mechanism == SR_MECHANISMS)
        traits.mechanism = find_wait(sr_libc_waits, name);
    for (const struct sr_known_language *known = sr_languages; known->tag; known++)
        traits.language = sr_glob_matches(known->function, name) ? known : traits.language;
    if (matches_any(sr_libc_plumbing, name) || matches_any(sr_runtime_plumbing, name))
        traits.flags = SR_TRAIT_PLUMBING;
    else
        traits.flags = traits_of_words(name);
    add_file_traits(path, name, &traits);
    traits.flags |= (matches_any(sr_loop_functions, name) ? SR_TRAIT_LOOP : 0) |
                    (matches_any(sr_collector_functions, name) ? SR_TRAIT_COLLECTOR : 0) |
                    (sr_is_main(name) ? SR_TRAIT_MAIN : 0);
    return traits;
}

static struct sr_traits traits_of_kernel_function(const struct sr_frame *frame, const char *name)
{
    return (struct sr_traits){
        .mechanism = find_wait(sr_kernel_waits, name),
        .flags = (frame->flags || matches_any(sr_kernel_plumbing, name) ? SR_TRAIT_PLUMBING : 0) |
                 (matches_any(sr_kernel_deliveries, name) ? SR_TRAIT_DELIVERY : 0) |
                 (matches_any(sr_kernel_connections, name) ? SR_TRAIT_CONNECTION : 0),
    };
}

static struct sr_traits examine(const struct sr_dict *dict, uint32_t id, bool in_kernel)
{
    const struct sr_frame *frame = sr_dict_frame(dict, id);
    const struct sr_module *module = frame ? sr_dict_module(dict, frame->module) : NULL;
    const char *name = frame ? sr_dict_string(dict, frame->name) : NULL;
    const char *path = module ? sr_dict_string(dict, module->path) : NULL;
    const char *file_name = sr_frame_module_name(dict, id);
    struct sr_traits traits = {.identity = frame ? frame->offset : 0, .mechanism = SR_MECHANISMS};

    if (name) {
        traits = in_kernel ? traits_of_kernel_function(frame, name)
                           : traits_of_function(path ? path : "", name);
        traits.identity = sr_hash_bytes(name, strlen(name));
        traits.flags |= SR_TRAIT_NAMED;
    } else if (path && !in_kernel) {
        add_file_traits(path, "", &traits);
    }
    if (!in_kernel && file_name && sr_is_system_library(file_name))
        traits.flags |= SR_TRAIT_SYSTEM;
    if (module && (module->kind == SR_MODULE_JIT || module->kind == SR_MODULE_SOURCE))
        traits.flags |= SR_TRAIT_JIT;
    return traits;
}

struct sr_classifier sr_classifier_new(const struct sr_dict *dict)
{
    return (struct sr_classifier){dict, SR_MAP(uint32_t, struct sr_traits),
                                  SR_MAP(uint32_t, struct sr_traits)};
}

void sr_classifier_free(struct sr_classifier *classifier)
{
    sr_map_free(&classifier->kernel_frames);
    sr_map_free(&classifier->user_frames);
}

struct sr_traits sr_traits_of(struct sr_classifier *classifier, uint32_t frame, bool in_kernel)
{
    struct sr_map *frames = in_kernel ? &classifier->kernel_frames : &classifier->user_frames;
    struct sr_traits traits, *known = sr_map_find(frames, &frame);

    if (known)
        return *known;
    if (frames->count == MAX_REMEMBERED_FRAMES)
        sr_map_clear(frames);
    traits = examine(classifier->dict, frame, in_kernel);
    known = sr_map_put(frames, &frame);
    if (known)
        *known = traits;
    return traits;
}

bool sr_is_system_library(const char *file_name)
{
    return matches_any(sr_system_libraries, file_name);
}

struct sr_tags sr_tags_of(const char *path, const char *function)
{
    struct sr_traits traits = traits_of_function(path, function);
    struct sr_tags tags = {""};
    size_t length = 0;

    for (size_t bit = 0; bit < SR_COUNT(trait_tags); bit++)
        if (traits.flags >> bit & 1)
            length += (size_t)snprintf(tags.text + length, sizeof(tags.text) - length, "%s",
                                       trait_tags[bit]);
    if (traits.language)
        length += (size_t)snprintf(tags.text + length, sizeof(tags.text) - length, "%s",
                                   traits.language->tag);
    if (traits.mechanism != SR_MECHANISMS)
        (void)snprintf(tags.text + length, sizeof(tags.text) - length, ".on-%s",
                       sr_mechanisms[traits.mechanism].tag);
    return tags;
}

size_t sr_tags_length(const char *text)
{
    return take_tags(text, &(struct sr_traits){0});
}
