"""The HTML report that compares a classifier with its controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from bnsim.classify.expression_scale import fit_scale
from bnsim.classify.knowledge import get_knowledge_nodes
from bnsim.classify.regulon import RegulonClassifier
from bnsim.classify.regulon_model import encode_cohorts
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.escaping import escape_controls
from bnsim.utils.estimator_validation import align_samples, select_columns
from bnsim.utils.files import PathLike, replace_atomically, require_writable
from bnsim.utils.parallel import Workers
from bnsim.utils.replicates import assign_groups
from bnsim.utils.validation import RandomState, validate_integer
from bnsim.workflows.classification import findings, report_html
from bnsim.workflows.classification.controls import get_final_step
from bnsim.workflows.classification.cross_validation import cross_validate

_MAX_NAMED_GENES = 200


@dataclass(frozen=True)
class Report:
    """The result of `bnsim.report`. A notebook displays it as HTML.

    Attributes
    ----------
    subject : str
        The classifier's type, the class sizes and the genes.
    results : pandas.DataFrame
        One row for the classifier and one for each control. The columns are `error`, `auc` and `gain` (the
        classifier's AUC minus that of the row), each with the bounds of its 95% interval, such as `auc_low`
        and `auc_high`.
    verdict : str
        Whether the knowledge improved the AUC, whether the data contradict it, and whether sequencing depth
        alone separates the classes.
    notes : tuple of str
        The `notes` argument, and a note on any detected replicates.
    body : str
        The content of the page's `<body>` element.
    calls : pandas.DataFrame
        Each sample's `label`, its out-of-fold `call`, and its mean out-of-fold class probabilities.
    calibration : pandas.DataFrame
        For ranges of the calls' probability: its mean, the fraction `correct`, and the `fraction_of_calls`.
    """

    subject: str
    results: pd.DataFrame
    verdict: str
    notes: tuple[str, ...]
    body: str
    calls: pd.DataFrame
    calibration: pd.DataFrame

    @property
    def html(self) -> str:
        """The complete, self-contained HTML document."""
        return report_html.render_document(self.body)

    def write(self, path: PathLike) -> None:
        """Write the HTML document to a file.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Raises
        ------
        OSError
            If the file cannot be written.
        """
        with replace_atomically(path) as temporary_path:
            temporary_path.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return self.body

    def __repr__(self) -> str:
        return f"{self.subject}\n\n{report_html.format_metrics(self.results).to_string()}\n\n{self.verdict}"


def report(
    model: BaseEstimator,
    X: pd.DataFrame,
    y: ArrayLike,
    path: PathLike | None = None,
    *,
    groups: ArrayLike | None = None,
    cohorts: ArrayLike | None = None,
    profiles: pd.DataFrame | None = None,
    pathways: report_html.Pathways | None = None,
    notes: Sequence[str] = (),
    repeats: int = 10,
    random_state: RandomState = 0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Report:
    """Cross-validate a classifier against controls, and state whether its knowledge improves the AUC.

    The controls are logistic regression on the same genes, and the same classifier with the gene names of
    its knowledge permuted. A `RegulonClassifier` is also compared with itself without knowledge, and with a
    diagonal discriminant on the 50 best genes. All are evaluated on identical stratified folds.

    Parameters
    ----------
    model : estimator
        A classifier with prior knowledge, or a Pipeline that ends in one. Every step is refitted in each
        fold.
    X : pandas.DataFrame of shape (n_samples, n_genes)
        The expression profiles.
    y : array-like of shape (n_samples,)
        The labels. A Series is aligned with the index of `X`.
    path : str or path-like, optional
        The file to which the self-contained HTML page is written.
    groups : array-like of shape (n_samples,), optional
        Each sample's group, such as its patient. The samples of a group are assigned to one fold. By
        default, nearly equal profiles are grouped as replicates. TCGA barcodes of one patient are always
        grouped.
    cohorts : array-like of shape (n_samples,), optional
        As for `RegulonClassifier.fit`. The cohorts' means are learned within each fold.
    profiles : pandas.DataFrame, optional
        The table in which replicates and depth are examined, if it has more genes than `X`. By default `X`.
    pathways : Network or networkx.DiGraph, or one for each label, optional
        The pathways to draw. By default the classifier's `pathways` parameter.
    notes : sequence of str, default=()
        Notes to append to the page, such as which samples were excluded.
    repeats : int, default=10
        The number of repeats of five-fold cross-validation. A class with fewer than five groups reduces the
        number of folds.
    random_state : int, numpy.random.Generator or None, default=0
        The seed of the folds, the permutations and the bootstrap.
    n_jobs : int, optional
        The number of parallel workers. By default all available cores.
    progress : bool, default=True
        Whether to display a progress bar.

    Returns
    -------
    Report
        The metrics (`results`), the conclusion (`verdict`) and the page (`html`).

    Raises
    ------
    ModelError
        If `y` lacks a label for a sample, there are fewer than two classes, a class has fewer than two
        groups, or a classifier other than `RegulonClassifier` has no knowledge to permute.

    Examples
    --------
    >>> import numpy as np, pandas as pd, bnsim
    >>> y = np.repeat(["WT", "MUT"], 6)
    >>> values = np.random.default_rng(0).normal(size=(12, 2)) + 3 * (y == "WT")[:, None]
    >>> X = pd.DataFrame(values, columns=["BAX", "MDM2"])
    >>> normal = bnsim.Network.from_rules({"BAX": "TP53", "MDM2": "TP53"})
    >>> model = bnsim.GaussianOBC({"WT": normal, "MUT": normal.fix("TP53=0")})
    >>> list(bnsim.report(model, X, y, repeats=1, n_jobs=1).results.index)
    ['with the pathway', 'logistic regression', 'shuffled pathway']
    """
    if path:
        require_writable(path)
    classifier = get_final_step(model)
    full_table = pd.DataFrame(X)
    X = select_columns(full_table, get_knowledge_nodes(getattr(classifier, "knowledge", None)))
    labels = np.asarray(align_samples(X, y))
    if labels.shape != (len(X),) or pd.isna(labels).any():
        raise ModelError(f"y needs one label for each of the {len(X)} samples")
    if profiles is not None:
        row_indices = align_samples(X, pd.Series(range(len(profiles)), profiles.index), "profiles")
        full_table = profiles.iloc[row_indices].set_axis(X.index)
    full_values = full_table.select_dtypes(["number", "bool"]).to_numpy(float)
    group_ids = assign_groups(pd.DataFrame(_normalize_complete_genes(full_values), X.index), labels, groups)
    if groups is None and (is_dependent := pd.Index(group_ids).duplicated(keep=False)).any():
        samples = format_names(X.index[is_dependent])
        notes = [*notes, f"these look like replicates or one patient's, so each set shares a fold: {samples}"]
    cohort_indices = None if cohorts is None else encode_cohorts(X, cohorts, labels)
    regulon_classifier = _fit_regulon_classifier(model, X, labels, cohort_indices)
    with Workers(n_jobs, progress) as workers:
        repeats = validate_integer(repeats, "repeats")
        results, probabilities = cross_validate(
            model, X, labels, group_ids, cohort_indices, repeats, random_state, workers
        )

    conclusions = [
        findings.format_conclusion(results),
        *(findings.describe_contradictions(regulon_classifier) if regulon_classifier else []),
        *findings.describe_depth_confounding(full_values, labels),
    ]
    calls = findings.tabulate_calls(probabilities, pd.Series(labels, X.index))
    calibration = findings.tabulate_calibration(probabilities, labels)
    classes, class_counts = np.unique(labels, return_counts=True)
    class_sizes = ", ".join(f"{count} {label}" for label, count in zip(classes, class_counts, strict=True))
    subject = f"{type(classifier).__name__} on {len(labels)} samples ({class_sizes}) and {X.shape[1]:,} genes"
    elements = [
        f"<h1>{escape(' or '.join(map(str, classes)))}?</h1>",
        *(f'<p class="verdict">{escape(conclusion)}</p>' for conclusion in conclusions),
        f"<p>{escape(subject)}{escape(_list_genes(X, 40))}.</p>",
        *report_html.render_notes(notes),
        *report_html.render_metrics(results, repeats, 1 - class_counts.max() / len(labels)),
        *report_html.render_leading_genes(
            regulon_classifier.get_leading_genes() if regulon_classifier else None
        ),
        *report_html.render_calls(calls, calibration),
        *report_html.render_pathways(getattr(classifier, "pathways", None) if pathways is None else pathways),
    ]
    body = escape_controls("\n".join(elements), exempt="\n")
    page = Report(
        subject + _list_genes(X, 12), results, "\n".join(conclusions), tuple(notes), body, calls, calibration
    )
    if path:
        page.write(path)
    return page


def _fit_regulon_classifier(
    model: BaseEstimator, X: pd.DataFrame, labels: np.ndarray, cohort_indices: np.ndarray | None
) -> RegulonClassifier | None:
    """Fit a copy of `model` on all samples and return its last step, if that is a `RegulonClassifier`."""
    if not isinstance(classifier := get_final_step(model), RegulonClassifier):
        if cohort_indices is not None:
            raise ModelError("only a regulon classifier can center cohorts")
        return None
    if isinstance(model, Pipeline) and len(model) > 1:
        X = clone(model[:-1]).fit_transform(X, labels)
    return clone(classifier).fit(X, labels, cohort_indices)


def _list_genes(X: pd.DataFrame, max_count: int) -> str:
    return f": {format_names(X.columns, max_count)}" if X.shape[1] <= _MAX_NAMED_GENES else ""


def _normalize_complete_genes(values: np.ndarray) -> np.ndarray:
    """Return the columns that have no missing values, in log2 units."""
    values = np.where(np.isfinite(values), values, np.nan)
    is_complete = ~np.isnan(values).any(axis=0)
    return (fit_scale(values).normalize(values) if is_complete.any() else values)[:, is_complete]
