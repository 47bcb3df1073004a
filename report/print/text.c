#include "report/print/text.h"

#include "base/system.h"
#include "report/print/unicode.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define ELLIPSIS "..."

/* One character, as it is to be printed. */
struct glyph {
    char text[12];
    size_t size, width;
    bool escaped;
};

static bool is_plain(char byte)
{
    return byte >= ' ' && byte <= '~';
}

static struct glyph escape_of(struct sr_character character)
{
    struct glyph glyph = {.escaped = true};
    uint32_t code = character.code;

    if (code == '\n' || code == '\r' || code == '\t')
        snprintf(glyph.text, sizeof(glyph.text), "\\%c", "tn..r"[code - '\t']);
    else if (character.size == 1)
        snprintf(glyph.text, sizeof(glyph.text), "\\x%02" PRIx32, code);
    else if (code <= 0xffff)
        snprintf(glyph.text, sizeof(glyph.text), "\\u%04" PRIx32, code);
    else
        snprintf(glyph.text, sizeof(glyph.text), "\\U%08" PRIx32, code);
    glyph.size = glyph.width = strlen(glyph.text);
    return glyph;
}

static bool take_glyph(const char **text, struct glyph *glyph)
{
    if (!*text || !**text)
        return false;
    if (is_plain(**text)) {
        *glyph = (struct glyph){.text = {*(*text)++}, .size = 1, .width = 1};
        return true;
    }

    struct sr_character character = sr_character_at(*text);

    if (!character.valid || sr_character_is_unsafe(character.code)) {
        *glyph = escape_of(character);
    } else {
        *glyph = (struct glyph){.size = character.size};
        glyph->width = sr_character_width(character.code);
        memcpy(glyph->text, *text, character.size);
    }
    *text += character.size;
    return true;
}

static void put_glyph(FILE *file, const struct glyph *glyph)
{
    for (size_t i = 0; i < glyph->size; i++)
        putc_unlocked(glyph->text[i], file);
}

/* As sr_put_text, with each of the `special` characters left to `put_special`. */
static void put_replacing(FILE *file, const char *text, const char *special,
                          void (*put_special)(FILE *file, char character))
{
    struct glyph glyph;

    while (take_glyph(&text, &glyph)) {
        if (glyph.size == 1 && strchr(special, glyph.text[0]))
            put_special(file, glyph.text[0]);
        else
            put_glyph(file, &glyph);
    }
}

void sr_put_text(FILE *file, const char *text)
{
    struct glyph glyph;

    while (take_glyph(&text, &glyph))
        put_glyph(file, &glyph);
}

void sr_print_list(FILE *file, const char *format, va_list arguments)
{
    char line[512], *longer = NULL;
    va_list again;

    va_copy(again, arguments);
    int size = vsnprintf(line, sizeof(line), format, arguments);

    if (size >= (int)sizeof(line) && (longer = malloc((size_t)size + 1)))
        vsnprintf(longer, (size_t)size + 1, format, again);
    va_end(again);
    if (size > 0)
        sr_put_text(file, longer ? longer : line);
    free(longer);
}

void sr_print(FILE *file, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    sr_print_list(file, format, arguments);
    va_end(arguments);
}

void sr_print_line(FILE *file, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    sr_print_list(file, format, arguments);
    va_end(arguments);
    putc('\n', file);
}

size_t sr_text_width(const char *text)
{
    struct glyph glyph;
    size_t width = 0;

    while (take_glyph(&text, &glyph))
        width += glyph.width;
    return width;
}

size_t sr_put_clipped(FILE *file, const char *text, size_t width)
{
    bool marked = width > strlen(ELLIPSIS) && sr_text_width(text) > width;
    size_t room = marked ? width - strlen(ELLIPSIS) : width, filled = 0;
    struct glyph glyph;

    while (take_glyph(&text, &glyph) && filled + glyph.width <= room) {
        put_glyph(file, &glyph);
        filled += glyph.width;
    }
    if (!marked)
        return filled;
    fputs(ELLIPSIS, file);
    return filled + strlen(ELLIPSIS);
}

void sr_put_padded(FILE *file, const char *text, size_t width)
{
    sr_put_spaces(file, width - sr_put_clipped(file, text, width));
}

void sr_put_spaces(FILE *file, size_t count)
{
    while (count--)
        putc_unlocked(' ', file);
}

static size_t word_width(const char *text)
{
    struct glyph glyph;
    size_t width = 0;

    while (*text != ' ' && take_glyph(&text, &glyph))
        width += glyph.width;
    return width;
}

void sr_put_wrapped(FILE *file, const char *text, size_t indent, size_t width)
{
    struct glyph glyph;
    size_t column = indent;

    while (take_glyph(&text, &glyph)) {
        if (glyph.text[0] == ' ' && width && column + 1 + word_width(text) > width) {
            putc('\n', file);
            sr_put_spaces(file, indent);
            column = indent;
        } else {
            put_glyph(file, &glyph);
            column += glyph.width;
        }
    }
    putc('\n', file);
}

static void put_after_backslash(FILE *file, char character)
{
    fprintf(file, "\\%c", character);
}

