"""Generated text: each workload invents a language, and learns to predict its words or letters.

As in real text, a few words are very common and most are rare. The next word depends on the parts
of speech of the last two, on the sentence's topic, and on set phrases.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepsmith.kinds.optimizer.spec import CONTEXT, VOCABULARY
from stepsmith.kinds.optimizer.workloads.base import Pairs, Problem, drawn, one_of, split

_PARTS_OF_SPEECH, _TOPICS, _SET_PHRASE_SHARE = 8, 4, 0.3
_CONSONANTS, _VOWELS, _SYLLABLES, _MOST_SYLLABLES = 20, 6, 60, 3
_SPACE, _NO_LETTER = _CONSONANTS + _VOWELS, -1
_SCORED_TEXTS = 512
"""Each has a target at every place. Scoring more would take as long as a short run does."""


def text_problem(rng: np.random.Generator, count: int, at_every_place: bool) -> Problem:
    """The targets are the next token at every place, or only at the last."""
    tokens = drawn(rng, VOCABULARY)
    text = _sentences(rng, tokens, count)
    if one_of(rng, "letters", "words") == "letters":
        text, tokens = _spelt(rng, text, tokens), _SPACE + 1
    if not at_every_place:
        return Problem(split(Pairs(text[:, :-1], text[:, -1])), tokens)
    return Problem(split(Pairs(text[:, :-1], text[:, 1:])), tokens, scored_examples=_SCORED_TEXTS)


def _sentences(rng: np.random.Generator, words: int, count: int) -> NDArray[np.int32]:
    """Of shape [count, CONTEXT + 1]."""
    speech = _PARTS_OF_SPEECH
    part_of = np.arange(words) % speech
    grammar = rng.dirichlet(np.full(speech, 0.2), speech * speech)
    frequency = rng.lognormal(0, 1.5, (_TOPICS, 1, words)) / np.arange(1, words + 1)
    lexicon = (frequency * (part_of == np.arange(speech)[:, None])).reshape(-1, words)
    follower, topic = rng.integers(words, size=words), rng.integers(_TOPICS, size=count)
    text = list(rng.integers(words, size=(2, count)))
    for _ in range(CONTEXT + 1):
        part = _sampled(rng, grammar, part_of[text[-2]] * speech + part_of[text[-1]])
        free = _sampled(rng, lexicon, topic * speech + part)
        text.append(np.where(rng.random(count) < _SET_PHRASE_SHARE, follower[text[-1]], free))
    return np.stack(text[2:], 1).astype(np.int32)


def _sampled(rng: np.random.Generator, weights: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """A column for each of `rows`, in proportion to that row's weights."""
    # Every row sums to 1, so row r covers the stretch from r to r + 1.
    edges = np.cumsum(weights / weights.sum(1, keepdims=True))
    columns: NDArray[Any] = np.searchsorted(edges, rows + rng.random(len(rows))) % weights.shape[1]
    return columns


def _spelt(rng: np.random.Generator, text: NDArray[Any], words: int) -> NDArray[np.int32]:
    """As many letters as `text` has words, from a random place in each sentence."""
    syllables = rng.integers([0, _CONSONANTS], [_CONSONANTS, _SPACE], (_SYLLABLES, 2))
    spelling = syllables[rng.integers(_SYLLABLES, size=(words, _MOST_SYLLABLES))]
    lengths = rng.integers(1, _MOST_SYLLABLES + 1, (words, 1))
    spelling[np.arange(_MOST_SYLLABLES) >= lengths] = _NO_LETTER
    spelling = np.column_stack([spelling.reshape(words, -1), np.full(words, _SPACE)])
    letters = spelling.astype(np.int32)[text]
    counts = np.count_nonzero(letters != _NO_LETTER, (1, 2))
    starts = np.cumsum(counts) - counts + rng.integers(counts - CONTEXT)
    windows: NDArray[np.int32] = letters[letters != _NO_LETTER][
        starts[:, None] + np.arange(CONTEXT + 1)
    ]
    return windows
