/* The user on whose behalf root records: the command runs as that one, who also gets the file. */
#ifndef SR_RECORD_HOST_USER_H
#define SR_RECORD_HOST_USER_H

#include <sys/types.h>

struct sr_user {
    uid_t uid;
    gid_t gid;
};

#endif
