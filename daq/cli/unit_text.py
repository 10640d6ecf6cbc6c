"""Units and their ledgers in words."""

from dataclasses import asdict
from typing import Any

from daq.cli.printing import age_text, print_table, say, utc_text, warn
from daq.store.history import UnitHistory
from daq.store.ledger import Ledger
from daq.store.store import Store
from daq.text import printable


def print_units(store: Store, histories: list[UnitHistory]) -> None:
    if not histories:
        say(f"{store.root} holds no units. Arm one, or use `daq import` or `daq unit add`.")
        return
    rows = (
        [
            each["unit"],
            _sort(each),
            each["type"],
            _state(each),
            _age(each),
            f"{each['starts']:,}",
            each["cause"],
        ]
        for each in (history.summary() for history in histories)
    )
    print_table(
        ["Unit", "Kind", "Type", "State", "Age", "Starts", "Cause"], rows, {"Age", "Starts"}
    )


def print_outcome(store: Store, unit: str, *messages: str) -> None:
    """What a change did, and how the unit stands after it."""
    history = store.history(unit, partial=True)
    say(*messages, _headline(history.summary()))
    warn([*history.damaged, *history.conflicts])


def unit_facts(history: UnitHistory, ledger: Ledger) -> dict[str, Any]:
    """`ledger` has every entry: those with a place in time first, in the order of the life."""
    placed = {each.entry.entry_id: each for each in history.entries}
    in_force = {entry.entry_id for entry in ledger.in_force()}
    others = [entry for entry in ledger.entries if entry.entry_id not in placed]
    return {
        **history.summary(),
        "roles": history.roles,
        "lives": [
            {
                "age": life.age,
                "starts": len(life.stints),
                "outcome": life.outcome,
                "cause": life.cause,
            }
            for life in history.lives
        ],
        "ledger": [
            *(
                {**asdict(e), "in_force": True, "life": n, "age": age, "starts": starts}
                for e, n, age, starts in placed.values()
            ),
            *({**asdict(entry), "in_force": entry.entry_id in in_force} for entry in others),
        ],
        "conflicts": history.conflicts,
        "damaged": history.damaged,
    }


def print_unit(facts: dict[str, Any]) -> None:
    sort = ", ".join(filter(None, (_sort(facts), facts["type"])))
    say(_headline(facts) + (printable(f" ({sort})") if sort else ""), "")
    lives = (
        [
            str(number),
            age_text(life["age"], facts["life_unit"]),
            f"{life['starts']:,}",
            life["outcome"],
            life["cause"],
        ]
        for number, life in enumerate(facts["lives"], 1)
    )
    print_table(["Life", "Age", "Starts", "Outcome", "Cause"], lives, {"Life", "Age", "Starts"})
    if facts["ledger"]:
        say("")
        entries = (
            [
                entry["entry_id"],
                entry["action"],
                age_text(entry["age"], facts["life_unit"]) if "age" in entry else "",
                str(entry.get("starts", "")),
                utc_text(entry["at"]),
                _details(entry),
            ]
            for entry in facts["ledger"]
        )
        headings = ["Entry", "Action", "At age", "Start", "Date (UTC)", "Details"]
        print_table(headings, entries, {"At age", "Start"})


def _details(entry: dict[str, Any]) -> str:
    action = entry["action"]
    details = [
        "" if entry["in_force"] or action == "withdraw" else "SUPERSEDED",
        f"replaces {entry['supersedes']}" if entry["supersedes"] else "",
        f"run {entry['run_id']}" if action in ("move", "exclude") else "",
        f"to {entry['to_unit']}" if entry["to_unit"] else "",
        f"{entry['offset']:g} into the run" if entry["offset"] is not None else "",
        f"+{entry['hours']:g}" if action == "hours" else "",
        f"type {entry['unit_type']}" if entry["unit_type"] else "",
        *(f"{name} is {role}" for name, role in entry["roles"].items()),
        "outside cause" if entry["outside"] else "",
        entry["text"],
    ]
    return "; ".join(filter(None, details))


def _headline(summary: dict[str, Any]) -> str:
    return f"{summary['unit']}: {_state(summary)}, {_age(summary)}, {summary['starts']:,} start(s)"


def _sort(summary: dict[str, Any]) -> str:
    return f"{'simulated ' if summary['simulated'] else ''}{summary['kind']}".strip()


def _state(summary: dict[str, Any]) -> str:
    if summary["state"] == "failed" and summary["outcome"] == "censored":
        return "failed (outside cause)"
    return "in service" if summary["state"] == "running" else str(summary["state"])


def _age(summary: dict[str, Any]) -> str:
    known = age_text(summary["age"], summary["life_unit"])
    return known if summary["complete"] else f"{known} (incomplete)"
