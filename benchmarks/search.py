"""Measures the recall@5 of `jsrepl.search`, with BM25 alone and fused with all-MiniLM-L6-v2.

`--toole` is ToolE, from MetaTool (Yue Huang and others), as `{"tools": {name: description}, "queries": [[query, name],
...]}`. `--mcp` must be the JSON list of github/github-mcp-server's tools, for which github_queries.tsv has
model-written, model-labelled queries. The model is downloaded from Hugging Face, and needs packages that are not
locked. onnxruntime has no build for Python 3.15:

    uv run --isolated --python 3.14 --no-default-groups --with onnxruntime --with 'tokenizers>=1' \\
        benchmarks/search.py --toole TOOLE.json --mcp TOOLS.json
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from rows import format_amount, print_table
from tokenizers import Tokenizer

from jsrepl.runtime.discovery.embeddings import Embedder
from jsrepl.runtime.discovery.lookup import search_tools
from jsrepl.runtime.tools.mcp import build_mcp_spec
from jsrepl.runtime.tools.spec import ToolSpec

MODEL = "Xenova/all-MiniLM-L6-v2"
# Each query, and the names of the tools that count as a hit.
type Queries = list[tuple[str, list[str]]]


def load_model() -> Callable[[list[str]], Any]:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    compiled = tokenizer.compile()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)

    def embed_text(text: str) -> Any:
        ids = numpy.array([compiled.encode(text).ids], dtype=numpy.int64)
        (states,) = session.run(
            None, {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": 0 * ids}
        )
        return states[0].mean(axis=0)

    return lambda texts: [*map(embed_text, texts)]


def measure_recall(tools: list[ToolSpec], queries: Queries, embedder: Embedder | None) -> list[str]:
    """Returns recall@5, and the median CPU time of a search."""
    specs = {spec.function: spec for spec in tools}
    hits, durations = [], []
    for query, expected_names in queries:
        start = time.process_time()
        results = search_tools(specs, {}, query, embedder=embedder)
        durations.append(time.process_time() - start)
        hits.append(any(specs[result["name"]].name in expected_names for result in results))
    return [f"{statistics.mean(hits):.3f}", format_amount(statistics.median(durations))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mcp", type=Path, required=True, metavar="TOOLS.json")
    parser.add_argument("--toole", type=Path, required=True, metavar="TOOLE.json")
    options = parser.parse_args()
    toole = json.loads(options.toole.read_bytes())
    lines = Path(__file__).with_name("github_queries.tsv").read_text(encoding="utf-8").splitlines()
    catalogues = {
        "ToolE": (
            [ToolSpec(name, description, {}) for name, description in toole["tools"].items()],
            [(query, [name]) for query, name in toole["queries"]],
        ),
        "GitHub's MCP server": (
            [build_mcp_spec(tool) for tool in json.loads(options.mcp.read_bytes())],
            [(query, names.split()) for query, names in (line.split("\t") for line in lines)],
        ),
    }
    embedder = Embedder(load_model())
    rows = (
        [name, f"{len(queries):,}", *measure_recall(tools, queries, None), *measure_recall(tools, queries, embedder)]
        for name, (tools, queries) in catalogues.items()
    )
    print_table(["Catalogue", "Queries", "BM25", "A search", "With embeddings", "A search"], rows)


if __name__ == "__main__":
    main()
