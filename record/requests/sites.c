#include "record/requests/sites.h"

#include "record/requests/exits.h"
#include "record/requests/hazards.h"
#include "record/requests/near.h"
#include "record/requests/operand.h"
#include "symbols/demangle.h"

#include <stdio.h>
#include <string.h>

#define MAX_SITES 256
#define MARKS_PROVIDER "schedrec"
#define BEGIN_MARK "begin__"

/* A search for all the places that have one name. */
struct search {
    const struct sr_probed_binary *binary;
    const struct sr_request_spec *spec;
    sr_probe_sites *sites;
    struct sr_hazard hazard;
    const char *wanted;
    enum sr_probe_action action;
    size_t first; /* Of its sites. */
    struct sr_near near;
    struct sr_error *err;
};

static bool begins(enum sr_probe_action action)
{
    return action <= SR_PROBE_CALL;
}

/* On x86 the kernel emulates a push, a nop, a call and a jump. It single-steps most else. */
static enum sr_trap trap_at(const struct sr_probed_binary *binary, uint64_t offset)
{
    static const uint8_t others[] = {0x90, 0xe8, 0xe9, 0xeb};
    uint8_t code[2] = {0};
    bool is_emulated;

    sr_source_read(&binary->source, offset, code, sizeof(code));
    is_emulated = (code[code[0] == 0x41] & 0xf8) == 0x50 || memchr(others, code[0], sizeof(others));
    return binary->layout.machine == EM_X86_64 && is_emulated ? SR_TRAP_EMULATED : SR_TRAP_STEPPED;
}

static bool add_site(struct search *search, struct sr_probe_site site, const char *name)
{
    for (size_t i = search->first; i < search->sites->count; i++)
        if (search->sites->items[i].offset == site.offset)
            return true;
    if (search->sites->count == MAX_SITES)
        return sr_fail(search->err, SR_USAGE, "%.200s has over %d places to probe",
                       search->binary->path, MAX_SITES);
    site.action = search->action;
    if (begins(site.action))
        snprintf(site.name, sizeof(site.name), "%s",
                 search->spec->name ? search->spec->name : name);
    return sr_array_push(search->sites, site) || sr_fail_memory(search->err);
}

/* USDT probes */

/* DTrace writes query__start as query-start. */
static bool is_same_probe(const char *typed, const char *name)
{
    for (; *typed; typed++, name++) {
        if (*typed == '-' && name[0] == '_' && name[1] == '_')
            name++;
        else if (*typed != *name)
            return false;
    }
    return !*name;
}

static bool read_id(struct search *search, const struct sr_usdt_note *note, struct sr_operand *id)
{
    int argument = search->spec->kind == SR_SPEC_MARKS ? 0 : search->spec->id_argument;
    const char *place;

    if (argument == SR_NO_ARGUMENT)
        return true;
    place = sr_operand_find(note->arguments, argument);
    /* The end may lack it, and then ends its thread's request. */
    if (!place && search->action == SR_PROBE_END && !search->spec->leave && !search->spec->resume)
        return true;
    if (!place)
        return sr_fail(search->err, SR_USAGE, "the probe %.100s has no arg%d; it has '%.200s'",
                       note->name, argument, note->arguments);
    return sr_operand_parse(place, id) ||
           sr_fail(search->err, SR_USAGE,
                   "arg%d of the probe %.100s is at '%.*s', which is no integer in a register or "
                   "beside one",
                   argument, note->name, (int)SR_MIN(strcspn(place, " "), 100), place);
}

static bool visit_note(void *context, const struct sr_usdt_note *note)
{
    struct search *search = context;
    bool is_mark = search->spec->kind == SR_SPEC_MARKS;
    size_t prefix = is_mark && begins(search->action) ? strlen(BEGIN_MARK) : 0;
    struct sr_probe_site site = {.offset = note->offset,
                                 .semaphore_offset = note->semaphore_offset,
                                 .trap = SR_TRAP_EMULATED};
    char both[SR_NEAR_NAME_BYTES];

    snprintf(both, sizeof(both), "%s:%s", note->provider, note->name);
    sr_near_offer(&search->near, both);
    if (strcmp(note->provider, is_mark ? MARKS_PROVIDER : search->spec->provider) != 0 ||
        (prefix ? strncmp(note->name, BEGIN_MARK, prefix) != 0
                : !is_same_probe(search->wanted, note->name)))
        return true;
    return read_id(search, note, &site.id) && add_site(search, site, note->name + prefix);
}

