"""The best answers that we can write with SciPy: everything resident, everything vectorised."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.spatial import cKDTree

from nearwise_server.model.rows import Rows
from nearwise_server.text.analyzer import query_words
from nearwise_server.text.bulk import analyse

EARTH_RADIUS = 6_371_008.8


def on_sphere(rows: Rows) -> np.ndarray:
    lon, lat = (np.radians(rows.table[axis].to_numpy()) for axis in "xy")
    return EARTH_RADIUS * np.column_stack(
        [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    )


def metres(chords: np.ndarray) -> np.ndarray:
    return 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / (2 * EARTH_RADIUS), 1))


def in_spatial_order(rows: Rows) -> Rows:
    """Neighbouring queries then share cache lines, which makes a k-d tree far quicker."""
    return rows.take(cKDTree(on_sphere(rows), balanced_tree=False).indices)


class Corpus:
    """Objects and an inverted file, with each posting's weight under both relevances."""

    def __init__(self, objects: Rows, features: Rows):
        self.objects, features = in_spatial_order(objects), in_spatial_order(features)
        self.feature_table = features.table
        self.object_points, self.feature_points = on_sphere(self.objects), on_sphere(features)
        self.size = size = len(features)
        columns = [pc.fill_null(features.table[name], "") for name in ("text", "name")]
        strings = pa.chunked_array([chunk for column in columns for chunk in column.chunks])
        tokens, words, vocabulary, _ = analyse(strings.combine_chunks())
        self.words = {word: number for number, word in enumerate(vocabulary.to_pylist())}

        def incidence(lists, width: int) -> sparse.csr_array:
            parts = np.ones(len(lists.values), np.float32), lists.values, lists.starts
            return sparse.csr_array(parts, shape=(len(lists.starts) - 1, width))

        counts = incidence(tokens, len(words.starts) - 1) @ incidence(words, len(vocabulary))
        # The imaginary part counts the occurrences in the text alone.
        both = (counts[:size] * (1 + 1j) + counts[size:]).tocsc()
        self.starts, self.features = both.indptr, both.indices.astype(np.int64)
        weights, in_text = 1 + np.log(both.data.real.astype(float)), both.data.imag > 0
        frequencies = np.diff(self.starts)
        is_kind = 10 * np.add.reduceat(in_text, self.starts[:-1], dtype=int) >= frequencies
        self.weights = {
            "coverage": np.where(in_text | ~np.repeat(is_kind, frequencies), 1, 0.5),
            "cosine": weights / np.sqrt(np.bincount(self.features, weights**2))[self.features],
        }

    def shares(self, keywords: str, relevance: str) -> dict[int, float]:
        """Each known word's number, with its normalised query weight."""
        known = [self.words[word] for word in query_words(keywords) if word in self.words]
        q = np.log1p(self.size / np.array([self.starts[w + 1] - self.starts[w] for w in known]))
        q /= q.sum() if relevance == "coverage" else np.linalg.norm(q)
        return dict(zip(known, q.tolist(), strict=True))


