"""What any file may hold: addresses, mail, paths, keys and passwords."""

from ..table import GONE, Columns, Format, Kind, LeftOut, Names, Removed, Rules, Trust, in_json

_LETTERS = r"\w\x80-\xff"
_KEY_ENDINGS = ("assword", "asswd", "assphrase", "ecret", "oken", "pikey", "pi_key", "pi-key", "ccess_key")
_SECRET_KEYS = (*_KEY_ENDINGS, *map(str.upper, _KEY_ENDINGS))
_SETTING = r"(?i:yes|no|true|false|null|none|files|compat|systemd|sss|ldap|nis|required|optional|\d{1,5})"
_JWT = r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"

_SECRETS = (
    Removed(r"(?s)-----BEGIN [A-Z ]+-----\n?(.*?)(?:\n?-----END |\Z)", ("-----BEGIN ",)),
    Removed(r"://[^\s/:@]*:([^\s/@\"]+)@", ("://",), is_prose=True),
    Removed(r"://[^\s?\"']+\?([^\s\"'\\<>]+)", ("://",)),
    Removed(r"(?:Bearer|Authorization: Basic) ([\w.~+/=-]{8,})", ("Bearer ", "Authorization: Basic")),
    Removed(
        rf"\b({_JWT}|AKIA[A-Z\d]{{16}}|gh[pousr]_\w{{30,}}|xox[abprs]-[\w-]{{10,}}|glpat-[\w-]{{20,}})",
        ("eyJ", "AKIA", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "xox", "glpat-"),
    ),
    *(
        Removed(pattern, (key,), keep=_SETTING, is_prose=True)
        for key in _SECRET_KEYS
        for pattern in (
            rf"""{key}(?:_KEY|_key)?\\?["']?[ \t]*[=:][ \t]*\\?["']((?:[^"'\\\n]|\\[^"\n])+)\\?["']""",
            rf"""{key}(?:_KEY|_key)?(?:=| = |: (?=\S*\d\S*$))([^\s"'\\,;|<>()\[\]{{}}/$][^\s"'\\,;|<>]*)""",
        )
    ),
)

# What follows an @ in gdb's output, in a symbol's version or in a systemd unit is no host.
_NO_HOST = r"(?!entry\b|plt\b|got\b|GLIBC|CXXABI|0x|[\w.-]*\.(?:service|slice|socket|scope)\b)"
_BEFORE_AT = rf"@(?<![^{_LETTERS}\s]@)(?<!yrtne@)(?<!tlp@)(?<!ILG@)(?![\w.-]*@)"
# Backwards: a job's id before an @ is no user, and the letter of an escape no part of one.
_USER = rf"(?![\w.-]*\.(?:\]\d*\[)?\d+[A-Z]?(?![\w.-]))([{_LETTERS}](?:[{_LETTERS}.+-]*[{_LETTERS}])?)(?!\\)"

_ADDRESSES = (
    Names(Kind.IP, r"(?<![\d.])(?<!\w[-v])(\d{1,3}(?:\.\d{1,3}){3})(?!\.?\d)", (".",), is_wordwise=True),
    Names(
        Kind.IP,
        r"(?<![\w:])((?:[\da-fA-F]{1,4}:){7}[\da-fA-F]{1,4}|[\da-fA-F]{4}(?::[\da-fA-F]{1,4})*::[\da-fA-F:]*)(?![\w(])",
        (":",),
        is_wordwise=True,
    ),
    Names(
        Kind.MAC, r"(?<![\da-fA-F])((?:[\da-fA-F]{2}:){5,19}[\da-fA-F]{2})(?!\w)", (":",), is_wordwise=True
    ),
    Names(Kind.MAC, r"(?<![\w-])((?:[\da-fA-F]{2}-){5}[\da-fA-F]{2})(?![\w-])", ("-",), is_wordwise=True),
    Names(
        Kind.MAC, r"(?<![\w.])(?=\S*[a-f])((?:[\da-f]{4}\.){2}[\da-f]{4})(?![\w.])", (".",), is_wordwise=True
    ),
    Names(Kind.HOST, r"\b((?:ip|ec2)(?:-\d{1,3}){4})(?![\w-])", ("ip-", "ec2-"), is_wordwise=True),
    Names(
        Kind.HOST,
        rf"@(?<!@@){_NO_HOST}([{_LETTERS}][{_LETTERS}.-]*)",
        ("@",),
        trust=Trust.LIKELY,
        is_wordwise=True,
    ),
    Names(Kind.USER, _BEFORE_AT + _USER, ("@",), trust=Trust.LIKELY, is_backwards=True, is_wordwise=True),
    Names(Kind.HOST, r"://(?:[^\s/@\"]*@)?([\w.-]+)", ("://",), trust=Trust.LIKELY, is_wordwise=True),
    Names(
        Kind.PATH,
        rf"(/(?<![{_LETTERS}./)\]}}<*%+~-]/)[A-Za-z][^\s\"'\\,;=:|<>\[\]{{}}`]*(?<![.)]))",
        ("/",),
        trust=Trust.LIKELY,
        is_wordwise=True,
    ),
)

