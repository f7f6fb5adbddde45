/* crc32c.h - the Castagnoli checksum, by the CPU's instruction where there is one. */
#ifndef QSHM_JOURNAL_CRC32C_H
#define QSHM_JOURNAL_CRC32C_H

#include <stddef.h>
#include <stdint.h>

/* Continues `crc`, which is 0 for the standard checksum. */
uint32_t crc32c(uint32_t crc, const void *bytes, size_t length);
uint32_t crc32c_portable(uint32_t crc, const void *bytes, size_t length);

#endif
