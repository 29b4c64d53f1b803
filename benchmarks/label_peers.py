"""Omikuji and napkinXC as whole programs: PEER train|predict FOLDER ROWS. Both get tf-idf of 1- and 2-grams."""

import os
import pickle
import sys
from pathlib import Path
from typing import Any

from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.corpora import read_rows


def _pairs(matrix: Any) -> Any:
    for start, stop in zip(matrix.indptr, matrix.indptr[1:], strict=False):
        yield list(zip(matrix.indices[start:stop].tolist(), matrix.data[start:stop].tolist(), strict=True))


def _train_omikuji(folder: Path, matrix: Any, targets: list[list[int]], labels: int) -> None:
    import omikuji

    matrix.sort_indices()
    with open(data := folder / "rows.txt", "w") as file:
        file.write(f"{matrix.shape[0]} {matrix.shape[1]} {labels}\n")
        for some, pairs in zip(targets, _pairs(matrix), strict=True):
            file.write(
                " ".join([",".join(map(str, some)), *(f"{column}:{value:.4g}" for column, value in pairs)]) + "\n"
            )
    omikuji.Model.train_on_data(str(data), omikuji.Model.default_hyper_param()).save(str(folder / "model"))
    data.unlink()


def train(peer: str, folder: Path, rows: Path) -> None:
    folder.mkdir()
    cells, texts = zip(*read_rows(rows), strict=True)
    labels = sorted({label for cell in cells for label in cell.split(",")})
    numbers = {label: number for number, label in enumerate(labels)}
    targets = [sorted({numbers[label] for label in cell.split(",")}) for cell in cells]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    matrix = vectorizer.fit_transform(texts)
    (folder / "vectorizer").write_bytes(pickle.dumps((vectorizer, labels)))
    if peer == "Omikuji":
        _train_omikuji(folder, matrix, targets, len(labels))
    else:
        from napkinxc.models import PLT

        PLT(str(folder / "model"), threads=os.cpu_count()).fit(matrix, targets)


def predict(peer: str, folder: Path, rows: Path) -> None:
    vectorizer, labels = pickle.loads((folder / "vectorizer").read_bytes())
    matrix = vectorizer.transform(text for _, text in read_rows(rows))
    if peer == "Omikuji":
        import omikuji

        model = omikuji.Model.load(str(folder / "model"))
        model.densify_weights(0.05)
        found = [[label for label, _ in model.predict(pairs, top_k=5)] for pairs in _pairs(matrix)]
    else:
        from napkinxc.models import PLT

        found = PLT(str(folder / "model"), threads=os.cpu_count()).predict(matrix, top_k=5)
    with open(_OUTPUT, "w") as output:
        output.writelines(",".join(labels[label] for label in best) + "\n" for best in found)


if __name__ == "__main__":
    _OUTPUT = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # the peers log there
    {"train": train, "predict": predict}[sys.argv[2]](sys.argv[1], Path(sys.argv[3]), Path(sys.argv[4]))
