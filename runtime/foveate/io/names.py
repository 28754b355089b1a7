"""Matching the file names in one list with those in another."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

from foveate_engines.errors import FoveateError


def folded(name: str) -> str:
    """A name without the differences that file systems and editors introduce."""
    return unicodedata.normalize("NFKC", name).strip().casefold().replace("\\", "/")


def _tails(name: str) -> Iterator[str]:
    parts = [part for part in folded(name).split("/") if part not in ("", ".")]
    return ("/".join(parts[start:]) for start in range(len(parts)))


def match_names(wanted: Iterable[str], offered: Iterable[str]) -> dict[str, str]:
    """For each wanted name that has one, the offered name of the same file.

    Either may have more leading folders than the other. A doubtful match is an error.
    """
    exact = set(offered)
    by_tail: dict[str, list[str]] = defaultdict(list)
    by_whole: dict[str, list[str]] = defaultdict(list)
    for name in sorted(exact):
        for place, tail in enumerate(_tails(name)):
            (by_tail if place else by_whole)[tail].append(name)
    matches = {name: name for name in wanted}
    taken = {name: name for name in matches if name in exact}
    for name in [name for name in matches if name not in exact]:
        tails = list(_tails(name)) or [""]
        options = [by_whole[tails[0]], by_tail[tails[0]], *(by_whole[tail] for tail in tails[1:])]
        found = [other for other in next(filter(None, options), []) if taken.get(other) != other]
        if len(found) > 1:
            raise FoveateError(f"'{name}' could be '{found[0]}' or '{found[1]}'. Give its folder.")
        if not found:
            del matches[name]
        elif taken.setdefault(found[0], name) != name:
            raise FoveateError(
                f"'{found[0]}' could be '{taken[found[0]]}' or '{name}'. Give its folder."
            )
        else:
            matches[name] = found[0]
    return matches
