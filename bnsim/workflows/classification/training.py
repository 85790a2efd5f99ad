"""What `bnsim fit` does between its options and its outputs: read the files, train, and report."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

from bnsim.classify.expression_scale import MIN_PROFILE_GENES, compute_depths, detect_kind
from bnsim.classify.regulon import RegulonClassifier
from bnsim.classify.transformers import DepthNormalizer, LogScale
from bnsim.formats.expression_table import open_expression, read_aliases, require_complete
from bnsim.formats.labels import read_labels
from bnsim.formats.signature import read_signature
from bnsim.utils.errors import ModelError, format_names, require_valid_names
from bnsim.utils.names import resolve_names
from bnsim.workflows.classification.controls import get_final_step
from bnsim.workflows.classification.pipeline import CLASSIFIERS, PipelineBuilder
from bnsim.workflows.classification.report import Report, report

_SCALE_NOTES = frozendict(
    counts="the values were recognized as raw counts, so each sample was scaled to a common total",
    linear="the values were assumed to be on a linear scale",
)


@dataclass(frozen=True)
class TrainingOptions:
    """The options of `bnsim fit`, which its help describes."""

    expression_path: Path
    labels_path: Path
    knowledge: str | None
    config_paths: Sequence[Path] | None
    fixed_values: Mapping[str, Mapping[str, int]]
    signature_path: Path | None
    genes: Sequence[str]
    aliases_path: Path | None
    label_column: str | None
    group_column: str | None
    cohort_column: str | None
    classifier: str
    apply_log: bool | None
    center: bool
    repeat_count: int
    seed: int
    job_count: int | None


def train_classifier(options: TrainingOptions) -> tuple[BaseEstimator, dict[str, str], Report]:
    """Return the fitted classifier, its metadata, and a report with every warning about the input."""
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as input_warnings:
        training = _Training(options)
        model = training.build_model()
        saved_model = training.fit_model(model)
    groups = training.read_label_column(options.group_column)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the graph predicts no")  # It is among the notes.
        return (
            saved_model,
            training.metadata,
            report(
                model,
                training.X,
                training.y,
                groups=groups,
                cohorts=training.cohorts,
                profiles=training.profiles,
                pathways=training.build_drawn_pathways(),
                notes=list(dict.fromkeys(str(warning.message) for warning in input_warnings)),
                repeats=options.repeat_count,
                random_state=options.seed,
                n_jobs=options.job_count,
            ),
        )


class _Training:
    """The data of one `bnsim fit`. `profiles` has all genes, and `X` those of the classifier."""

    def __init__(self, options: TrainingOptions) -> None:
        require_valid_names([options.classifier], CLASSIFIERS, "classifier")
        self.options, self.builder = options, None
        selected_genes = requested_genes = list(options.genes)
        if options.knowledge:
            self.builder = PipelineBuilder.from_file(
                options.knowledge, options.fixed_values, options.config_paths
            )
            selected_genes = resolve_names(options.genes, self.builder.knowledge.nodes)
            requested_genes = selected_genes or self.builder.get_default_genes()
        elif options.classifier not in ("auto", "regulon"):
            raise ModelError(f"--classifier {options.classifier} needs --knowledge")
        aliases = read_aliases(options.aliases_path) if options.aliases_path else None
        file = open_expression(options.expression_path, requested_genes or None, aliases, options.labels_path)
        X = file.parse_genes()
        self.y = read_labels(options.labels_path, list(X.index), options.label_column)
        self.classes = sorted(set(self.y))
        require_valid_names(resolve_names(options.fixed_values, self.classes), self.classes, "class")
        self.cohorts = self.read_label_column(options.cohort_column)
        self.classifier = self.builder.select_classifier(X, options.classifier) if self.builder else "regulon"
        self.uses_all_genes = self.classifier in ("regulon", "sparse") and not selected_genes
        if self.builder and self.classifier == "gaussian" and not selected_genes:
            X = X[self.builder.select_best_supported(X.columns.tolist())]
        self.X = (file.parse_genes(include_unrequested=True) if self.uses_all_genes else X).loc[self.y.index]
        self.profiles = self.X if self.uses_all_genes else file.parse_profiles().loc[self.y.index]
        self._report_absent_genes(file.absent_genes, len(requested_genes))

        kind = detect_kind(self.profiles.to_numpy(float))
        self.scale = {None: kind, False: "log", True: "linear" if kind == "log" else kind}[options.apply_log]
        self.depth_normalizer, self.metadata = None, {}
        if not (self.classifier == "regulon" and self.uses_all_genes):
            require_complete(self.X, str(options.expression_path))
            if self.profiles.shape[1] >= MIN_PROFILE_GENES:
                self.metadata["table_scale"] = kind
            if self.scale == "counts":
                self.depth_normalizer = DepthNormalizer(list(self.X.columns)).fit(self.profiles)
                depths = compute_depths(self.profiles.to_numpy(float))
                self.X = self.X.mul(self.depth_normalizer.total_ / depths, axis=0)

    def read_label_column(self, column: str | None) -> pd.Series | None:
        with warnings.catch_warnings(action="ignore"):  # These would repeat the warnings about the labels.
            return read_labels(self.options.labels_path, list(self.y.index), column) if column else None

    def build_model(self) -> BaseEstimator:
        """Return the unfitted classifier of `X`."""
        options, takes_logs = self.options, self.scale != "log"
        if takes_logs and self.classifier in ("regulon", "gaussian", "sparse"):
            warnings.warn(f"{_SCALE_NOTES[self.scale]}, and transformed by log2(1 + x)", stacklevel=2)
        if self.builder and self.classifier != "regulon":
            if options.signature_path or options.center or options.cohort_column:
                raise ModelError(
                    f"--signature, --center and --cohort-column do not apply to {self.classifier}"
                )
            return self.builder.build_pipeline(self.X, self.classes, self.classifier, takes_logs)
        classifier = RegulonClassifier(
            self.builder.knowledge if self.builder else None,
            self.builder.fixed_values if self.builder else options.fixed_values,
            self._read_signature(options.signature_path) if options.signature_path else None,
            scale=self.scale if self.uses_all_genes else "log",
            center=options.center or self.cohorts is not None,
        )
        return classifier if self.uses_all_genes else make_pipeline(LogScale(takes_logs), classifier)

    def _read_signature(self, path: Path) -> pd.Series | pd.DataFrame:
        """Labels are read as text, in which "10" sorts before "2"; a signature follows the numeric order."""
        signature = read_signature(path, self.classes, self.X.columns)
        numbers = pd.to_numeric(pd.Series(self.classes), errors="coerce")
        is_descending = len(numbers) == 2 and numbers[0] > numbers[1]
        return -signature if is_descending and isinstance(signature, pd.Series) else signature

    def fit_model(self, model: BaseEstimator) -> BaseEstimator:
        """Fit `model`, and return the classifier of the table as it was read."""
        if isinstance(model, RegulonClassifier):
            return model.fit(self.X, self.y, self.cohorts)
        has_cohorts = isinstance(get_final_step(model), RegulonClassifier)
        model.fit(self.X, self.y, **({"regulonclassifier__cohorts": self.cohorts} if has_cohorts else {}))
        return make_pipeline(self.depth_normalizer, *model) if self.depth_normalizer else model

    def build_drawn_pathways(self) -> dict[str, object] | None:
        if not self.builder or (self.classifier == "regulon" and self.builder.is_database):
            return None
        return self.builder.build_pathways(self.classes, list(self.X.columns))

    def _report_absent_genes(self, absent_genes: list[str], requested_count: int) -> None:
        path = self.options.expression_path
        hint = "" if self.options.aliases_path else "; if it has them under other names, pass --aliases"
        if absent_genes and len(absent_genes) == requested_count:
            raise ModelError(f"{path} has none of the genes {format_names(absent_genes, 5)}{hint}")
        if absent_genes:
            names = format_names(absent_genes, 20)
            warnings.warn(f"{path} lacks these genes, which count as unmeasured: {names}{hint}", stacklevel=2)
