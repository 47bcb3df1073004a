#include "report/findings/fingerprint.h"

#include "report/findings/diagnosis.h"
#include "report/print/frames.h"

#include <inttypes.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SEPARATORS "-_.:/#@ "
/* Shorter words, such as db2 and ec2, are names. */
#define SHORTEST_HEX_ID 6

struct part {
    char *text;
    size_t size;
    bool is_redacted; /* Then a name is a pseudonym, and its number is all that tells it. */
};

static void append(struct part *part, const char *text, size_t length)
{
    size_t used = strlen(part->text);

    length = SR_MIN(length, part->size - used - 1);
    memcpy(part->text + used, text, length);
    part->text[used + length] = '\0';
}

/* Of the number that a text starts with, such as 3, 3.11 or 8f3a2c; or 0. */
static size_t number_length(const char *text, bool starts_word)
{
    size_t hex = strspn(text, HEX_DIGITS), length = strspn(text, DIGITS);

    if (starts_word && hex >= SHORTEST_HEX_ID && hex == strspn(text, DIGITS LETTERS) &&
        strcspn(text, DIGITS) < hex)
        return hex;
    while (length && text[length] && strchr(SEPARATORS, text[length]) &&
           strspn(text + length + 1, DIGITS))
        length += 1 + strspn(text + length + 1, DIGITS);
    return length;
}

/* worker-7, worker-12 and worker are one program, and so are python3.11 and python3.12. */
static void append_name(struct part *part, const char *name, size_t length)
{
    size_t start = strlen(part->text), end;

    for (size_t i = 0; i < length;) {
        size_t number = number_length(name + i, !i || !strchr(DIGITS LETTERS, name[i - 1]));
        bool is_inside_word = number && name[i + number] && strchr(LETTERS, name[i + number]);

        if (!number || is_inside_word || part->is_redacted)
            append(part, name + i, SR_MAX(number, 1));
        i += SR_MAX(number, 1);
    }
    for (end = strlen(part->text); end > start && strchr(SEPARATORS, part->text[end - 1]); end--)
        part->text[end - 1] = '\0';
}

static void append_string(struct part *part, const struct sr_ledger *ledger, uint32_t string)
{
    const char *name = sr_dict_string(ledger->input->dict, string);

    if (name)
        append_name(part, name, strlen(name));
}

/* A kernel thread is named for its job, and after a slash for its CPU or device. */
static void append_program(struct part *part, const struct sr_ledger *ledger, uint32_t id)
{
    const struct sr_process *process = sr_process_at(ledger, id);
    const char *name = id ? sr_dict_string(ledger->input->dict, process->name) : NULL;

    if (name)
        append_name(part, name, process->kernel ? strcspn(name, "/") : strlen(name));
}

/* Up to what differs between builds or runs of one function: a compiler's suffix, a generated
 * class's number, or a script's path and line. */
static size_t stem_length(const char *function)
{
    static const char *const tails[] = {".isra.", ".constprop.", ".part.", ".llvm.", ".lto_priv.",
                                        ".cold.", " [clone ",    "/0x",    " /",     " file:"};
    size_t length = strlen(function), cold = strlen(".cold");

    if (length > cold && strcmp(function + length - cold, ".cold") == 0)
        length -= cold;
    for (size_t i = 0; i < SR_COUNT(tails); i++) {
        const char *tail = strstr(function, tails[i]);

        if (tail)
            length = SR_MIN(length, (size_t)(tail - function));
    }
    return length;
}

/* An offset changes with each build, so a frame without a name stands for its file. */
static void append_function(struct part *part, const struct sr_dict *dict,
                            const struct sr_own_frames *own)
{
    const struct sr_frame *frame = own->count ? sr_dict_frame(dict, own->frames[0]) : NULL;
    const char *function = frame ? sr_dict_string(dict, frame->name) : NULL;
    const char *file = frame ? sr_frame_module_name(dict, own->frames[0]) : NULL;

    if (function && *function)
        append(part, function, stem_length(function));
    else if (file)
        append_name(part, file, strlen(file));
}

/* Either side of a cycle may have been seen first. */
static void append_cycle(struct part *part, const struct sr_dict *dict,
                         const struct sr_own_frames sites[2])
{
    char names[2][128] = {"", ""};
    size_t first;

    for (size_t i = 0; i < 2; i++)
        append_function(&(struct part){names[i], sizeof(names[i]), part->is_redacted}, dict,
                        &sites[i]);
    first = !*names[0] || (*names[1] && strcmp(names[1], names[0]) < 0);
    append(part, names[first], strlen(names[first]));
    if (*names[!first] && strcmp(names[0], names[1]) != 0) {
        append(part, ", ", 2);
        append(part, names[!first], strlen(names[!first]));
    }
}

static void append_interrupt(struct part *part, const struct sr_ledger *ledger,
                             const struct sr_trail *trail)
{
    const struct sr_kernel_work work = {.work_class =
                                            trail->path.at % 2 ? SR_WORK_SOFTIRQ : SR_WORK_IRQ,
                                        .number = trail->path.at / 2,
                                        .name = trail->detail};
    const char *name = sr_replay_work_name(ledger->replay, &work);

    if (name)
        append_name(part, name, strlen(name));
}

