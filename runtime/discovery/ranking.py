"""Ranks tools against a query, by BM25 over their names, descriptions and parameters, and optionally by embeddings.

Tantivy stems and ranks. This module decides what the words of a text are, since tools' texts hold identifiers such as
`listPullRequests`, and scripts that are written without spaces.
"""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import tantivy

from jsrepl.runtime.discovery.embeddings import Embedder
from jsrepl.runtime.log import get_logger
from jsrepl.runtime.tools.spec import ToolSpec

# `text` is the name, twice, and the description. Each field's length counts apart, so that a tool with many parameters
# is not ranked lower on its name.
_WEIGHTS = {"text": 1.0, "name": 0.25, "parameters": 0.25}
# For a tool whose name has several words, all of them in the query. BM25 alone ranks `git_commit` low for "git add
# commit show", since the descriptions of other tools share both of its words.
_WHOLE_NAME_BOOST = 2.0
_RERANK_DEPTH = 30
_WRITER_BYTES = 15_000_000  # The least that Tantivy takes.
# Reciprocal rank fusion: each ranking gives its first tools a score of weight / (offset + rank). With these values
# the best match by keywords stays near the top, whatever the model makes of it.
_FUSION_DEPTH = 100
_FUSION_OFFSET = 5
_EMBEDDING_WEIGHT = 1.5
_MAX_EMBEDDED_CHARS = 1000

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Lao, kana, Han and Hangul.
_RUNS = re.compile(rf"([{_UNSPACED}]+)|([^\W_{_UNSPACED}]+)")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any are as at be been but by can could did do does for from had has have he her him
        his how i if in into is it its just like may me might my need of on or our please she should so some such than
        that the their them then there these they this those to us want was we were what when where which while who
        whom why will with would you your s t m d ll re ve""",
    )
)
# Servers name one operation with different verbs, and queries abbreviate. A query's word also matches the rest of its
# group, with a lower weight.
_SYNONYM_GROUPS = (
    "get read fetch retrieve show view",
    "list show",
    "search find lookup query",
    "create add new make",
    "update edit modify change set rename",
    "delete remove",
    "run execute",
    "directory folder dir",
    "repository repo",
    "organization org",
    "database db",
    "configuration config settings",
)
_SYNONYM_WEIGHT = 0.5
# Of several words, so they expand in one direction only.
_ACRONYMS = {"pr": "pull request", "prs": "pull request", "mr": "merge request"}


def rank_tools(specs: tuple[ToolSpec, ...], query: str, limit: int, embedder: Embedder | None = None) -> list[ToolSpec]:
    """Returns up to `limit` of the tools, the best first.

    Without `embedder`, or if it fails, a tool that shares no word with the query is never among them.
    """
    positions = _get_index_for_specs(specs).find_positions(query, _FUSION_DEPTH if embedder else limit)
    if embedder and specs:
        try:
            similar = embedder.rank_texts(_build_embedding_texts(specs), query, _FUSION_DEPTH)
        except Exception as error:  # The user's function may raise anything.
            get_logger().warning("embeddings raised %s, so this search uses BM25 only.", type(error).__name__)
            get_logger().debug("The error of embeddings:", exc_info=True)
        else:
            positions = _fuse_rankings(positions, similar)
    return [specs[position] for position in positions[:limit]]


def _fuse_rankings(by_keywords: list[int], by_similarity: list[int]) -> list[int]:
    scores: dict[int, float] = defaultdict(float)
    for ranking, weight in ((by_keywords, 1.0), (by_similarity, _EMBEDDING_WEIGHT)):
        for rank, position in enumerate(ranking, 1):
            scores[position] += weight / (_FUSION_OFFSET + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)


@functools.lru_cache(maxsize=16)
def _build_embedding_texts(specs: tuple[ToolSpec, ...]) -> list[str]:
    names = (" ".join(_CAMEL_CASE_BOUNDARY.split(re.sub(r"[\W_]+", " ", spec.name))) for spec in specs)
    return [f"{name}: {spec.description}"[:_MAX_EMBEDDED_CHARS] for name, spec in zip(names, specs, strict=True)]


class _ToolTexts(NamedTuple):
    """What is searched of one tool."""

    name: str
    description: str
    parameters: str


class _ToolIndex:
    """A search index of some tools, in memory. It is thread-safe."""

    def __init__(self, tools: tuple[_ToolTexts, ...]) -> None:
        schema = tantivy.SchemaBuilder()
        schema.add_integer_field("position", stored=True)
        for field in _WEIGHTS:
            schema.add_text_field(field, tokenizer_name="en_stem", index_option="freq")
        self._index = tantivy.Index(schema.build())
        self._index.config_reader("manual")
        # With one thread the documents keep their order, and so do ties.
        writer = self._index.writer(_WRITER_BYTES, num_threads=1)
        for position, tool in enumerate(tools):
            name = " ".join(_tokenize(tool.name))
            document = tantivy.Document(
                position=position,
                name=name,
                text=" ".join([name, name, *_tokenize(tool.description)]),
                parameters=" ".join(_tokenize(tool.parameters)),
            )
            writer.add_document(document)
        writer.commit()
        writer.wait_merging_threads()
        self._index.reload()
        self._name_words = [set(_tokenize(_CAMEL_CASE_BOUNDARY.sub(" ", tool.name))) for tool in tools]

    def find_positions(self, query: str, limit: int) -> list[int]:
        # Words are lower-case letters and digits, so none is an operator of Tantivy's query language.
        terms = " ".join(f"{word}^{weight}" for word, weight in _expand_query(query).items())
        parsed, _ = self._index.parse_query_lenient(terms, list(_WEIGHTS), field_boosts=_WEIGHTS)
        searcher = self._index.searcher()
        query_words, scores = set(_tokenize(query)), {}
        for score, address in searcher.search(parsed, max(limit, _RERANK_DEPTH), count=False).hits:
            position = searcher.doc(address)["position"][0]
            name_words = self._name_words[position]
            is_named = len(name_words) > 1 and name_words <= query_words
            scores[position] = score * _WHOLE_NAME_BOOST if is_named else score
        return sorted(scores, key=scores.__getitem__, reverse=True)[:limit]


# Building an index leaves the allocator holding some megabytes, so sessions whose tools read the same share one.
_get_index_for_texts = functools.lru_cache(maxsize=16)(_ToolIndex)


@functools.lru_cache(maxsize=16)
def _get_index_for_specs(specs: tuple[ToolSpec, ...]) -> _ToolIndex:
    """Returns the cached index. Specs compare by identity, so this finds a later turn's index without reading them."""
    return _get_index_for_texts(
        tuple(
            _ToolTexts(
                spec.name, f"{spec.group} {spec.description}", " ".join(_extract_parameter_texts(spec.parameters))
            )
            for spec in specs
        )
    )


