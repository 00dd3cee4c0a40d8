"""Reads a user's C far enough to find its functions, and to keep its names to itself.

The source is included in each part of a model's C, and a program may link several models. So all
that it defines becomes static, under a name that holds its hash.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from onnxc.codegen.text import c_string
from onnxc.errors import DefinitionError
from onnxc.extend.places import Line
from onnxc.ir.expr import Foreign

_NOT_CODE = re.compile(
    r"""/\*.*?\*/ | //[^\n]* | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
    | ^[ \t]*\#[ \t]*(?:ifdef|if[ \t]+defined)[ \t(]*__cplusplus\b.*?(?=^[ \t]*\#[ \t]*e[ln])
    | ^[ \t]*\#(?P<directive>(?:/\*.*?\*/|\\\r?\n|[^\n])*)""",
    re.S | re.M | re.X,
)
_GROUP = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"  # in parentheses, three deep
_ATTRIBUTE = rf"\b(?:__attribute__|__declspec|_?[Aa]lignas|_?[Ss]tatic_assert)\s*{_GROUP}"
_STORAGE = re.compile(rf"(?:\s|static\b|inline\b|__inline\b|__inline__\b|{_ATTRIBUTE})*")
_STATEMENT = re.compile(r"[^\s;{}].*?(?:;|\)\s*\{ *\})", re.S)
_FUNCTION = re.compile(rf"([^=]*?)\b(\w+)\s*({_GROUP})\s*\{{ *\}}", re.S)
_MACRO = re.compile(r"\s*(?:define|undef)\s+(\w+)(\()?(.*)", re.S)
_OWN_INCLUDE = re.compile(r'\s*include\s*("[^"]*")')
_TAG = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
_ENUMERATORS = re.compile(r"\benum\b[\w\s]*\{([^}]*)\}")
_BEFORE = """\
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wreturn-type"
#endif"""
_AFTER = "#ifdef __GNUC__\n#pragma GCC diagnostic pop\n#endif\n"


class Function(NamedTuple):
    foreign: Foreign
    result: str  # as they are written in C
    parameters: list[str]


def read_function(name: str, source: str, origin: Line) -> Function:
    """`origin` is where the source starts."""
    directives = [found["directive"] or "" for found in _NOT_CODE.finditer(source)]
    if include := next(filter(None, map(_OWN_INCLUDE.match, directives)), None):
        raise DefinitionError(f"the C includes {include[1]}, but must be whole; paste that in")
    macros = list(filter(None, map(_MACRO.match, directives)))
    code = _blanked(_ATTRIBUTE, _blanked(_NOT_CODE, source))
    for macro in (each[1] for each in macros if each[2]):  # one that defines something has no ;
        code = _blanked(rf"(?m)^{macro}\s*{_GROUP}", code)
    statements = list(_STATEMENT.finditer(_outline(code)))
    result, parameters = _signature(name, statements, code)
    storage = {each[1]: each[3] for each in macros if _is_storage(each[3])}
    result = " ".join(word for word in result.split() if word not in storage)

    digest = hashlib.sha256(f"{origin.short} {source}".encode()).hexdigest()[:12]
    symbols = {own: f"user_{own}_{digest}" for own in _defined(statements, code)}
    hidden = dict.fromkeys([*symbols, *(each[1] for each in macros)])
    file = os.path.basename(origin.file)
    lines = [
        "/* The C of a custom operator. */",
        _BEFORE,
        *(f'#pragma push_macro("{macro}")' for macro in hidden),
        *(f"#undef {own}\n#define {own} {symbol}" for own, symbol in symbols.items()),
        f"#line {origin.number} {c_string(file)}",
        _made_static(source, statements, symbols, storage),
        *(f'#undef {macro}\n#pragma pop_macro("{macro}")' for macro in hidden),
        _AFTER,
    ]
    span = range(origin.number, origin.number + source.count("\n") + 1)
    foreign = Foreign(symbols[name], f"user_{digest}.h", "\n".join(lines), file, span)
    return Function(foreign, result, parameters)


