"""The commands that fit a classifier to an expression table, and apply it."""

import sys
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
lazy import pandas as pd

import bnsim
from bnsim.cli import options, output
from bnsim.utils.errors import ModelError, format_names
from bnsim.utils.files import require_companion, require_distinct, require_writable
lazy from bnsim.classify.expression_scale import describe_kind_mismatch
lazy from bnsim.formats.expression_table import open_expression, read_aliases, require_complete
lazy from bnsim.network.arguments import parse_fixed_values
lazy from bnsim.workflows.classification.training import TrainingOptions, train_classifier

ExpressionPath = Annotated[
    Path, Argument(metavar="EXPRESSION", help="CSV, TSV, GCT, .gz, .xlsx or .h5ad; genes in rows or columns.")
]
AliasesPath = Annotated[
    Path | None,
    Option("--aliases", metavar="FILE", help="A table in which each row lists names of one gene."),
]


def fit_classifier(
    expression_path: ExpressionPath,
    labels_path: Annotated[
        Path, Argument(metavar="LABELS", help="A table of sample names and their labels, or a .cls file.")
    ],
    knowledge: Annotated[
        str | None, Option("--knowledge", metavar="MODEL", help="A model, or a signed edge list.")
    ] = None,
    class_entries: Annotated[
        list[str] | None,
        Option("--class", metavar="LABEL:NODE=0|1", help="A class's mutation or context, as in MUT:TP53=0."),
    ] = None,
    signature_path: Annotated[
        Path | None, Option("--signature", metavar="FILE", help="Effect sizes by gene from another cohort.")
    ] = None,
    config_paths: options.ConfigPaths = None,
    genes: Annotated[
        list[str] | None, Option("--genes", metavar="GENE", help="Use these genes, as in BAX,MDM2.")
    ] = None,
    aliases_path: AliasesPath = None,
    label_column: Annotated[
        str | None, Option("--label-column", metavar="NAME", help="The label column, if there are several.")
    ] = None,
    group_column: Annotated[
        str | None,
        Option(
            "--group-column",
            metavar="NAME",
            help="A column of LABELS, such as the patient. Samples with equal values are in the same fold.",
        ),
    ] = None,
    cohort_column: Annotated[
        str | None,
        Option(
            "--cohort-column",
            metavar="NAME",
            help="A column of LABELS within whose values each gene is centered. Implies --center.",
        ),
    ] = None,
    center: Annotated[
        bool, Option("--center", help="Make predict center each gene within its table, for other cohorts.")
    ] = False,
    classifier_name: Annotated[
        str,
        Option(
            "--classifier", metavar="NAME", help="auto, regulon, gaussian, mixture, rml, dirichlet or sparse."
        ),
    ] = "auto",
    apply_log: Annotated[
        bool | None,
        Option("--log/--no-log", help="Log-transform the values. Default: for counts, or values over 100."),
    ] = None,
    classifier_path: Annotated[Path, Option("--out", metavar="FILE", help="The fitted classifier.")] = Path(
        "classifier.json"
    ),
    report_path: Annotated[
        Path | None, Option("--report", metavar="FILE", help="The HTML report. Default: --out, with .html.")
    ] = None,
    repeat_count: Annotated[
        int, Option("--repeats", min=1, metavar="N", help="The number of cross-validation repeats.")
    ] = 10,
    seed: options.Seed = 0,
    job_count: options.JobCount = None,
) -> None:
    """Fit and cross-validate a classifier of expression profiles."""
    model_paths = options.ModelArguments(knowledge, config_paths).list_paths() if knowledge else []
    input_paths = [expression_path, labels_path, aliases_path, signature_path, *model_paths]
    report_path = _resolve_report_path(classifier_path, report_path, input_paths)
    model, metadata, report = train_classifier(
        TrainingOptions(
            expression_path=expression_path,
            labels_path=labels_path,
            knowledge=knowledge,
            config_paths=config_paths or None,
            fixed_values=_parse_class_entries(class_entries),
            signature_path=signature_path,
            genes=options.split_items(genes),
            aliases_path=aliases_path,
            label_column=label_column,
            group_column=group_column,
            cohort_column=cohort_column,
            classifier=classifier_name,
            apply_log=apply_log,
            center=center,
            repeat_count=repeat_count,
            seed=seed,
            job_count=job_count,
        )
    )
    bnsim.save_classifier(model, classifier_path, metadata)
    report.write(report_path)
    for note in report.notes:
        print(f"Note: {note}", file=sys.stderr)
    print(f"{report!r}\n\nWrote {classifier_path} and {report_path}")


