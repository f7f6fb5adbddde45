#include "segment/mutex.h"

#include "base/error.h"
#include "base/inline.h"
#include "base/process.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SPINS 64
#define NAP_MIN_NS 20000
#define NAP_MAX_NS 1000000

/* The word in which the kernel marks an owner's death. */
#ifdef __GLIBC__
#define LOCK_WORD 0
#else
#define LOCK_WORD 1
#endif

static uint32_t lock_word(const struct mutex *mutex)
{
    return __atomic_load_n((const uint32_t *)&mutex->posix + LOCK_WORD, __ATOMIC_RELAXED);
}

static bool is_held(const struct mutex *mutex)
{
    uint32_t word = lock_word(mutex);
    return (word & FUTEX_TID_MASK) && !(word & FUTEX_OWNER_DIED);
}

void mutex_init(struct mutex *mutex)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex->posix, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

void mutex_show_progress(struct mutex *mutex)
{
    uint32_t holds = atomic_load_explicit(&mutex->holds, memory_order_relaxed);
    atomic_store_explicit(&mutex->holds, holds + 1, memory_order_relaxed);
}

bool mutex_try(struct mutex *mutex)
{
    int result = pthread_mutex_trylock(&mutex->posix);
    if (result == EOWNERDEAD)
        pthread_mutex_consistent(&mutex->posix); /* at once: an unlock without it is fatal */
    else if (result)
        return false;
    atomic_store_explicit(&mutex->holder, process_id, memory_order_relaxed);
    mutex_show_progress(mutex);
    return true;
}

/* Waiters nap instead of queueing in the kernel. So no wake-up can be lost to a stopped or killed
 * waiter, an unlock is never a system call, and a busy holder keeps the data in its cache. */
static OUT_OF_LINE qshm_status wait_for(struct mutex *mutex, int64_t timeout_ms, const char *what,
                                        qshm_error *err)
{
    uint32_t holds = mutex->holds;
    int64_t since_ms = clock_ms(CLOCK_MONOTONIC);
    for (long nap_ns = NAP_MIN_NS;; nap_ns = nap_ns < NAP_MAX_NS / 2 ? 2 * nap_ns : NAP_MAX_NS) {
        for (int spin = 0; spin < SPINS; spin++)
            if (!is_held(mutex) && mutex_try(mutex))
                return QSHM_OK;
        int64_t now_ms = clock_ms(CLOCK_MONOTONIC);
        if (holds != mutex->holds) {
            holds = mutex->holds;
            since_ms = now_ms;
        } else if (now_ms - since_ms > timeout_ms) {
            int holder = mutex_holder(mutex);
            return fail(err, QSHM_ETIMEOUT,
                        "process %d has held %s for over %lld ms\n"
                        "If it is stopped, continue it (kill -CONT %d) or kill it.",
                        holder, what, (long long)timeout_ms, holder);
        }
        uint32_t turn = mutex->turn;
        atomic_store_explicit(&mutex->wanted, true, memory_order_relaxed);
        futex_wait(&mutex->turn, turn, nap_ns);
    }
}

qshm_status mutex_lock(struct mutex *mutex, int64_t timeout_ms, const char *what, qshm_error *err)
{
    return mutex_try(mutex) ? QSHM_OK : wait_for(mutex, timeout_ms, what, err);
}

void mutex_unlock(struct mutex *mutex)
{
    atomic_store_explicit(&mutex->holder, 0, memory_order_relaxed);
    pthread_mutex_unlock(&mutex->posix);
}

void mutex_give_way(struct mutex *mutex)
{
    if (atomic_exchange(&mutex->wanted, false)) {
        futex_wake(&mutex->turn);
        nanosleep(&(struct timespec){.tv_nsec = NAP_MIN_NS}, NULL);
    }
}

bool mutex_is_sound(const struct mutex *mutex)
{
#ifdef __GLIBC__
    struct mutex fresh;
    mutex_init(&fresh);
    if (mutex->posix.__data.__kind != fresh.posix.__data.__kind)
        return false;
#endif
    /* The kernel marks the word before a thread is gone, so it is read again afterwards. */
    uint32_t word = lock_word(mutex);
    pid_t thread = (pid_t)(word & FUTEX_TID_MASK);
    errno = 0;
    bool gone = thread && getpriority(PRIO_PROCESS, (id_t)thread) == -1 && errno == ESRCH;
    return !(word & FUTEX_WAITERS) && (!gone || word != lock_word(mutex)); /* nobody queues */
}

int32_t mutex_holder(const struct mutex *mutex)
{
    /* One that is stopped before it has signed is named by its thread, which kill(2) takes too. */
    return is_held(mutex) ? mutex->holder ?: (int32_t)(lock_word(mutex) & FUTEX_TID_MASK) : 0;
}

void futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t wait_ns)
{
    struct timespec wait = {.tv_sec = wait_ns / 1000000000, .tv_nsec = wait_ns % 1000000000};
    syscall(SYS_futex, word, FUTEX_WAIT, seen, &wait, NULL, 0);
}

void futex_wake(_Atomic uint32_t *word)
{
    int saved = errno;
    atomic_fetch_add(word, 1);
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    errno = saved;
}
