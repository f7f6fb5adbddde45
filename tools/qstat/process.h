/* process.h - what the kernel says of another process. */
#ifndef QSTAT_PROCESS_H
#define QSTAT_PROCESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct process {
    bool stopped, gone; /* both false if it cannot be told */
    char name[16];
} process;

process process_look(int32_t pid);

#endif
