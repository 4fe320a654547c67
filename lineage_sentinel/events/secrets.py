"""Masks passwords, tokens and keys in free text, and the cells that an error quotes."""

import re

MASK = "***"
LONGEST_ERROR = 300

_KEY = (
    r"(?:pass(?:word|wd|phrase)|pwd|[_.]pass|secret|token|credentials?|authorization|signature"
    r"|\bsig|(?:api|access|account|private|routing|integration|license)[_.-]?key)"
    r"(?:[_.-]?(?:access[_.-]?)?key)?(?:[_.-]id)?"
)
_QUOTE = r"""\\{0,3}["']"""  # escaped, where JSON is nested in JSON
_QUOTED = r"""(?:\\{1,3}".*?(?:\\{1,3}"|$)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.|'')*+'?)"""
_VALUE = (
    rf"""(?:{_QUOTED}|\{{[^{{}}"\n]*\}}|(?:(?:bearer|basic) )?(?!\*{{3}}[,}}\]\\])[^\s&;"']+)"""
)

# Each pattern keeps its first group and masks the rest. Repeats that may fail are bounded, so
# that the time taken stays linear in the length of the text.
_ANYWHERE = (
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[\s\S]*?(?=-----END|\Z)",
    r"""(:\\?/\\?/[^\s:/"']{0,256}:)(?!\d{1,5}[/?;,])[^\s"]{1,512}(?=@)""",
    r"""(https?://)[^\s:/@"']{1,512}(?=@)""",
    r"(jdbc:oracle:\w{1,10}:\w{1,128}/)\S{1,512}(?=@)",
    r"(hooks\.slack\.com/\w{1,20}/)[\w/-]+",
    rf"""({_KEY}{_QUOTE}\s{{0,40}},\s{{0,40}}{_QUOTE}value{_QUOTE}\s?:\s?){_VALUE}""",
    rf"({_KEY}(?:{_QUOTE} ?[:=]| ?=|:(?= ))\s{{0,40}}){_VALUE}",
    rf"((?:password|identified by|secret|secret_access_key) ){_QUOTED}",
    rf"(--[\w-]{{0,20}}(?:password|token|secret|api-key) ){_VALUE}",
    r"(\bbearer )[\w.~+/=-]{8,}",
    r"(\b(?:xox[abprs]-|gh[pousr]_|github_pat_))[\w-]{16,}",
)
_NEXT = rf"(?:{_QUOTE}, ?{_QUOTE}| )"  # between arguments, in a command line or a printed list
_ARGUMENT = rf"""(?:{_QUOTED}|[^\s"'\\]+)"""
_TAKES_P = r"(?:sshpass|sqlcmd|beeline|mongo(?:sh|dump|export|import|restore)?|docker login)"
_TAKES_LOGIN = rf"(?:-[a-z]{{0,6}}u{_NEXT}{{0,3}}|--(?:proxy-)?user(?:=|{_NEXT}))"
_WORD_START = r"(?:(?<![\w-])|\\[nrt])"  # also after a line break that JSON has escaped
_PADDING = r"(?:=|\\u003d|%3d)"
# A name could hold these and mean no secret, and masking it would make it another dataset's.
_IN_PROSE = (
    rf"((?:pass(?:word|wd)|pwd|api[_-]?key) ?: ?)(?!:){_VALUE}",
    rf"((?<![:/.-])\b\w{{0,40}}(?:token|secret):)(?!:){_VALUE}",
    rf"((?:[?&]|&amp;|\\u0026)(?:(?:[\w-]{{0,30}}-)?key|code|auth)=){_VALUE}",
    rf"((?:fernet|encryption|master|signing)[_.-]?key(?:{_QUOTE})? ?[:=] ?){_VALUE}",
    rf"(\bfs\.azure\.account\.key\.[\w.-]{{1,200}}+(?:{_QUOTE})? ?[:=, ] ?){_VALUE}",
    rf"(\b(?:mysql|mariadb)[\w-]{{0,20}}\b[^\n]{{0,300}}?[ \"'](?-i:-p))(?!\*){_ARGUMENT}",
    rf"(\b{_TAKES_P}\b[^\n]{{0,300}}?-p{_NEXT}){_ARGUMENT}",
    rf"(\bredis-cli\b[^\n]{{0,300}}?-a{_NEXT}){_ARGUMENT}",
    rf"""({_WORD_START}{_TAKES_LOGIN}(?:{_QUOTE})?[^\s:"']{{0,256}}:)(?!//){_ARGUMENT}""",
    rf"(--[\w-]{{0,20}}(?:password|token|secret|-key){_QUOTE}, ?){_QUOTED}",
    rf"((?<![\w+/\\])|\\[nrt])(?:[a-z0-9+]|\\?/){{86}}{_PADDING}{{2}}",  # an Azure account key
    rf"({_WORD_START})[\w-]{{43}}{_PADDING}(?![\w=])",  # a Fernet key
)
_NAME_PATTERNS, _PROSE_PATTERNS = (
    [re.compile(pattern, re.IGNORECASE | re.MULTILINE) for pattern in patterns]
    for patterns in (_ANYWHERE, _IN_PROSE)
)
_CELL_VALUES = re.compile(
    r"(\bKey \(.{0,200}?\)=|Failing row contains |Duplicate entry |duplicate key value is "
    r"|invalid input (?:syntax|value) for [^:]{0,80}: |out of range: |Row Values: "
    r"|Bad \w{1,20} value: |could not convert string to \w{1,20}: |invalid literal for .{0,30}: "
    r"|(?:value|timestamp|date|convert string) (?=['\"])|For input string: ).*",
    re.IGNORECASE,
)
_HEADING = re.compile(r".*:|\w+ Error in \w+ .*")


def scrub(text: str) -> str:
    """The text with `***` for each secret that can be recognised by its form or its key."""
    return _masked(scrub_name(text), _PROSE_PATTERNS)


def scrub_name(name: str) -> str:
    return _masked(name, _NAME_PATTERNS)


def _masked(text: str, patterns: list[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def summarize_error(message: str) -> str | None:
    """The first line that says what went wrong."""
    lines = [line for line in message.splitlines() if line.strip()]
    if lines and lines[0].startswith("Traceback"):
        lines = [line for line in lines[1:] if not line[0].isspace()]
    kept = []
    for line in lines[:3]:
        line = " ".join(line[: 10 * LONGEST_ERROR].partition("DETAIL:")[0].split())
        kept.append(line)
        if not _HEADING.fullmatch(line):
            break
    text = ": ".join(line.rstrip(":") for line in kept if line)
    text = _CELL_VALUES.sub(rf"\1{MASK}", scrub(text))
    return (text if len(text) <= LONGEST_ERROR else f"{text[: LONGEST_ERROR - 1]}…") or None
