"""The models that the estimators are compared with."""

import numpy as np
import torch
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import polyharm as ph


def is_regression(y):
    return y.dtype.kind == "f"


def on(backend, *arrays):
    return [ph.get_backend(backend).asarray(array, str(array.dtype)) for array in arrays]


def fit_cascade(X, y, seed, **options):
    return (ph.CascadeRegressor if is_regression(y) else ph.CascadeClassifier)(random_state=seed, **options).fit(X, y)


def fit_mlp(X, y, seed):
    """scikit-learn's MLP, 256-256, on standardised features and targets, with early stopping."""
    options = {"hidden_layer_sizes": (256, 256), "early_stopping": True, "random_state": seed}
    if is_regression(y):
        network = TransformedTargetRegressor(MLPRegressor(**options), transformer=StandardScaler())
    else:
        network = MLPClassifier(**options)
    return make_pipeline(StandardScaler(), network).fit(X, y)


def error(model, X, y):
    """RMSE / σ(y) for real targets, 1 − AUC for two classes, and otherwise the error rate."""
    if is_regression(y):
        return float(np.sqrt(np.mean(((model.predict(X) - y) / y.std(axis=0)) ** 2)))
    if y.max() == 1:
        return 1 - roc_auc_score(y, model.predict_proba(X)[:, 1])
    return float(np.mean(model.predict(X) != y))


class TunedMLP:
    """784-512-512-10 in torch: ReLU, fused AdamW, a one-cycle rate and label smoothing."""

    def __init__(self, pixels, labels, seed, epochs):
        torch.manual_seed(seed)
        self.mean = pixels.mean(axis=0, dtype=np.float32)
        X, y, nn = self.inputs(pixels), torch.tensor(labels, dtype=torch.int64), torch.nn
        self.network = nn.Sequential(nn.Linear(784, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))
        optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=0.05, fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=epochs * -(-len(X) // 256))
        for _ in range(epochs):
            for rows in torch.randperm(len(X)).split(256):
                optimizer.zero_grad()
                nn.functional.cross_entropy(self.network(X[rows]), y[rows], label_smoothing=0.1).backward()
                optimizer.step()
                schedule.step()

    def inputs(self, pixels):
        return torch.from_numpy((pixels - self.mean) / 255)

    @torch.no_grad()
    def predict(self, pixels):
        return self.network(self.inputs(pixels)).argmax(1).numpy()
