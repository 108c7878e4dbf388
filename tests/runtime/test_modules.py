"""`import` of the session's files and of the host's libraries."""

import os
from types import SimpleNamespace

import pytest

from jsrepl.runtime import ReplSession
from support.journals import force_compaction, get_record_kinds, restore_session
from support.npm import install_packages


class Files(dict):
    """A backend that counts its reads."""

    def __init__(self, files):
        super().__init__(files)
        self.reads = []

    def download_files(self, paths):
        self.reads += paths
        return [
            SimpleNamespace(content=self[path].encode(), error=None)
            if path in self
            else SimpleNamespace(content=None, error="file_not_found")
            for path in paths
        ]


def get_value(code, files):
    with ReplSession(backend=Files(files)) as session:
        result = session.eval(code)
        assert result.error is None, result.reply
        return result.value


def get_error(code, files, **options):
    with ReplSession(backend=Files(files), **options) as session:
        return session.eval(code).error


STATS = {
    "/skills/stats/main.ts": """import { sum, type Row } from "./sum.js";
import config from "../config.json" with { type: "json" };
export * from "./sum";
export interface Options { digits: number }
export enum Unit { Metre = 1 }
export const mean = (xs: number[]): number => sum(xs) / xs.length * config.scale;
export function fail(rows: Row[]) {
  throw new RangeError("no rows");
}
export default class {}
""",
    "/skills/stats/sum.ts": "export type Row = {};\nexport const sum = (xs: number[]) => xs.reduce((a, b) => a + b, 0)",
    "/skills/config.json": '{"scale": 10}',
}


def test_imported_names_persist_and_errors_name_the_file(open_session):
    session = open_session(backend=Files(STATS))
    assert (
        session.eval('import Main, { mean, fail, sum, Unit, Options, Row } from "/skills/stats/main.ts"').error is None
    )
    assert session.eval("[mean([1, 2]), sum([1, 2]), Unit[1], Main.name]").value == [15, 3, "Metre", "default"]
    assert session.eval("fail([])").error.details.startswith("    at fail (/skills/stats/main.ts:8)\n    at cell:1:")
    assert session.eval("mean = 1").error.type == "TypeError"
    assert session.eval("const mean = 2; mean").value == 2


@pytest.mark.parametrize(
    ("code", "files", "expected"),
    [
        (
            'import * as m from "./a"; import { n, add } from "./a"; add(); [n, m.n, m.self(), Object.keys(m)]',
            {"/a.ts": "export let n = 0; export function add() { n++ } export { self } from './b'",
             "/b/index.js": "import { n as k } from '../a.ts'\nimport { me } from '/c.js'\n"
                            "let r = 1\nme()\nexport const self = () => [{ k }, me()]",
             "/c.js": "export function me() { return typeof this }"},
            [1, 1, [{"k": 1}, "undefined"], ["add", "n", "self"]],
        ),
        (
            'import { even, early } from "/even.js"; [even(10), early]',
            {"/even.js": "import { odd, early } from './odd.js'; export { early };"
                         "export function even(n) { return n === 0 || odd(n - 1) }",
             "/odd.js": "import { even } from './even.js'; export function odd(n) { return n > 0 && even(n - 1) }"
                        "export const early = even(2)"},
            [True, True],
        ),
        (
            'globalThis.log = []; await import("/main.js"); log',
            {"/main.js": "import './slow.js'; import './quick.js'; log.push('main')",
             "/slow.js": "log.push('slow'); await new Promise(r => globalThis.wake = r); log.push('woke')",
             "/quick.js": "log.push('quick', (await import('./leaf.js')).default); wake()",
             "/leaf.js": "export default import.meta.filename"},
            ["slow", "quick", "/leaf.js", "woke", "main"],
        ),
        (
            'import lib, { twice } from "/lib.cjs"; [lib.other, twice(2), lib.optional]',
            {"/lib.cjs": "#!/usr/bin/env node\nexports.twice = n => 2 * n; implicit = 010;"
                         "exports.other = require('./other.js').seen + implicit;"
                         "try { require('fs') } catch { exports.optional = true }",
             "/other.js": "module.exports = { seen: require('./lib.cjs').twice(4) }"},
            [16, 4, True],
        ),
        (
            'const early = f(); import f, { all, "a b" as c } from "/a.ts"; [early, all.x, c]',
            {"/a.ts": "\ufeffexport default function f() { return 1 }\r\nexport * as all from './b';"
                      "export const { y: [z] } = { y: [3] }; export { z as 'a b' }",
             "/b.ts": "export namespace N { export const v = 2 } export var x = N.v"},
            [1, 2, 3],
        ),
        (
            'import { r } from "/a.js"; import { t } from "/typed.js"; [r, t]',
            {"/a.js": "const a = 1, b = 2, c = 0; export const r = a<b>(c)", "/typed.js": "export const t: number = 1"},
            [True, 1],
        ),
        (
            'const [a, b] = await Promise.all([import("/a.js"), import("/b.js")]); a.o === b.o',
            {"/a.js": "export * from './o.js'", "/b.js": "export * from './o.js'",
             "/o.js": "export const o = await {}"},
            True,
        ),
    ],
    ids=["live bindings", "cycle", "top-level await", "commonjs", "forms", "javascript", "side by side"],
)  # fmt: skip
def test_modules_behave_as_the_language_says(code, files, expected):
    assert get_value(code, files) == expected


