"""The laws of training, for every kind of model. docs/training.md states them.

A new kind of model joins KINDS, and a new option joins VARIANTS or CHANGES. Every law then meets it.
"""

import random
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest

import streamlr
from streamlr.training import problem, recipe
from streamlr.training.finishing import shrinking
from streamlr.training.packing import scales
from streamlr.training.sgd import learner
from tests import encoders
from tests.support import index_of, model_bytes, peak_mebibytes, write

CLASSES, COMMON_WORDS = 4, 400
WORDS = [a + b + c for a in "bcdfghklmnprst" for b in "aeiou" for c in "bdgklmnprstvz"]
random.Random(0).shuffle(WORDS)
OWN_WORDS = [WORDS[COMMON_WORDS + 12 * topic :][:12] for topic in range(CLASSES + 1)]


def text_of(topic, chance, signal):
    return " ".join(
        chance.choice(OWN_WORDS[topic] if chance.random() < signal else WORDS[:COMMON_WORDS]) for _ in range(12)
    )


@cache
def topics(count, seed, classes=CLASSES, noise=0.15, signal=0.25):
    """Pairs of topic and text. Some topics are wrong, so that a model can do better on rows that it has seen."""
    chance = random.Random(seed)
    found = chance.choices(range(classes), [3, 2, 2, 1][:classes], k=count)
    return [
        (chance.randrange(classes) if chance.random() < noise else one, text_of(one, chance, signal)) for one in found
    ]


class Kind(NamedTuple):
    task: str
    options: dict = {}  # noqa: RUF012

    @property
    def classes(self):
        return 2 if self.task in ("two", "soft") else CLASSES

    def target(self, topic):
        names = {"tags": [f"c{topic}"], "rating": float(topic), "soft": (0.1, 0.9)[topic % 2]}
        return names.get(self.task, f"c{topic}")

    def label(self, topic):
        return str(topic) if self.task == "soft" else f"c{topic}"


KINDS = {
    "two classes": Kind("two"),
    "many classes": Kind("many"),
    "multi-label": Kind("tags", {"multi_label": True}),
    "rating": Kind("rating", {"loss": "squared"}),
    "soft labels": Kind("soft", {"soft_labels": True}),
    "tree": Kind("many", {"tree": True}),
    "multi-label tree": Kind("tags", {"multi_label": True, "tree": True}),
}
# Each kind meets each value of each choice, and so does each value of the other choices.
VARIANTS = [
    set(),
    {"vectors", "continued", "columns"},
    {"vectors", "small", "shortcuts"},
    {"continued", "small", "shortcuts"},
    {"columns", "small", "shortcuts"},
    {"encoder", "continued"},
]
COLUMNS = {"category_column": "guess", "number_column": "signs", "vector_column": "counts"}


@cache
def with_columns(text):
    """They follow from the words that tell the topics, so near copies mostly agree in them."""
    words = set(text.lower().split())
    counts = [len(words.intersection(own)) for own in OWN_WORDS]
    columns = {"guess": f"g{np.argmax(counts)}", "signs": sum(counts), "counts": counts}
    return {"text": text} | (columns if words.intersection(WORDS) else dict.fromkeys(columns))


