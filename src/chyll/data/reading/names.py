"""What a column's name says about its role and its unit."""

import re
from collections.abc import Callable
from fractions import Fraction

# A table that starts with exactly these columns needs no guessing. It is what chyll writes.
STANDARD = ("trajectory", "t")
# A spreadsheet runs a cell that starts with one of these. East Asian ones take the wide forms too.
FORMULA_STARTS = "=+-@\uff1d\uff0b\uff0d\uff20"

_SECONDS = {
    spelling: Fraction(seconds)
    for seconds, spellings in {
        "1": "s sec secs second seconds secondes sek sekunden segundos",
        "1e-3": "ms msec msecs millis millisec millisecond milliseconds",
        "1e-6": "us \u00b5s \u03bcs usec usecs micros microsec microsecond microseconds",
        "1e-9": "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
        "1e-12": "ps picoseconds",
        "60": "min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
    }.items()
    for spelling in spellings.split()
}
_BASE_UNIT = (
    r"(?:[kcmu\u00b5\u03bcn]?(?:m|s|g|V|A|N|Pa|Hz|W|J|rad|Nm|Nmm)|deg|sec|rpm|bar|psi|lux|\u00b0[CF]?|%"
    r"|(?i:volts?|amps?|amperes?|degrees?|radians?|met(?:er|re)s?|newtons?|pixels?|px))"
    r"(?:\^?-?\d|[\u00b2\u00b3])?"
)
UNIT = rf"{_BASE_UNIT}(?:[./*\u00b7]{_BASE_UNIT})*"
_TIME = re.compile(
    r"(?:(?:elapsed|sim|simulation|rel|relative|unix|epoch|sample|serial) ?)?"
    r"(?P<stem>t|time ?stamps?|times?|date ?time|date ?num|date|stamp|ts|elapsed|epoch|tout"
    r"|temps|zeit|tiempo|tempo|tijd|tid|czas|время|时间|時間)"
    r"(?: elapsed)?(?: in)?(?: (?P<unit>.+))?"
)
_SPELLED_UNIT = re.compile(r"((?:milli|micro|nano)?seconds|secs?|millis|micros|nanos)(?: elapsed)?")
_NUMBERED = r"(?: ?(?:id|idx|index|no|nr|num|number|name|label))?"
_RUN = "(?:trajectory|traj|run|episode|ep|trial|rollout|experiment)"
_MAYBE_RUN = "(?:track|take|shot|segment|sequence|series|recording|subject|particle)"
_PLACEHOLDER = re.compile(r"Unnamed: \d+|__index_level_\d+__|#")


def words(name: str) -> str:
    """`name` in lower case, with one space for each underscore, bracket or camel's hump."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def seconds_in(unit: str) -> Fraction | None:
    """The length of a unit of time such as "ms" or "(s)"; None if it is no such unit."""
    return _SECONDS.get(words(unit))


def unit_of(name: str) -> str:
    """The unit in a name such as "Time (ms)" or "clock_us", or "" if it shows none."""
    if bracket := re.search(r"[(\[]([^()\[\]]+)[)\]]\s*$", name):
        return bracket[1]
    last = words(name).removesuffix(" elapsed").rpartition(" ")[2]
    return last if last in _SECONDS else ""


def time_rank(name: str) -> int | None:
    """How surely `name` means time: 0 surely, 1 probably, 2 for want of better, None not."""
    spelled = words(name)
    if not (match := _TIME.fullmatch(spelled)):
        return 1 if _SPELLED_UNIT.fullmatch(spelled) or means_stamp(name) else None
    if match["unit"] and match["unit"] not in (*_SECONDS, "utc"):
        return None
    if re.match(r"T(_|$)", name) or spelled in ("date", "epoch", "ts"):
        return 2  # T, T_min and Ts are as often temperatures
    return 0 if match["stem"] in ("t", "time") else 1


def hints_time(name: str) -> bool:
    """Whether `name` could be a clock's, as "Latest: Time (s)" and a plot's "x-axis" could."""
    pattern = r"\b(?:time|timestamp|timecode|uptime|clock)\b|^[mun]s$|^x (?:value|axis)(?: \d+)?$"
    return bool(re.search(pattern, words(name)) or re.search(r" t(?: \(\w+\))?$", name))


def means_clock(name: str) -> bool:
    """Whether an array of this name holds times. T is as often a temperature or a horizon."""
    return time_rank(name) is not None and name != "T"


def means_state(name: str) -> bool:
    return name in ("x", "X", "xout") or bool(re.match(r"states?\b", words(name)))


def means_input(name: str) -> bool:
    return name in ("u", "U") or bool(re.match(r"(?:input|control|action)s?\b", words(name)))


def _called(pattern: str) -> Callable[[str], bool]:
    return lambda name: bool(re.fullmatch(pattern, words(name)))


means_stamp = _called(r"(?:.* )?header stamp(?: secs?)?")  # of a ROS message
means_frame = _called(rf"(?:frame|sample)s?{_NUMBERED}")
means_remark = _called(r"(?:comment|note|remark)s?")
means_run = _called(_RUN + _NUMBERED)
may_mean_run = _called(f"id|{_MAYBE_RUN}{_NUMBERED}")
labels = _called(f"id|(?:{_RUN}|{_MAYBE_RUN}){_NUMBERED}")
means_counter = _called(
    rf"(?:.*header )?(?:index|idx|row|line|(?:sub ?)?frame|sample|(?:time ?)?step|tick"
    rf"|iter|iteration|count|counter|seq|sequence|record|id|no|nr|n|i|k|level 0)s?{_NUMBERED}"
)
means_quality = _called(  # how well other columns were measured
    r".*\b(?:quality|likelihood|confidence|residual$|covariance\d*|error per|marker error)\b.*"
)


def tidy(name: str) -> str:
    """`name` without padding or single quotes; "" for a placeholder that pandas made up."""
    name = name.strip()
    name = name[1:-1] if len(name) > 2 and name[0] == name[-1] == "'" else name
    return "" if _PLACEHOLDER.fullmatch(name) else name


def escape(name: str, *, whole: bool) -> str:
    """`name` for a standard table. A leading apostrophe means "a state, called just this".

    That keeps a spreadsheet from running the name as a formula, and the reader from taking it for
    the time, the run or, if its values are `whole` numbers, a row counter.
    """
    inert = name and name[0].isprintable() and name[0] not in FORMULA_STARTS + "'"
    plain = inert and name == tidy(name) and name not in STANDARD
    return name if plain and not (whole and means_counter(name)) else f"'{name}"
