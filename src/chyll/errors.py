"""The two ways in which chyll fails on purpose."""


class InputError(ValueError):
    """A fault in the user's data, arguments or files. The message names the place and a remedy."""


class TrainingError(RuntimeError):
    """Training diverged and could not be recovered."""


def missing_extra(feature: str, error: ImportError, extra: str) -> InputError:
    return InputError(
        f'{feature} needs {error.name}. In a clone of chyll, run: pip install ".[{extra}]"'
    )
