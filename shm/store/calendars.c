#include "store/calendars.h"

#include "store/event.h"
#include "store/names.h"

const struct named_calendar *calendar_find(const qshm_store *store, qshm_bytes name)
{
    uint32_t slot = name.length ? index_find(&store->arenas[TAG_CALENDAR], 0, name) : 0;
    return calendar_at(store, slot)->definition ? calendar_at(store, slot) : NULL;
}

static void note(struct txn *txn, qshm_event_kind kind, const struct named_calendar *calendar)
{
    char name[KEY_ROOM];
    name_of(txn->store, &calendar->record, name);
    event_note(txn, kind, QSHM_CALENDARS, NULL, NULL, name);
}

qshm_status calendar_put(struct txn *txn, const struct calendar_draft *draft, qshm_error *err)
{
    qshm_store *store = txn->store;
    uint32_t slot = index_find(&store->arenas[TAG_CALENDAR], 0, draft->name);
    if (!slot)
        TRY(record_make(txn, TAG_CALENDAR, 0, draft->name, &slot, err));
    struct named_calendar *calendar = calendar_edit(txn, calendar_at(store, slot));
    TRY(bytes_replace(txn, draft->definition, &calendar->definition, err));
    TRY(bytes_replace(txn, draft->source, &calendar->source, err));
    memcpy(calendar->zones, draft->zones, sizeof calendar->zones);
    memcpy(undo_bytes(&txn->undo, &store->compiled_calendars[slot], sizeof *draft->compiled),
           draft->compiled, sizeof *draft->compiled);
    note(txn, QSHM_EVENT_SCHEDULED, calendar);
    return QSHM_OK;
}

void calendar_remove(struct txn *txn, const struct named_calendar *calendar)
{
    note(txn, QSHM_EVENT_REMOVED, calendar);
    txn_defer(txn, TAG_BLOB, calendar->definition);
    txn_defer(txn, TAG_CALENDAR, calendar_slot(txn->store, calendar));
    calendar_edit(txn, calendar)->definition = 0;
}
