/* What a trace may hold. spec/format.md, "Limits", gives the reasons. */
#ifndef SR_FORMAT_LIMITS_H
#define SR_FORMAT_LIMITS_H

#include <stdint.h>

#define SR_FORMAT_VERSION 1

#define SR_MAX_CPUS 8192       /* CPU ids are below this. */
#define SR_MAX_TIDS (1U << 22) /* Thread ids are below this, as in the kernel. */
#define SR_FIRST_CHUNK_WITHIN_BYTES (16U << 20)
#define SR_MAX_TIME_NS (INT64_C(1) << 62) /* Times are from 0 to below this. */
#define SR_MAX_STRING_BYTES 65535
#define SR_MAX_STACK_FRAMES 1024
#define SR_MAX_BUILD_ID_BYTES 32
#define SR_MAX_PROPERTIES 32
#define SR_MAX_PROPERTY_KEY_BYTES 31
#define SR_MAX_PROPERTY_BYTES 255
#define SR_MAX_GROUP_EVENTS 32768
#define SR_MAX_CHUNK_BYTES (4U << 20)  /* Decompressed. */
#define SR_MAX_EXPANSION 64            /* Of a chunk, header included, when decompressed. */
#define SR_MAX_ROUND_BYTES (64U << 20) /* Its groups, decompressed. */
#define SR_MAX_ROUND_CHUNKS 65536
#define SR_MAX_ROUND_SECTIONS (1U << 18) /* Each group has one for each type that it holds. */
#define SR_MAX_PLANES 1024               /* Of one chunk. */
#define SR_MAX_WIRE_FIELDS 64            /* Of one event type. */
#define SR_FREE_DEFINITIONS (1U << 19)   /* Beyond these, one for each byte of the file. */

#endif
