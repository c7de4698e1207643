"""Features, training, prediction and gradients, all on one GPU: python examples/cupy_pipeline.py"""

import argparse

import polyharm as ph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--cpu", action="store_true", help="run the same lines on NumPy")
    parser.add_argument("--device", type=int, default=0, help="which GPU")
    options = parser.parse_args()
    if options.cpu:
        import numpy as cp
    else:
        import cupy as cp

        cp.cuda.Device(options.device).use()

    # Noisy, damped oscillations. The task is to recover each one's frequency from its spectrum.
    rng = cp.random.default_rng(0)
    frequency = 4 + 16 * rng.random((options.rows, 1), dtype=cp.float32)
    damping = 5 * rng.random((options.rows, 1), dtype=cp.float32)
    time = cp.linspace(0, 1, 64, dtype=cp.float32)
    signals = cp.exp(-damping * time) * cp.sin(2 * cp.pi * frequency * time)
    signals += 0.05 * rng.standard_normal(signals.shape, dtype=cp.float32)
    spectra = cp.abs(cp.fft.rfft(signals))

    # The estimator takes its backend from the arrays, and gives arrays of the same kind.
    cut = options.rows * 4 // 5
    model = ph.CascadeRegressor(random_state=0).fit(spectra[:cut], frequency[:cut, 0])
    errors = model.predict(spectra[cut:]) - frequency[cut:, 0]
    influence = cp.abs(model.jacobian(spectra[cut:])).mean(axis=0)

    print(f"backend: {model.predictor_.backend.name}; results: {type(errors).__module__}")
    print(f"error: {float(errors.std()):.3f} Hz; most influential bin: {int(influence.argmax())}")


if __name__ == "__main__":
    main()