class Case(NamedTuple):
    """One cell of the matrix."""

    kind: Kind
    options: dict
    is_continued: bool

    def rows(self, count, seed, **settings):
        return topics(count, seed, self.kind.classes, **settings)

    def input(self, text):
        return with_columns(text) if "category_column" in self.options else text

    def inputs(self, rows):
        return [self.input(row[1]) for row in rows]

    def source(self, rows):
        """From (topic, text) or (topic, text, weight)."""
        labelled = [(self.kind.target(topic), *rest) for topic, *rest in rows]
        if "category_column" not in self.options:
            return labelled
        return [dict(zip(("label", "text", "weight"), row, strict=False)) | with_columns(row[1]) for row in labelled]

    def train(self, rows, **options):
        """A continued model starts from one of a few other rows."""
        if self.is_continued and "init" not in options:
            start = self._replace(is_continued=False).train(self.rows(80, "start"))
            options = options | {"init": start}
        if len(rows[0]) == 3:
            options["weight_column"] = "weight"
        return streamlr.train(self.source(rows), **self.options | options, threads=1)

    def answers(self, model, rows):
        """The likeliest topic of each row."""
        texts = self.inputs(rows)
        if self.kind.task == "rating":
            return np.rint(model.predict(texts))
        return np.array([int(label[-1]) for label in model.labels])[model.predict_proba(texts).argmax(axis=1)]

    def accuracy(self, model, rows):
        return np.mean(self.answers(model, rows) == [row[0] for row in rows])

    def error(self, model, rows):
        """The log loss, or a rating's squared error."""
        truth, texts = np.array([row[0] for row in rows]), self.inputs(rows)
        if self.kind.task == "rating":
            return np.mean(np.square(model.predict(texts) - truth))
        columns = [model.labels.index(self.kind.label(topic)) for topic in truth]
        return -np.mean(np.log(model.predict_proba(texts)[range(len(rows)), columns]))

    def given(self, model, rows):
        """Pairs of each label that a row is given and the row's own."""
        answers = model.predict(self.inputs(rows))
        lists = (answer if isinstance(answer, list) else [answer] * (answer is not None) for answer in answers)
        return [(label, self.kind.label(row[0])) for labels, row in zip(lists, rows, strict=True) for label in labels]

    def precision(self, model, rows):
        positive = self.kind.label(1) if self.kind.classes == 2 else None
        hits = np.array([given == true for given, true in self.given(model, rows) if positive in (None, given)])
        assert len(hits) > len(rows) / 20
        return 0.1 + 0.8 * hits.mean() if self.kind.task == "soft" else hits.mean()

    def promise(self, precision):
        return {"precision": precision} | ({"positive": self.kind.label(1)} if self.kind.classes == 2 else {})


@pytest.fixture(scope="module")
def vectors(tmp_path_factory):
    matrix = np.random.default_rng(0).normal(size=(len(WORDS), 6))
    for topic, words in enumerate(OWN_WORDS):
        matrix[[WORDS.index(word) for word in words], topic] += 1
    lines = (f"{word} {' '.join(f'{value:.3f}' for value in row)}\n" for word, row in zip(WORDS, matrix, strict=True))
    return index_of("".join(lines), tmp_path_factory.mktemp("vectors"))


@pytest.fixture
def case(request, vectors, monkeypatch):
    name, variant = request.param
    monkeypatch.setattr(shrinking, "SMALL_BYTES", 0)  # so that these small models are pruned as large ones are
    options = KINDS[name].options | {"char_ngrams": 0}
    if "vectors" in variant:
        options["vectors"] = vectors
    if "columns" in variant:
        options |= COLUMNS
    if "encoder" in variant:
        encoders.stand_in(monkeypatch)
        options["encoder"] = "toy"
    if "shortcuts" in variant:  # which only more text or more labels would get
        monkeypatch.setattr(scales, "_TEXT_BYTES_FOR_MANY", 0)
        monkeypatch.setattr(recipe, "_ENOUGH_BYTES", 0)
        monkeypatch.setattr(learner, "_MANY_OUTPUTS", 2)
        monkeypatch.setattr(scales, "_STRONG_GRAMS", 100)
        monkeypatch.setattr(problem, "_LARGEST_PILOT", np.inf)
    if "small" in variant:
        options["max_size"] = "60K"
    return Case(KINDS[name], options, "continued" in variant)


def matrix(*tasks, variants=VARIANTS):
    """For the kinds with these tasks, or for all."""
    cells = [(name, variant) for name, kind in KINDS.items() if kind.task in tasks or not tasks for variant in variants]
    names = [", ".join([name, *sorted(variant)]) for name, variant in cells]
    return pytest.mark.parametrize("case", cells, ids=names, indirect=True)


