/* What this process may do, and on whose behalf. */
#ifndef SR_RECORD_HOST_PRIVILEGE_H
#define SR_RECORD_HOST_PRIVILEGE_H

#include "base/error.h"
#include "record/host/user.h"

/* Fails without the right to trace. Otherwise calls `warn` for each capability that this
 * recording could use and lacks, with what that costs. */
SR_MUST_CHECK bool sr_privilege_check(bool stacks, void (*warn)(void *context, const char *message),
                                      void *context, struct sr_error *err);

/* Puts this thread, and those that it starts, ahead of the load that they record, and lifts the
 * soft limits on locked memory and descriptors. Each as far as is allowed. */
void sr_privilege_use(void);

/* Whether this is a user other than root, who holds CAP_SYS_ADMIN and also the narrower
 * capabilities that replace it. All that it then adds is opening perf events on Debian and Ubuntu.
 */
bool sr_privilege_has_spare_admin(void);
/* Gives it up for good, in this thread and those that it starts from now on. */
SR_MUST_CHECK bool sr_privilege_drop_admin(struct sr_error *err);

/* Whether root runs this by way of sudo, and for whom. */
bool sr_privilege_find_caller(struct sr_user *caller);

/* For a forked child: becomes `user`, unless that is NULL, and passes on no capability that was
 * granted for recording. Sets errno on failure. */
SR_MUST_CHECK bool sr_privilege_shed(const struct sr_user *user);

#endif
