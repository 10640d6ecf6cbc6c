"""What an engineer would script in place of `prognostics`: h5py, pandas, XGBoost and lifelines.

It corrects for no operating condition, and has no health index, used units or stress tests.
Each command prints the seconds that it took after its imports, and how many of those it read for.
"""

import json
import time
from collections.abc import Iterable
from pathlib import Path

import click
import h5py
import numpy as np
import pandas as pd
import xgboost
from sklearn.model_selection import GroupKFold

_BLOCK_S, _SMOOTH_BLOCKS, _STEP_BLOCKS = 10, 30, 6
_FACTS = ["unit", "failed", "left"]
_PATH = click.Path(path_type=Path)


def _unit(folder: Path) -> pd.DataFrame:
    """A row a minute: each channel's running mean, and its change since the unit was new."""
    runs = []
    for path in sorted(folder.glob("*.h5")):
        with h5py.File(path) as file:
            run = pd.DataFrame({name: values[:] for name, values in file["channels"].items()})
            runs.append(run.groupby(file["time"][:] // _BLOCK_S).mean())
    smooth = pd.concat(runs, ignore_index=True).rolling(_SMOOTH_BLOCKS, min_periods=1).mean()
    table = smooth.join(smooth - smooth.head(5 * _SMOOTH_BLOCKS).mean(), rsuffix="_change")
    age = table.index * _BLOCK_S / 3600
    actions = {json.loads(path.read_text())["action"] for path in folder.glob("ledger/*.json")}
    table = table.assign(age=age, unit=folder.name, failed="fail" in actions, left=age[-1] - age)
    return table[::_STEP_BLOCKS]


def _read(folders: Iterable[Path]) -> tuple[pd.DataFrame, float]:
    """The table, and the seconds that it took."""
    began_s = time.perf_counter()
    table = pd.concat(map(_unit, sorted(folders)), ignore_index=True)
    return table, time.perf_counter() - began_s


def _fleet(store: Path) -> tuple[pd.DataFrame, float]:
    return _read(store.glob("[!.]*"))


def _fit(table: pd.DataFrame) -> xgboost.XGBRegressor:
    model = xgboost.XGBRegressor(n_estimators=200, max_depth=5, learning_rate=0.06)
    return model.fit(table.drop(columns=_FACTS), table["left"])


def _predict(model: xgboost.XGBRegressor, table: pd.DataFrame) -> pd.Series:
    return pd.Series(model.predict(table.drop(columns=_FACTS)), table.index)


def _load(path: Path) -> xgboost.XGBRegressor:
    model = xgboost.XGBRegressor()
    model.load_model(path)
    return model


def _folds(table: pd.DataFrame) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
    splits = GroupKFold(min(5, table["unit"].nunique())).split(table, groups=table["unit"])
    return [(table.iloc[known], table.iloc[unseen]) for known, unseen in splits]


def _reach(table: pd.DataFrame) -> float:
    """Half the width of a 90% interval, from errors on held-out units."""
    errors = [_predict(_fit(known), unseen) - unseen["left"] for known, unseen in _folds(table)]
    return float(pd.concat(errors).abs().quantile(0.9))


def _print(began_s: float, read_s: float, **figures: object) -> None:
    print(json.dumps({"seconds": time.perf_counter() - began_s, "read_s": read_s, **figures}))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("store", type=_PATH)
@click.argument("model", type=_PATH)
def train(store: Path, model: Path) -> None:
    """Five fits for the interval, and one to keep. MODEL ends in .ubj."""
    began_s, (table, read_s) = time.perf_counter(), _fleet(store)
    fitted = _fit(failed := table[table["failed"]])
    fitted.get_booster().set_attr(reach=str(_reach(failed)))
    fitted.save_model(model)
    _print(began_s, read_s)


@main.command()
@click.argument("store", type=_PATH)
@click.argument("model", type=_PATH)
def predict(store: Path, model: Path) -> None:
    began_s, (table, read_s) = time.perf_counter(), _fleet(store)
    now = table[~table["failed"]].groupby("unit").tail(1)
    _print(began_s, read_s, rul=_predict(_load(model), now).tolist())


@main.command()
@click.argument("store", type=_PATH)
@click.argument("model", type=_PATH)
@click.argument("unit")
def forecast(store: Path, model: Path, unit: str) -> None:
    """The last estimate, counted down."""
    began_s, (table, read_s) = time.perf_counter(), _read([store / unit])
    [rul] = _predict(_load(model), table.tail(1))
    _print(began_s, read_s, rul=np.linspace(rul, 0, 200).tolist())


@main.command()
@click.argument("store", type=_PATH)
@click.option("--nested", is_flag=True, help="Also calibrate an interval within each fold.")
def evaluate(store: Path, nested: bool) -> None:
    """Five folds by unit, and a bootstrap over units."""
    began_s, (table, read_s) = time.perf_counter(), _fleet(store)
    parts = []
    for known, unseen in _folds(table[table["failed"]]):
        error = (_predict(_fit(known), unseen) - unseen["left"]).abs()
        figures = {"mae": error, "coverage": error <= _reach(known)} if nested else {"mae": error}
        parts.append(pd.DataFrame(figures).groupby(unseen["unit"]).mean())
    units = pd.concat(parts)
    resampled = pd.DataFrame(units.sample(frac=1, replace=True).mean() for _ in range(1000))
    _print(began_s, read_s, **resampled.quantile([0.025, 0.5, 0.975]).to_dict("list"))


@main.command()
@click.argument("store", type=_PATH)
@click.argument("model", type=_PATH)
@click.argument("page", type=_PATH)
def report(store: Path, model: Path, page: Path) -> None:
    """A chart for each unit, errors on the training units, importance, and survival curves."""
    from lifelines import KaplanMeierFitter, WeibullFitter
    from matplotlib.figure import Figure

    began_s, (table, read_s) = time.perf_counter(), _fleet(store)
    fitted, figures = _load(model), []
    reach = float(fitted.get_booster().attr("reach") or 0)
    table["rul"] = _predict(fitted, table)
    for unit, rows in table.groupby("unit"):
        figures.append(Figure((9, 2.5)))
        sensor, life = figures[-1].subplots(1, 2)
        sensor.plot(rows["age"], rows["accel_z_rms_change"])
        life.fill_between(rows["age"], rows["rul"] - reach, rows["rul"] + reach, alpha=0.2)
        life.plot(rows["age"], rows["rul"])
        life.set_title(unit)
    ends, failed = table.groupby("unit").last(), table[table["failed"]]
    figures.append(Figure((9, 7)))
    errors, importance, survival, hazard = figures[-1].subplots(2, 2).flat
    errors.plot(failed["left"][::10], failed["rul"][::10], ".")
    pd.Series(fitted.get_booster().get_score()).nlargest(12).plot.barh(ax=importance)
    KaplanMeierFitter().fit(ends["age"], ends["failed"]).plot(ax=survival)
    WeibullFitter().fit(ends["age"], ends["failed"]).plot_hazard(ax=hazard)
    with page.open("w", encoding="utf-8") as text:
        text.write(ends[["age", "failed", "rul"]].to_html() + table.describe().to_html())
        for figure in figures:
            figure.savefig(text, format="svg")
    _print(began_s, read_s)


if __name__ == "__main__":
    main()
