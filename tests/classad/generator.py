"""Seeded random expressions, over two ads that they can refer to."""

import random

MY = """[ Owner = "alice"; Cpus = 2; Ratio = 0.5; Flag = true; Name = "job"; Tags = {"a", "B", "c"};
  Sizes = {1, Cpus, 2.5}; Nested = [ x = 1; y = x + 1; up = Cpus; inner = [ z = 3 ] ]; Twice = Cpus * 2;
  Loop = Loop + 1; Nothing = undefined; Fits = TARGET.Memory >= Twice; Gpus = {[x = 1], [x = 5; y = 2]};
  Needs = x > Cpus && TARGET.Disk; 'odd name' = 7 ]"""
TARGET = """[ Memory = 4096; Cpus = 8; Name = "slot1"; Spare = Memory - TARGET.Twice; Me = MY.Name;
  Theirs = Owner; Names = {Name, "b"}; Back = TARGET.Fits ]"""


def choices(text):
    return text.split(" | ")


INTEGERS = choices("0 | 1 | 2 | 3 | -1 | -7 | 10 | 63 | 64 | 100 | 3661 | 90061 | 1700000000 | Cpus | Twice")
EXTREMES = choices(
    '9223372036854775807 | -9223372036854775808 | 4294967297 | 1e308 | real("INF") | real("NaN")'
)
REALS = choices("0.0 | -0.0 | 0.5 | 1.5 | 2.5 | -2.5 | 3.0 | 1e-9 | 1e20 | .1 | Ratio")
STRINGS = choices(
    r'"" | "a" | "A" | "abc" | "banana" | "a,b" | "b, A;c" | " a ,, b " | "1" | "2.5" | "1,2,-3" | "1.5 2" | '
    r'"12x" | "true" | "é" | "a\nb" | "a\\b\"" | "x@y@z" | "A=1 B=2" | "B=x y;A=" | ' + "\"a 'b c'\" | Owner"
)
NAMES = choices(
    "Missing | Nothing | Loop | Fits | Flag | NAME | Memory | Spare | Me | Theirs | Back | x | y | "
    "MY.Cpus | TARGET.Cpus | MY.Memory | TARGET.Owner | TARGET.Theirs | other.Name | self.Name | Nested.y | "
    "Nested.up | Nested.inner.z | Nested.Owner | Nested.Memory | .Owner | Needs | 'odd name'"
)
BY_KIND = {
    "i": INTEGERS,
    "n": INTEGERS + REALS + EXTREMES + ["true"],
    "s": STRINGS,
    "d": choices('"," | ";" | " " | ", " | ";," | "" | "a"'),
    "v": choices(
        '"1" | "1.0" | "1.9" | "1.10" | "01" | "1.02" | "1.002" | "10.0.1" | "1a" | "0" | "00" | "100"'
    ),
    "p": choices(
        r'"a" | "^b" | "a$" | "(a)(b)?" | "(n)a" | "[a-c]+" | "a*" | "" | "(" | "\\d+" | "a.b" | '
        r'"A|B" | "a b" | '
        r'"[[:alpha:]]{2}" | "\\Qa,\\E" | "b\\Z" | "(?i)B" | "(?<=a)n" | "\\w\\b" | "a{e}" | "$"'
    ),
    "o": choices('"" | "i" | "I" | "m" | "s" | "x" | "g" | "f" | "fg" | "z"'),
    "r": choices(r'"o" | "" | "<\\0>" | "\\1" | "\\2\\1" | "\\\\" | "\\n"'),
    "c": choices('"<" | "<=" | "==" | "!=" | ">" | ">=" | "is" | "isnt" | "=?=" | "+"'),
    "t": choices(
        'absTime("2020-02-29T03:04:05+02:00") | absTime("1999-12-31") | absTime(86400) | absTime(5, -3600) | '
        'relTime("1+02:03:04") | relTime("-5:30") | relTime(61.5) | relTime(0) | relTime("2h") | 1700000000'
    ),
    "f": choices('"%Y-%m-%d" | "%H:%M:%S %Z" | "%a %b %e %j %%" | "" | "%s"'),
    "e": choices('"1 + 2" | "Cpus" | "TARGET.Name" | "1 +" | "{1}" | "x"'),
    "a": choices("Twice | Owner | Missing | Fits | Ratio | Needs | Loop | 1"),
    "l": choices("Tags | Sizes | TARGET.Names | {} | {1, 2, 4} | {undefined, 3} | {true, 2.5}"),
    "g": choices("Gpus | {Nested} | {[x = 2], [Cpus = 9; x = 3], 1} | {}"),
}
ATOMS = INTEGERS + REALS + STRINGS + NAMES + choices("true | false | undefined | error | Tags | Nested")
OPERATORS = choices("|| | && | ^ | & | == | != | =?= | =!= | is | isnt | < | <= | > | >= | << | >> | >>>")
OPERATORS += [*"|+-*/%", "?:"]

