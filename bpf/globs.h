/* The patterns of `rec --name`, in a form that a hook can match in one pass. */
#ifndef SR_BPF_GLOBS_H
#define SR_BPF_GLOBS_H

#ifndef __bpf__
#include <stdbool.h>
#include <stdint.h>
#endif

#define SR_MAX_GLOBS 16
#define SR_GLOB_PLACES 15 /* The bytes of a thread's name. */

/* Bit n stands for the place after n of the pattern's elements, stars aside. */
struct sr_glob {
    uint16_t takes[256]; /* By byte: the places that it leads on from. */
    uint16_t stars;      /* Those that any byte may stay at. */
    uint16_t end;
};

static inline __attribute__((always_inline)) bool sr_glob_takes(const struct sr_glob *glob,
                                                                const char *name)
{
    uint32_t places = 1;

    for (int i = 0; i < SR_GLOB_PLACES && name[i]; i++)
        places = (places & glob->takes[(uint8_t)name[i]]) << 1 | (places & glob->stars);
    return places & glob->end;
}

#endif
