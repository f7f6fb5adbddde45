/* identity.h - as whom a command runs, and with which environment. */
#ifndef QSHM_QPOOL_IDENTITY_H
#define QSHM_QPOOL_IDENTITY_H

#include "cli/message.h"

#include <sys/types.h>

typedef struct {
    bool foreign; /* not the pool's user, so the process must change to these: */
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
    char *home; /* NULL if the user was not looked up */
    char **env; /* ended by NULL */
    size_t env_count, env_room;
    char **owned; /* those of its strings that we made */
    size_t owned_count;
} identity;

/* Says that the pool's environment is not its user's, and so not for any job to inherit. */
void identity_withhold_environment(void);

/* `user` is a name, a uid, or NULL for the pool's own. Gives the pool's environment to the pool's
 * user, and a clean one to any other. Free `who` even after an error. */
qshm_status identity_init(identity *who, const char *user, qshm_error *err);
void identity_free(identity *who);

/* Both take "NAME=value", and replace an earlier value. The first keeps the pointer. */
void identity_put(identity *who, const char *variable);
void identity_putf(identity *who, const char *format, ...) CLI_PRINTF(2);

#endif
