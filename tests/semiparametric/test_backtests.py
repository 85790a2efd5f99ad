import numpy as np

from bnsim.semiparametric import backtest


def test_backtests_have_their_nominal_size():
    generator = np.random.default_rng(0)
    rejected = np.mean([backtest(generator.normal(size=9665)).p_value < 0.05 for _ in range(1000)], axis=0)
    np.testing.assert_allclose(rejected, 0.05, atol=0.02)
    assert (backtest(1.2 * generator.normal(size=9665)).p_value < 1e-6).all()
