"""The reporting tasks' data, read from the data folder, which `STEPSMITH_DATA_DIR` names."""

import csv
import re
import zipfile
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from stepsmith.core import paths

from .training import Data, Examples

FILES = {
    "plays": "text/tinyshakespeare.txt",
    "hires": "tables/hour.csv",
    "housing": "tables/housing.csv",
    "wines": "tables/winequality-white.csv",
    "groceries": "photos/grocery.zip",
    "mini_imagenet": "photos/mini_imagenet.zip",
    "omniglot": "omniglot/images_background.zip",
}
SPEAKERS, WORDS = 250, 2000
PUNCTUATION = ",.:;?!"
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def path_of(name: str) -> Path:
    return paths.data_dir() / FILES[name]


def shuffled(x: Tensor, y: Tensor) -> Examples:
    order = torch.randperm(len(x), generator=torch.Generator().manual_seed(0))
    return x[order], y[order]


def split(x: Tensor, y: Tensor) -> Data:
    """The last fifth is held out."""
    cut = len(x) * 4 // 5
    return Data((x[:cut], y[:cut]), (x[cut:], y[cut:]))


def split_with_validation(x: Tensor, y: Tensor, count: int) -> Data:
    """`count` examples, drawn by chance, are held out, and as many are for validation."""
    sizes = [len(x) - 2 * count, count, count]
    return Data(*zip(*(each.split(sizes) for each in shuffled(x, y)), strict=True))


def standardised(x: Tensor) -> Tensor:
    return (x - x.mean(0)) / x.std(0)


def next_tokens(tokens: Tensor, length: int) -> Examples:
    """Stretches that do not overlap, each with the tokens that follow."""
    rows = tokens.unfold(0, length + 1, length)
    return rows[:, :-1], rows[:, 1:]


def as_imagenet(pixels: Tensor) -> Tensor:
    mean, std = (torch.tensor(each).view(3, 1, 1) for each in (_IMAGENET_MEAN, _IMAGENET_STD))
    return (pixels - mean) / std


def images(name: str, side: int, mode: str = "RGB", under: str = "", every: int = 1) -> Examples:
    """Shuffled pixels from 0 to 1, as [images, channels, side, side], labelled by their folder."""
    with zipfile.ZipFile(path_of(name)) as archive:
        files = sorted(
            each
            for each in archive.namelist()
            if each.startswith(under) and each.endswith((".jpg", ".png"))
        )[::every]
        pixels = [
            np.atleast_3d(ImageOps.fit(Image.open(archive.open(each)).convert(mode), (side, side)))
            for each in files
        ]
    _, labels = np.unique([each.rpartition("/")[0] for each in files], return_inverse=True)
    x = torch.tensor(np.stack(pixels)).permute(0, 3, 1, 2).contiguous() / 255
    return shuffled(x, torch.tensor(labels))


def _rows(name: str, delimiter: str = ",") -> list[dict[str, str]]:
    """Those without an empty cell."""
    with path_of(name).open() as file:
        return [row for row in csv.DictReader(file, delimiter=delimiter) if all(row.values())]


def _numbers(rows: list[dict[str, str]], columns: list[str]) -> Tensor:
    return torch.tensor([[float(row[column]) for column in columns] for row in rows])


def plays() -> str:
    return path_of("plays").read_text()


@cache
def characters() -> Data:
    _, codes = np.unique(list(plays().encode()), return_inverse=True)
    return split(*next_tokens(torch.tensor(codes), 32))


@cache
def speakers_and_words() -> Data:
    """A log with a shop's long tails, of (user, last item, next item): who said which word next."""
    said = [
        (speaker, word)
        for speaker, _, speech in (each.partition(":") for each in plays().lower().split("\n\n"))
        for word in re.findall("[a-z]+", speech)
    ]
    speakers, words = (
        {name: n for n, (name, _) in enumerate(Counter(column).most_common(count))}
        for column, count in zip(zip(*said, strict=True), (SPEAKERS, WORDS), strict=True)
    )
    log = torch.tensor(
        [
            (speakers[speaker], words[last], words[word])
            for (_, last), (speaker, word) in pairwise(said)
            if speaker in speakers and last in words and word in words
        ]
    )
    return split(*shuffled(log, log[:, -1]))


@cache
def housing() -> Data:
    """Eight standardised columns, and the number of a category."""
    rows = _rows("housing")
    *inputs, target, category = rows[0]
    _, codes = np.unique([row[category] for row in rows], return_inverse=True)
    x = torch.column_stack([standardised(_numbers(rows, inputs)), torch.tensor(codes)])
    return split(*shuffled(x, standardised(_numbers(rows, [target]))))


@cache
def raw_wines() -> Data:
    """As they were measured: one column is about 0.05, and another about 140."""
    rows = _rows("wines", ";")
    *inputs, target = rows[0]
    return split(*shuffled(_numbers(rows, inputs), _numbers(rows, [target])))


def _hires() -> Examples:
    """Each hour's calendar and weather, and its count of hires."""
    rows = _rows("hires")
    calendar = _numbers(rows, ["mnth", "hr", "weekday", "weathersit"]).long()
    rest = _numbers(rows, ["yr", "holiday", "workingday", "temp", "atemp", "hum", "windspeed"])
    x = torch.column_stack([*map(torch.nn.functional.one_hot, calendar.T), rest])
    return x, _numbers(rows, ["cnt"])


@cache
def hires() -> Data:
    """Two years of hours. The year is the seventh column from the end."""
    x, counts = _hires()
    return split(*shuffled(x, counts.log()))


def first_years_hires() -> Data:
    return Data(*((x[x[:, -7] == 0], y[x[:, -7] == 0]) for x, y in hires()[:2]))


@cache
def hire_histories() -> Data:
    """A day of counts and weather, and the counts of the next six hours."""
    x, counts = _hires()
    series = standardised(torch.column_stack([counts.sqrt(), x[:, -5:]]))
    windows = series.unfold(0, 30, 1).transpose(1, 2)
    return split(windows[:, :24], windows[:, 24:, 0])


@cache
def mini_imagenet() -> Data:
    x, y = images("mini_imagenet", 32, under="train/")
    return split(as_imagenet(x), y)


@cache
def drawings() -> Data:
    ink = 1 - images("omniglot", 14, "L")[0].flatten(1)
    return split(ink, ink)


@cache
def noisy_groceries() -> Data:
    """Photographs under noise of every strength, and that noise."""
    clean = 2 * images("groceries", 16)[0].repeat(4, 1, 1, 1) - 1
    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(clean.shape, generator=generator)
    angles = torch.rand(len(clean), 1, 1, 1, generator=generator) * torch.pi / 2
    noisy = angles.cos() * clean + angles.sin() * noise
    x = torch.cat([noisy, angles.expand(-1, 1, 16, 16)], dim=1)
    # The copies of a photograph stay on one side of the split.
    return split(*(each.unflatten(0, (4, -1)).transpose(0, 1).flatten(0, 1) for each in (x, noise)))
