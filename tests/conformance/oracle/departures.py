"""Recognises the steps on which RAMJobStore does what qshm should not. The names are those of
DEPARTURES.md."""

PAUSED = {"waiting": "paused", "acquired": "paused", "blocked": "paused_blocked"}


def group(key):
    return key.split("/")[0]


def matches(step, key):
    name, text = group(key), step.get("group", "")
    return {
        "equals": name == text,
        "starts_with": name.startswith(text),
        "ends_with": name.endswith(text),
        "contains": text in name,
        "any": True,
    }[step["match"]]


def stored(step, what):
    """The job or trigger specs that a step stores."""
    if not step["op"].startswith(("store_", "replace_")):
        return []
    return [step[what]] if what in step else step.get(what + "s", [])


def running_exclusively(view, job):
    return any(
        run["job"]["key"] == job and run["job"]["disallow_concurrent"] for run in view["runs"]
    )


def find(before, step, outcome, after):
    """Yields the name of each departure that the step runs into, given Store.view() on either side
    of it."""
    op, now = step["op"], after["now"]
    if "error" in outcome:
        if before != after:
            yield "partial_failure"
        return

    for key, old in before["triggers"].items():
        new = after["triggers"].get(key)
        if new and new["serial"] == old["serial"]:
            yield from of_trigger(before, step, key, old, new)
        elif new and new["job"] != old["job"] and not after["jobs"][old["job"]]["durable"]:
            if all(t["job"] != old["job"] for t in after["triggers"].values()):
                yield "moved_trigger"
    for key, new in after["triggers"].items():
        if new["next"] and new["end"] and new["next"] > new["end"]:
            yield "catch_up" if new["next"] == now else "daily_end"
    for spec in stored(step, "trigger"):
        if before["all_paused"] and group(spec["key"]) not in before["paused_trigger_groups"]:
            yield "pause_all"
    for spec in stored(step, "job"):
        for job in (run["job"] for run in before["runs"] if run["job"]["key"] == spec["key"]):
            if (
                job["persist_data"]
                or spec["persist_data"]
                or job["disallow_concurrent"] != spec["disallow_concurrent"]
            ):
                yield "job_replaced"

    if op == "clear" and (
        before["all_paused"] or before["paused_trigger_groups"] or before["paused_job_groups"]
    ):
        yield "clear"
    if op == "fire":
        for fire, key in zip(outcome["result"], step["keys"]):
            if fire and fire["scheduled"] > now:
                yield "early_fire"
            if (
                fire
                and before["jobs"][fire["job"]]["disallow_concurrent"]
                and any(
                    other != key and t["job"] == fire["job"] and t["state"] == "acquired"
                    for other, t in before["triggers"].items()
                )
            ):
                yield "acquired_sibling"
    if op == "complete":
        yield from of_completion(before, step, after)


def of_trigger(before, step, key, old, new):
    """Departures in what a step does to a trigger that it neither removes nor replaces."""
    op, now = step["op"], before["now"]
    group_paused = group(key) in before["paused_trigger_groups"]

    if op.startswith("pause_"):
        subject = old["job"] if op.startswith("pause_job") else key
        aimed_at = op == "pause_all" or (
            matches(step, subject) if "match" in step else step["key"] == subject
        )
        if aimed_at and new["state"] != PAUSED.get(old["state"], old["state"]):
            yield "pause_again" if old["state"] in PAUSED else "pause_state"
    if op == "resume_jobs" and group_paused and new["state"] != old["state"]:
        yield "resume_jobs"
    if op == "reset_error" and new["state"] != old["state"] and new["next"]:
        job_group_paused = group(old["job"]) in before["paused_job_groups"]
        if running_exclusively(before, old["job"]) or (
            not group_paused and (job_group_paused or before["all_paused"])
        ):
            yield "reset_error"
    if old["state"] == "error" and (
        new != old if op == "acquire" else new["state"] == "paused" and new["queued"]
    ):
        yield "error_fires"
    if (
        op == "acquire"
        and new["state"] == "waiting"
        and not new["ignores_misfire"]
        and new["next"] <= now - before["threshold"]
    ):
        yield "lazy_misfire"
    if op.startswith(("acquire", "resume_")) and new["next"] != old["next"]:
        if new["next"] is None:
            yield "misfire_ends"
        elif new["excluded"]:
            yield "catch_up"
    if (
        op == "store_calendar"
        and step["update_triggers"]
        and old["calendar"] == step["name"]
        and (old["next"] or new["next"])
    ):
        if old["state"] == "acquired" or min(old["next"] or 0, new["next"] or 0) <= now:
            yield "calendar_update"


def of_completion(before, step, after):
    run = next(run for run in before["runs"] if run["run"] == step["run"])
    instruction, current = step["instruction"], before["triggers"].get(run["trigger"])
    if instruction.startswith("set_all_"):
        if not current:
            yield "trigger_removed"
    elif instruction in ("noop", "re_execute_job"):
        if run["last"]:
            yield "last_fire"
    elif current and current["serial"] != run["serial"]:
        if instruction != "delete_trigger" or run["trigger"] not in after["triggers"]:
            yield "trigger_replaced"
