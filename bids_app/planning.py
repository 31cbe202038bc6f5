"""What a run will do to the results that are there, and how that is told."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from bids_app.demographics import gaps_summary
from bids_app.exits import Exit
from bids_app.findings import Finding
from braingrade.participant.conflicts import refuse
from braingrade.participant.job import Job, Options
from braingrade.participant.plan import Plan, plan_scan

# A plan's lists, and what the summary calls each.
FATES = {
    "computed": "computed",
    "replaced": "replaced",
    "kept": "kept",
    "outdated": "kept as outdated",
    "discarded": "discarded",
}
logger = logging.getLogger(__name__)


def plan_all(findings: Sequence[Finding], out_dir: Path, options: Options) -> dict[Finding, Plan]:
    return {f: plan_scan(Job(f.scan, out_dir, options)) for f in findings if f.scan}


def refuse_losses(plans: dict[Finding, Plan], out_dir: Path, options: Options) -> None:
    refuse(out_dir, options, ((f.scan.stem, plan.conflicts) for f, plan in plans.items() if f.scan))


def as_planned(plans: dict[Finding, Plan]) -> list[Finding]:
    """The scans with the ages and sexes that they will be given, recorded ones included."""
    return [
        replace(f, scan=replace(f.scan, age=plan.choices.age, sex=plan.choices.sex))
        for f, plan in plans.items()
        if f.scan
    ]


def count_results(plans: Iterable[Plan]) -> str:
    counts = Counter(fate for plan in plans for fate in FATES for _ in getattr(plan, fate))
    shown = [fate for fate in FATES if counts[fate] or fate in ("computed", "replaced", "kept")]
    return ", ".join(f"{counts[fate]} {FATES[fate]}" for fate in shown)


def print_plan(findings: Sequence[Finding], out_dir: Path, options: Options) -> Exit:
    """For ``--dry-run``. After the table, it is refused as the run would be."""
    import pandas as pd

    from braingrade.derivatives.tables import table_text

    plans = plan_all(findings, out_dir, options)
    rows = [_row(finding, plans.get(finding), options) for finding in findings]
    columns = ["source", "age", "action", "reason", "sex", *FATES, "damaged"]
    print(table_text(pd.DataFrame(rows, columns=columns).astype({"age": float})), end="")
    logger.info("%s", gaps_summary(as_planned(plans)))
    refuse_losses(plans, out_dir, options)
    logger.info("Results would be: %s.", count_results(plans.values()))
    return Exit.DONE if plans else Exit.NOTHING_SELECTED


def _row(finding: Finding, plan: Plan | None, options: Options) -> dict[str, object]:
    row: dict[str, object] = {"source": finding.source, "action": finding.action}
    if plan is None:
        return row | {"reason": finding.reason}
    choices = plan.choices
    row |= {"age": choices.age, "sex": choices.sex, "reason": choices.age_problem}
    if plan.problem:
        return row | {"action": "refuse", "reason": plan.problem}
    if plan.conflicts and not options.replace:
        return row | {"action": "refuse", "reason": f"it has {' and '.join(plan.conflicts)}"}
    row |= {name: ", ".join(getattr(plan, name)) for name in (*FATES, "damaged")}
    return row if plan.has_work else row | {"action": "keep"}