static bool find_probe(struct search *search)
{
    const struct sr_request_spec *spec = search->spec;
    char both[2 * SR_NEAR_NAME_BYTES];

    snprintf(both, sizeof(both), "%s:%s", spec->provider ? spec->provider : "", search->wanted);
    search->near = (struct sr_near){.wanted = both};
    if (!sr_probed_binary_notes(search->binary, visit_note, search))
        return false;
    /* One library may begin the requests that another ends. */
    if (search->sites->count > search->first || spec->kind == SR_SPEC_MARKS)
        return true;
    return sr_fail(search->err, SR_USAGE, "%.200s has no probe %s%s", search->binary->path, both,
                   search->near.count ? sr_near_list(&search->near) : ", nor any other");
}

/* Functions */

static bool is_function(const GElf_Sym *symbol)
{
    return (GELF_ST_TYPE(symbol->st_info) == STT_FUNC ||
            GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC) &&
           symbol->st_shndx != SHN_UNDEF;
}

/* Without its version, or the suffix of a copy that the compiler made. NULL for a part of a
 * function, which is not called as the function is. */
static char *plain_name(const char *name)
{
    static const char *const copies[] = {".constprop.", ".isra.", ".lto_priv.", ".llvm."};
    size_t length = strcspn(name, "@");

    if (strstr(name, ".cold") || strstr(name, ".part."))
        return NULL;
    for (size_t i = 0; i < SR_COUNT(copies); i++) {
        const char *suffix = strstr(name, copies[i]);

        length = suffix ? SR_MIN(length, (size_t)(suffix - name)) : length;
    }
    return strndup(name, length);
}

static bool is_named(const char *symbol, const char *wanted)
{
    const char *colon = strrchr(wanted, ':'), *last = colon ? colon + 1 : wanted;
    char *name;
    bool matches;

    /* Demangling every name of a large program would take seconds. */
    if (!strpbrk(wanted, "<>~ ") && !strstr(last, "operator") && !strstr(symbol, last))
        return false;
    name = plain_name(symbol);
    matches = name && strcmp(name, wanted) == 0;
    name = matches ? name : sr_demangle(name);
    matches = name && strcmp(name, wanted) == 0;
    free(name);
    return matches;
}

static bool add_exits(struct search *search, uint64_t function)
{
    const struct sr_probed_binary *binary = search->binary;
    sr_addresses exits = {0};
    struct sr_error why;
    bool ok = sr_exits_find(binary, function, &exits, &why) ||
              sr_fail(search->err, SR_USAGE,
                      "a return probe on %.100s can crash %.200s, since %s. Nor can its own return "
                      "instructions be probed: %.100s. Instead " SR_OTHER_WAYS "%s",
                      search->wanted, binary->path, search->hazard.danger, why.message,
                      search->hazard.is_exception
                          ? "; or add :nothrow if no exception ever leaves this function"
                          : "");

    for (size_t i = 0; ok && i < exits.count; i++) {
        struct sr_probe_site site = {.trap = SR_TRAP_STEPPED};

        ok = !sr_probed_binary_code_offset(binary, exits.items[i], &site.offset) ||
             add_site(search, site, NULL);
    }
    sr_array_free(&exits);
    return ok;
}

