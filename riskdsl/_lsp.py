"""The language server: diagnostics, completion, hover help and formatting."""

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import get_args

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from riskdsl._api.sources import Source
from riskdsl._checker import forms
from riskdsl._data.read import stream_table
from riskdsl._diagnostics import LINE_BREAK, Diagnostic, Findings, RiskError
from riskdsl._ir.expr import FUNCTIONS, spell_name
from riskdsl._ir.spec import COUNTS, PREDICTIVE_VALUES, RATES, Curve, Spec
from riskdsl._syntax.formatter import format_model
from riskdsl._syntax.grammar import keywords, statement_keywords
from riskdsl._syntax.help import STATEMENTS

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}
_NAMES = (
    *forms.KINDS, *forms.LINKS, *forms.FAMILIES,
    *forms.LEARNERS, *forms.REPAIRS, *FUNCTIONS, *RATES, *COUNTS, *PREDICTIVE_VALUES,
    "auto", "median", "increasing", "decreasing", "positive", "negative", *get_args(Curve),
)  # fmt: skip
# A larger table is read only when the model is opened or saved.
_BYTES_WHILE_TYPING = 1_000_000


def _source(document: TextDocument) -> Source:
    return Source(document.source, document.path, Path(document.path).parent)


def _position(document: TextDocument, line: int, column: int) -> types.Position:
    text = (LINE_BREAK.split(document.source)[line - 1 :] or [""])[0]
    return types.Position(line - 1, document.position_codec.client_num_units(text[: column - 1]))


def _converted(document: TextDocument, found: Diagnostic) -> types.Diagnostic:
    start, end = (
        _position(document, found.line or 1, found.column or 1),
        _position(document, found.end_line or 1, found.end_column or 1),
    )
    message = found.message + (f"\nhint: {found.hint}" if found.hint else "")
    return types.Diagnostic(types.Range(start, end), message, _SEVERITIES[found.severity], found.code, source="riskdsl")


def _publish(server: LanguageServer, uri: str, is_typing: bool) -> None:
    document, findings = server.workspace.get_text_document(uri), Findings()
    source = _source(document)
    path, is_large = source.data_path(source.spec(findings)), False
    with suppress(OSError, ValueError):
        is_large = path is not None and path.stat().st_size > _BYTES_WHILE_TYPING
    found = findings.sorted() if is_typing and is_large else source.check()
    server.text_document_publish_diagnostics(
        types.PublishDiagnosticsParams(
            uri, [_converted(document, diagnostic) for diagnostic in found], document.version
        )
    )


def _columns(source: Source, spec: Spec) -> list[str]:
    with suppress(RiskError):
        return list(next(stream_table(source.data_path(spec), spec.read_options)).columns)
    return []


def _complete(server: LanguageServer, params: types.CompletionParams) -> list[types.CompletionItem]:
    document, kinds = server.workspace.get_text_document(params.text_document.uri), types.CompletionItemKind
    source = _source(document)
    before = "\n".join(LINE_BREAK.split(source.text)[: params.position.line + 1][-2:]).rpartition("\n")
    typed = before[2][: params.position.character].lstrip()
    if " " not in typed and not before[0].rstrip().endswith((",", "(")):
        return [
            types.CompletionItem(word, kind=kinds.Keyword, detail=STATEMENTS[word].meaning)
            for word in statement_keywords()
        ]
    spec = source.spec(Findings())
    names = dict.fromkeys([*_columns(source, spec), *(name.value for name in spec.definitions)])
    return [
        *(
            types.CompletionItem(name, kind=kinds.Field, insert_text=name if typed.count("`") % 2 else spell_name(name))
            for name in names
        ),
        *(types.CompletionItem(word, kind=kinds.Keyword) for word in dict.fromkeys([*keywords(), *_NAMES])),
    ]


def _hover(server: LanguageServer, params: types.HoverParams) -> types.Hover | None:
    document = server.workspace.get_text_document(params.text_document.uri)
    words = "".join(document.lines[params.position.line : params.position.line + 1]).split()
    if not words or words[0] not in STATEMENTS:
        return None
    example, meaning = STATEMENTS[words[0]]
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, f"{meaning}\n\n```risk\n{example}\n```"))


def _format(server: LanguageServer, params: types.DocumentFormattingParams) -> list[types.TextEdit]:
    text = server.workspace.get_text_document(params.text_document.uri).source
    everything = types.Range(types.Position(0, 0), types.Position(len(LINE_BREAK.split(text)), 0))
    with suppress(RiskError):
        return [types.TextEdit(everything, formatted)] if (formatted := format_model(text)) != text else []
    return []


def serve() -> None:
    server = LanguageServer("riskdsl", version("riskdsl"))
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(lambda params: _publish(server, params.text_document.uri, False))
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(lambda params: _publish(server, params.text_document.uri, False))
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(lambda params: _publish(server, params.text_document.uri, True))
    server.feature(types.TEXT_DOCUMENT_COMPLETION)(lambda params: _complete(server, params))
    server.feature(types.TEXT_DOCUMENT_HOVER)(lambda params: _hover(server, params))
    server.feature(types.TEXT_DOCUMENT_FORMATTING)(lambda params: _format(server, params))
    server.start_io()
