"""The sections of a long --help. An option that none names comes first, among those that most people need."""

import click

_MOST_WITHOUT_SECTIONS = 16
_SECTIONS = {
    "Choosing records": "filter top_share least_sure",
    "Columns of the output": "keep_all answer_name all_probabilities probability_of expected_value output_format",
    "Reading the input": (
        "format label_map label_from label_separator exact_labels header delimiter quotes escape encoding skip_bad_rows"
    ),
    "Learning from more than the text": (
        "category_column number_column vector_column weight_column soft_labels teacher"
    ),
    "Thresholds and classes": "positive recall reject_label class_weight calibrate",
    "Gates, which exit with 3 when they fail": (
        "min_accuracy min_macro_f1 min_roc_auc min_average_precision max_log_loss max_rmse max_mae "
        "max_unknown_rate min_confidence max_label_shift max_skip_rate"
    ),
    "Size and memory": "max_size exact_weights max_features memory",
    "Features": (
        "ngrams char_ngrams term_value text_edges normalize idf supervised_weight char_weight ngram_weight "
        "vector_weight min_df standardize"
    ),
    "Learning": (
        "loss cost tree one_vs_rest dropout l2 l1 intercept epochs learning_rate decay bias_rate shuffle patience seed"
    ),
    "Running": "threads temp_dir checkpoint scheduler worker_wait shards",
}


def in_sections(options: list[click.Option]) -> dict[str, list[click.Option]]:
    if len(options) <= _MOST_WITHOUT_SECTIONS:
        return {"Options": options}
    titles = {name: title for title, names in _SECTIONS.items() for name in names.split()}
    sections: dict[str, list[click.Option]] = {title: [] for title in ("Options", *_SECTIONS)}
    for option in options:
        sections[titles.get(option.name or "", "Options")].append(option)
    return {title: own for title, own in sections.items() if own}