def test_a_function_saved_with_write_file_can_be_imported():
    code = """const load = async ({ n }: { n: number }) => new Promise((r) => r(n + 1));
        await writeFile("/saved.js", `export default ${load}`);
        import saved from "/saved.js";
        await saved({ n: 1 })"""
    assert get_value(code, {}) == 2


def test_an_edit_is_seen_by_the_next_import_and_a_restore_reads_nothing():
    files = Files({"/a.ts": "import { v } from './b'; export const get = () => v; export const o = {}",
                   "/b.ts": "export const v = 1"})  # fmt: skip
    with ReplSession(backend=files) as session:
        session.eval('import * as first from "/a.ts"')
        assert session.eval('(await import("/a.ts")).o === first.o').value is True
        files["/b.ts"] = "export const v = 2"
        assert session.eval('import { get } from "/a.ts"; [first.get(), get()]').value == [1, 2]
        stored = session.to_json()
    with ReplSession.from_json(stored, backend=(empty := Files({}))) as later:
        assert later.eval("[first.get(), get()]").reply == "<result>[ 1, 2 ]</result>"
    assert empty.reads == []


def test_compaction_keeps_modules_with_their_state_and_their_lines():
    files = Files(STATS | {"/n.js": "let n = await 0; export { n }; export const add = () => ++n",
                           "/c.cjs": "exports.later = () => require('./n.js').n + require('./d.cjs')",
                           "/d.cjs": "module.exports = 10"})  # fmt: skip
    with ReplSession(backend=files) as session, force_compaction():
        session.eval('import * as stats from "/skills/stats/main.ts"; import { n, add } from "/n.js"; add()')
        session.eval('import { later } from "/c.cjs"')
        assert get_record_kinds(session) == ["base"]
        with restore_session(session, backend=files) as later:
            assert later.eval('add(); [n, (await import("/n.js")).n, later(), stats.mean([1])]').value == [2, 2, 12, 10]
            assert "at fail (/skills/stats/main.ts:8)" in later.eval("stats.fail()").error.details


@pytest.mark.parametrize(
    ("code", "files", "message"),
    [
        ('import fs from "node:fs"', {}, 'no module "node:fs". For files, use readFile'),
        ('import x from "lib/a.ts"', {}, 'as in "/lib/a.ts"'),
        ('import x from "/a.ts"', {}, "there is no file /a.ts"),
        ('import x from "/a.csv"', {"/a.csv": "a,b"}, "use readFile"),
        ('import x from "../a.ts"', {}, "above the root"),
        ('import { y } from "/a.ts"', {"/a.ts": "export const x = 1"}, 'no export "y". It exports: x.'),
        ('import { f } from "/a.ts"', {"/a.ts": "function f() {}"}, "Put `export` before"),
        ('import "/a.ts"', {"/a.ts": "import 'left-pad'"}, "imported by /a.ts"),
        ('import "/a.ts"', {"/a.ts": "export const a = 1;\nlet = = 2"}, "SyntaxError: /a.ts:2:"),
        ('import "/a.js"', {"/a.js": "export {}; let a;\nlet a;"}, "at /a.js:2"),
        ('import "/a.json"', {"/a.json": "{a: 1}"}, "/a.json is not valid JSON"),
        ('import "/a.ts"', {"/a.ts": "await 0;\nnull.x"}, "at /a.ts:2"),
        ('import("/a.ts"); 1', {}, "Nothing awaited"),
        ('import "/a.ts"', {"/a.ts": "export async function f() {\nnull.x }\nf()"}, "at f (/a.ts:2)"),
    ],
)
def test_a_failed_import_says_why(code, files, message):
    assert message in str(get_error(f"0;\n{code}", files))


def test_a_failed_import_is_catchable_and_can_be_tried_again():
    with ReplSession(backend=Files({"/a.ts": "await 0; if (!globalThis.ready) throw 1; export default 2"})) as session:
        assert session.eval('try { await import("/a.ts") } catch { "caught" }').reply == "<result>caught</result>"
        assert session.eval('globalThis.ready = true; (await import("/a.ts")).default').value == 2
        assert session.eval('1;\nimport x from "missing"').error.line == 2


def test_there_is_no_import_where_there_is_no_read_file():
    with ReplSession() as session:
        assert "no readFile" in session.eval('import x from "/a.ts"').error.message


