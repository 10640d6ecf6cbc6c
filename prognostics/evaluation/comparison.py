"""The engine paper's Tables 3 to 5: depth, ablations, and other networks."""

import pandas as pd

from prognostics.evaluation.sample import samples
from prognostics.evaluation.tables import Table
from prognostics.models.names import BASELINE

# The default network has four layers, so one fit serves all three tables.
_OURS = "transformer"
COMPARISONS = {
    ("depths", "Transformer layers"): {
        _OURS if layers == 4 else f"depth-{layers}": str(layers) for layers in range(1, 6)
    },
    ("ablations", "Ablations"): {
        "ablation-a": "A: AMR",
        "ablation-b": "B: standard Transformer",
        "ablation-c": "C: AMR, standard Transformer",
        "ablation-d": "D: residual attention",
        _OURS: "AMR, residual attention",
    },
    ("networks", "Other networks"): {
        "tcn": "TCN",
        "gru": "GRU",
        "cnn-gru": "CNN-GRU",
        "cnn-lstm": "CNN-LSTM",
        "mscnnformer": "MSCNNformer",
        _OURS: "AMR, residual attention",
    },
}
COMPARED_MODELS = tuple(dict.fromkeys([_OURS, *(m for each in COMPARISONS.values() for m in each)]))


def comparison_tables(trials: pd.DataFrame) -> list[Table]:
    """Those whose models are all among the trials."""
    by_model = samples(trials)
    count = int((trials["model"] == BASELINE).sum() / trials["seed"].nunique())
    return [
        Table(
            key,
            title,
            f"The engine paper's Table {number}. The Score is a sum over {count:,} estimates.",
            [
                {"model": model, "design": label, **by_model[model].errors()}
                for model, label in {**labels, BASELINE: "age and condition only"}.items()
            ],
        )
        for number, ((key, title), labels) in enumerate(COMPARISONS.items(), 3)
        if labels.keys() <= by_model.keys()
    ]
