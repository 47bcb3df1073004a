#include "report/share/redact/pseudonyms.h"

#include "base/array.h"
#include "base/map.h"
#include "format/limits.h"
#include "report/spill/store_map.h"
#include "sites/traits.h"

#include <inttypes.h>
#include <string.h>

#define MAP_HEADING "# schedrec pseudonyms. Keep this file private.\n"
#define MOST_DIGITS 9
/* Each byte of a name may take four. */
#define LONGEST_LINE_BYTES (4 * SR_MAX_STRING_BYTES + 32)

static const char *const kind_names[SR_NAME_KINDS] = {
    "host",     "thread", "cgroup", "folder", "file",  "system",  "build",
    "function", "kernel", "offset", "device", "label", "address",
};

/* A kind, with a pseudonym's number. */
struct pseudonym_key {
    uint32_t kind, value;
};

/* In the store, its name follows it. */
struct stored_name {
    uint32_t kind, number, bytes, used;
};

#define TO_AVOID UINT64_MAX

/* A storm of threads can have a million names, so they are in stores. */
struct sr_pseudonyms {
    struct sr_store entries;
    /* Both give 1 more than an entry's offset. */
    struct sr_store_map by_name;   /* By a hash. Of two that collide, the newer takes it. */
    struct sr_store_map by_number; /* Of those that were loaded; or TO_AVOID. */
    uint32_t last_number[SR_NAME_KINDS];
    size_t used;
    char name[SR_MAX_STRING_BYTES + 1]; /* Of the entry that was last read. */
};

struct sr_pseudonyms *sr_pseudonyms_new(void)
{
    return calloc(1, sizeof(struct sr_pseudonyms));
}

void sr_pseudonyms_free(struct sr_pseudonyms *pseudonyms)
{
    if (!pseudonyms)
        return;
    sr_store_free(&pseudonyms->entries);
    sr_store_free(&pseudonyms->by_name.slots);
    sr_store_free(&pseudonyms->by_number.slots);
    free(pseudonyms);
}

static bool check(const struct sr_pseudonyms *pseudonyms, struct sr_error *err)
{
    return sr_store_check(&pseudonyms->entries, err) &&
           sr_store_check(&pseudonyms->by_name.slots, err) &&
           sr_store_check(&pseudonyms->by_number.slots, err);
}