/* Where a rival, a collector or a user of quota happened to be sampled is no part of a cause.
 * Nor is the call at which a slow device was met. */
static bool has_place(const char *cause)
{
    static const enum sr_doing placeless[] = {SR_DOING_CPU,     SR_DOING_QUOTA, SR_DOING_GC,
                                              SR_DOING_STOPPED, SR_DOING_IO,    SR_DOING_STEAL};

    for (size_t i = 0; i < SR_COUNT(placeless); i++)
        if (strcmp(cause, sr_doing_names[placeless[i]]) == 0)
            return false;
    return true;
}

static void append_place(struct part *part, const struct sr_ledger *ledger,
                         const struct sr_diagnosis *diagnosis, enum sr_doing doing)
{
    const struct sr_dict *dict = ledger->input->dict;

    switch (doing) {
    case SR_DOING_INTERRUPT:
        append_interrupt(part, ledger, &diagnosis->lead.hold.held.worst.trail);
        break;
    case SR_DOING_FORKING:
        append_string(part, ledger, diagnosis->lead.blame.other.who.name);
        break;
    case SR_DOING_DEADLOCK:
        append_cycle(part, dict, diagnosis->sites);
        break;
    case SR_DOING_UNKNOWN:
        append_function(part, dict, &diagnosis->sites[0]);
        break;
    default:
        append_function(part, dict, &diagnosis->culprit_frames);
    }
}

static uint32_t process_of(const struct sr_ledger *ledger, const struct sr_diagnosis *diagnosis,
                           enum sr_doing doing)
{
    const struct sr_blame *blame = &diagnosis->lead.blame;

    if (doing == SR_DOING_INTERRUPT || doing == SR_DOING_STEAL ||
        diagnosis->lead.resource.rival.name)
        return SR_NOBODY;
    /* Who sent the signal is not always seen. */
    if (doing == SR_DOING_STOPPED && blame->cause.process)
        return blame->cause.process;
    return blame->culprit.process
               ? blame->culprit.process
               : sr_place_of_edge(ledger, diagnosis->lead.hold.key.edge)->process;
}

/* FNV-1a, with the text's NUL. */
static uint64_t digest_more(uint64_t digest, const char *text)
{
    do
        digest = (digest ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    while (*text++);
    return digest;
}

static void seal(struct sr_fingerprint *fingerprint, const char *cause)
{
    uint64_t digest = digest_more(UINT64_C(0xcbf29ce484222325), cause);

    digest = digest_more(digest_more(digest, fingerprint->program), fingerprint->place);
    snprintf(fingerprint->digest, sizeof(fingerprint->digest), "%016" PRIx64, digest);
}

struct sr_fingerprint sr_fingerprint_of(const struct sr_ledger *ledger,
                                        const struct sr_diagnosis *diagnosis)
{
    enum sr_doing doing =
        diagnosis->collecting ? SR_DOING_GC : (enum sr_doing)diagnosis->lead.blame.cause.doing;
    bool is_redacted = sr_header_get(ledger->input->header, "redacted") != NULL;
    struct sr_fingerprint out = {0};

    append_program(&(struct part){out.program, sizeof(out.program), is_redacted}, ledger,
                   process_of(ledger, diagnosis, doing));
    append_string(&(struct part){out.program, sizeof(out.program), is_redacted}, ledger,
                  diagnosis->lead.resource.rival.name);
    if (has_place(sr_doing_names[doing]))
        append_place(&(struct part){out.place, sizeof(out.place), is_redacted}, ledger, diagnosis,
                     doing);
    seal(&out, sr_doing_names[doing]);
    return out;
}

struct sr_fingerprint sr_fingerprint_of_parts(const struct sr_input *input, const char *cause,
                                              uint32_t program, const struct sr_own_frames *place)
{
    bool is_redacted = sr_header_get(input->header, "redacted") != NULL;
    const char *name = sr_dict_string(input->dict, program);
    struct sr_fingerprint out = {0};

    if (name)
        append_name(&(struct part){out.program, sizeof(out.program), is_redacted}, name,
                    strlen(name));
    if (has_place(cause))
        append_function(&(struct part){out.place, sizeof(out.place), is_redacted}, input->dict,
                        place);
    seal(&out, cause);
    return out;
}

struct sr_fingerprint sr_fingerprint_by_name(const struct sr_ledger *ledger, const char *cause,
                                             uint32_t process, const char *name)
{
    bool is_redacted = sr_header_get(ledger->input->header, "redacted") != NULL;
    struct sr_fingerprint out = {0};

    append_program(&(struct part){out.program, sizeof(out.program), is_redacted}, ledger, process);
    if (name)
        append_name(&(struct part){out.place, sizeof(out.place), is_redacted}, name, strlen(name));
    seal(&out, cause);
    return out;
}
