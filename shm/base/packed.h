/* packed.h - measures MessagePack without unpacking it. msgpack-c allocates whatever a length
 * claims, so nothing from outside may reach it unmeasured. */
#ifndef QSHM_BASE_PACKED_H
#define QSHM_BASE_PACKED_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PACKED_DEPTH_MAX 30 /* msgpack-c gives up a little past this */

/* The length of the value at `bytes`, or 0 if it is malformed, cut short or nested too deeply. */
size_t packed_length(const void *bytes, size_t length);
/* The length of the header of a well-formed map, or 0 if the value is no map. */
size_t packed_map_header(const void *bytes, uint32_t *pairs);

#endif
