/* Patterns with *, ? and [a-z], matched on bytes, with \ as the escape, in any locale. */
#ifndef SR_BASE_GLOB_H
#define SR_BASE_GLOB_H

#include <stdbool.h>

bool sr_glob_matches(const char *pattern, const char *text);
/* What follows the pattern's first element, which is no star, if that matches the byte; or NULL. */
const char *sr_glob_step(const char *pattern, char byte);

#endif
