"""river's matrix factorization."""

from river import optim, reco


def create_river_model() -> reco.BiasedMF:
    """Return a `BiasedMF` with the settings of river's MovieLens example."""
    return reco.BiasedMF(
        n_factors=10,
        bias_optimizer=optim.SGD(0.025),
        latent_optimizer=optim.SGD(0.05),
        weight_initializer=optim.initializers.Zeros(),
        latent_initializer=optim.initializers.Normal(mu=0, sigma=0.1, seed=73),
    )