LABELLED = ("two", "many", "tags", "soft")


def votes(case):
    chance = random.Random(0)
    texts = case.rows(700, 0, noise=0)
    return [
        (topic if chance.random() < 0.7 else chance.randrange(case.kind.classes), text)
        for topic, text in texts
        for _ in range(5)
    ]


@matrix()
def test_order_and_weight(case):
    """The order of the rows hardly matters, and a row of weight k is k rows."""
    rows, test = votes(case), case.rows(2000, 1, noise=0)
    table = [(*row, count) for row, count in sorted(Counter(rows).items())]
    shuffled, *others = (case.train(some) for some in (random.Random(1).sample(rows, len(rows)), sorted(rows), table))
    spread = 0.15 if "tree" in case.options else 0.08  # that of other seeds
    for model in others:
        assert case.error(model, test) == pytest.approx(case.error(shuffled, test), rel=spread)
        assert model.data.training.accuracy == pytest.approx(shuffled.data.training.accuracy, abs=0.03)


@matrix(variants=VARIANTS[:2])
def test_weight_in_cross_validation(case):
    rows = votes(case)
    table = case.source([(*row, count) for row, count in Counter(rows).items()])
    written_out = case.source(rows)
    metric = "rmse_mean" if case.kind.task == "rating" else "log_loss_mean"
    expected = streamlr.cv(written_out, folds=2, **case.options)[metric]
    assert streamlr.cv(table, folds=2, weight_column="weight", **case.options)[metric] == pytest.approx(
        expected, rel=0.05
    )


@matrix()
@pytest.mark.parametrize("form", ["copies", "near copies", "weights"])
def test_no_harm(case, form):
    """A class made of recurring texts is given to them, though nothing in them says so."""
    last, chance = case.kind.classes - 1, random.Random(0)
    usual = [row for row in case.rows(1200, 0, noise=0) if row[0] != last]
    campaign = [(last, text_of(0, chance, 0)) for _ in range(25)]

    def with_number(row):
        return row[0], f"{row[1]} #{chance.randrange(10**6)}"

    rows = {
        "copies": usual + campaign * 30,
        "near copies": usual + list(map(with_number, campaign * 30)),
        "weights": [(*row, 1) for row in usual] + [(*row, 30) for row in campaign],
    }[form]
    model = case.train(rows)
    assert case.accuracy(model, list(map(with_number, campaign)) if form == "near copies" else campaign) > 0.9
    assert case.accuracy(model, usual) > case.accuracy(case.train(rows, calibrate=False), usual) - 0.05


@matrix(variants=VARIANTS[::4])
@pytest.mark.parametrize("templates", [1, 30])
def test_no_harm_from_templates(case, templates):
    """Texts that share most of their words are no copies if their labels differ."""
    chance = random.Random(0)
    openings = [" ".join(f"o{number}x{place}" for place in range(70)) for number in range(templates)]
    rows, test = (
        [(topic, f"{chance.choice(openings)} {text}") for topic, text in case.rows(1500, seed)] for seed in (0, 1)
    )
    model, plain = case.train(rows), case.train(case.rows(1500, 0))
    assert case.accuracy(model, test) > case.accuracy(plain, case.rows(1500, 1)) - 0.08
    assert not model.labels or model.data.training.held_out_rows > 100


@matrix("two", "soft", variants=VARIANTS[::4])
def test_weights_of_a_sample(case):
    """A class of which only every twentieth row is kept, at the weight 20, has its full share."""
    rows, test = case.rows(1500, 0, noise=0, signal=0.1), case.rows(8000, 1, noise=0, signal=0.1)
    test = [row for number, row in enumerate(test) if row[0] == 1 or number % 20 == 0]
    model = case.train([(*row, 20 if row[0] == 1 else 1) for row in rows])
    given = model.predict_proba(case.inputs(test))[:, 1].mean()
    wanted = np.mean([row[0] for row in test])
    assert given == pytest.approx(0.1 + 0.8 * wanted if case.kind.task == "soft" else wanted, abs=0.025)