static bool visit_function(void *context, const char *name, const GElf_Sym *symbol)
{
    struct search *search = context;
    int argument = search->spec->id_argument;
    struct sr_probe_site site = {0};

    if (!is_function(symbol) || !is_named(name, search->wanted) ||
        !sr_probed_binary_code_offset(search->binary, symbol->st_value, &site.offset))
        return true;
    if (GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC)
        return sr_fail(search->err, SR_USAGE,
                       "%.100s only chooses a function when the program starts; name that one",
                       name);
    if (search->action == SR_PROBE_EXIT)
        return add_exits(search, symbol->st_value);
    site.trap =
        search->action == SR_PROBE_RETURN ? SR_TRAP_RETURN : trap_at(search->binary, site.offset);
    if (argument == SR_NO_ARGUMENT || search->action == SR_PROBE_RETURN)
        return add_site(search, site, search->wanted);
    if (strstr(name, ".constprop.") || strstr(name, ".isra."))
        return sr_fail(search->err, SR_USAGE,
                       "the compiler changed the arguments of %.100s, so none can be the id", name);
    if (!sr_operand_of_call(argument, &site.id))
        return sr_fail(search->err, SR_USAGE, "arg%d of a function is not in a register", argument);
    return add_site(search, site, search->wanted);
}

static bool offer_function(void *context, const char *symbol_name, const GElf_Sym *symbol)
{
    char *name = is_function(symbol) ? sr_demangle(plain_name(symbol_name)) : NULL;

    if (name)
        sr_near_offer(context, name);
    free(name);
    return true;
}

static bool find_function(struct search *search)
{
    const struct sr_probed_binary *binary = search->binary;
    bool is_stripped = !binary->layout.symtab.symbols.size && !binary->handles[1];

    if (!sr_probed_binary_symbols(binary, visit_function, search))
        return false;
    if (search->sites->count > search->first || search->action == SR_PROBE_CANCEL ||
        search->action == SR_PROBE_EXIT)
        return true;
    search->near = (struct sr_near){.wanted = search->wanted};
    sr_probed_binary_symbols(binary, offer_function, &search->near);
    return sr_fail(search->err, SR_USAGE, "%.200s%s has no function %.100s%s", binary->path,
                   is_stripped ? ", which is stripped," : "", search->wanted,
                   sr_near_list(&search->near));
}

static bool find(struct search *search, const char *wanted, enum sr_probe_action action)
{
    search->wanted = wanted;
    search->action = action;
    search->first = search->sites->count;
    return !wanted || (search->spec->kind == SR_SPEC_FUNCTION ? find_function : find_probe)(search);
}

static bool find_all(struct search *search)
{
    const struct sr_request_spec *spec = search->spec;

    if (spec->kind == SR_SPEC_MARKS)
        return find(search, "end", SR_PROBE_END) && find(search, "leave", SR_PROBE_LEAVE) &&
               find(search, "resume", SR_PROBE_RESUME) && find(search, BEGIN_MARK, SR_PROBE_BEGIN);
    if (!spec->end)
        return find(search, spec->begin, search->hazard.danger ? SR_PROBE_EXIT : SR_PROBE_RETURN) &&
               find(search, spec->begin, SR_PROBE_CALL);
    for (size_t i = 0; spec->preset && i < SR_COUNT(spec->preset->cancel); i++)
        if (!find(search, spec->preset->cancel[i], SR_PROBE_CANCEL))
            return false;
    return find(search, spec->end, SR_PROBE_END) && find(search, spec->leave, SR_PROBE_LEAVE) &&
           find(search, spec->resume, SR_PROBE_RESUME) &&
           find(search, spec->begin, spec->preset ? SR_PROBE_BEGIN_ONCE : SR_PROBE_BEGIN);
}

bool sr_probe_sites_find(const struct sr_probed_binary *binary, const struct sr_request_spec *spec,
                         sr_probe_sites *sites, struct sr_error *err)
{
    struct search search = {.binary = binary, .spec = spec, .sites = sites, .err = err};
    bool all_have_ids = true;

    if ((spec->kind == SR_SPEC_FUNCTION && !sr_hazards_check(binary, spec, &search.hazard, err)) ||
        !find_all(&search))
        return false;
    if (!sites->count)
        return sr_fail(err, SR_USAGE, "%.200s has no marks from <schedrec.h>%s", binary->path,
                       search.near.count ? "; its other probes need usdt:" : "");
    for (size_t i = 0; i < sites->count; i++)
        all_have_ids &= sites->items[i].id.bytes != 0;
    for (size_t i = 0; i < sites->count; i++)
        sites->items[i].pairs_by_id = all_have_ids;
    return true;
}
