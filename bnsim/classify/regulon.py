"""`RegulonClassifier`: the default classifier of expression profiles. docs/regulon.md has its equations."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, Self

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bnsim.classify.base import ClassPrior, resolve_class_prior
from bnsim.classify.expression_scale import fit_scale
from bnsim.classify.gene_statistics import compute_class_means
from bnsim.classify.regulon_knowledge import Interventions, Signature, build_expectations
from bnsim.classify.regulon_model import (
    RegulonModel,
    compute_cohort_offsets,
    encode_cohorts,
    split_class_pairs,
)
from bnsim.classify.regulon_scores import fit_pair_rule
from bnsim.classify.scale_summary import summarize_scale
from bnsim.network.network import Network
from bnsim.utils import blas
from bnsim.utils.estimator_validation import (
    AlignedClassifierMixin,
    encode_labels,
    list_sample_names,
    reindex_columns,
    validate_prediction_data,
    validate_training_data,
)
from bnsim.utils.validation import validate_integer

_ARRAY_CHECKS: frozendict[str, Any] = frozendict(dtype=np.float64, ensure_all_finite="allow-nan", order="C")


class RegulonClassifier(AlignedClassifierMixin, BaseEstimator):
    """Classify expression profiles of all genes from a few samples, helped by a regulator's known targets.

    The rule is linear. It blends a score on all genes with a score on the best-supported targets, by how
    well each predicts out of fold, so wrong knowledge costs little. Probabilities are calibrated out of fold.

    Parameters
    ----------
    graph : networkx.DiGraph or Network, optional
        Edges with a `sign` of 1, -1 or 0 (ignored) and optionally a `references` count, of any size. With a
        Network, a gene's expected direction is the difference between the classes' steady states.
    interventions : mapping, optional
        The fixed nodes of some labels, such as ``{"MUT": {"TP53": 0}}``.
    signature : pandas.Series, mapping or pandas.DataFrame, optional
        Effect sizes by gene from another cohort with the same contrast, such as the `effect_sizes_` of
        another fit: the second of `classes_` minus the first, or a column for each label.
    scale : {"auto", "counts", "linear", "log"}, default "auto"
        The scale of X. Counts, and other unlogged values of at least 50 genes, are scaled to a common sum
        per sample and log-transformed. "auto" detects the scale.
    center : bool, default False
        Whether prediction centers each gene within X, as is needed for another cohort or platform. That
        assumes class proportions like those in training, and needs at least 4 samples.
    class_prior : mapping or array-like, optional
        The probability of each label. By default they are equal, whatever the sample sizes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (n_pairs, n_features_in_)
        The weights on log2 expression, for each pair of classes. A positive one favors the later class.
    effect_sizes_ : pandas.DataFrame of shape (n_features_in_, n_classes)
        Each class's standardized mean relative to the others, for use as a `signature`.
    concordance_ : ndarray of shape (n_pairs,)
        The correlation of the labels with the targets' expression, signed and weighted by the knowledge
        alone. It is negative if the targets move against their expected directions.
    scale_ : str
        The scale that was used.
    n_features_in_ : int
        The number of genes.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The gene names, if X had any.

    Examples
    --------
    >>> import networkx as nx, numpy as np, pandas as pd, bnsim
    >>> y = np.repeat(["WT", "MUT"], 5)
    >>> X = pd.DataFrame(np.random.default_rng(0).normal(8, 1, (10, 500))).add_prefix("g")
    >>> X.loc[y == "WT", ["g0", "g1"]] += 3
    >>> graph = nx.DiGraph([("TP53", "g0", {"sign": 1}), ("TP53", "g1", {"sign": 1})])
    >>> model = bnsim.RegulonClassifier(graph, {"MUT": {"TP53": 0}}).fit(X, y)
    >>> sorted(model.get_leading_genes(2).index)
    ['g0', 'g1']
    """

    def __init__(
        self,
        graph: nx.DiGraph | Network | None = None,
        interventions: Interventions | None = None,
        signature: Signature | None = None,
        *,
        scale: str = "auto",
        center: bool = False,
        class_prior: ClassPrior = None,
    ) -> None:
        self.graph = graph
        self.interventions = interventions
        self.signature = signature
        self.scale = scale
        self.center = center
        self.class_prior = class_prior

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Share the knowledge, which is never modified: copying a database takes longer than many fits."""
        return type(self)(**self.get_params(deep=False))

    @blas.limit_to_one_thread()
    def fit(self, X: ArrayLike, y: ArrayLike, cohorts: ArrayLike | None = None) -> Self:
        """Fit the classifier.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The expression of all measured genes, not scaled to unit variance. NaN is a missing value.
        y : array-like of shape (n_samples,)
            The labels. A Series is matched to the rows of X by name.
        cohorts : array-like of shape (n_samples,), optional
            Each sample's cohort. Every gene is centered within each of them.

        Returns
        -------
        self
            The fitted classifier.

        Raises
        ------
        ModelError
            If y has one class, or the knowledge is invalid or names an unknown label or node.
        """
        values, labels = validate_training_data(self, X, y, **_ARRAY_CHECKS)
        self.classes_, class_indices, class_counts = encode_labels(labels)
        classes = self.classes_.tolist()
        self._expectations = build_expectations(
            self.graph, self.interventions, self.signature, classes, self._get_genes()
        )
        scale = fit_scale(values, self.scale)
        values = scale.normalize(values)
        if cohorts is not None:
            values = values - compute_cohort_offsets(
                values, encode_cohorts(X, cohorts, labels), np.ones(len(values), bool)
            )
        rules = list(
            map(fit_pair_rule, split_class_pairs(values, class_indices), self._expectations, strict=True)
        )
        class_means, _ = compute_class_means(values, class_indices, len(classes))
        self.model_ = RegulonModel(
            scale,
            summarize_scale(values - class_means.mean(axis=0), class_indices),
            class_means,
            np.array([rule.weights for rule in rules]),
            np.array([rule.slope_probabilities for rule in rules]),
            resolve_class_prior(self.class_prior, classes, np.ones_like(class_counts)),
            bool(self.center),
        )
        self.coef_, self.scale_ = self.model_.weights, scale.kind
        self.concordance_ = np.array([rule.concordance for rule in rules])
        residuals = values - class_means[class_indices]
        variances = np.nansum(np.square(residuals, out=residuals), axis=0) / max(
            len(values) - len(classes), 1
        )
        self._deviations = np.sqrt(variances + (variances.mean() or 1.0))
        return self

    def predict_proba(self, X: ArrayLike, center: bool | None = None) -> np.ndarray:
        """Compute the class probabilities of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, on the scale of the training data. The columns of a DataFrame are matched by name,
            and an absent one counts as missing values.
        center : bool, optional
            Overrides the `center` parameter.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Probabilities in the order of `classes_`.

        Raises
        ------
        ModelError
            If X is on another scale, or a sample lacks genes with over a third of the weight.
        """
        check_is_fitted(self)
        X = reindex_columns(X, getattr(self, "feature_names_in_", None))
        values = validate_prediction_data(self, X, **_ARRAY_CHECKS)
        return self.model_.predict_probabilities(
            values, list_sample_names(X, len(values)), self._get_genes(), center
        )

    def predict(self, X: ArrayLike, center: bool | None = None) -> np.ndarray:
        """Predict the label of each sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, as for `predict_proba`.
        center : bool, optional
            Overrides the `center` parameter.

        Returns
        -------
        ndarray of shape (n_samples,)
            The most probable labels.

        Raises
        ------
        ModelError
            As for `predict_proba`.
        """
        probabilities = self.predict_proba(X, center)
        return self.classes_[probabilities.argmax(axis=1)]

    @property
    def effect_sizes_(self) -> pd.DataFrame:
        """Each class's standardized mean relative to the others, for use as a `signature`."""
        means = self.model_.class_means
        return pd.DataFrame(
            ((means - means.mean(axis=0)) / self._deviations).T, self._get_genes(), self.classes_
        )

    def get_leading_genes(self, count: int = 20) -> pd.DataFrame:
        """List the genes that contribute most to the score of each pair of classes.

        Parameters
        ----------
        count : int, default 20
            The number of genes per pair.

        Returns
        -------
        pandas.DataFrame
            By gene: the `contrast`; the `weight`; the `importance`, which is the gene's fraction of the
            score's difference between the classes; the `log2_difference` of their means; and the
            `expected_direction` of that difference by the knowledge, or 0.
        """
        check_is_fitted(self)
        validate_integer(count, "count")
        genes, tables = pd.Index(self._get_genes(), name="gene"), []
        for pair, (first, second) in enumerate(itertools.combinations(range(len(self.classes_)), 2)):
            expectations = self._expectations[pair]
            directions = expectations.directions + expectations.regulators
            columns = {
                "contrast": f"{self.classes_[second]} - {self.classes_[first]}",
                "weight": self.coef_[pair],
                "importance": self.model_.importances[pair],
                "log2_difference": self.model_.class_means[second] - self.model_.class_means[first],
                "expected_direction": np.where(
                    directions, directions, np.sign(expectations.signature)
                ).astype(int),
            }
            tables.append(pd.DataFrame(columns, genes).nlargest(count, "importance"))
        return pd.concat(tables)

    def _get_genes(self) -> Sequence[Hashable]:
        names: Any = getattr(self, "feature_names_in_", None)
        return range(self.n_features_in_) if names is None else names.tolist()