def test_weights_of_validation_rows():
    rows = [(f"c{topic}", text, 1) for topic, text in topics(600, 0)]
    valid = [(f"c{topic}", text) for topic, text in topics(600, 1)]
    plain = streamlr.train(rows, weight_column="weight", valid=valid)
    is_right = np.array(plain.predict([text for _, text in valid])) == [label for label, _ in valid]
    weighted = [(*row, 9 if right else 1) for row, right in zip(valid, is_right, strict=True)]
    assert streamlr.train(rows, weight_column="weight", valid=weighted).data.training.accuracy > 0.95
    assert plain.data.training.accuracy < 0.9


def with_near_copies(rows):
    chance = random.Random(0)
    forms = (
        str.upper,
        lambda text: f"Ticket {chance.randrange(10**6)}:  {text}",
        lambda text: f"{text} {chance.choice(WORDS)}",
    )
    return rows + [(topic, form(text)) for form in forms for topic, text in rows]


@matrix(*LABELLED)
def test_honesty_of_thresholds_and_figures(case):
    model = case.train(with_near_copies(case.rows(1500, 0)), **case.promise(0.8))
    test = case.rows(4000, 1)
    assert case.precision(model, test) > 0.78
    if case.kind.task in ("two", "many"):
        true = model.evaluate(case.source(test))["accuracy"]
        assert model.data.training.accuracy == pytest.approx(true, abs=0.045)


@matrix(variants=VARIANTS[:2])
@pytest.mark.parametrize("boilerplate", ["", " ".join(WORDS[-60:])], ids=["plain", "boilerplate"])
def test_honesty_of_splits(case, boilerplate):
    """Random labels can be told only from copies."""
    chance = random.Random(0)
    rows = with_near_copies([(chance.randrange(2), text) for _, text in case.rows(400, 0)])
    rows = case.source([(topic, f"{text} {boilerplate}") for topic, text in rows])
    metric = "precision_at_1_mean" if case.kind.task == "tags" else "accuracy_mean"
    result = streamlr.cv(rows, folds=2, calibrate=False, **case.options)
    assert result[metric] < 0.58
    assert min(fold["rows"] for fold in result["results"]) > 0.4 * len(rows)


@matrix(*LABELLED, variants=VARIANTS[:1])
def test_honesty_about_rows_that_were_trained_on(case):
    rows = case.rows(1500, 0, signal=0.1)
    first, again = case.train(rows), rows + case.rows(500, 1, signal=0.1)
    assert case.train(again, init=first).data.training.accuracy is None
    with pytest.raises(streamlr.GateError, match="trained on"):
        case.train(again, init=first, **case.promise(0.7))
    with pytest.raises(streamlr.DataError, match="trained on"):
        streamlr.cv(case.source(again), init=first, **case.options)


@matrix()
def test_no_evidence(case):
    rows = [*case.rows(600, 0), (0, " ".join(text for _, text in case.rows(300, 2)))]
    model = case.train(rows)
    if case.is_continued:
        rows += case.rows(80, "start")
    found = np.array([topic for topic, _ in rows])
    model.save("m")
    for text in map(case.input, ("", " " if "encoder" in case.options else "\u4e2d\u6587")):  # which knows any text
        if case.kind.task == "rating":
            assert streamlr.load("m").predict(text) == pytest.approx(found.mean())
            continue
        shares = np.bincount(found) / len(found)
        shares = 0.1 + 0.8 * shares if case.kind.task == "soft" else shares
        assert streamlr.load("m").predict_proba(text) == pytest.approx(shares)
        assert model.predict(text) == model.predict([text])[0]
        assert model.explain(text)["probability"] == pytest.approx(shares.max())