def test_a_hosts_module_is_stored_once_and_a_new_version_is_notified(tmp_path):
    library = tmp_path / "lib.js"
    filler = os.urandom(20_000).hex()
    library.write_text(f"(function (root) {{ root.filler = '{filler}'; root.version = () => 1 }})(this)")
    with ReplSession(modules={"lib": library}) as session:
        assert "These can be imported: lib" in session.eval('import x from "other"').error.message
        for _ in range(5):
            assert session.eval('import lib from "lib"; const old = lib; lib.version()').value == 1
        stored = session.to_json()
    assert len(stored) < 1.5 * len(filler)
    library.write_text("export const version = () => 2")
    with ReplSession.from_json(stored, modules={"lib": library}) as session:
        assert session.eval("lib.version()").reply == "<result>1</result>"
        result = session.eval('import { version } from "lib"; [old.version(), version()]')
        assert result.value == [1, 2]
        assert "new version" in result.notes[0]


@pytest.mark.parametrize("modules", [["a"], {"./a": __file__}, {"a": 1}, {"a": "missing.js"}, {"a": "."}])
def test_a_wrong_modules_option_is_refused(modules):
    with pytest.raises(ValueError, match="modules"):
        ReplSession(modules=modules)


PACKAGES = ["papaparse@5.5.3", "js-yaml@4.1.0", "lodash@4.17.21", "dayjs@1.11.13", "decimal.js@10.5.0", "zod@3.24.2"]
LIBRARIES = [
    (["papaparse/papaparse.js", "papaparse/papaparse.min.js"], "import Papa from 'lib'",
     "Papa.parse('a,b\\n1,\"x,y\"', { header: true }).data", [{"a": "1", "b": "x,y"}]),
    (["js-yaml/dist/js-yaml.mjs", "js-yaml/dist/js-yaml.min.js"], "import yaml, { dump } from 'lib'",
     "[yaml.load('a: [1, 2]'), dump({ b: 1 })]", [{"a": [1, 2]}, "b: 1\n"]),
    (["lodash/lodash.js", "lodash/lodash.min.js"], "import _, { chunk } from 'lib'; _.uniqueId()",
     "[_([1, 2, 3]).groupBy(n => n % 2).value(), chunk([1, 2], 1), _.uniqueId()]",
     [{"0": [2], "1": [1, 3]}, [[1], [2]], "2"]),
    (["dayjs/dayjs.min.js"], "import dayjs from 'lib'; const day = dayjs('2024-01-31')",
     "day.add(1, 'month').format('D MMM YYYY')", "29 Feb 2024"),
    (["decimal.js/decimal.js", "decimal.js/decimal.mjs"], "import Decimal from 'lib'; Decimal.set({ precision: 5 })",
     "[new Decimal(0.1).plus(0.2), new Decimal(1).div(3)].map(String)", ["0.3", "0.33333"]),
    (["zod/lib/index.mjs", "zod/lib/index.umd.js"], "import { z } from 'lib'; const User = z.object({ n: z.number() })",
     "[await User.parseAsync({ n: 1 }), User.safeParse({}).error.issues[0].path]", [{"n": 1}, ["n"]]),
]  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "setup", "probe", "expected"), [(build, *rest) for builds, *rest in LIBRARIES for build in builds]
)
def test_real_libraries_work_and_are_restored(build, setup, probe, expected):
    modules = {"lib": install_packages(*PACKAGES) / build}
    for compacts in (False, True):
        with ReplSession(modules=modules) as session, force_compaction(compacts):
            assert session.eval(setup).error is None
            assert (get_record_kinds(session) == ["base"]) == compacts
            stored = session.to_json()
            assert session.eval(probe).value == expected
        with ReplSession.from_json(stored) as later:
            assert later.eval(probe).value == expected


@pytest.mark.slow
@pytest.mark.parametrize("compacts", [False, True])
def test_temporal_polyfill_works_prints_and_is_restored(compacts):
    modules = {"temporal-polyfill": install_packages("temporal-polyfill@1.0.9") / "temporal-polyfill/global.js"}
    setup = """import "temporal-polyfill";
        const due = Temporal.PlainDate.from("2024-01-31").add({ months: 1 });
        const noon = Temporal.ZonedDateTime.from("2024-03-09T12:00[America/New_York]")"""
    with ReplSession(modules=modules) as session, force_compaction(compacts):
        assert session.eval(setup).error is None
        assert (get_record_kinds(session) == ["base"]) == compacts
        restored = restore_session(session)
    with restored:
        assert restored.eval("({ due })").text == "{ due: Temporal.PlainDate <2024-02-29> }"
        probe = """[noon.add({ days: 1 }).toInstant(), due.until("2025-01-01"), new Date(0).toTemporalInstant(),
            new Intl.DateTimeFormat("en-US", { dateStyle: "long" }).format(due)]"""
        assert restored.eval(probe).value == [
            "2024-03-10T16:00:00Z",
            "P307D",
            "1970-01-01T00:00:00Z",
            "February 29, 2024",
        ]
