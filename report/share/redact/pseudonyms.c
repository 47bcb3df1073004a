#include "report/share/redact/pseudonyms.h"

#include "base/array.h"
#include "base/map.h"
#include "format/dict.h"
#include "report/why/place.h"

#include <inttypes.h>
#include <string.h>

#define MAP_HEADING "# schedrec pseudonyms. Keep this file private.\n"
#define MOST_DIGITS 9
/* Each byte of a name may take four. */
#define LONGEST_LINE_BYTES (4 * SR_MAX_STRING_BYTES + 32)

static const char *const kind_names[SR_NAME_KINDS] = {
    "host", "thread", "cgroup", "folder", "file", "system", "build", "function", "kernel",
};

/* A kind, with a name's id or a pseudonym's number. */
struct key {
    uint32_t kind, value;
};

struct entry {
    uint32_t number;
    bool used;
};

struct sr_pseudonyms {
    struct sr_dict *names;
    struct sr_map by_name;   /* Of struct entry. */
    struct sr_map by_number; /* Of a name's id; 0 for a number to avoid. */
    uint32_t last_number[SR_NAME_KINDS];
    size_t used;
};

struct sr_pseudonyms *sr_pseudonyms_new(void)
{
    struct sr_pseudonyms *pseudonyms = calloc(1, sizeof(*pseudonyms));

    if (!pseudonyms)
        return NULL;
    pseudonyms->by_name = SR_MAP(struct key, struct entry);
    pseudonyms->by_number = SR_MAP(struct key, uint32_t);
    pseudonyms->names = sr_dict_new();
    if (pseudonyms->names)
        return pseudonyms;
    free(pseudonyms);
    return NULL;
}

void sr_pseudonyms_free(struct sr_pseudonyms *pseudonyms)
{
    if (!pseudonyms)
        return;
    sr_dict_free(pseudonyms->names);
    sr_map_free(&pseudonyms->by_name);
    sr_map_free(&pseudonyms->by_number);
    free(pseudonyms);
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
static size_t parse_pseudonym(const char *text, struct key *key)
{
    for (uint32_t kind = 0; kind < SR_NAME_KINDS; kind++) {
        size_t length = strlen(kind_names[kind]), digits = 0;

        if (strncmp(text, kind_names[kind], length) != 0 || text[length++] != '-' ||
            text[length] == '0')
            continue;
        *key = (struct key){kind, 0};
        for (; is_digit(text[length + digits]) && digits < MOST_DIGITS; digits++)
            key->value = key->value * 10 + (uint32_t)(text[length + digits] - '0');
        length += digits;
        return digits && !is_digit(text[length]) && !is_letter(text[length]) ? length : 0;
    }
    return 0;
}

static struct entry *entry_of(struct sr_pseudonyms *pseudonyms, struct key *key, const char *name,
                              size_t bytes)
{
    key->value = sr_dict_add_string(pseudonyms->names, name, bytes);
    return key->value ? sr_map_put(&pseudonyms->by_name, key) : NULL;
}

static bool assign(struct sr_pseudonyms *pseudonyms, struct key name, struct entry *entry,
                   uint32_t number)
{
    uint32_t *id = sr_map_put(&pseudonyms->by_number, &(struct key){name.kind, number});

    if (id) {
        *id = name.value;
        entry->number = number;
    }
    return id != NULL;
}

bool sr_pseudonyms_get(struct sr_pseudonyms *pseudonyms, enum sr_name_kind kind, const char *name,
                       size_t bytes, struct sr_pseudonym *out)
{
    struct key key = {kind, 0};
    struct entry *entry = entry_of(pseudonyms, &key, name, bytes);

    if (!entry)
        return false;
    while (!entry->number) {
        uint32_t number = ++pseudonyms->last_number[kind];

        if (!sr_map_find(&pseudonyms->by_number, &(struct key){kind, number}) &&
            !assign(pseudonyms, key, entry, number))
            return false;
    }
    pseudonyms->used += !entry->used;
    entry->used = true;
    out->number = entry->number;
    snprintf(out->text, sizeof(out->text), "%s-%" PRIu32, kind_names[kind], entry->number);
    return true;
}

bool sr_pseudonyms_avoid(struct sr_pseudonyms *pseudonyms, const char *text)
{
    for (const char *at = text; *at; at++) {
        struct key key;

        if ((at == text || !is_letter(at[-1])) && parse_pseudonym(at, &key) &&
            !sr_map_put(&pseudonyms->by_number, &key))
            return false;
    }
    return true;
}

size_t sr_pseudonyms_used(const struct sr_pseudonyms *pseudonyms)
{
    return pseudonyms->used;
}

void sr_pseudonyms_save(const struct sr_pseudonyms *pseudonyms, FILE *map)
{
    fputs(MAP_HEADING, map);
    for (size_t i = 0; i < pseudonyms->by_name.count; i++) {
        const struct key *key = sr_map_key_at(&pseudonyms->by_name, i);
        const struct entry *entry = sr_map_value_at(&pseudonyms->by_name, i);

        fprintf(map, "%s-%" PRIu32 "\t", kind_names[key->kind], entry->number);
        for (const char *at = sr_dict_string(pseudonyms->names, key->value); *at; at++) {
            unsigned char byte = (unsigned char)*at;

            fprintf(map, byte < ' ' || byte > '~' || byte == '\\' ? "\\x%02x" : "%c", byte);
        }
        fputc('\n', map);
    }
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
    struct key pseudonym, name;
    size_t length = parse_pseudonym(line, &pseudonym);
    struct entry *entry;

    if (!length || line[length] != '\t' || !unescape(line + length + 1))
        return sr_fail(err, SR_BAD_INPUT, "expected a pseudonym, a tab and a name");
    name.kind = pseudonym.kind;
    entry = entry_of(pseudonyms, &name, line + length + 1, SR_MAX_STRING_BYTES);
    if (entry && (entry->number || sr_map_find(&pseudonyms->by_number, &pseudonym)))
        return sr_fail(err, SR_BAD_INPUT, "this pseudonym or this name is listed twice");
    return (entry && assign(pseudonyms, name, entry, pseudonym.value)) || sr_fail_memory(err);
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

bool sr_pseudonyms_reveal(const struct sr_pseudonyms *pseudonyms, FILE *in, FILE *out,
                          void (*put_name)(FILE *file, const char *name), struct sr_error *err)
{
    line_buffer buffer = {0};
    bool has_memory;

    while ((has_memory = read_line(in, &buffer)) && buffer.count) {
        const char *line = buffer.items;

        for (size_t at = 0; at < buffer.count;) {
            struct key key;
            size_t length = starts_word(line, at) ? parse_pseudonym(line + at, &key) : 0;
            const uint32_t *id = length ? sr_map_find(&pseudonyms->by_number, &key) : NULL;

            if (!id) {
                fputc(line[at++], out);
                continue;
            }
            put_name(out, sr_dict_string(pseudonyms->names, *id));
            at += length;
            at += key.kind == SR_NAME_FUNCTION ? sr_place_role_length(line + at) : 0;
        }
    }
    sr_array_free(&buffer);
    if (!has_memory)
        return sr_fail_memory(err);
    return feof(in) || sr_fail_errno(err, "cannot read");
}