class SciPyPeer:
    def __init__(self, corpus: Corpus):
        self.corpus = corpus
        self.tree = cKDTree(corpus.object_points)
        self._totals = np.zeros(corpus.size)

    def matches(self, keywords: str, relevance: str) -> tuple[np.ndarray, np.ndarray]:
        corpus, totals = self.corpus, self._totals
        lists = []
        for word, share in corpus.shares(keywords, relevance).items():
            span = slice(*corpus.starts[word : word + 2])
            lists.append((corpus.features[span], share * corpus.weights[relevance][span]))
        if len(lists) == 1:
            features, theta = lists[0]
        else:
            # The longest list is only read against the others' totals, never scattered.
            *others, (longest, longest_part) = sorted(lists, key=lambda pair: len(pair[0]))
            for features, part in others:
                totals[features] += part
            found = [(longest, totals[longest] + longest_part)]
            totals[longest[found[0][1] != longest_part]] = 0
            for features, _ in others:
                left = features[totals[features] > 0]
                found.append((left, totals[left]))
                totals[left] = 0
            features, theta = map(np.concatenate, zip(*found, strict=True))
        return features, theta * theta if relevance == "coverage" else theta

    def gs_nna(self, keywords: str, relevance: str, k: int, radius: float) -> np.ndarray:
        """The top k scores, by GS-NNA in batches that grow as the threshold tightens."""
        features, theta = self.matches(keywords, relevance)
        objects, scores, threshold, batch = np.empty(0, int), np.empty(0), 0.0, 32
        while len(features):
            # Take the best features. Where many tie, a spread of them raises the threshold most.
            chosen = np.flatnonzero(theta >= 0.8 * theta.max())
            chosen = chosen[:: max(1, len(chosen) // batch)]
            points, chosen_theta = self.corpus.feature_points[features[chosen]], theta[chosen]
            reach = np.inf
            if threshold:
                reach = radius * np.log2(chosen_theta.max() / threshold) + 1e-6
                # Most features reach no object, and one neighbour is much cheaper than k.
                nearest = self.tree.query(points, distance_upper_bound=reach)[0]
                close = np.flatnonzero(nearest < np.inf)
                best = chosen_theta[close] * np.exp2(-metres(nearest[close]) / radius)
                close = close[best >= threshold]
                points, chosen_theta = points[close], chosen_theta[close]
            chords, neighbors = self.tree.query(points, k, distance_upper_bound=reach)
            chords, neighbors = chords.reshape(-1, k), neighbors.reshape(-1, k)
            rows, columns = np.nonzero(chords < np.inf)
            offered = chosen_theta[rows] * np.exp2(-metres(chords[rows, columns]) / radius)
            objects = np.concatenate([objects, neighbors[rows, columns]])
            scores = np.concatenate([scores, offered])
            order = np.argsort(-scores)
            firsts = order[np.sort(np.unique(objects[order], return_index=True)[1])[:k]]
            objects, scores = objects[firsts], scores[firsts]
            threshold = scores[-1] if len(scores) == k else 0.0
            left = theta > threshold
            left[chosen] = False
            features, theta, batch = features[left], theta[left], batch * 16
        return scores

    def explain(self, keywords: str, radius: float, points: np.ndarray) -> list[np.ndarray]:
        """Each point's log2 score, with the feature that gives it, its distance and its θ."""
        features, theta = self.matches(keywords, "coverage")
        best, winners = np.full(len(points), -np.inf), np.zeros(len(points), int)
        distances, thetas = np.zeros((2, len(points)))
        for level in np.unique(theta)[::-1]:
            # Only objects that this level could still improve are looked up, and only so far.
            open_ = np.flatnonzero(best < np.log2(level))
            reach = radius * (np.log2(level) - best[open_].min(initial=np.inf))
            at_level = features[theta == level]
            tree = cKDTree(self.corpus.feature_points[at_level], balanced_tree=False)
            workers = -1 if len(open_) > 10_000 else 1
            asked = points if len(open_) == len(points) else points[open_]
            chords, nearest = tree.query(asked, distance_upper_bound=max(reach, 0), workers=workers)
            found = metres(chords)
            offered = np.log2(level) - found / radius
            wins = (offered > best[open_]) & (chords < np.inf)
            rows = open_[wins]
            best[rows], winners[rows] = offered[wins], at_level[nearest[wins]]
            distances[rows], thetas[rows] = found[wins], level
        return [best, winners, distances, thetas]

    def table(self, wishes: list[str], radius: float) -> pa.Table:
        """The whole ranking, with the columns that Nearwise gives, on all cores."""
        objects, features = self.corpus.objects.table, self.corpus.feature_table
        explained = [self.explain(one, radius, self.corpus.object_points) for one in wishes]
        total = sum(best for best, *_ in explained)
        order = np.argsort(-total)
        own = [
            name for name in objects.column_names if name not in ("text", "other_names", "shape")
        ]
        jobs = {name: (objects[name], order) for name in own} | {"score": (np.exp2(total), order)}
        for number, (best, winners, distances, thetas) in enumerate(explained, 1):
            ranked = winners[order]
            jobs |= {f"match{number}_{n}": (features[n], ranked) for n in ("id", "name", "x", "y")}
            for name, values in ("score", np.exp2(best)), ("distance", distances), ("θ", thetas):
                jobs[f"match{number}_{name}"] = values, order
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return pa.table(list(pool.map(lambda job: job[0].take(job[1]), jobs.values())), [*jobs])

    def score_all(
        self,
        wishes: list[tuple[str, float, bool]],
        k: int | None,
        selected: np.ndarray | None = None,
    ) -> np.ndarray:
        """The top log2 scores for (keywords, radius, away), with a k-d tree for each level of θ."""
        points = (
            self.corpus.object_points if selected is None else self.corpus.object_points[selected]
        )
        total = np.zeros(len(points))
        for keywords, radius, away in wishes if len(points) else ():
            best = self.explain(keywords, radius, points)[0]
            with np.errstate(divide="ignore"):
                total += np.log1p(-np.exp2(best)) / np.log(2) if away else best
        order = np.argpartition(-total, k)[:k] if k and k < len(total) else np.arange(len(total))
        top = total[order[np.argsort(-total[order])]]
        return top[top > -np.inf]