def _expand_query(query: str) -> dict[str, float]:
    """Returns the weight of each search term of `query`, and of its synonyms."""
    words = dict.fromkeys(_tokenize(query), 1.0)
    related = [_ACRONYMS[word].split() for word in words if word in _ACRONYMS]
    for group in map(str.split, _SYNONYM_GROUPS):
        if any(word in words or f"{word}s" in words for word in group):
            related.append(group)
    return {word: _SYNONYM_WEIGHT for group in related for word in group} | words


def _tokenize(text: str) -> Iterator[str]:
    """Splits `text` into search terms.

    `getPRs 天气预报` gives getprs, get, prs, then 天, 气, 预, 报, 天气, 气预, 预报.
    """
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text)):
        if unspaced:
            yield from unspaced
            yield from map(str.__add__, unspaced, unspaced[1:], strict=False)
            continue
        parts = [] if word.islower() else _CAMEL_CASE_BOUNDARY.split(word)
        for item in map(str.lower, [word, *parts] if len(parts) > 1 else [word]):
            if item not in _STOP_WORDS:
                yield item


def _extract_parameter_texts(schema: Mapping[str, Any]) -> Iterator[str]:
    """Yields the names, descriptions and allowed values of parameters, at any depth."""
    pending: list[Any] = [schema]
    seen = set()  # A schema whose references were resolved may hold itself.
    while pending:
        node = pending.pop()
        if id(node) in seen:
            continue
        seen.add(id(node))
        if isinstance(node, dict):
            if node is not schema and isinstance(description := node.get("description"), str):
                yield description
            for key in ("properties", "enum"):
                if isinstance(names := node.get(key), dict | list):
                    yield from map(str, names)
        children = node.values() if isinstance(node, Mapping) else node
        pending += [child for child in children if isinstance(child, dict | list)]
