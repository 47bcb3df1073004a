#include "report/import/lines.h"

#include "base/array.h"
#include "base/system.h"

#include <string.h>

void sr_lines_rewind(struct sr_lines *lines, FILE *file)
{
    unsigned char mark[2] = {0};

    lines->file = file;
    lines->number = 0;
    lines->after_return = false;
    lines->encoding = SR_LINES_BYTES;
    fseeko(file, 0, SEEK_SET);
    if (fread(mark, 1, 2, file) == 2 && mark[0] + mark[1] == 0xff + 0xfe)
        lines->encoding = mark[0] == 0xff ? SR_LINES_UTF16_LITTLE : SR_LINES_UTF16_BIG;
    else
        fseeko(file, 0, SEEK_SET);
}

static long take_unit(struct sr_lines *lines)
{
    long first = getc_unlocked(lines->file);

    if (lines->encoding == SR_LINES_BYTES)
        return first;

    long second = getc_unlocked(lines->file);

    if (first == EOF || second == EOF)
        return EOF;
    return lines->encoding == SR_LINES_UTF16_LITTLE ? second << 8 | first : first << 8 | second;
}

/* Stores a character beyond ASCII as UTF-8, and returns its size. */
static size_t store_wide(struct sr_lines *lines, long unit, char *text)
{
    uint32_t code = (uint32_t)unit;

    if (code >= 0xd800 && code < 0xdc00)
        code = 0x10000 + ((code & 0x3ff) << 10 | ((uint32_t)take_unit(lines) & 0x3ff));

    size_t size = 2 + (code >= 0x800) + (code >= 0x10000);

    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        text[i] = (char)(0x80 | (code & 0x3f));
    text[0] = (char)((0xff00U >> size & 0xff) | code);
    return size;
}

static bool read_line(struct sr_lines *lines)
{
    long unit = take_unit(lines);
    size_t size = 0;

    if (unit == '\n' && lines->after_return)
        unit = take_unit(lines);
    if (unit == EOF)
        return false;
    for (; unit != EOF && unit != '\n' && unit != '\r'; unit = take_unit(lines)) {
        if (size >= SR_MAX_LINE_BYTES || unit == 0)
            continue;
        if (unit >= 0x80 && lines->encoding != SR_LINES_BYTES)
            size += store_wide(lines, unit, lines->text + size);
        else
            lines->text[size++] = (char)(unit == '\t' ? ' ' : unit);
    }
    lines->after_return = unit == '\r';
    lines->text[size] = '\0';
    return true;
}

/* The size of what is to be replaced at the start of the text, or 0. */
static size_t find_replacement(const char *text, const char **replacement)
{
    static const char *const pairs[][2] = {
        {"\xef\xbb\xbf", ""}, {"\xe2\x80\x8b", ""}, {"\xc2\xa0", " "}, {"\x1a", ""},
        {"&gt;", ">"},        {"&lt;", "<"},        {"&nbsp;", " "},
    };

    *replacement = "";
    if (text[0] == '\033' && text[1] == '[') {
        size_t size = 2 + strspn(text + 2, "0123456789;");

        return text[size] == 'm' || text[size] == 'K' ? size + 1 : 0;
    }
    for (size_t i = 0; i < SR_COUNT(pairs); i++) {
        if (strncmp(text, pairs[i][0], strlen(pairs[i][0])) == 0) {
            *replacement = pairs[i][1];
            return strlen(pairs[i][0]);
        }
    }
    return 0;
}

static void clean(char *text)
{
    char *to = text + strcspn(text, "\xef\xe2\xc2\x1a\033&");
    const char *from = to, *replacement;

    while (*from) {
        size_t size = find_replacement(from, &replacement);

        if (size == 0)
            *to++ = *from++;
        else if (*replacement)
            *to++ = *replacement;
        from += size;
    }
    *to = '\0';
}

char *sr_lines_next(struct sr_lines *lines)
{
    if (!read_line(lines))
        return NULL;
    lines->number++;
    clean(lines->text);

    size_t size = strlen(lines->text);

    lines->width = size;
    lines->after_space = lines->ends_in_space || lines->text[0] == ' ';
    lines->ends_in_space = size && lines->text[size - 1] == ' ';
    while (size && lines->text[size - 1] == ' ')
        lines->text[--size] = '\0';
    return lines->text + strspn(lines->text, " >");
}
