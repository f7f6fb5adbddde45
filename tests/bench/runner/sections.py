"""The sections of docs/benchmarks.md. Each measures, judges by its targets and returns Markdown."""
from functools import partial
from statistics import median

from tables import at_least, at_most, bar_chart, figure, table, times

MILLION = 1_000_000
PEERS = {"lmdb": "LMDB", "sqlite": "SQLite", "redis": "Redis"}
JUDGED = ["", "Measured", "Target"]


def processes_text(count):
    return "1 process" if count == 1 else f"{count} processes"


def fires(bench):
    rows, bars = [], {}
    for triggers, processes, shape, goal in [
            (1000, 1, "spread", 3), (1000, 16, "spread", 5), (1000, 1, "aligned", 4),
            (1000, 1, "cron", 40), (MILLION, 1, "spread", 8), (MILLION, 1, "aligned", 8)]:
        triggers = bench.size(triggers)
        ours, theirs = ([run["fires_per_s"] for run in runs] for runs in bench.in_turn(
            partial(bench.qshm, "fires", triggers=triggers, processes=processes, shape=shape),
            partial(bench.quartz, triggers, processes, shape), rounds=5))
        qshm, quartz = median(ours), median(theirs)
        ratios = sorted(one / other for one, other in zip(ours, theirs))
        work = f"{triggers:,} {shape}, {processes_text(processes)}"
        rows.append([work, qshm, quartz, *at_least(qshm / quartz, goal, "x"),
                     f"{times(ratios[0])} to {times(ratios[-1])}"])
        bars[work] = {"qshm": qshm, "Quartz RAMJobStore": quartz}
    return "\n\n".join([
        bar_chart(bench.docs / "fires.png", "Fires per second, in memory", bars),
        table(["Triggers", "qshm", "Quartz RAMJobStore", "Ratio", "Target", "Single rounds"],
              rows)])


def beside_peers(bench, durability, processes):
    """qshm's rate, then each peer's with two transactions to a fire, then with one."""
    qshm, *peers = bench.medians(
        partial(bench.qshm, "fires", durability=durability, processes=processes, seconds=1),
        *(partial(bench.peer, name, durability, processes) for name in PEERS))
    return (qshm["fires_per_s"],
            {name: peer["fires_per_s"] for name, peer in zip(PEERS.values(), peers)},
            {f"{name}, merged": peer["merged_per_s"] for name, peer in zip(PEERS.values(), peers)})


def rates_table(columns):
    """`columns` maps a heading to the systems' rates."""
    header = ["Fires per second", *(cell for name in columns for cell in (name, "qshm's lead"))]
    rows = {}
    for rates in columns.values():
        for system, rate in rates.items():
            lead = "" if system == "qshm" else times(rates["qshm"] / rate)
            rows.setdefault(system, [system]).extend([rate, lead])
    return table(header, rows.values())


def peers(bench):
    columns = {}
    for processes in (1, 16):
        qshm, plain, merged = beside_peers(bench, "memory", processes)
        columns[processes_text(processes)] = {"qshm": qshm, **plain, **merged}
    [mutex] = bench.medians(partial(bench.run, "qshm-peers", "mutex", seconds=0.5))
    return (f"{rates_table(columns)}\n\nThe ceiling, a robust mutex locked and unlocked with "
            f"nothing in between, is {figure(mutex['holds_per_s'])} a second.")


def sync(bench):
    columns, rows = {}, []
    for processes, goal in [(1, 1.5), (16, 2)]:
        work = processes_text(processes)
        qshm, plain, merged = beside_peers(bench, "sync", processes)
        columns[work] = {"qshm": qshm, **plain, **merged}
        rows += [[f"{work}, against the best of LMDB, SQLite and Redis",
                  *at_least(qshm / max(plain.values()), goal, "x")],
                 [f"{work}, against the best of them merged", times(qshm / max(merged.values()))]]
    with bench.quartz_on_postgresql() as quartz:
        for threads in (1, 16):
            [result] = bench.medians(partial(quartz, threads))
            columns[processes_text(threads)]["Quartz on PostgreSQL"] = result["fires_per_s"]
    return "\n\n".join([bar_chart(bench.docs / "sync.png", "Fires per second, on disk", columns),
                        rates_table(columns), table(JUDGED, rows)])


