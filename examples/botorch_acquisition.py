"""A polyharm model inside BoTorch's acquisition functions. python examples/botorch_acquisition.py"""

import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.models.model import Model
from botorch.optim import optimize_acqf_discrete
from botorch.posteriors import GPyTorchPosterior
from botorch.test_functions import Branin
from botorch.utils.sampling import draw_sobol_samples
from gpytorch.distributions import MultivariateNormal

import polyharm as ph


class Surrogate(Model):
    """A fitted regressor of one output. Its covariance has no gradient, so search among candidates."""

    num_outputs = 1

    def __init__(self, regressor):
        super().__init__()
        self.regressor = regressor

    def posterior(self, X, output_indices=None, observation_noise=False, posterior_transform=None):
        """For b batches of q rows each, (b, q, columns). The noise, if there is any, is always included."""
        b, q, _ = X.shape
        mean, covariance = self.regressor.predict(X.flatten(end_dim=1), return_cov=True)
        within_batches = torch.einsum("bibj->bij", covariance.reshape(b, q, b, q))
        posterior = GPyTorchPosterior(MultivariateNormal(mean.reshape(b, q), positive_definite(within_batches)))
        return posterior_transform(posterior) if posterior_transform else posterior


def positive_definite(covariances):
    """Rows that nearly coincide have a singular covariance, which Cholesky's method refuses."""
    return covariances + 1e-6 * torch.diag_embed(covariances.diagonal(dim1=1, dim2=2))


def main():
    torch.manual_seed(0)
    problem = Branin(negate=True)
    X = draw_sobol_samples(problem.bounds, 16, q=1, seed=0)[:, 0]
    print(f"the best of {len(X)} runs is {problem.optimal_value - problem(X).max():.3f} from the optimum")
    for batch in range(3):
        # BoTorch takes the errors to be Gaussian in y's units, which they are not after a warp.
        regressor = ph.CascadeRegressor(target_transform=None, random_state=0).fit(X, problem(X))
        acquisition = qLogExpectedImprovement(Surrogate(regressor), best_f=problem(X).max())
        candidates = draw_sobol_samples(problem.bounds, 512, q=1, seed=1 + batch)[:, 0]
        picks, _ = optimize_acqf_discrete(acquisition, 4, candidates, max_batch_size=128)
        X = torch.cat([X, picks])
        print(f"the best of {len(X)} runs is {problem.optimal_value - problem(X).max():.3f} from the optimum")


if __name__ == "__main__":
    main()
