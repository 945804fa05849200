"""Runs the contenders in turn, and prints their medians, spread and ratios as Markdown."""

import argparse
import sys
from statistics import median

from contests import CONTESTS, Contest, Target
from rig import Figures

Results = dict[str, list[Figures]]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def summary(values: list[float]) -> str:
    low, high = number(min(values)), number(max(values))
    return low if low == high else f"{number(median(values))} ({low}–{high})"


def table(results: Results) -> list[str]:
    firsts = [runs[0] for runs in results.values()]
    figures = [figure for figure in firsts[0] if all(figure in first for first in firsts)]
    medians = {name: median(run[figures[0]] for run in runs) for name, runs in results.items()}
    lines = [f"| | {figures[0]} | | " + " | ".join(figures[1:]) + " |", "|---" * (len(figures) + 2) + "|"]
    for name, runs in results.items():
        values = [[run[figure] for run in runs] for figure in figures]
        cells = [summary(runs) for runs in values]
        bar = "█" * max(round(medians[name] / (max(medians.values()) or 1) * 16), 1)
        lines.append(f"| {name} | {cells[0]} | {bar} | " + " | ".join(cells[1:]) + " |")
    return lines


def verdict(target: Target, results: Results) -> str:
    """Each ratio is taken within a round, since a shared machine's speed drifts between them."""

    def values(name: str) -> list[float]:
        return [run[target.figure] for run in results[name]]

    own = values(target.contender)
    if isinstance(target.against, list):
        against = max(target.against, key=lambda name: median(values(name)))
        bases = values(against)
    else:
        against, bases = number(target.against), [target.against] * len(own)
    ratios = [value / base for value, base in zip(own, bases, strict=True)]
    ratio = median(ratios)
    is_met = (target.at_least or 0) <= ratio <= (target.at_most or ratio)
    goal = f"at least {target.at_least:g}" if target.at_least else f"at most {target.at_most:g}"
    outcome = "met" if is_met else "**missed**"
    return f"- {target.figure}, {target.contender} ÷ {against}: {summary(ratios)}; {goal}: {outcome}"


def hold(contest: Contest, rounds: int) -> str:
    results: Results = {name: [] for name in contest.contenders}
    for round in range(rounds):
        # Each round starts with another contender, so that none always follows the same one.
        names = list(contest.contenders)
        for name in names[round % len(names) :] + names[: round % len(names)]:
            results[name].append(contest.contenders[name]())
            print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    verdicts = [verdict(target, results) for target in contest.targets]
    return "\n".join([f"### {contest.title}", "", *table(results), "", *verdicts, ""])


def main() -> None:
    parser = argparse.ArgumentParser(prog="run.sh", description=__doc__)
    parser.add_argument("contests", nargs="*", metavar="CONTEST", help=f"any of {', '.join(CONTESTS)}")
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 100), metavar="N")
    arguments = parser.parse_args()
    if unknown := set(arguments.contests) - set(CONTESTS):
        parser.error(f"there is no contest {unknown.pop()!r}; there are {', '.join(CONTESTS)}")
    for name in arguments.contests or CONTESTS:
        print(hold(CONTESTS[name], arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
