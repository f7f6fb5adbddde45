"""Turns figures into Markdown tables and bar charts."""
import math

import matplotlib.figure
import matplotlib.ticker


def figure(value):
    """Three significant digits."""
    if abs(value) >= 1e6:
        return f"{figure(value / 1e6)} M"
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    rounded = round(value, decimals)
    return f"{rounded:,g}"


def times(ratio):
    return f"{figure(ratio)}x"


def verdict(goal, met):
    return f"{goal}: {'met' if met else '**missed**'}"


def at_least(value, goal, unit):
    """The cells for a figure and its target."""
    return f"{figure(value)}{unit}", verdict(f"at least {goal:,}{unit}", value >= goal)


def at_most(value, goal, unit):
    return f"{figure(value)}{unit}", verdict(f"at most {goal:,}{unit}", value <= goal)


def table(header, rows):
    def line(cells):
        texts = [cell if isinstance(cell, str) else figure(cell) for cell in cells]
        return "| " + " | ".join(texts + [""] * (len(header) - len(texts))) + " |"

    return "\n".join([line(header), "|---" + "|--:" * (len(header) - 1) + "|", *map(line, rows)])


def bar_chart(path, title, groups):
    """`groups` maps each piece of work to the systems' rates. Returns the Markdown for it."""
    rows = sum(len(rates) + 1 for rates in groups.values())
    chart = matplotlib.figure.Figure(figsize=(8, 0.9 + 0.24 * rows), layout="constrained")
    axes = chart.subplots()
    labels = []
    for work, rates in groups.items():
        axes.annotate(work, (0, len(labels)), xytext=(4, -2), textcoords="offset points",
                      va="center", fontweight="bold")
        labels.append("")
        for system, rate in rates.items():
            bars = axes.barh(len(labels), rate, color="#1f6feb" if system == "qshm" else "#9aa4b1")
            axes.bar_label(bars, [figure(rate)], padding=3)
            labels.append(system)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels), -1)
    axes.margins(x=0.12)
    axes.tick_params(left=False)
    axes.xaxis.set_major_formatter(matplotlib.ticker.EngFormatter())
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.set_title(title, loc="left")
    chart.savefig(path, dpi=110)
    return f"![{title}]({path.name})"
