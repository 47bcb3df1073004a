/* The path that -o gives. */
#ifndef SR_RECORD_OUTPUT_PATH_H
#define SR_RECORD_OUTPUT_PATH_H

/* The part after its last slash. */
const char *sr_path_name(const char *path);
/* As a message names it. */
const char *sr_path_show(const char *path);
/* The descriptor that a path such as "-" or "/dev/fd/63" stands for, or -1. */
int sr_path_descriptor(const char *path);
/* Opens the folder that holds `path`, with open's flags. Returns -1 and sets errno on failure. */
int sr_path_open_folder(const char *path, int flags);

#endif