def _resolve_report_path(
    classifier_path: Path, requested_path: Path | None, input_paths: list[Path | None]
) -> Path:
    """Return the path of the report, after validating both output paths."""
    report_path = requested_path or classifier_path.with_suffix(".html")
    if classifier_path.suffix.lower() != ".json" or report_path.suffix.lower() != ".html":
        raise ModelError("--out must end in .json, and --report in .html")
    require_distinct([classifier_path, report_path], input_paths)
    require_writable(classifier_path)
    require_writable(report_path)
    if not requested_path:
        require_companion(report_path, classifier_path)
    return report_path


def _parse_class_entries(entries: list[str] | None) -> dict[str, dict[str, int]]:
    """Return the fixed node values of each label, from entries of the form LABEL:NODE=VALUE,..."""
    fixed_values: dict[str, dict[str, int]] = {}
    for entry in entries or []:
        label, separator, text = entry.partition(":")
        if not separator:
            raise ModelError(f"--class expects a label and fixed nodes, as in MUT:TP53=0, not {entry!r}")
        fixed_values.setdefault(label.strip(), {}).update(parse_fixed_values(text))
    return fixed_values


def predict_labels(
    classifier_path: Annotated[Path, Argument(metavar="CLASSIFIER", help="A file written by bnsim fit.")],
    expression_path: ExpressionPath,
    aliases_path: AliasesPath = None,
    center: Annotated[
        bool | None,
        Option("--center/--no-center", help="Center each gene within this table. Default: as in bnsim fit."),
    ] = None,
    table_path: options.TablePath = None,
) -> None:
    """Classify new samples. They must be on the scale of the training data."""
    output.require_paths([classifier_path, expression_path, aliases_path], table_path)
    model = bnsim.load_classifier(classifier_path)
    if not model.genes:
        raise ModelError(f"{classifier_path} was fitted without gene names, so no table can be matched to it")
    file = open_expression(expression_path, model.genes, read_aliases(aliases_path) if aliases_path else None)
    table_scale = model.metadata.get("table_scale")
    needs_all_genes = model.needs_all_genes or bool(
        table_scale and describe_kind_mismatch(file.parse_profiles().to_numpy(float), table_scale)
    )
    X = file.parse_genes(include_unrequested=needs_all_genes)
    if not model.accepts_missing_values:
        if file.absent_genes:
            raise ModelError(
                f"{expression_path} lacks {format_names(file.absent_genes)}, which the classifier requires"
            )
        require_complete(X[model.genes], str(expression_path))
    if mismatch := model.describe_scale_mismatch(X, center):
        hint = ", or for another cohort pass --center" if model.accepts_missing_values and not center else ""
        raise ModelError(
            f"{expression_path} is not on the scale of the training data: {mismatch}; "
            f"apply the same log transform and normalization to both{hint}"
        )
    table = pd.DataFrame(model.predict_proba(X, center), X.index, [f"P({label})" for label in model.classes_])
    with warnings.catch_warnings(action="ignore"):  # predict_proba has issued the same warnings.
        table.insert(0, "label", model.predict(X, center))
    table = table.reset_index()
    output.save_table(table, table_path)
    output.print_table(table)
