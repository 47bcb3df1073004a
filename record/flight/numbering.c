#include "record/flight/numbering.h"

#include "base/array.h"
#include "record/output/path.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where the number goes: before the last extension, or at the end. */
static const char *extension_of(const char *pattern)
{
    const char *name = sr_path_name(pattern);
    const char *dot = strrchr(name, '.');

    return dot && dot != name ? dot : name + strlen(name);
}

/* The number in a saved file's name, or 0 for any other name. */
static unsigned long number_in(const char *name, const char *pattern)
{
    const char *stem = sr_path_name(pattern), *extension = extension_of(pattern);
    size_t length = (size_t)(extension - stem);
    unsigned long number;
    char *end;

    if (strncmp(name, stem, length) != 0 || name[length] != '.' ||
        !isdigit((unsigned char)name[length + 1]))
        return 0;
    number = strtoul(name + length + 1, &end, 10);
    return strcmp(end, extension) == 0 && number < INT_MAX ? number : 0;
}

bool sr_numbering_scan(const char *pattern, struct sr_numbered *found, struct sr_error *err)
{
    int descriptor = sr_path_open_folder(pattern, O_RDONLY);
    DIR *folder = descriptor < 0 ? NULL : fdopendir(descriptor);

    if (!folder) {
        sr_error_set_errno(err, "cannot list the folder of %.500s", pattern);
        if (descriptor >= 0)
            close(descriptor);
        return false;
    }
    *found = (struct sr_numbered){0};
    for (const struct dirent *entry; (entry = readdir(folder));) {
        unsigned long number = number_in(entry->d_name, pattern);

        found->count += number != 0;
        found->highest = SR_MAX(found->highest, number);
    }
    closedir(folder);
    return true;
}

bool sr_numbering_path(const char *pattern, unsigned long number, char path[PATH_MAX])
{
    const char *extension = extension_of(pattern);

    return snprintf(path, PATH_MAX, "%.*s.%lu%s", (int)(extension - pattern), pattern, number,
                    extension) < PATH_MAX;
}
