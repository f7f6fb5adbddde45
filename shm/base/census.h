/* census.h - a growing table in the process's own memory, from a 64-bit hash to a number. */
#ifndef QSHM_BASE_CENSUS_H
#define QSHM_BASE_CENSUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct census {
    struct census_entry *entries;
    size_t count, capacity;
};

/* Makes room for `more` hashes. False if there is no memory. */
bool census_reserve(struct census *census, size_t more);
/* The number of a hash, which starts at 0. Allocates nothing: there must be room. */
uint32_t *census_at(struct census *census, uint64_t hash);
uint32_t census_get(const struct census *census, uint64_t hash);
/* For a census that has been given room. */
void census_prefetch(const struct census *census, uint64_t hash);
void census_free(struct census *census);

#endif
