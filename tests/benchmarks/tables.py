"""The estimators' defaults on 26 tables, beside LightGBM and CatBoost: python -m tests.benchmarks.tables --help"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score

import polyharm as ph
from examples.table_data import CATEGORY_COLUMNS, DEVELOPMENT, HELD_OUT

from .timing import print_header, print_row, timed

#: The defaults were chosen on the first half of each kind, split by seed 10.
MESSY_DEVELOPMENT = ("ames", "churn", "deliveries", "flights", "jobs", "loans")
DATE_COLUMNS = {"hotel": ["arrival_date"]}
LEVELS = (0.05, 0.95)
LEAST_ROWS_FOR_QUANTILES = 5000


class Table(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray  # class numbers, or floats

    @property
    def has_classes(self):
        return self.y.dtype.kind == "i"

    def rows(self, positions):
        return Table(self.X.iloc[positions], self.y[positions])

    def split(self, seed):
        """Four fifths to train on, and the rest to test on."""
        order, n_training = np.random.default_rng(seed).permutation(len(self.y)), int(0.8 * len(self.y))
        return self.rows(order[:n_training]), self.rows(order[n_training:])

    def for_trees(self):
        """With text as categories, and each date as a time, a weekday, a day of the year and an hour."""
        columns = {}
        for name, column in self.X.items():
            if column.dtype.kind == "M":
                columns[name] = (column - pd.Timestamp(0)).dt.total_seconds()
                columns |= {f"{name}_{part}": getattr(column.dt, part) for part in ("dayofweek", "dayofyear", "hour")}
            elif column.dtype.kind in "fiub":
                columns[name] = column
            else:
                columns[name] = column.fillna("NA").astype("category")
        return Table(pd.DataFrame(columns), self.y)


def read(folder, name):
    if name in DEVELOPMENT + HELD_OUT:
        with np.load(folder / "tabular" / f"{name}.npz") as arrays:
            X, y = pd.DataFrame(arrays["X"]).add_prefix("x"), arrays["y"]
        X = X.astype({f"x{column}": str for column in CATEGORY_COLUMNS.get(name, [])})
        has_classes = y.dtype.kind == "i"
    else:
        X = pd.read_csv(folder / "tables" / f"{name}.csv.gz", parse_dates=DATE_COLUMNS.get(name))
        y = X.pop(X.columns[-1]).to_numpy()
        has_classes = y.dtype.kind not in "fi"
    return Table(X, np.unique(y, return_inverse=True)[1] if has_classes else y.astype(float))


def fit_polyharm(table, effort=1.0):
    kind = ph.CascadeClassifier if table.has_classes else ph.CascadeRegressor
    return kind(effort=effort, random_state=0).fit(*table)


def with_stopping_rows(table):
    """The first nine tenths, and the last, on which boosting stops."""
    edge = int(0.9 * len(table.y))
    return table.rows(slice(edge)), tuple(table.rows(slice(edge, None)))


def fit_lightgbm(table):
    import lightgbm

    kind = lightgbm.LGBMClassifier if table.has_classes else lightgbm.LGBMRegressor
    training, stopping = with_stopping_rows(table)
    model = kind(n_estimators=2000, learning_rate=0.05, verbose=-1)
    return model.fit(*training, eval_set=[stopping], callbacks=[lightgbm.early_stopping(50, verbose=False)])


def fit_catboost(table):
    import catboost

    kind = catboost.CatBoostClassifier if table.has_classes else catboost.CatBoostRegressor
    training, stopping = with_stopping_rows(table)
    quiet = {"verbose": 0, "allow_writing_files": False}
    categories = list(table.X.select_dtypes("category"))
    model = kind(iterations=2000, learning_rate=0.08, early_stopping_rounds=100, cat_features=categories, **quiet)
    return model.fit(*training, eval_set=stopping)


#: Each model's fit, and whether it needs its columns prepared.
MODELS = {
    "LightGBM": (fit_lightgbm, True),
    "CatBoost": (fit_catboost, True),
    "polyharm": (fit_polyharm, False),
    "effort=0.2": (partial(fit_polyharm, effort=0.2), False),
}


def error_of(model, test):
    """RMSE / σ(y), 1 − AUC for two classes, and the log loss for more."""
    if not test.has_classes:
        return np.sqrt(np.mean((model.predict(test.X) - test.y) ** 2)) / test.y.std()
    probabilities = model.predict_proba(test.X)
    if probabilities.shape[1] == 2:
        return 1 - roc_auc_score(test.y, probabilities[:, 1])
    return log_loss(test.y, probabilities, labels=np.arange(probabilities.shape[1]))


def measure(table, models, seeds):
    """Geometric means (2, models) of the error and the seconds, and the shares of test rows beyond each quantile."""
    results, beyond = np.zeros((len(seeds), 2, len(models))), []
    for position, seed in enumerate(seeds):
        for number, name in enumerate(models):
            fit, is_tree = MODELS[name]
            training, test = (table.for_trees() if is_tree else table).split(seed)
            model, seconds = timed(fit, training)
            results[position, :, number] = error_of(model, test), seconds
            if name == "polyharm" and not table.has_classes and len(table.y) > LEAST_ROWS_FOR_QUANTILES:
                low, high = model.predict_quantiles(test.X, LEVELS).T
                beyond.append([np.mean(test.y < low), np.mean(test.y > high)])
    return gmean(results, axis=0), np.mean(beyond, axis=0) if beyond else None


def sets_of_tables(folder):
    messy = sorted(path.name.removesuffix(".csv.gz") for path in (folder / "tables").glob("*.csv.gz"))
    return {
        "numeric, development": DEVELOPMENT,
        "numeric, held out": HELD_OUT,
        "numeric": DEVELOPMENT + HELD_OUT,
        "messy, development": MESSY_DEVELOPMENT,
        "messy, held out": [name for name in messy if name not in MESSY_DEVELOPMENT],
        "messy": messy,
        "all": [*DEVELOPMENT, *HELD_OUT, *messy],
    }


def summarise(results, sets, models):
    """Each other model's error and time over the first's."""
    titles = [f"{what}: {name}" for what in ("Error", "Worst error", "Time") for name in models[1:]]
    print_header(f"Over {models[0]}'s", *titles)
    for title, names in sets.items():
        ratios = np.array([results[name][:, 1:] / results[name][:, :1] for name in names if name in results])
        if len(ratios):
            cells = [*gmean(ratios[:, 0]), *ratios[:, 0].max(axis=0), *gmean(ratios[:, 1])]
            print_row(f"{title} ({len(ratios)})", *(f"{cell:.3f}" for cell in cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the tables; by default all")
    parser.add_argument("--data", type=Path, required=True, help="holds tabular/NAME.npz and tables/NAME.csv.gz")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="those of the splits")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS), help="ratios are to the first")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    sets, results, coverage = sets_of_tables(options.data), {}, {}
    print_header("Table", *options.models, *(f"Fit: {name}" for name in options.models))
    for name in options.names or sets["all"]:
        results[name], coverage[name] = measure(read(options.data, name), options.models, options.seeds)
        errors, seconds = results[name]
        cells = [f"**{error:.4f}**" if error == errors.min() else f"{error:.4f}" for error in errors]
        print_row(name, *cells, *(f"{value:.1f} s" for value in seconds))
    if len(options.models) > 1:
        summarise(results, sets, options.models)
    print_header("Table", f"Below the {LEVELS[0]:.0%} quantile", f"Above the {LEVELS[1]:.0%} quantile")
    for name, shares in coverage.items():
        if shares is not None:
            print_row(name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