static void put_as_hex(FILE *file, char character)
{
    fprintf(file, "\\x%02x", (unsigned)character);
}

static void put_twice(FILE *file, char character)
{
    fprintf(file, "%c%c", character, character);
}

void sr_put_markdown(FILE *file, const char *text)
{
    put_replacing(file, text, "\\`*_[]<>|&#~!@$", put_after_backslash);
}

void sr_put_folded(FILE *file, const char *text)
{
    put_replacing(file, text, ";", put_as_hex);
}

static bool starts_formula(const char *text)
{
    text += strspn(text, " ");
    return *text && strchr("=+-@", *text);
}

void sr_put_csv(FILE *file, const char *text)
{
    if (!text)
        return;

    /* Empty text is quoted, to tell it from null. */
    bool quoted = !*text || strpbrk(text, ",;\" ");

    if (quoted)
        putc_unlocked('"', file);
    if (starts_formula(text))
        putc_unlocked('\'', file);
    put_replacing(file, text, "\"", put_twice);
    if (quoted)
        putc_unlocked('"', file);
}

static void put_json_character(FILE *file, const char *text, struct sr_character character)
{
    uint32_t code = character.code;

    if (!character.valid)
        fprintf(file, "\\\\x%02" PRIx32, code);
    else if (code == '"' || code == '\\')
        put_after_backslash(file, *text);
    else if (code != '<' && !sr_character_is_unsafe(code))
        fwrite(text, 1, character.size, file);
    else if (code <= 0xffff)
        fprintf(file, "\\u%04" PRIx32, code);
    else
        fprintf(file, "\\u%04" PRIx32 "\\u%04" PRIx32, 0xd800 + ((code - 0x10000) >> 10),
                0xdc00 + (code & 0x3ff));
}

/* A call of fwrite costs as much as so many of putc. */
#define LONG_RUN_BYTES 32

void sr_put_json(FILE *file, const char *text)
{
    putc_unlocked('"', file);
    while (text && *text) {
        size_t plain = 0;

        while (is_plain(text[plain]) && text[plain] != '"' && text[plain] != '\\' &&
               text[plain] != '<')
            plain++;
        if (plain > LONG_RUN_BYTES) {
            text += plain;
            fwrite(text - plain, 1, plain, file);
        } else if (plain) {
            while (plain--)
                putc_unlocked(*text++, file);
        } else {
            struct sr_character character = sr_character_at(text);

            put_json_character(file, text, character);
            text += character.size;
        }
    }
    putc_unlocked('"', file);
}

const char *sr_escape(const char *text, char *buffer, size_t size)
{
    struct glyph glyph;
    size_t used = 0;

    while (take_glyph(&text, &glyph) && used + glyph.size < size) {
        memcpy(buffer + used, glyph.text, glyph.size);
        used += glyph.size;
    }
    buffer[used] = '\0';
    return buffer;
}

static bool needs_escapes(const char *text)
{
    struct glyph glyph;

    while (take_glyph(&text, &glyph))
        if (glyph.escaped)
            return true;
    return false;
}

/* In $'...' each byte can be spelt out, so the word survives being printed. */
static void spell_for_shell(char byte, bool dollar_quoted, char spelling[5])
{
    if (dollar_quoted && (!is_plain(byte) || byte == '\'' || byte == '\\'))
        snprintf(spelling, 5, "\\x%02x", (unsigned char)byte);
    else if (byte == '\'')
        snprintf(spelling, 5, "'\\''");
    else
        snprintf(spelling, 5, "%c", byte);
}

static const char *quote_for_shell(const char *text, char *buffer, size_t size)
{
    static const char bare[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                               "0123456789_-+.,/:@%";

    if (size < sizeof("$''") || (text && *text && !text[strspn(text, bare)]))
        return sr_escape(text, buffer, size);

    bool dollar_quoted = needs_escapes(text);
    size_t used = (size_t)snprintf(buffer, size, "%s'", dollar_quoted ? "$" : "");

    for (; text && *text; text++) {
        char spelling[5];

        spell_for_shell(*text, dollar_quoted, spelling);
        if (used + strlen(spelling) + sizeof("'") > size)
            break;
        used += (size_t)snprintf(buffer + used, size - used, "%s", spelling);
    }
    snprintf(buffer + used, size - used, "'");
    return buffer;
}

const char *sr_shell_word(const char *path, char *buffer, size_t size)
{
    /* Options may follow it in a hint, so "--" would not do. */
    size_t used = path && path[0] == '-' && path[1] && size > 2 ? 2 : 0;

    memcpy(buffer, "./", used);
    quote_for_shell(path, buffer + used, size - used);
    return buffer;
}

void sr_put_unsigned(FILE *file, uint64_t number)
{
    char digits[20];
    size_t count = 0;

    do
        digits[count++] = (char)('0' + number % 10);
    while (number /= 10);
    while (count)
        putc_unlocked(digits[--count], file);
}

void sr_put_signed(FILE *file, int64_t number)
{
    if (number < 0)
        putc_unlocked('-', file);
    sr_put_unsigned(file, number < 0 ? -(uint64_t)number : (uint64_t)number);
}
