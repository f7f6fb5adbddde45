/* service.h - tells systemd how a Type=notify service is doing. Without one, it does nothing. */
#ifndef QSHM_QPOOL_SERVICE_H
#define QSHM_QPOOL_SERVICE_H

#include "qshm_pool.h"

/* Takes the service manager's variables out of the environment, which jobs inherit. */
void service_connect(void);
void service_notify(qshm_pool_event event);

#endif