@matrix()
def test_small_steps(case):
    first, test = case.train(case.rows(2000, 0)), case.rows(2000, 1)
    stream, limit = case.rows(200, 2), 1.02 * case.error(first, test)
    assert case.error(case.train(stream[:1], init=first), test) < limit
    model = first
    for start in range(0, len(stream), 10):
        model = case.train(stream[start : start + 10], init=model)
    assert case.error(model, test) < limit
    assert model.describe()["features"] > 0.9 * first.describe()["features"]


@matrix()
def test_small_steps_with_rows_of_one_label(case):
    first, test = case.train(case.rows(2000, 0)), case.rows(2000, 1)
    model = case.train([row for row in case.rows(500, 2) if row[0] == 1][:100], init=first)
    assert case.error(model, test) < 1.08 * case.error(first, test)


@matrix("many", "tags", variants=VARIANTS[:1])
def test_small_steps_with_rows_that_lack_a_label(case):
    first = case.train(case.rows(1000, 0))
    model = case.train([row for row in case.rows(1000, 2) if row[0] != 3], init=first)
    test = [row for row in case.rows(4000, 1) if row[0] == 3]
    assert case.accuracy(model, test) > case.accuracy(first, test) - 0.08


@pytest.mark.parametrize("options", [{"l2": 1e-3}, {"l1": 1e-4}, {"max_features": 300}])
def test_small_steps_under_a_penalty_or_a_limit(options):
    case = Case(KINDS["many classes"], options | {"char_ngrams": 0}, is_continued=False)
    model = first = case.train(case.rows(2000, 0))
    for start in range(0, 200, 10):
        model = case.train(case.rows(200, 2)[start : start + 10], init=model)
    assert case.error(model, case.rows(2000, 1)) < 1.02 * case.error(first, case.rows(2000, 1))


@matrix(variants=VARIANTS[:2] + VARIANTS[4:])
def test_a_student_keeps_the_laws(case):
    """Order, weight, no evidence and budgets, with a teacher's answers for labels."""
    teacher, test = case.train(case.rows(1000, 0)), case.rows(1000, 1, noise=0)
    options = {name: value for name, value in case.options.items() if name != "encoder"} | {"teacher": teacher}
    rows = [row if isinstance(row, dict) else {"text": row} for row in case.inputs(sorted(case.rows(1500, 2)))]
    student = streamlr.train(rows, **options)
    assert (student.labels, student.task) == (teacher.labels, teacher.task)
    assert case.accuracy(student, test) > case.accuracy(teacher, test) - 0.05
    heavy = streamlr.train([row | {"count": 3} for row in rows[::-1]], weight_column="count", **options)
    assert case.accuracy(heavy, test) == pytest.approx(case.accuracy(student, test), abs=0.04)
    assert len(model_bytes(student)) <= 60 << 10 or "max_size" not in options
    if student.labels and "tree" not in options:
        assert student.predict_proba(case.input("")) == pytest.approx(teacher.predict_proba(rows).mean(0), abs=0.001)


@pytest.mark.parametrize("case", [("many classes", variant) for variant in VARIANTS], indirect=True)
def test_named_soft_labels_count_as_votes(case):
    """Weight and order: a text's shares of five votes teach at least what the votes do."""
    rows, test, shares = votes(case), case.rows(2000, 1, noise=0), {}
    for topic, text in sorted(rows):
        shares.setdefault(text, Counter())[case.kind.label(topic)] += 0.2
    table = [{"text": text, "label": dict(one)} for text, one in shares.items()]
    if "category_column" in case.options:
        table = [row | with_columns(row["text"]) for row in table]
    start = {"init": case._replace(is_continued=False).train(case.rows(80, "start"))} if case.is_continued else {}
    model = streamlr.train(table, soft_labels=True, **case.options, **start)
    assert case.error(model, test) < 1.08 * case.error(case.train(rows), test)


def of_new_topic(count, seed):
    chance = random.Random(seed)
    return [(CLASSES, text_of(CLASSES, chance, 0.3)) for _ in range(count)]