def _blanked(pattern: str | re.Pattern[str], text: str) -> str:
    """What is left keeps its place."""
    return re.sub(pattern, lambda found: " " * len(found[0]), text)


def _outline(code: str) -> str:
    """With spaces for whatever is between braces."""
    pieces, depth = [], 0
    for piece in re.split("([{}])", code):
        depth -= piece == "}"
        pieces.append(" " * len(piece) if depth > 0 else piece)
        depth += piece == "{"
    return "".join(pieces)


def _is_storage(macro_body: str) -> bool:
    return bool(_STORAGE.fullmatch(_blanked(_NOT_CODE, macro_body).replace("\\\n", " ")))


def _signature(name: str, statements: list[re.Match[str]], code: str) -> tuple[str, list[str]]:
    heads = (_FUNCTION.fullmatch(each[0]) for each in statements)
    found = [(head[1], head[3][1:-1]) for head in heads if head and head[2] == name]
    if not found:
        unpaired = "; its braces do not pair up" * (code.count("{") != code.count("}"))
        is_a_name = "; give a file as a pathlib.Path" * ("(" not in code)
        raise DefinitionError(f"the C defines no function {name!r}{unpaired or is_a_name}")
    if len({tuple(re.findall(r"\w+|\S", " ".join(each))) for each in found}) > 1:
        raise DefinitionError(f"the C defines {name!r} several times, with different heads")
    result, listed = found[0]
    parameters = (" ".join(each.split()) for each in listed.split(","))
    return result, [each for each in parameters if each not in ("", "void")]


def _defined(statements: list[re.Match[str]], code: str) -> list[str]:
    """Functions, variables, types and enumerators."""
    defined, promised = _TAG.findall(code), list[str]()
    for listed in _ENUMERATORS.findall(code):
        defined += re.findall(r"(?:^|,)\s*(\w+)", _blanked(_GROUP, listed))
    for text in (each[0] for each in statements):
        for name, is_function in _declarators(text):
            is_extern = _says(text, "extern") and "=" not in text
            is_promise = (is_function or is_extern) and text[-1] == ";"
            (promised if is_promise and not _says(text, "typedef") else defined).append(name)
    for name in promised:  # a module would link, and then fail to load
        if name not in defined and len(re.findall(rf"\b{name}\b", code)) > 1:
            raise DefinitionError(
                f"the C declares {name!r}, but must be whole;"
                " define it, or include the C library's header for it"
            )
    return defined


def _declarators(statement: str) -> Iterator[tuple[str, bool]]:
    """Each name that it declares, with whether that is a function's."""
    text = _blanked(r"\[[^\]]*\]|\{ *\}|\b(?:struct|union|enum)\b\s*\w*", statement)
    text = re.sub(_GROUP, lambda group: group[0].replace(",", " "), text)
    for declarator in (each.partition("=")[0] for each in text.split(",")):
        if pointer := re.match(r"[^(]*\(\s*\*[\w\s*]*?(\w+)\s*\)", declarator):
            yield pointer[1], False
        elif last := re.search(r"\b(?!const\b|static\b)(\w+)\s*(\(|;|$)", declarator):
            yield last[1], last[2] == "("


def _says(text: str, *words: str) -> bool:
    return not set(words).isdisjoint(re.findall(r"\w+", text.partition("(")[0]))


def _made_static(
    source: str, statements: list[re.Match[str]], own: Container[str], storage: dict[str, str]
) -> str:
    aliases = [macro for macro, body in storage.items() if _says(body, "static")]
    for each in reversed(statements):
        is_own = any(name in own for name, _ in _declarators(each[0]))
        if is_own and not _says(each[0], "static", "typedef", *aliases):
            extern = re.search(r"\bextern\b", each[0])
            start, end = (each.start() + k for k in (extern.span() if extern else (0, 0)))
            source = f"{source[:start]}static {source[end:]}"
    return source
