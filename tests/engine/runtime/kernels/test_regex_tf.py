import numpy as np

from support.oracle import check_all, parametrize_by_op, row

TEXTS = np.array(["", "abc", "Héllo, wörld!", "aaa b\nc", "日本語 12", b"\xffa"], object)
PATTERNS = [
    "",
    "a*",
    r"(\w)(x)?",
    r"[[:punct:]]",
    r"\p{L}+",
    "^.",
    "$",
    r"\b",
    r"(?i)H.*",
    r"\s+",
    ".",
    r"\,,",
    "é",
    r"[\s,-\.\]]",
]


def _rows():
    for pattern in PATTERNS:
        yield row("RegexFullMatch", input=TEXTS, pattern=pattern)
        yield row("StaticRegexFullMatch", input=[TEXTS], pattern=pattern)
        for rewrite in ("", "-", r"<\0\\>", r"\2\1"):
            yield row("StaticRegexReplace", input=TEXTS, pattern=pattern, rewrite=rewrite)
            yield row(
                "RegexReplace", input=TEXTS, pattern=pattern, rewrite=rewrite, replace_global=False
            )
    yield row("RegexFullMatch", input=TEXTS, pattern="(?=a)").failing()


ROWS = list(_rows())


@parametrize_by_op(ROWS)
def test_matches_tensorflow(rows):
    check_all(rows)
