"""The error that users see."""

from importlib.util import find_spec


class FoveateError(Exception):
    """A fault that the user can mend. Its message is one line: the file, the cause, the way out."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error so that it fits in one of ours."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


def require_extra(extra: str, *modules: str) -> None:
    """Name the install command unless all of `modules` can be imported."""
    for module in modules:
        if find_spec(module) is None:
            raise FoveateError(
                f"{module} is not installed. In a clone of foveate, run: pip install '.[{extra}]'"
            )
