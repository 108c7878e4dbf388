"""A generator method is part of its class's text, and no reason to keep history."""

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds


def test_a_class_with_generator_methods_is_compacted():
    with ReplSession() as session, force_compaction():
        session.eval("""
            class Span {
              constructor(public end: number) {}
              *[Symbol.iterator]() { for (let n = 0; n < this.end; n++) yield n }
              static async *kinds() { yield this.constructor.name }
            }
            const span = new Span(2)""")
        assert get_record_kinds(session) == ["base"]
        assert session.eval("[...span, ...await Array.fromAsync(Span.kinds())]").value == [0, 1, "Function"]