# The kinds of a function's arguments: keys of BY_KIND, or "." for anything. Those after "/" are optional.
SIGNATURES = {
    ".": "isUndefined isError isString isInteger isReal isBoolean isList isClassAd isAbsTime isRelTime "
    "int real string bool size toUpper toLower debug",
    "n": "floor ceil ceiling round int string",
    "nn": "pow quantize",
    "nl": "quantize",
    "...": "ifThenElse",
    "/...": "strcat join",
    "d/l": "join",
    "ss": "strcmp stricmp",
    "si/i": "substr",
    "s/d": "split stringListSize stringListSum stringListAvg stringListMin stringListMax",
    "s": "splitUserName splitSlotName envV1ToV2 int real",
    "ss/d": "stringListMember stringListIMember stringListSubsetMatch stringListISubsetMatch "
    "stringListsIntersect",
    "ps/do": "stringList_regexpMember",
    "vv": "versioncmp versionLT versionLE versionGT versionGE versionEQ",
    "vvv": "version_in_range",
    "l": "sum avg min max join",
    ".l": "member identicalMember",
    "cl.": "anyCompare allCompare",
    ".g": "countMatches evalInEachContext",
    "ps/o": "regexp",
    "pl/o": "regexpMember",
    "psr/o": "regexps replace replaceAll",
    "e": "eval",
    "a": "unparse unresolved",
    "/ss": "mergeEnvironment",
    "s/i": "argsToList",
    "l/i": "listToArgs",
    "s/s": "userHome",
    "ss/ss": "userMap",
    "i": "interval relTime",
    "i/i": "absTime",
    "t/f": "formatTime",
    "t": "splitTime string getYear getMonth getDayOfYear getDayOfMonth getDayOfWeek getDays getHours "
    "getMinutes getSeconds",
}
CALLS = [(name, kinds) for kinds, names in SIGNATURES.items() for name in names.split()]


class Generator(random.Random):
    def expression(self, depth):
        if depth == 0:
            return self.choice(ATOMS if self.random() < 0.9 else EXTREMES + BY_KIND["t"])

        def part():
            return self.expression(self.randrange(depth))

        forms = [
            (10, lambda: self.call(depth)),
            (4, lambda: f"{part()} {self.choice(OPERATORS)} {part()}"),
            (
                2,
                lambda: (
                    " ".join(f"{self.choice(BY_KIND['n'])} {self.choice(OPERATORS)}" for _ in "ab") + " 2"
                ),
            ),
            (1, lambda: f"{self.choice('-+!~')}{part()}"),
            (1, lambda: f"({part()})"),
            (1, lambda: f"{part()} ? {part()} : {part()}"),
            (1, lambda: "{" + ", ".join(part() for _ in range(self.randrange(4))) + "}"),
            (1, lambda: f"[x = {part()}; y = {part()}]" + self.choice(["", ".x", ".Y", '["y"]', ".Cpus"])),
            (1, lambda: f"{self.argument('l', depth)}[{self.argument('i', depth)}]"),
            (0.3, lambda: f"({self.argument('g', depth)}).x"),
        ]
        weights, builders = zip(*forms, strict=True)
        return self.choices(builders, weights)[0]()

    def call(self, depth):
        name, kinds = self.choice(CALLS)
        required, _, optional = kinds.partition("/")
        kinds = required + optional[: self.randint(0, len(optional))]
        if self.random() < 0.02:
            kinds += "."
        return f"{name}({', '.join(self.argument(kind, depth) for kind in kinds)})"

    def argument(self, kind, depth):
        if kind == "." or self.random() < 0.2:
            return self.expression(self.randrange(depth))
        if kind == "l" and self.random() < 0.3:
            return "{" + ", ".join(self.expression(0) for _ in range(self.randint(1, 3))) + "}"
        return self.choice(BY_KIND[kind])


def expressions(seed, count):
    generator = Generator(seed)
    return [generator.expression(generator.randint(1, 4)) for _ in range(count)]
