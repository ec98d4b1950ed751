"""The paper's three experiments: time against keywords, against k, and against data size."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import print_table
from benchmarks.speed.subject import Subject, check_equal, measure
from nearwise_server.index.snapshot import Snapshot
from nearwise_server.model.errors import UserError
from nearwise_server.model.query import Algorithm, Preference, Query, Relevance
from nearwise_server.model.rows import Kind

PLOT = Path("docs/images/paper.png")
MEASURES = ("mean ms", "features pruned", "NN expansions")
DEFAULT_WORDS, DEFAULT_K = 3, 5


def _point(subject: Subject, asked: list[str], k: int = DEFAULT_K) -> dict[Algorithm, list[float]]:
    """Each algorithm's means, over the queries that `ifa` does not refuse."""
    runs = {algorithm: [] for algorithm in reversed(Algorithm)}
    for keywords in asked:
        query = Query([Preference(keywords, relevance=Relevance.COSINE)], k=k)
        try:
            ms, results = measure(
                subject.log_scores, [replace(query, algorithm=one) for one in runs]
            )
        except UserError:
            continue
        check_equal([scores for scores, _ in results], [results[0][0]] * len(runs))
        for taken, time, (_, stats) in zip(runs.values(), ms, results, strict=True):
            taken.append((time, stats.features_pruned, stats.nn_expansions))
    return {algorithm: list(np.mean(taken, axis=0)) for algorithm, taken in runs.items()}


def paper(subject: Subject) -> None:
    whole, count = subject.snapshot, max(subject.queries // 10, 1)
    asked = subject.draw(DEFAULT_WORDS, count)
    experiments = {
        "keywords": {words: _point(subject, subject.draw(words, count)) for words in range(1, 6)},
        "k": {k: _point(subject, asked, k) for k in (5, 10, 20, 50, 200, 1000)},
        "features": {},
    }
    rows = {kind.value: subject.data.rows(kind) for kind in Kind}
    for share in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1):
        sample = {
            name: one.filter(subject.rng.random(len(one)) < share) for name, one in rows.items()
        }
        subject.snapshot = Snapshot.build(sample)
        experiments["features"][len(sample["features"])] = _point(subject, asked)
    subject.snapshot = whole

    figure = Figure(figsize=(11, 8), layout="constrained")
    grid = figure.subplots(len(MEASURES), len(experiments), sharex="col", sharey="row")
    for column, (varied, points) in enumerate(experiments.items()):
        for row, name in enumerate(MEASURES):
            axes = grid[row, column]
            for algorithm, style in zip(Algorithm, ("o-", "s--", "^:"), strict=True):
                values = [point[algorithm][row] for point in points.values()]
                axes.plot(list(points), values, style, label=algorithm.name.lower())
            axes.set_yscale("linear" if name == "features pruned" else "log")
            axes.set_xscale("linear" if varied == "keywords" else "log")
            axes.set_xticks(list(points), [f"{at:,}" for at in points])
            axes.minorticks_off()
            axes.set(xlabel=varied, ylabel=name)
            axes.label_outer()
            axes.grid(alpha=0.3)
        print_table(
            f"{subject.name}: cosine, varying {varied}, mean ms in the engine",
            [varied, "ifa", "published", "auto", "ifa ÷ published"],
            [
                [at, *(ms := [one[0] for one in point.values()]), ms[0] / ms[1]]
                for at, point in points.items()
            ],
        )
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.savefig(PLOT, dpi=80)
