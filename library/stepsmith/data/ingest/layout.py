"""What the folders mean: which are classes, groups of classes, parts of a split, or wrapping."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from stepsmith.data.ingest.part_names import Role, beside_role, is_plain, part_for, role_of
from stepsmith.errors import InputError

if TYPE_CHECKING:  # the command line imports this file, and starts without NumPy
    from stepsmith.core.parts import Part

Folders: TypeAlias = Literal["merge", "separate"]
"""Whether `day0/cat` and `day1/cat` are one class, or two."""

Folder: TypeAlias = tuple[str, ...]
Paths: TypeAlias = dict[Folder, Folder]
"""For each folder of images, what is left of its path."""


class AmbiguousLayoutError(InputError):
    """Folders of one name lie in several places, and only the user knows if they are one class."""

    code = "ambiguous_layout"


class Place(NamedTuple):
    name: str
    """The class."""
    group: str
    """A class with no folder above it is a group of its own."""
    part: Part | None
    """None where the user gave no split."""


def places(found: Collection[Folder], folders: Folders | None = None) -> dict[Folder, Place]:
    """For the folders that hold images. One that is no class is left out."""
    if folders not in (None, *get_args(Folders)):
        raise InputError(f"folders should be 'merge' or 'separate', not {folders!r}")
    parts = _parts(_unwrapped({folder: folder for folder in sorted(found)}))
    spelling = _spellings(paths.values() for paths in parts.values())
    classes = {folder: spelling[rest] for paths in parts.values() for folder, rest in paths.items()}
    class_of = _with_namesakes_settled(set(classes.values()), folders)
    return {
        folder: _place(class_of[classes[folder]], part)
        for part, paths in parts.items()
        for folder in paths
    }


def _place(path: Folder, part: Part | None) -> Place:
    return Place("/".join(path), "/".join(path[:-1] or path), part)


def _parts(inner: Paths) -> dict[Part | None, Paths]:
    """The training part comes first."""
    for depth in range(max(map(len, inner.values()), default=0)):  # train/cat, or cat/train
        if given := _given_roles(inner, depth):
            return _by_part(_comparable(given))
    roles = {folder: role_of(rest[0]) for folder, rest in inner.items() if len(rest) == 1}
    if len(roles) < len(inner) or None in roles.values() or Role.TRAIN not in roles.values():
        return {None: inner}
    given = defaultdict(dict)  # such as train_cat beside test_cat
    for folder, role in roles.items():
        assert role is not None
        given[role][folder] = (beside_role(inner[folder][0]),)
    trained = given[Role.TRAIN].values()
    if not all(set(paths.values()) <= set(trained) for paths in given.values()):
        return {None: inner}  # such as a train beside a test tube
    if len(trained) < 2 and all(is_plain(rest[0]) for rest in inner.values()):
        raise InputError("the train and test folders need one folder for each class inside them")
    return _by_part(given) if len(given) > 1 and len(trained) > 1 else {None: inner}


def _by_part(given: dict[Role, Paths]) -> dict[Part | None, Paths]:
    parts: dict[Part | None, Paths] = defaultdict(dict)
    for role in sorted(given):
        parts[part_for(role, given)] |= given[role]
    return parts


def _unwrapped(paths: Paths) -> Paths:
    """Without the top folders that hold everything, and without what lies loose in them."""
    paths = {folder: rest for folder, rest in paths.items() if rest}
    while len({rest[0] for rest in paths.values()}) == 1 and max(map(len, paths.values())) > 1:
        paths = {folder: rest[1:] for folder, rest in paths.items() if rest[1:]}
    return paths


def _given_roles(paths: Paths, depth: int) -> dict[Role, Paths] | None:
    """A split needs classes in `train`, and another part: a class of trains is no split."""
    inside: dict[str, Paths] = defaultdict(dict)
    for folder, rest in paths.items():
        if len(rest) > depth:
            inside[rest[depth]] |= {folder: rest[:depth] + rest[depth + 1 :]} if rest[1:] else {}
    roles = {name: role for name in inside if (role := role_of(name)) is not None}
    # A stray folder such as docs/figures is no group of classes.
    are_all_parts = all(name in roles or len(inside[name]) < 2 for name in inside)
    shared = Counter(x for name in roles for x in set(map(_folded, inside[name].values())))
    parts: dict[Role, Paths] = defaultdict(dict)
    for name, role in roles.items():
        # Beside other groups, `background` or `Dev Boards` is a part only if its classes show it.
        has_twins = any(shared[_folded(each)] > 1 for each in inside[name].values())
        if is_plain(name) or are_all_parts or has_twins:
            parts[role] |= _without_role(inside[name], role)
    is_most = depth == 0 or 2 * sum(map(len, parts.values())) > len(paths)
    return parts if is_most and len(parts) > 1 and parts.get(Role.TRAIN) else None


def _without_role(paths: Paths, role: Role) -> Paths:
    """`test/cat_test` is the class `cat`, if every class of the part is named so."""
    plain = {folder: (*rest[:-1], beside_role(rest[-1])) for folder, rest in paths.items()}
    are_all_marked = all(is_plain(x[-1]) and role_of(x[-1]) == role for x in paths.values())
    stay_apart = len({x for x in plain.values() if x[-1]}) == len(set(paths.values()))
    return plain if are_all_marked and stay_apart else paths


def _comparable(parts: dict[Role, Paths]) -> dict[Role, Paths]:
    """One class must have one name in every part, or it would pass for a new one."""

    def shares_classes(paths: Paths) -> bool:
        trained = set(map(_folded, parts[Role.TRAIN].values()))
        return not trained.isdisjoint(map(_folded, paths.values()))

    if any(shares_classes(paths) for role, paths in parts.items() if role != Role.TRAIN):
        names = _unwrapped({k: v for paths in parts.values() for k, v in paths.items()})
        parts = {role: {k: names[k] for k in paths if k in names} for role, paths in parts.items()}
    else:  # such as train_images/train/cat beside test_images/test/cat
        parts = {role: _unwrapped(paths) for role, paths in parts.items()}
    # One strange class, such as test/unknown, holds images without labels.
    return {role: paths for role, paths in parts.items() if len(paths) > 1 or shares_classes(paths)}


def _spellings(lists: Iterable[Iterable[Folder]]) -> Paths:
    """`Big cat` in one list and `big_cat` in a later one are one name. In one list they are two."""
    first: Paths = {}
    told_apart, every = set(), set()
    for names in lists:
        here: Paths = {}
        for name in names:
            every.add(name)
            first.setdefault(key := _folded(name), name)
            if here.setdefault(key, name) != name:
                told_apart.add(key)
    return {name: name if _folded(name) in told_apart else first[_folded(name)] for name in every}


def _folded(path: Folder) -> Folder:
    return tuple(re.sub(r"[\s_-]+", " ", name.casefold()) for name in path)


def _with_namesakes_settled(classes: Collection[Folder], folders: Folders | None) -> Paths:
    """The class of each path, where several paths may end in the same name."""
    siblings = defaultdict(list)
    for path in sorted(classes):
        siblings[path[:-1]].append(path[-1:])
    spelling = _spellings(siblings.values())
    namesakes = defaultdict(list)
    for path in sorted(classes):
        namesakes[spelling[path[-1:]]].append(path)
    # With a single name, as in cat/images beside dog/images, merging would leave no classes.
    if folders == "separate" or len(namesakes) in (1, len(classes)):
        return {path: path for path in classes}
    if folders == "merge":
        return {path: name for name, paths in namesakes.items() for path in paths}
    one, other = ("/".join(path)[:200] for path in max(namesakes.values(), key=len)[:2])
    raise AmbiguousLayoutError(
        f"are the folders {one!r} and {other!r} one class or two? Set `folders` to `merge` if "
        f"folders of the same name hold the same class, as photographs from several days do "
        f"({len(namesakes)} classes), or to `separate` if each is a class of its own, as "
        f"character01 is in each of Omniglot's alphabets ({len(classes)} classes). If the folders "
        "above them are the parts of a split, name those train, validation and test"
    )