@matrix("two", "many", "tags")
def test_promises_carry_over_to_a_new_label(case):
    first, test = case.train(case.rows(2500, 0), **case.promise(0.8)), case.rows(3000, 1)
    for count in (1, 150):
        model = case.train(of_new_topic(count, 0), init=first)
        assert case.precision(model, test) > 0.78
        assert [label for label, _ in case.given(model, test)].count(f"c{CLASSES}") < 0.05 * len(test)
        assert model.describe()["options"]["precision"] == 0.8
    if case.kind.task == "many":
        assert case.precision(model, test + of_new_topic(750, 1)) > 0.78
    assert case.accuracy(model, of_new_topic(200, 1)) > 0.6


@matrix("two", "many", "tags")
def test_promises_carry_over_to_a_renamed_label(case):
    """Trading two labels' names, continuing under those and trading them back changes no promise."""
    first, trade = case.train(case.rows(2500, 0), **case.promise(0.8)), {"c0": "c1", "c1": "c0"}
    traded = [({0: 1, 1: 0}.get(topic, topic), text) for topic, text in case.rows(100, 2)]
    model = case.train(traded, init=first.relabel(trade)).relabel(trade)
    assert model.thresholds == first.thresholds
    assert case.precision(model, case.rows(3000, 1)) > 0.78


@matrix("many", variants=VARIANTS[:4] + VARIANTS[5:])  # a small tree with columns finds no threshold, and says so
def test_honesty_with_a_reject_label(case):
    rows, test = [row for row in case.rows(2000, 0) if row[0] != 3], case.rows(4000, 1)
    model = case.train(rows, valid=case.source(case.rows(2000, 2)), reject_label="c3", precision=0.8)
    assert case.precision(model, test) > 0.78
    assert "c3" not in model.predict(case.inputs(test))


@matrix("two", "many", variants=VARIANTS[:1])
def test_promises_carry_over_or_ask_for_new_ones(case):
    first = case.train(case.rows(2500, 0), **case.promise(0.8))
    with pytest.raises(streamlr.OptionError, match=r"precision|tree"):
        case.train(case.rows(100, 2), init=first, class_weight={"c1": 20})
    with pytest.raises(streamlr.OptionError, match="precision"):
        case.train(case.rows(100, 2), init=first, max_size="20K")
    with pytest.raises(streamlr.GateError, match="shares of the labels"):
        case.train([row for row in case.rows(2000, 2) if row[0] == 1], init=first, **case.promise(0.8))


CHANGES = {
    "ngrams": 1,
    "term_value": "count",
    "text_edges": False,
    "normalize": False,
    "idf": "plain",
    "supervised_weight": False,
    "char_weight": 0.9,
    "ngram_weight": 0.2,
    "vector_weight": 3,
    "min_df": 3,
    "max_features": 300,
    "standardize": False,
    "loss": "hinge",
    "cost": 3,
    "one_vs_rest": True,
    "dropout": 0.6,
    "l2": 0.001,
    "l1": 0.0001,
    "intercept": False,
    "class_weight": "balanced",
    "epochs": 2,
    "learning_rate": 0.05,
    "decay": "constant",
    "bias_rate": 0.5,
    "shuffle": False,
    "valid_share": 0.3,
    "patience": 1,
    "seed": 1,
}


@matrix(variants=VARIANTS[:2])
def test_options_count(case):
    """Each changes the answers, or is refused, or is what the model has anyway."""
    rows, texts = case.rows(45, 0), case.inputs(case.rows(20, 1))
    start = {"init": case._replace(is_continued=False).train(case.rows(80, "start"))} if case.is_continued else {}

    def answers(model):
        return np.array(model.predict_proba(texts) if model.labels else model.predict(texts)).tolist()

    plain = case.train(rows, **start)
    for name, value in CHANGES.items():
        try:
            model = case.train(rows, **start, **{name: value})
        except streamlr.OptionError:
            continue
        is_the_same_anyway = plain.describe()["options"][name] == value or (
            name == "one_vs_rest" and case.kind.classes == 2
        )
        assert answers(model) != answers(plain) or is_the_same_anyway, name
        assert model.describe()["options"][name] == value, name