static bool is_digit(int c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(int c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* The length of the pseudonym that `text` starts with, or 0. */
static size_t parse_pseudonym(const char *text, struct pseudonym_key *key)
{
    for (uint32_t kind = 0; kind < SR_NAME_KINDS; kind++) {
        size_t length = strlen(kind_names[kind]), digits = 0;

        if (strncmp(text, kind_names[kind], length) != 0 || text[length++] != '-' ||
            text[length] == '0')
            continue;
        *key = (struct pseudonym_key){kind, 0};
        for (; is_digit(text[length + digits]) && digits < MOST_DIGITS; digits++)
            key->value = key->value * 10 + (uint32_t)(text[length + digits] - '0');
        length += digits;
        return digits && !is_digit(text[length]) && !is_letter(text[length]) ? length : 0;
    }
    return 0;
}

static uint64_t number_key(struct pseudonym_key key)
{
    return (uint64_t)key.kind << 32 | key.value;
}

static uint64_t name_key(uint32_t kind, const char *name, size_t bytes)
{
    return sr_hash_bytes(name, bytes) + kind;
}

static struct stored_name read_entry(struct sr_pseudonyms *pseudonyms, uint64_t offset)
{
    struct stored_name entry;

    sr_store_read(&pseudonyms->entries, offset, &entry, sizeof(entry));
    sr_store_read(&pseudonyms->entries, offset + sizeof(entry), pseudonyms->name, entry.bytes);
    pseudonyms->name[entry.bytes] = '\0';
    return entry;
}

/* If there is none, it gives one without a number, and the offset where that is to go. */
static struct stored_name find_entry(struct sr_pseudonyms *pseudonyms, uint32_t kind,
                                     const char *name, size_t bytes, uint64_t *offset)
{
    uint64_t found = sr_store_map_get(&pseudonyms->by_name, name_key(kind, name, bytes));
    struct stored_name entry = found ? read_entry(pseudonyms, found - 1) : (struct stored_name){0};
    bool same = found && entry.kind == kind && entry.bytes == bytes &&
                memcmp(pseudonyms->name, name, bytes) == 0;

    *offset = same ? found - 1 : pseudonyms->entries.size;
    return same ? entry : (struct stored_name){.kind = kind, .bytes = (uint32_t)bytes};
}

static bool write_entry(struct sr_pseudonyms *pseudonyms, uint64_t offset,
                        const struct stored_name *entry, const char *name)
{
    return sr_store_write(&pseudonyms->entries, offset, entry, sizeof(*entry)) &&
           sr_store_write(&pseudonyms->entries, offset + sizeof(*entry), name, entry->bytes) &&
           sr_store_map_set(&pseudonyms->by_name, name_key(entry->kind, name, entry->bytes),
                            offset + 1);
}

bool sr_pseudonyms_get(struct sr_pseudonyms *pseudonyms, enum sr_name_kind kind, const char *name,
                       size_t bytes, struct sr_pseudonym *out)
{
    uint64_t offset;
    struct stored_name entry = find_entry(
        pseudonyms, kind, name, strnlen(name, SR_MIN(bytes, SR_MAX_STRING_BYTES)), &offset);

    while (!entry.number) {
        uint32_t number = ++pseudonyms->last_number[kind];

        if (!sr_store_map_get(&pseudonyms->by_number,
                              number_key((struct pseudonym_key){kind, number})))
            entry.number = number;
    }
    out->number = entry.number;
    snprintf(out->text, sizeof(out->text), "%s-%" PRIu32, kind_names[kind], entry.number);
    if (entry.used)
        return true;
    entry.used = true;
    pseudonyms->used += kind != SR_NAME_OFFSET;
    return write_entry(pseudonyms, offset, &entry, name) && !pseudonyms->by_number.slots.error.kind;
}

bool sr_pseudonyms_avoid(struct sr_pseudonyms *pseudonyms, const char *text)
{
    for (const char *at = text; *at; at++) {
        struct pseudonym_key key;

        if ((at == text || !is_letter(at[-1])) && parse_pseudonym(at, &key) &&
            !sr_store_map_get(&pseudonyms->by_number, number_key(key)) &&
            !sr_store_map_set(&pseudonyms->by_number, number_key(key), TO_AVOID))
            return false;
    }
    return true;
}

size_t sr_pseudonyms_used(const struct sr_pseudonyms *pseudonyms)
{
    return pseudonyms->used;
}

bool sr_pseudonyms_save(struct sr_pseudonyms *pseudonyms, FILE *map, struct sr_error *err)
{
    fputs(MAP_HEADING, map);
    for (uint64_t offset = 0; offset < pseudonyms->entries.size;) {
        struct stored_name entry = read_entry(pseudonyms, offset);

        offset += sizeof(entry) + entry.bytes;
        fprintf(map, "%s-%" PRIu32 "\t", kind_names[entry.kind], entry.number);
        for (const char *at = pseudonyms->name; *at; at++) {
            unsigned char byte = (unsigned char)*at;

            fprintf(map, byte < ' ' || byte > '~' || byte == '\\' ? "\\x%02x" : "%c", byte);
        }
        fputc('\n', map);
    }
    return check(pseudonyms, err);
}

static int hex_value(char c)
{
    return is_digit(c) ? c - '0' : c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* In place, up to the line's end, which must be there. */
static bool unescape(char *text)
{
    char *out = text;

    while (*text && *text != '\n') {
        if (*text != '\\') {
            *out++ = *text++;
            continue;
        }
        if (text[1] != 'x' || hex_value(text[2]) < 0 || hex_value(text[3]) < 0)
            return false;
        *out++ = (char)(hex_value(text[2]) * 16 + hex_value(text[3]));
        text += 4;
    }
    if (*text != '\n')
        return false;
    *out = '\0';
    return true;
}

static bool load_line(struct sr_pseudonyms *pseudonyms, char *line, struct sr_error *err)
{
    struct pseudonym_key pseudonym;
    size_t length = parse_pseudonym(line, &pseudonym);
    const char *name = line + length + 1;
    struct stored_name entry;
    uint64_t offset;

    if (!length || line[length] != '\t' || !unescape(line + length + 1))
        return sr_fail(err, SR_BAD_INPUT, "expected a pseudonym, a tab and a name");
    entry =
        find_entry(pseudonyms, pseudonym.kind, name, strnlen(name, SR_MAX_STRING_BYTES), &offset);
    if (entry.number || sr_store_map_get(&pseudonyms->by_number, number_key(pseudonym)))
        return sr_fail(err, SR_BAD_INPUT, "this pseudonym or this name is listed twice");
    entry.number = pseudonym.value;
    write_entry(pseudonyms, offset, &entry, name);
    sr_store_map_set(&pseudonyms->by_number, number_key(pseudonym), offset + 1);
    return check(pseudonyms, err);
}

bool sr_pseudonyms_load(struct sr_pseudonyms *pseudonyms, FILE *map, struct sr_error *err)
{
    char *line = malloc(LONGEST_LINE_BYTES);
    bool ok = line || sr_fail_memory(err);

    for (size_t number = 1; ok && fgets(line, LONGEST_LINE_BYTES, map); number++) {
        if (number == 1 && strcmp(line, MAP_HEADING) != 0)
            ok = sr_fail(err, SR_BAD_INPUT, "not a map of pseudonyms");
        else if (number > 1 && !load_line(pseudonyms, line, err))
            ok = sr_fail_within(err, "line %zu", number);
    }
    if (ok && ferror(map))
        ok = sr_fail_errno(err, "cannot read");
    free(line);
    return ok;
}

/* JSON's escapes and a colour's sequence end in a letter or digit, but are no part of the word that
 * follows. */
static bool starts_word(const char *line, size_t at)
{
    size_t before = at ? at - 1 : 0;

    if (!at || !(is_letter(line[before]) || is_digit(line[before])))
        return true;
    if ((at >= 2 && line[at - 2] == '\\') || (at >= 6 && strncmp(line + at - 6, "\\u", 2) == 0))
        return true;
    if (line[before] != 'm')
        return false;
    while (before && (is_digit(line[before - 1]) || line[before - 1] == ';'))
        before--;
    return before && line[before - 1] == '[';
}

/* The length of the pseudonym that starts there, as a word or as a frame's offset; or 0. */
static size_t find_pseudonym(const char *line, size_t at, struct pseudonym_key *key)
{
    unsigned long long offset;
    char *end;

    if (strncmp(line + at, "+0xf", 4) != 0)
        return starts_word(line, at) ? parse_pseudonym(line + at, key) : 0;
    offset = strtoull(line + at + 1, &end, 16);
    *key = (struct pseudonym_key){SR_NAME_OFFSET, (uint32_t)(offset - SR_OFFSET_PSEUDONYMS)};
    return offset > SR_OFFSET_PSEUDONYMS && offset <= UINT32_MAX ? (size_t)(end - line) - at : 0;
}

typedef SR_ARRAY(char) line_buffer;

/* Ends it with a NUL, which its count leaves out. False if memory ran out. */
static bool read_line(FILE *in, line_buffer *line)
{
    int byte = 0;

    for (line->count = 0; byte != '\n' && (byte = getc(in)) != EOF;)
        if (!sr_array_push(line, (char)byte))
            return false;
    if (!sr_array_push(line, '\0'))
        return false;
    line->count--;
    return true;
}

bool sr_pseudonyms_reveal(struct sr_pseudonyms *pseudonyms, FILE *in, FILE *out,
                          void (*put_name)(FILE *file, const char *name), struct sr_error *err)
{
    line_buffer buffer = {0};
    bool has_memory;

    while ((has_memory = read_line(in, &buffer)) && buffer.count) {
        const char *line = buffer.items;

        for (size_t at = 0; at < buffer.count;) {
            struct pseudonym_key key;
            size_t length = find_pseudonym(line, at, &key);
            uint64_t found = length ? sr_store_map_get(&pseudonyms->by_number, number_key(key)) : 0;

            if (!found || found == TO_AVOID) {
                fputc(line[at++], out);
                continue;
            }
            read_entry(pseudonyms, found - 1);
            put_name(out, pseudonyms->name);
            at += length;
            at += key.kind == SR_NAME_FUNCTION ? sr_tags_length(line + at) : 0;
        }
    }
    sr_array_free(&buffer);
    if (!has_memory)
        return sr_fail_memory(err);
    return (feof(in) || sr_fail_errno(err, "cannot read")) && check(pseudonyms, err);
}
