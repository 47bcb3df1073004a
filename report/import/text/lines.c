#include "report/import/text/lines.h"

#include "base/array.h"
#include "base/system.h"

#include <string.h>

void sr_lines_rewind(struct sr_lines *lines, FILE *file)
{
    lines->file = file;
    lines->number = 0;
    lines->after_return = false;
    fseeko(file, 0, SEEK_SET);
}

static bool read_line(struct sr_lines *lines)
{
    int byte = getc_unlocked(lines->file);
    size_t size = 0;

    if (byte == '\n' && lines->after_return)
        byte = getc_unlocked(lines->file);
    if (byte == EOF)
        return false;
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(lines->file))
        if (size < SR_MAX_LINE_BYTES && byte != 0)
            lines->text[size++] = (char)(byte == '\t' ? ' ' : byte);
    lines->after_return = byte == '\r';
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
