/* words.c - the one spelling of each value of the enums in qshm.h. */
#include "base/error.h"

#include <stdio.h>
#include <string.h>

#define WORDS_MAX 10

static const struct {
    const char *noun;
    const char *words[WORDS_MAX];
} vocabularies[] = {
    [QSHM_WORDS_DURABILITY] = {"durability", {NULL, "sync", "memory"}},
    [QSHM_WORDS_KIND] = {"trigger kind",
                         {NULL, "simple", "cron", "calendar_interval", "daily_interval", "after",
                          "boot"}},
    [QSHM_WORDS_UNIT] = {"unit", {NULL, "day", "week", "month", "year"}},
    [QSHM_WORDS_AFTER_ON] = {"condition", {"success", "failure", "end"}},
    [QSHM_WORDS_MISFIRE] = {"misfire policy",
                            {"once", "ignore", "smart", "do_nothing", "fire_once_now", "fire_now",
                             "now_with_existing_count", "now_with_remaining_count",
                             "next_with_existing_count", "next_with_remaining_count"}},
    [QSHM_WORDS_CALENDAR_KIND] = {"calendar kind",
                                  {NULL, "annual", "monthly", "weekly", "daily", "holiday",
                                   "cron"}},
    [QSHM_WORDS_MATCH] = {"matcher", {"any", "equals", "starts_with", "ends_with", "contains"}},
    [QSHM_WORDS_SUBJECT] = {"subject",
                            {NULL, "job", "trigger", "calendar", "queue", "group", "worker", "run",
                             "event"}},
    [QSHM_WORDS_CHANGE] = {"change", {"unchanged", "added", "changed", "removed"}},
    [QSHM_WORDS_CAUSE] = {"cause", {"schedule", "manual", "after", "retry", "recovery"}},
    [QSHM_WORDS_OUTCOME] = {"outcome",
                            {"ok", "failed", "timeout", "cancelled", "crashed", "skipped",
                             "running"}},
    [QSHM_WORDS_INSTRUCTION] = {"instruction",
                                {"noop", "re_execute_job", "delete_trigger", "set_trigger_complete",
                                 "set_trigger_error", "set_all_job_triggers_complete",
                                 "set_all_job_triggers_error"}},
    [QSHM_WORDS_STATE] = {"state",
                          {NULL, "waiting", "acquired", "blocked", "paused", "paused_blocked",
                           "complete", "error"}},
    [QSHM_WORDS_EVENT] = {"event",
                          {NULL, "scheduled", "fired", "completed", "misfired", "paused", "resumed",
                           "recovered", "removed"}},
};

const char *qshm_version(void)
{
    return QSHM_VERSION;
}

const char *qshm_status_text(qshm_status status)
{
    static const char *const texts[] = {
        [QSHM_OK] = "success",
        [QSHM_NONE] = "nothing",
        [QSHM_EINVAL] = "invalid value",
        [QSHM_ENOTFOUND] = "not found",
        [QSHM_EEXISTS] = "already exists",
        [QSHM_EMISMATCH] = "trigger is for another job",
        [QSHM_EINUSE] = "in use",
        [QSHM_ENEVER] = "never fires",
        [QSHM_EFULL] = "arena full",
        [QSHM_ESTALE] = "changed since it was acquired",
        [QSHM_EEARLY] = "not due yet",
        [QSHM_EINTR] = "interrupted",
        [QSHM_ETIMEOUT] = "timed out",
        [QSHM_EMISUSE] = "handle misused",
        [QSHM_ENOSTORE] = "no store",
        [QSHM_EPERM] = "store is not private",
        [QSHM_EVERSION] = "incompatible store",
        [QSHM_ECORRUPT] = "store is damaged",
        [QSHM_ERETIRED] = "segment is retired",
        [QSHM_EDOUBT] = "in doubt",
        [QSHM_EDISK] = "disk is failing",
        [QSHM_ESYSTEM] = "system error",
    };
    return (unsigned)status <= QSHM_ESYSTEM ? texts[status] : "unknown status";
}

const char *qshm_word(qshm_vocabulary vocabulary, int value)
{
    if ((unsigned)vocabulary > QSHM_WORDS_EVENT || (unsigned)value >= WORDS_MAX)
        return NULL;
    return vocabularies[vocabulary].words[value];
}

static bool spells(const char *text, const char *word)
{
    for (; *word; text++, word++) {
        int letter = *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
        if ((letter == '-' ? '_' : letter) != *word)
            return false;
    }
    return !*text;
}

qshm_status qshm_parse_word(qshm_vocabulary vocabulary, const char *word, int *value,
                            qshm_error *err)
{
    if ((unsigned)vocabulary > QSHM_WORDS_EVENT || !word)
        return fail(err, QSHM_EINVAL, "no word to parse, or no such vocabulary");
    const char *const *words = vocabularies[vocabulary].words;
    for (int i = 0; i < WORDS_MAX; i++)
        if (words[i] && spells(word, words[i])) {
            *value = i;
            return QSHM_OK;
        }
    char known[256] = "";
    size_t used = 0;
    for (int i = 0; i < WORDS_MAX; i++)
        if (words[i])
            used += (size_t)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "",
                                     words[i]);
    return fail(err, QSHM_EINVAL, "unknown %s \"%.200s\"\nUse one of: %s.",
                vocabularies[vocabulary].noun, word, known);
}
