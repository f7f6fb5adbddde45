/* killpoint.h - marks each place where a test may kill the process. Compiled out of the shipped
 * library. */
#ifndef QSHM_BASE_KILLPOINT_H
#define QSHM_BASE_KILLPOINT_H

#ifdef QSHM_TESTING
extern void (*killpoint_hook)(void);
#define KILLPOINT() (killpoint_hook ? killpoint_hook() : (void)0)
#else
#define KILLPOINT() ((void)0)
#endif

#endif
