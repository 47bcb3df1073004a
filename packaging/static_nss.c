/* Linked into the static rec only. To look up sudo's caller, a static glibc would load the host's
 * name service modules, which can crash it unless they are of its own version. Reading
 * /etc/passwd and /etc/group is built in. */
#include <stdlib.h>

#ifdef __GLIBC__
#include <nss.h>

__attribute__((constructor)) static void look_up_in_files_only(void)
{
    __nss_configure_lookup("passwd", "files");
    __nss_configure_lookup("group", "files");
    __nss_configure_lookup("initgroups", "files");
}
#endif
