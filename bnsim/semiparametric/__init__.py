"""Heavy-tailed densities, copulas and volatility, after Hernández-Lobato (2010)."""

from bnsim.semiparametric.backtests import backtest
from bnsim.semiparametric.copula import ArchimedeanCopula
from bnsim.semiparametric.density import BackTransformedKDE
from bnsim.semiparametric.garch import SemiparametricGARCH

__all__ = ["ArchimedeanCopula", "BackTransformedKDE", "SemiparametricGARCH", "backtest"]
