#include "base/process.h"

#include "base/killpoint.h"

#include <pthread.h>
#include <unistd.h>

int32_t process_id;

#ifdef QSHM_TESTING
void (*killpoint_hook)(void);
#endif

static void learn_process_id(void)
{
    process_id = getpid();
}

__attribute__((constructor(101))) static void follow_forks(void)
{
    learn_process_id();
    pthread_atfork(NULL, NULL, learn_process_id);
}