def waiting(bench):
    late, idle = bench.medians(partial(bench.qshm, "lateness"),
                               partial(bench.qshm, "idle", seconds=3))
    return table(JUDGED, [
        *([f"Lateness at 1,000 fires/s, {p}: qshm, and a bare futex wait",
           f"{figure(late[f'lateness_{p}_us'])} µs, {figure(late[f'futex_{p}_us'])} µs"]
          for p in ("p50", "p99")),
        ["Ratio at p50", *at_most(late["lateness_p50_us"] / late["futex_p50_us"], 2, "x")],
        ["CPU time of 64 idle workers", *at_most(idle["idle_cpu_percent"], 0.1, "% of a core")],
        ["Wake-ups among them per fire", *at_most(idle["wakeups_per_fire"], 3, "")]])


def bursts(bench):
    size = bench.size(100_000)
    drain, backlog, watched = bench.medians(*(partial(bench.qshm, name, triggers=size)
                                              for name in ("drain", "backlog", "watched")))
    return table(JUDGED, [
        [f"Firing {size:,} one-shots due at one instant", f"{figure(drain['drain_ms'])} ms"],
        ["The same, all of one no-overlap job", f"{figure(backlog['backlog_ms'])} ms"],
        ["That against a tenth as many (linear is 10x)",
         *at_most(backlog["backlog_ms"] / backlog["tenth_ms"], 15, "x")],
        [f"Fires lost to a loop of `qstat triggers --json`, at {size:,}",
         *at_most(100 - 100 * watched["watched_per_s"] / watched["alone_per_s"], 10, "%")]])


def holds(bench):
    size, rows = bench.size(MILLION), []
    for durability in ("memory", "sync"):
        result = bench.run("qshm-holds", "holds", triggers=size, durability=durability)
        rows += [[f"{phase}, `{durability}`", result[f"{phase}_ms"], result[f"{phase}_fires"],
                  result[f"{phase}_gap_ms"], result[f"{phase}_max_us"],
                  *at_most(result[f"{phase}_p9999_us"], 1000, " µs")]
                 for phase in ("load", "pause", "resume", "compact", "clear")
                 if f"{phase}_ms" in result]
    return table([f"{size:,} triggers", "Takes, ms", "Other fires meanwhile",
                  "Longest gap, ms", "Longest hold, µs", "p99.99", "Target"], rows)


