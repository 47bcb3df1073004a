#include "record/stacks/mapping.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

void sr_mapping_set_path(struct sr_new_mapping *mapping, char *text)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(text);

    if (length >= sizeof(deleted) && !strcmp(text + length - (sizeof(deleted) - 1), deleted))
        text[length - (sizeof(deleted) - 1)] = '\0';
    mapping->path = text;
    if (mapping->id.inode && strcmp(text, "/dev/zero") != 0 && strcmp(text, "/anon_hugepage") != 0)
        return;
    mapping->id = (struct sr_file_id){0};
    mapping->offset = 0;
    mapping->path = strcmp(text, SR_VDSO_PATH) ? "" : SR_VDSO_PATH;
}

/* "start-end r-xp offset major:minor inode   path" */
bool sr_mapping_parse(char *line, struct sr_new_mapping *mapping, bool *is_code)
{
    unsigned long major, minor;
    char *at = line;

    *mapping = (struct sr_new_mapping){.start = strtoull(at, &at, 16)};
    if (*at != '-')
        return false;
    mapping->end = strtoull(at + 1, &at, 16);
    if (strnlen(at, 6) < 6)
        return false;
    *is_code = at[3] == 'x';
    mapping->offset = strtoull(at + 6, &at, 16);
    major = strtoul(at, &at, 16);
    if (*at != ':')
        return false;
    minor = strtoul(at + 1, &at, 16);
    mapping->id.device = makedev(major, minor);
    mapping->id.inode = strtoull(at, &at, 10);
    at += strspn(at, " ");
    at[strcspn(at, "\n")] = '\0';
    sr_mapping_set_path(mapping, at);
    return true;
}
