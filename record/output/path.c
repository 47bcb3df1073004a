#include "record/output/path.h"

#include "base/array.h"
#include "base/units.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *sr_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

int sr_path_open_folder(const char *path, int flags)
{
    char folder[PATH_MAX + 1];

    snprintf(folder, sizeof(folder), "%.*s.", (int)(sr_path_name(path) - path), path);
    return open(folder, flags | O_DIRECTORY | O_CLOEXEC);
}

const char *sr_path_show(const char *path)
{
    return strcmp(path, "-") == 0 ? "standard output" : path;
}

int sr_path_descriptor(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    struct sr_error ignored;
    uint64_t number;

    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    for (size_t i = 0; i < SR_COUNT(folders); i++) {
        size_t length = strlen(folders[i]);

        if (strncmp(path, folders[i], length) == 0 &&
            sr_parse_number(path + length, 0, INT_MAX, &number, &ignored))
            return (int)number;
    }
    return -1;
}