_ITEM = rf"[{_LETTERS}](?:[{_LETTERS}.+-]*[{_LETTERS}])?"


def _after(kind: Kind, *keys: str) -> tuple[Names, ...]:
    """`user=ann` has a name. `user ann` may as well be `user limit`, so it teaches nothing."""
    return tuple(
        rule
        for key in keys
        for rule in (
            Names(
                kind,
                rf"{key}=(?<![^\s;|,(\"]{key}=)\"?({_ITEM})",
                (f"{key}=",),
                trust=Trust.LIKELY,
                is_keyed=True,
            ),
            Names(kind, rf"{key}(?::? +[\"'`]|: )({_ITEM})", (f"{key} ", f"{key}:"), trust=Trust.KNOWN),
        )
    )


_PHRASES = (
    *_after(Kind.USER, "user", "owner"),
    *_after(Kind.GROUP, "group"),
    *_after(Kind.HOST, "host", "hostname"),
    Names(Kind.HOST, r"the host name (\S+) does not", ("the host name ",)),
    *_after(Kind.QUEUE, "queue"),
    *_after(Kind.JOB, "jobname"),
    Names(Kind.USER, rf"ser (?<=\b[Uu]ser )(?!\d)({_ITEM})(?! =)", ("ser ",), trust=Trust.KNOWN),
    Names(Kind.OTHER, rf"(?<![{_LETTERS}+(-])([^\s*.@]{{5,}}\*)", ("*",), trust=Trust.KNOWN, may_be_cut=True),
)

_TABLES = (
    Columns(r"^(?=.*\n *-{2,}(?: +-+)+ *$)\S* .*$", {}, ("---",)),
    Columns(r"^ *[A-Z%][\w%/:()-]*(?: +[A-Z%][\w%/:()-]*){2,} *$", {}),
)

RULES = Rules(
    formats=(
        Format((*_SECRETS, *_ADDRESSES, *_PHRASES, *_TABLES)),
        Format(
            (
                *in_json("argv stdin", None),
                Removed(r'"env"\s*:\s*(\{(?:[^"{}]|"(?:[^"\\\n]|\\.)*")*\})', ('"env"',), by=f'"{GONE}"'),
            ),
            path=r"(?:^|/)index\.json$",
        ),
    ),
    left_out=(
        LeftOut(
            "a key or a password",
            path=r"(?:^|/)(?:db_password[^/]*|g?shadow-?|\.pgpass|\.netrc|id_(?:rsa|dsa|ecdsa|ed25519)|[^/]*\.(?:key|keytab|pem|p12|jwt))$",
            content=r"\A\s*-----BEGIN [A-Z ]*PRIVATE KEY",
        ),
        LeftOut("a script", content=r"\A#! ?/"),
    ),
    in_paths=tuple(rule for rule in _ADDRESSES if rule.kind is not Kind.PATH),
    kept={
        Kind.HOST: r"localhost\d?(?:\.localdomain\d?)?|ip6-\w+|(?:[\w-]+\.)*(?:gnu|debian|kernel|sourceware|"
        r"openpbs|htcondor|postgresql|python|freedesktop|w3|ggf|centos|rockylinux|almalinux)\.org|"
        r"(?:[\w-]+\.)*(?:ubuntu|redhat|suse|schedmd|github|nvidia)\.com",
        Kind.MAC: r"(?:00[:-])+00|(?:ff[:-])+ff",
    },
)
