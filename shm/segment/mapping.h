/* mapping.h - the life of a POSIX shared-memory segment.
 * Each process keeps the segment's descriptor open, so that a segment which has lost its name can
 * still be reached through /proc for as long as anyone uses it. */
#ifndef QSHM_SEGMENT_MAPPING_H
#define QSHM_SEGMENT_MAPPING_H

#include "qshm.h"

#include <sys/types.h>

#define MAPPING_NAME_BYTES 48

/* Starts the segment, in every layout there will ever be. */
struct mapping_header {
    char magic[8];
    uint32_t layout;
    uint32_t abi; /* word size and libc, which decide what a mutex looks like */
    uint64_t pid_namespace;
    uint32_t retired; /* out of service: nobody may use it any more */
    uint32_t unused;
};

struct mapping {
    struct mapping_header *header; /* NULL when there is none */
    uint64_t size;
    int fd;                        /* -1 for private memory */
    char name[MAPPING_NAME_BYTES]; /* for shm_open */
};

/* All of it is allocated now, so that no later touch can raise SIGBUS. With no name, it is memory
 * private to this process. */
qshm_status mapping_create(struct mapping *mapping, const char *name, uint64_t size,
                           uint32_t layout, qshm_error *err);
/* QSHM_NONE if there is no such segment. With `search`, one that has lost its name counts too. */
qshm_status mapping_attach(struct mapping *mapping, const char *name, bool writable, bool search,
                           qshm_error *err);
/* QSHM_ECORRUPT or QSHM_EVERSION unless this program can read the segment. */
qshm_status mapping_check_layout(const struct mapping *mapping, uint32_t layout, qshm_error *err);
/* Thread ids mean nothing across PID namespaces, so neither do the mutexes. */
bool mapping_is_in_our_namespace(const struct mapping *mapping);
void mapping_adopt(struct mapping *mapping);
bool mapping_is_unlinked(const struct mapping *mapping);
void mapping_close(struct mapping *mapping);
/* Retires and unlinks a segment of ours, if there is one. */
void mapping_destroy(const char *name);

/* Writes, as "12, 34", the pids of the other processes that have a file open. */
void processes_using(const char *path, char *text, size_t size);

#endif
