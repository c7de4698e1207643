"""The paper's MNIST run and its figure 2: python examples/mnist.py [--data FOLDER]"""

import argparse

from image_data import load_images, paper_inputs, signs

import polyharm as ph
from polyharm import plot  # now, so that a missing Matplotlib is not found only after training
from polyharm.training.callbacks import accuracy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with MNIST's four .gz files; without it they are downloaded")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--backend", help="such as cupy or torch:cuda")
    parser.add_argument("--plot", default="mnist.png")
    options = parser.parse_args()

    pixels, labels, test_pixels, test_labels = load_images(options.data)
    X, X_test = paper_inputs(pixels, test_pixels)
    ax = None
    for seed in options.seeds:
        # The test rows are only watched: every setting is the paper's, and the last cascade is the result.
        result = ph.train(
            ph.Cascade.from_widths([784, 100, 20, 20, 10], seed=seed, backend=options.backend),
            X,
            signs(labels),
            optimizer=ph.GaussNewton(alpha=200.0),
            batch_size=2000,
            epochs=options.epochs,
            seed=seed,
            validation=(X_test, signs(test_labels)),
            metrics={"accuracy": accuracy},
        )
        print(f"seed {seed}: {result.history[-1]['validation_accuracy']:.2%} in {result.seconds:.0f} s", flush=True)
        ax = plot.history(result, ["validation_accuracy"], ax=ax)
    ax.set(ylabel="test accuracy", title="MNIST, 784-100-20-20-10, batch 2000, α = 200")
    ax.legend([f"seed {seed}" for seed in options.seeds])
    ax.figure.savefig(options.plot)


if __name__ == "__main__":
    main()
