/* Each stage of a page fills the heap in another way, and would find the last one's holes of no
 * use. These do nothing where the C library has no such controls. */
#ifndef SR_REPORT_PAGE_HEAP_H
#define SR_REPORT_PAGE_HEAP_H

#include <stdlib.h>

#ifdef __GLIBC__
#include <malloc.h>
#endif

/* Otherwise glibc stops mapping large blocks once it has seen one freed. */
static inline void sr_heap_keep_large_blocks_apart(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 1 << 20);
#endif
}

static inline void sr_heap_trim(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

#endif
