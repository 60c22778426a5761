"""Times every feature through every interface, changing one thing at a time from a base case, and flags cliffs."""

import sys
from argparse import Namespace
from typing import Any

import bench
import processes
from breadth import connectors, jobs, queries
from breadth.cells import CASES, Cell, Cost, Feature
from engines import HOME, Unavailable
from tables import print_header, print_row

CLIFF_SHARE = 1 / 4
SMALL_S_MAX = 0.5


def is_cliff(case: str, cost: Cost, base: Cost | None) -> bool:
    """Far below the base in both rows and bytes a second, by the clock or by CPU time."""
    if case == "small":
        return cost.wall_s > SMALL_S_MAX
    if not base:
        return False
    work = cost.rows / base.rows * max(1, cost.row_bytes / base.row_bytes)
    return work * base.wall_s < CLIFF_SHARE * cost.wall_s or work * base.cpu_s < CLIFF_SHARE * cost.cpu_s


def thousands(rows: int, seconds: float) -> str:
    """To three digits. The kernel counts CPU time in hundredths of a second."""
    rate = float(f"{rows / max(seconds, 0.01) / 1000:.3g}")
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:g}"


def text_of(case: str, costs: dict[str, Cost]) -> str:
    cost = costs[case]
    rates = f"{thousands(cost.rows, cost.wall_s)} ({thousands(cost.rows, cost.cpu_s)})"
    text = f"{cost.wall_s * 1000:,.0f}" if case == "small" else rates
    return f"**{text}**" if is_cliff(case, cost, costs.get("base")) else text


def measure(feature: Feature, cases: list[str], server: Any) -> bool:
    """Prints the feature's rows, and returns whether each cell had the right answer."""
    rows: list[dict[str, Cost]] = [{} for _ in feature.names]
    blanks = dict.fromkeys(cases, "")
    for case in (case for case in cases if feature.has_keys or not CASES[case].is_about_keys):
        try:
            with bench.work_folder("breadth") as work:
                for costs, cost in zip(
                    rows, feature.measure(Cell(CASES[case], feature.rows, work, server)), strict=True
                ):
                    costs[case] = cost
        except (bench.Failed, Unavailable) as error:
            print(f"{feature.names[0]}, {case}: {error}", file=sys.stderr)
            blanks[case] = "failed"
    for name, costs in zip(feature.names, rows, strict=True):
        print_row([name, *(text_of(case, costs) if case in costs else blanks[case] for case in cases)])
    return not any(blanks.values())


def run(args: Namespace) -> int:
    processes.keep_to_two_cores()
    (HOME / "runs").mkdir(exist_ok=True)
    print_header(["Feature", *(CASES[case].title for case in args.cases)])
    passed = []
    for section in (*jobs.SECTIONS, *queries.SECTIONS, *connectors.SECTIONS):
        if chosen := [it for it in section.features if any(part in " ".join(it.names) for part in args.only or [""])]:
            with section.server() as server:
                passed += [measure(feature, args.cases, server) for feature in chosen]
    if not passed:
        raise bench.Failed("no row has such a name")
    return int(not all(passed))