@matrix(variants=VARIANTS[:3:2])
@pytest.mark.parametrize("repeats", [1, 3])
def test_what_is_recorded_is_what_was_done(case, repeats):
    rows = case.rows(200, 0) * repeats
    model = case.train(rows)
    assert model_bytes(case.train(rows, **model.describe()["options"])) == model_bytes(model)


def test_options_that_were_ignored():
    rows = [(f"c{topic}", text) for topic, text in topics(300, 0)]
    model = streamlr.train(rows, max_size="40K")
    assert streamlr.train(rows, tree=True).describe()["options"]["loss"] == "squared-hinge"
    assert streamlr.train(rows, init=model, l2=1e-4).describe()["options"]["dropout"] == 0
    assert len(model_bytes(streamlr.train(rows, init=model, max_size="none"))) > 40 << 10
    with pytest.raises(streamlr.OptionError, match="multi_label"):
        streamlr.train(rows, multi_label="no")
    with pytest.raises(streamlr.OptionError, match="label_map"):
        model.score(write("rows.tsv", rows), "out.tsv", label_map={"c0": "other"})


@matrix(variants=VARIANTS[:2])
def test_budgets_of_size(case):
    rows = case.rows(600, 0)
    for size in (24_000, 34_000):
        model = case.train(rows, max_size=size)
        assert len(model_bytes(model)) <= size
        assert len(model_bytes(case.train(rows, max_size=len(model_bytes(model))))) > 0.8 * len(model_bytes(model))


@pytest.mark.parametrize("tree", [False, True])
def test_budgets_of_size_with_long_labels(tree):
    rows = [([f"{number % 60} {'long name ' * 60}"], text) for number, (_, text) in enumerate(topics(600, 0))]
    assert (
        len(model_bytes(streamlr.train(rows, multi_label=True, tree=tree, max_size="100K", char_ngrams=0))) <= 100 << 10
    )


@pytest.mark.parametrize("options", ["", "--multi-label --precision 0.5", "--tree"])
def test_budgets_of_memory(options):
    chance = random.Random(0)
    labels = chance.choices(range(77), k=6000)
    path = write("rows.tsv", [(label, f"own{label} {text_of(0, chance, 0)} {chance.random()}") for label in labels])
    assert (
        peak_mebibytes("train", path, "-o", "m", "--memory", "16M", "--threads", 2, "--epochs", 2, *options.split())
        < 116
    )


@matrix("two", "many", "tags", variants=VARIANTS[:2])
def test_same_types(case):
    rows = case.rows(200, 0)
    labels = [bool(topic) if case.kind.classes == 2 else topic for topic, _ in rows]
    texts = [text for _, text in rows]
    targets = [[label] for label in labels] if case.kind.task == "tags" else labels
    case = case._replace(options={name: value for name, value in case.options.items() if name not in COLUMNS})
    model = streamlr.train((targets, texts), "m", **case.options)
    if case.is_continued:
        model = streamlr.train(list(zip(targets, texts, strict=True)), "m", init=model, **case.options)
    for same in (model, streamlr.load("m", case.options.get("vectors"))):
        assert np.mean([answer == target for answer, target in zip(same.predict(texts), targets, strict=True)]) > 0.7
        assert same.evaluate((targets, texts), threshold=same.thresholds or {labels[0]: 0.5})["rows"] == len(rows)
        assert {type(label) for label in [*same.labels, same.top(texts[0])[0][0]]} == {type(labels[0])}


def test_same_types_refuses_nan():
    model = streamlr.train(write("rows.txt", "0\t0.5\t1.5\n1\t2.5\t0.5\n" * 5), format="dense")
    with pytest.raises(streamlr.DataError, match="row 2"):
        model.predict(np.array([[1, 2], [np.nan, 1]]))
