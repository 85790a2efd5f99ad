import numpy as np
import pytest

import bnsim
from bnsim.semiparametric import SemiparametricGARCH, backtest


def simulate_returns(size):
    shocks, returns, volatility = np.random.default_rng(1).standard_t(5, size) * 0.6**0.5, [0.0], 1.0
    for e in shocks:
        returns.append(0.05 + 0.1 * returns[-1] + volatility * e)
        volatility = 0.04 + 0.1 * volatility * (abs(e) - 0.5 * e) + 0.88 * volatility
    return np.array(returns)


def test_parameters_are_recovered_in_any_unit():
    returns = simulate_returns(8000)
    model, scaled = SemiparametricGARCH().fit(returns), SemiparametricGARCH().fit(returns / 100)
    assert (
        np.abs(model.parameters_ - [0.05, 0.1, 0.04, 0.1, 0.5, 0.88]) < [0.03, 0.03, 0.02, 0.025, 0.15, 0.035]
    ).all()
    np.testing.assert_allclose(100 * np.array(scaled.forecast()), model.forecast(), rtol=2e-3)
    p, shocks = model.parameters_, model.residuals_ * model.volatility_
    next_volatilities = p.kappa + p.alpha * (np.abs(shocks) - p.gamma * shocks) + p.beta * model.volatility_
    np.testing.assert_allclose(next_volatilities, [*model.volatility_[1:], model.forecast().volatility])
    exact = (model.innovations_.score_samples(model.residuals_) - np.log(model.volatility_)).sum()
    assert model.log_likelihood_ == pytest.approx(exact, abs=0.5)


def test_rolling_forecasts_use_only_the_past_and_pass_the_backtests():
    returns = simulate_returns(6000)
    table = SemiparametricGARCH().rolling(returns, 1500, 500)
    initial_model = SemiparametricGARCH().fit(returns[:1500])
    np.testing.assert_allclose(table.loc[1507].iloc[:4], initial_model.forecast(returns[1500:1507]))
    assert (backtest(table.score).p_value > 0.01).all()
    with pytest.raises(bnsim.ModelError, match="constant"):
        SemiparametricGARCH().fit(np.ones(500))
