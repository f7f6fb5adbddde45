/* service.c - the datagrams of sd_notify(3). */
#include "service.h"

#include "basics.h"
#include "cli/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int manager = -1;
static bool has_watchdog;

void service_connect(void)
{
    const char *name = getenv("NOTIFY_SOCKET");
    if (!name || !*name)
        return;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path);
    memcpy(address.sun_path, name, length);
    if (*name == '@') /* an abstract name */
        address.sun_path[0] = '\0';
    manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(manager, (struct sockaddr *)&address,
                (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length)) != 0)
        cli_warn("could not reach the service manager at %s: %s", name, strerror(errno));
    has_watchdog = getenv("WATCHDOG_USEC") != NULL;
    unsetenv("NOTIFY_SOCKET");
    unsetenv("WATCHDOG_USEC");
    unsetenv("WATCHDOG_PID");
}

void service_notify(qshm_pool_event event)
{
    static const char *const states[] = {
        [QSHM_POOL_READY] = "READY=1",
        [QSHM_POOL_RELOADING] = "RELOADING=1",
        [QSHM_POOL_STOPPING] = "STOPPING=1",
        [QSHM_POOL_RECOVERING] = "WATCHDOG=1",
    };
    if (manager >= 0 && (event != QSHM_POOL_RECOVERING || has_watchdog))
        send(manager, states[event], strlen(states[event]), MSG_NOSIGNAL);
}
