"""Held-out log-likelihood: copulas against pyvinecopulib's parametric fit; GARCH against arch's skewed t"""

import warnings

import numpy as np
import pandas as pd
import pyvinecopulib as pv
from arch import arch_model
from arch.data import nasdaq, sp500
from scipy import stats

from benchmarks.harness import measure_time
from bnsim.semiparametric import ArchimedeanCopula, SemiparametricGARCH, backtest
from bnsim.semiparametric.copula import FINE_GRID
from bnsim.semiparametric.generator import ArchimedeanGenerator


def load_returns(market):
    return 100 * np.diff(np.log(market.load()["Adj Close"].to_numpy()))


def load_pairs(input_directory):
    cells = pd.read_csv(input_directory / "data/sachs_cells.tsv.gz", sep="\t").query("condition == 'cd3cd28'")
    custom_copula = ArchimedeanCopula()
    custom_copula._generator = ArchimedeanGenerator(
        FINE_GRID, 1.2 * FINE_GRID + 1.5 * np.sin(np.clip(FINE_GRID, -4, 4))
    )
    custom_copula.reversed_ = (False, False)
    return {
        "S&P and NASDAQ residuals": np.transpose(
            [SemiparametricGARCH().fit(load_returns(market)).residuals_ for market in (sp500, nasdaq)]
        ),
        "Sachs raf and mek": cells[["raf", "mek"]],
        "Sachs erk and akt": cells[["erk", "akt"]],
        "a non-standard generator": custom_copula.sample(3000, random_state=0),
    }


def compare_copulas(input_directory):
    generator = np.random.default_rng(0)
    controls = pv.FitControlsBicop(family_set=pv.families.parametric)
    for name, samples in load_pairs(input_directory).items():
        rows = []
        for _ in range(10):
            train, test = np.split(
                generator.permutation(stats.rankdata(samples, axis=0) / (len(samples) + 1)),
                [2 * len(samples) // 3],
            )
            copula = ArchimedeanCopula().fit(train)
            bnsim_seconds, _ = measure_time(ArchimedeanCopula(copula.penalty_).fit, train)
            peer_seconds, peer_copula = measure_time(
                pv.Bicop.from_data, np.asfortranarray(train), controls=controls, budget=0.3
            )
            rows.append(
                (
                    copula.score(test),
                    peer_copula.loglik(np.asfortranarray(test)) / len(test),
                    bnsim_seconds,
                    peer_seconds,
                )
            )
        bnsim_score, peer_score, bnsim_seconds, peer_seconds = np.mean(rows, axis=0)
        yield {"data": name, "bnsim": bnsim_score, "peer": peer_score, "ratio": peer_seconds / bnsim_seconds}


def forecast_skewed_t(returns, window, refit_interval):
    """Return the log densities of arch's warm-started rolling forecasts, with the same variance model."""
    log_densities, start_values = [], None
    for start in range(window, len(returns), refit_interval):
        segment = returns[start - window : start + refit_interval]
        model = arch_model(segment, mean="AR", lags=1, p=1, o=1, q=1, power=1.0, dist="skewt", rescale=False)
        with warnings.catch_warnings(action="ignore"):
            fit = model.fit(last_obs=window, disp="off", starting_values=start_values, show_warning=False)
        start_values = fit.params.to_numpy()
        forecast = fit.forecast(start=window - 1)
        shocks = segment[window:] - forecast.mean.to_numpy()[:-1, 0]
        variances = forecast.variance.to_numpy()[:-1, 0]
        log_densities.append(
            model.distribution.loglikelihood(start_values[-2:], shocks, variances, individual=True)
        )
    return np.concatenate(log_densities)


def compare_garch(input_directory):
    def read_returns(name):
        return pd.read_csv(input_directory / f"data/{name}_returns.tsv.gz").to_numpy()[:, 0]

    series = {
        "S&P 500": (100 * read_returns("sp500_dge")[-11_665:], 2000),
        "DEM/GBP": (read_returns("dem2gbp"), 1000),
        "NASDAQ": (load_returns(nasdaq), 2000),
    }
    for name, (returns, window) in series.items():
        bnsim_seconds, table = measure_time(SemiparametricGARCH().rolling, returns, window)
        peer_seconds, log_densities = measure_time(forecast_skewed_t, returns, window, 250)
        row = {
            "data": name,
            "bnsim": table.log_density.mean(),
            "peer": log_densities.mean(),
            "ratio": peer_seconds / bnsim_seconds,
        }
        p_values = " ".join(f"{p:.3f}" for p in backtest(table.score).p_value)
        yield row | {
            "difference": row["bnsim"] - row["peer"],
            "se": stats.sem(table.log_density - log_densities),
            "p of backtests": p_values,
        }


def run_benchmark(input_directory):
    for row in (*compare_copulas(input_directory), *compare_garch(input_directory)):
        yield row | {column: f"{row[column]:.4f}" for column in ("bnsim", "peer")}
