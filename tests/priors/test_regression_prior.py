import numpy as np
from scipy import stats

from bnsim.priors import regression_hypotheses as hypotheses
from bnsim.priors.constraints import Constraints, Segment
from bnsim.priors.factors import standardize_points
from bnsim.priors.regression_prior import _RegressionModel


def test_hypothesis_evidence_matches_the_multivariate_student_density():
    generator = np.random.default_rng(0)
    samples, y = [generator.normal(size=(n, 2)) for n in (4, 5)], np.repeat([0, 1], (4, 5))
    model = _RegressionModel(samples, [Constraints(2, (Segment(0, 1, -1),))] * 2)
    signs, effects = np.array([[-1], [-1]]), np.array([0.5, -0.5])
    designs = [standardize_points(points, model.center, model.scale) for points in samples]
    table = np.hstack(designs).T[:, [0, 2, 1]]
    means, covariances = hypotheses.build_coefficient_priors(signs, effects)
    covariances = np.einsum("hiyz,ij->hyizj", covariances, np.eye(2)).reshape(-1, 4, 4)
    design = np.hstack([table[:, :2] * (y == k)[:, None] for k in (0, 1)])
    shape, scales = hypotheses.VARIANCE_PRIOR_SHAPE, hypotheses.compute_variance_prior_scales(signs)
    expected = [
        stats.multivariate_t.logpdf(
            table[:, 2],
            design @ mean.ravel(),
            scale / shape * (np.diag(ratios[y]) + design @ covariance @ design.T),
            2 * shape,
        )
        for mean, covariance, scale in zip(means, covariances, scales, strict=True)
        for ratios in hypotheses.build_variance_ratios(2)
    ]
    actual = model._fit_gene(designs, 1, np.array([0, -1]), signs, effects).log_evidence.ravel()
    assert np.ptp(actual - expected) < 1e-9  # They are equal up to a constant.
