"""The summary of an import."""

from daq.cli.printing import utc_text
from daq.exchange.intake import Imported


def of_log(imported: Imported, said: set[str]) -> list[str]:
    """What was `said` of an earlier file in the batch is not repeated, except for the counts."""
    source, unit, run_id = imported.source, imported.unit, imported.run_id
    if not imported.is_new:
        return [f"{source}: already in the store, as run {run_id} of {unit}. {imported.notes[0]}"]
    date = f"{utc_text(imported.started_at)} UTC" if imported.started_at else "undated"
    used = [name for name, role in imported.roles.items() if role != "info"]
    unused = [name for name, role in imported.roles.items() if role == "info"]
    details = [f"Channels: {', '.join(used)}."] if used else []
    if unused:
        details.append(f"Kept as info, and left out of models (see --role): {', '.join(unused)}.")
    details = [line for line in (*details, *imported.notes) if line not in said]
    said.update(details)
    return [
        f"{source}: {imported.records:,} records ({imported.dialect}, {date}) "
        f"are run {run_id} of {unit}.",
        *(f"  {line}" for line in (*_counts(imported), *details)),
    ]


def of_fleet(units: list[Imported], failed: bool) -> list[str]:
    new = [each for each in units if each.is_new]
    lines = []
    if new:
        lines.append(
            f"{units[0].source}: {sum(each.records for each in new):,} cycles of {len(new)} "
            f"unit(s), {new[0].unit} to {new[-1].unit}{', marked as failed' if failed else ''}."
        )
    if old := len(units) - len(new):
        lines.append(f"{units[0].source}: {old} unit(s) were already in the store.")
    return lines + [f"  {line}" for line in _counts(units[0])]


def _counts(imported: Imported) -> list[str]:
    return [
        f"{verb} {sum(counts.values()):,} row(s): "
        + ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
        + "."
        for verb, counts in (("Dropped", imported.dropped), ("Repaired", imported.repaired))
        if counts
    ]
