/* The functions of C and C++ libraries: glibc, musl, libstdc++, libc++ and libgomp. */
#include "sites/known.h"

#include <stddef.h>

const struct sr_known_wait sr_libc_waits[] = {
    {"*cond*wait*", SR_BY_CONDITION},
    {"*cnd_*wait", SR_BY_CONDITION},
    {"*sem_*wait*", SR_BY_SEMAPHORE},
    {"*mutex_*lock*", SR_BY_MUTEX},
    {"*lll_lock_wait*", SR_BY_MUTEX},
    {"*rwlock_*lock*", SR_BY_RWLOCK},
    {"*pthread_*join*", SR_BY_JOIN},
    {"*pthread_barrier_wait", SR_BY_BARRIER},
    {"gomp_*barrier_wait*", SR_BY_BARRIER},
    {"std::__atomic_futex_unsigned_base::_M_futex_wait*", SR_BY_FUTURE},
    {"std::*__assoc_sub_state::*wait*", SR_BY_FUTURE},
    {"getaddrinfo", SR_BY_CALL},
    {"*res_context_send", SR_BY_CALL},
    {0},
};

const char *const sr_system_libraries[] = {
    "libc.so*",    "libc-*.so",     "libpthread*", "ld-*.so*",      "librt[.-]*",
    "libm.so*",    "libstdc++.so*", "libc++.so*",  "libgcc_s.so*",  "lib?san.so*",
    "libgomp.so*", "libubsan.so*",  "*vdso*",      "system-[1-9]*", NULL,
};

/* What a program that is linked statically has of those libraries. */
const char *const sr_libc_plumbing[] = {
    "__*",     "_start", "_IO_*",       "start_thread",  "clone", "clone3",
    "syscall", "std::*", "void std::*", "clock_gettime", NULL,
};