def loading(bench):
    size = bench.size(MILLION)
    qshm, quartz, few, tenth, whole = bench.medians(
        partial(bench.qshm, "load", triggers=size),
        partial(bench.quartz, size, 1, "spread", seconds=0.01),
        partial(bench.qshm, "load", triggers=1000),
        partial(bench.qshm, "reopen", triggers=size // 10),
        partial(bench.qshm, "reopen", triggers=size))
    return table(JUDGED, [
        [f"Jobs with triggers added per second, {size:,} in all: `qshm_add`", qshm["load_per_s"]],
        ["As one batch", qshm["batch_per_s"]],
        ["In batches of 1,000, `sync`", whole["load_per_s"]],
        ["Quartz RAMJobStore", quartz["load_per_s"]],
        ["`qshm_add` against Quartz", *at_least(qshm["load_per_s"] / quartz["load_per_s"], 5, "x")],
        ["Segment per job with its trigger", *at_most(qshm["bytes_per_pair"], 350, " bytes")],
        ["Quartz's heap for the same", f"{figure(quartz['bytes_per_pair'])} bytes"],
        ["Attaching, at 1,000", *at_most(few["attach_us"], 1000, " µs")],
        [f"Attaching, at {size:,}", *at_most(qshm["attach_us"], 1000, " µs")],
        [f"Reopening {size // 10:,} from disk", f"{figure(tenth['reopen_ms'])} ms"],
        [f"Reopening {size:,} from disk", *at_most(whole["reopen_ms"], 3000, " ms")],
        ["Ratio of the two (linear is 10x)",
         *at_most(whole["reopen_ms"] / tenth["reopen_ms"], 15, "x")],
        [f"Compacting {size:,}", f"{figure(whole['compact_ms'])} ms"],
        ["Reopening after that", *at_most(whole["reopen_compacted_ms"], 3000, " ms")]])


def recovery(bench):
    result = bench.qshm("recovery", seconds=20)
    return table(["", "Kills", "p50", "p99", "Target"], [
        [title, result[f"{name}_kills"], f"{figure(result[f'{name}_p50_ms'])} ms",
         *at_most(result[f"{name}_p99_ms"], goal, " ms")]
        for name, title, goal in [("pool", "A command in `qpool`", 50),
                                  ("unrelated", "A handler, among unrelated processes", 1000)]])


def commands(bench):
    counts = (1, 4)
    results = bench.medians(*(partial(bench.qshm, "commands", processes=count, seconds=1)
                              for count in counts))
    return table(["Commands per second", "qpool", "Bare loop", "Share", "Target"], [
        [processes_text(count), result["qpool_per_s"], result["bare_per_s"],
         *at_least(100 * result["qpool_per_s"] / result["bare_per_s"], 70, "%")]
        for count, result in zip(counts, results)])


def by_size(bench, measurement, sizes):
    """The sizes' headings, and each result's figures at those sizes."""
    sizes = [bench.size(size) for size in sizes]
    results = [bench.qshm(measurement, triggers=size) for size in sizes]
    return ([f"{size:,}" for size in sizes],
            {name: [result[name] for result in results] for name in results[0]})


def tools(bench):
    sizes, results = by_size(bench, "tools", [1000, 100_000, MILLION])
    goals = {"qstat": 20, "qstat show g0/tenant-0000000": 20}
    return table(["Milliseconds, by triggers", *sizes, "Target"], [
        [f"`{name}`", *figures, *([at_most(max(figures), goals[name], " ms")[1]]
                                  if name in goals else [])]
        for name, figures in results.items()])


def wide(bench):
    sizes, results = by_size(bench, "wide", [10_000, 100_000, MILLION])
    return table(["Microseconds per call, by triggers", *sizes, "Growth"],
                 [[name, *figures, times(figures[-1] / figures[0])]
                  for name, figures in results.items()])


def python(bench):
    rates, rows = bench.python("fires"), []
    for durability, store in [("memory", "memory"), ("sync", "sqlite")]:
        for jobs in ("", ", one-off jobs"):
            qshm, theirs = rates[f"qshm_{durability}{jobs}"], f"apscheduler_{store}{jobs}"
            tuned = rates[f"{theirs}, tuned"]
            rows.append([f"`{durability}`{jobs or ', recurring jobs'}", qshm, rates[theirs],
                         *at_least(qshm / rates[theirs], 10, "x"), tuned, times(qshm / tuned)])
    calls = {}
    for name, microseconds in bench.python("calls").items():
        call, durability, jobs, _ = name.rsplit(", ", 3)
        calls.setdefault(call, {})[f"`{durability}`, {jobs}"] = microseconds
    return "\n\n".join([
        table(["Fires per second", "qshm", "APScheduler", "Ratio", "Target", "APScheduler, tuned",
               "Ratio"], rows),
        table(["Microseconds per call", *next(iter(calls.values()))],
              [[call, *figures.values()] for call, figures in calls.items()])])


SECTIONS = {section.__name__: section for section in (
    fires, peers, sync, waiting, bursts, holds, loading, recovery, commands, python, tools, wide)}
