"""The `embeddings` option, which adds semantic ranking to the search for tools."""

__lazy_modules__ = ["inspect"]

import heapq
import inspect
import itertools
import math
import threading
import weakref
from array import array
from collections.abc import Sequence
from typing import Any

# A function from a list of texts to their vectors, or a LangChain `Embeddings`.
type EmbeddingsOption = Any
type _Vector = array[float]

# Hosted models limit the texts in one request.
_BATCH_SIZE = 64
_MAX_CACHED_VECTORS = 20_000
# How long a search waits for another that is embedding tools, before it embeds them itself.
_LOCK_TIMEOUT_SECONDS = 5


def check_embeddings(embeddings: EmbeddingsOption) -> Embedder | None:
    """Returns the validated option. Raises ValueError for a value of any other kind."""
    if embeddings is None or isinstance(embeddings, Embedder):
        return embeddings
    if not (callable(embeddings) or hasattr(embeddings, "embed_documents")) or inspect.iscoroutinefunction(embeddings):
        raise ValueError(
            f"embeddings takes a synchronous function from texts to vectors, or an Embeddings; got {embeddings!r}."
        )
    return Embedder(embeddings)


class Embedder:
    """Ranks texts by their cosine similarity to a query. It is thread-safe."""

    def __init__(self, embeddings: EmbeddingsOption) -> None:
        self._embed_documents: Any = getattr(embeddings, "embed_documents", embeddings)
        self._embed_query = getattr(embeddings, "embed_query", None)
        self._cache = _get_cache(embeddings)

    def rank_texts(self, texts: Sequence[str], query: str, limit: int) -> list[int]:
        """Returns the indexes of the `limit` most similar `texts`, the best first.

        Raises what the user's function raises, and ValueError or TypeError if it does not return vectors.
        """
        vectors = self._get_vectors(texts)
        query = _replace_surrogates(query)
        (raw_vector,) = [self._embed_query(query)] if self._embed_query else self._embed_documents([query])
        query_vector = list(_normalize_vector(raw_vector))
        similarities = [math.sumprod(query_vector, vectors[text]) for text in texts]
        return heapq.nlargest(limit, range(len(texts)), key=similarities.__getitem__)

    def _get_vectors(self, texts: Sequence[str]) -> dict[str, _Vector]:
        cache = self._cache
        vectors = cache.find_vectors(texts)
        if all(text in vectors for text in texts):
            return vectors
        is_locked = cache.lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        try:
            vectors |= cache.find_vectors(texts)
            missing = [text for text in dict.fromkeys(texts) if text not in vectors]
            for batch in itertools.batched(missing, _BATCH_SIZE, strict=False):
                raw_vectors = self._embed_documents([*map(_replace_surrogates, batch)])
                embedded = dict(zip(batch, map(_normalize_vector, raw_vectors), strict=True))
                cache.add_vectors(embedded)
                vectors |= embedded
        finally:
            if is_locked:
                cache.lock.release()
        return vectors


class _VectorCache:
    """The vectors that one embedding function has returned, by text."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._vectors: dict[str, _Vector] = {}

    def find_vectors(self, texts: Sequence[str]) -> dict[str, _Vector]:
        vectors = self._vectors
        return {text: vectors[text] for text in texts if text in vectors}

    def add_vectors(self, vectors: dict[str, _Vector]) -> None:
        """Raises ValueError if `vectors` differ in length, so that a malformed batch is requested again."""
        if len(set(map(len, vectors.values()))) > 1:
            raise ValueError("The vectors differ in length.")
        if len(self._vectors) >= _MAX_CACHED_VECTORS:
            self._vectors = {}
        self._vectors.update(vectors)


# By the identity of the user's object, since an `Embeddings` is often unhashable. An entry ends with its object.
_caches: dict[tuple[int, object], _VectorCache] = {}


def _get_cache(embeddings: EmbeddingsOption) -> _VectorCache:
    """Returns the cache that sessions with this same `embeddings` share."""
    # `model.encode` is a new object each time that it is read.
    owner, method = (embeddings.__self__, embeddings.__func__) if inspect.ismethod(embeddings) else (embeddings, None)
    key = id(owner), method
    if key not in _caches:
        try:
            weakref.finalize(owner, _caches.pop, key, None)
        except TypeError:
            return _VectorCache()
    return _caches.setdefault(key, _VectorCache())


def _normalize_vector(raw_vector: Any) -> _Vector:
    """Returns the vector scaled to length 1. Raises ValueError unless it is finite numbers."""
    values = [*map(float, raw_vector)]
    if not (values and math.isfinite(norm := math.hypot(*values))):
        raise ValueError("A vector is empty or not finite.")
    return array("f", [value / (norm or 1) for value in values])


def _replace_surrogates(text: str) -> str:
    """Replaces lone surrogates, for which a tokenizer would refuse the whole batch."""
    return text.encode(errors="replace").decode()
