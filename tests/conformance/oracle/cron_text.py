"""Random cron expressions, valid and not."""
from cron_model import MONTHS, WEEKDAYS, values


def field(rng, low, high, names=None, unix=False):
    """One field other than a bare '*'. Unix syntax has no wrapping ranges and no a/n."""

    def item():
        a, b = sorted(rng.sample(range(low, high + 1), 2))
        step = rng.randint(2, max(2, (high - low) // 2))
        forms = [f"{a}", f"{b}", f"{a}-{b}", f"{a}-{b}/{step}"]
        if not unix:
            forms += [f"{b}-{a}", rng.choice([f"{b}-{a}/{step}", f"{max(a, 1)}/{step}"])]
        if names and b - low < len(names):
            x, y = (rng.choice([str.upper, str.upper, str.lower])(names[n - low]) for n in (a, b))
            forms += [x, y, f"{x}-{y}"] + ([] if unix else [f"{y}-{x}"])
        return rng.choice(forms)

    if rng.random() < 0.15:
        origin = "*" if unix or rng.random() < 0.5 else low
        return f"{origin}/{rng.randint(2, max(2, (high - low) // 2))}"
    return ",".join(item() for _ in range(rng.choice([1, 1, 1, 2, 3])))


def quartz(rng, year):
    """A list of six or seven fields. The year field, if any, lies around the given year."""
    day = rng.choice(["every", "dom", "dom", "dow", "dow", "last", "nearest", "last_dow", "nth"])
    weekday = rng.choice([str(rng.randint(1, 7)), rng.choice(WEEKDAYS)])
    dom, dow = {
        "every": rng.choice([("*", "?"), ("?", "*")]),
        "dom": (field(rng, 1, 31), "?"),
        "dow": ("?", field(rng, 1, 7, WEEKDAYS)),
        "last": (rng.choice(["L", "L", "L-3", f"L-{rng.randint(1, 27)}"]), "?"),
        "nearest": (
            rng.choice(
                ["LW", "LW", "1W", "15W", f"{rng.randint(1, 27)}W", f"L-{rng.randint(1, 20)}W"]
            ),
            "?",
        ),
        "last_dow": ("?", rng.choice([f"{weekday}L"] * 7 + ["L"])),
        "nth": ("?", f"{weekday}#{rng.randint(1, 5)}"),
    }[day]
    # Most fire once a day, so that ten fires span many days. W always does: see cron_w in
    # DEPARTURES.md.
    clock = [str(rng.choice([0, rng.randint(0, high)])) for high in (59, 59, 23)]
    if day != "nearest":
        for i in rng.sample(
            range(3), rng.choice([3, 2, 1, 1] if day == "every" else [0, 0, 0, 1, 2])
        ):
            clock[i] = rng.choice(["*"] + 4 * [field(rng, 0, 23 if i == 2 else 59)])
    month = rng.choice(["*", field(rng, 1, 12, MONTHS)])
    a = year + rng.randint(-1, 2)
    years = ["*", f"{a}", f"{a}-{a + 2}", f"{a},{a + 3}", f"{a}/2", f"{a}-{a + 9}/3"]
    return [*clock, dom, month, dow] + ([rng.choice(years)] if rng.random() < 0.25 else [])


def unix(rng):
    def day_field(low, high, names=None):
        # A day field that lists every day is read differently by different crons: leave it out.
        text = field(rng, low, high, names, unix=True)
        listed = text.upper()
        for number, name in enumerate(names or []):
            listed = listed.replace(name, str(number))
        size = 7 if names else 31
        return "*" if len({v % size for v in values(listed, low, high)}) == size else text

    def clock_field(high):
        return rng.choice([str(rng.randint(0, high))] * 4 + ["*", field(rng, 0, high, unix=True)])

    return " ".join(
        [
            clock_field(59),
            clock_field(23),
            rng.choice(["*", day_field(1, 31)]),
            rng.choice(["*", "*", field(rng, 1, 12, MONTHS, unix=True)]),
            rng.choice(["*", "*", rng.choice(["0", "7", "5-7"]), *2 * [day_field(0, 7, WEEKDAYS)]]),
        ]
    )


def invalid(rng):
    """(expression, reason): a valid Quartz expression with one thing broken."""
    fields = quartz(rng, 2030)[:6]
    clock, n = rng.randrange(3), rng.randint(1, 7)
    big = rng.randint(60, 97)
    reason, index, text = rng.choice(
        [
            ("range", clock, f"{big}"),
            ("range", clock, f"{n}-{big}"),
            ("range", clock, f"{n},{big}"),
            ("range", clock, f"{big}/{n}"),
            ("range", rng.randrange(2), "60"),
            ("range", 2, "24"),
            ("range", 3, rng.choice(["0", "32", f"{n}-32", "0-5"])),
            ("range", 4, rng.choice(["0", "13", f"{n}-13"])),
            ("range", 5, rng.choice(["0", "8", f"{n}-8"])),
            ("range", clock, "9" * rng.randint(11, 24)),
            ("range", 6, f"{2040 + n}-{2030 + n}"),
            ("name", 4, rng.choice(["FOO", "JA", "MON", "JAN-XYZ", "JAN,SUN"])),
            ("name", 5, rng.choice(["BAR", "MO", "JAN", "MON-XYZ", "FRI,DEC"])),
            ("name", rng.randrange(4), rng.choice(MONTHS + WEEKDAYS)),
            (
                "step",
                rng.randrange(6),
                rng.choice(["*/", f"{n}/", "/", "*/x", f"{n}/x", f"1-{n}/"]),
            ),
            (
                "syntax",
                rng.randrange(6),
                rng.choice([f"{n}-", f"-{n}", f"{n}--{n}", "-", "$", "%", f"({n})", f"{n}-*"]),
            ),
            ("question", rng.choice([0, 1, 2, 4, 6]), "?"),
            ("nth", 5, rng.choice([f"{n}#0", f"{n}#6", f"{n}#", "#2", "FRI#9", "MON#x"])),
            ("nth", rng.randrange(5), f"{n}#2"),
            ("last", 3, rng.choice([f"L-{rng.randint(31, 60)}", f"{n}L"])),
            ("last", 5, rng.choice(["8L", "0L"])),
            ("last", rng.choice([0, 1, 2, 4]), f"{n}L"),
            ("nearest", 3, rng.choice(["W", f"{rng.randint(32, 60)}W"])),
            ("nearest", rng.choice([0, 1, 2, 4, 5]), f"{n}W"),
            ("fields", None, None),
        ]
    )
    if index is None:
        return " ".join(fields[: rng.randrange(5)]), reason
    if index in (3, 5):
        fields[3] = fields[5] = "?"
    fields[index:index + 1] = [text]
    return " ".join(fields), reason
