"""The paper's method on scikit-learn's digits, which need no download: python examples/digits.py"""

from image_data import paper_inputs, signs
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import polyharm as ph
from polyharm.training.callbacks import accuracy


def main() -> None:
    pixels, labels = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(pixels, labels, random_state=0, stratify=labels)

    model = ph.CascadeClassifier(random_state=0).fit(X, y)
    print(f"CascadeClassifier, with no settings: {model.score(X_test, y_test):.1%}")

    X, X_test = paper_inputs(X, X_test)
    cascade = ph.Cascade.from_widths([64, 32, 20, 20, 10])
    result = ph.train(cascade, X, signs(y), optimizer=ph.GaussNewton(alpha=5.0), batch_size=250, epochs=10)
    print(f"The paper's step, set by hand: {accuracy(result.cascade(X_test), signs(y_test)):.1%}")


if __name__ == "__main__":
    main()
