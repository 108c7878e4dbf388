"""`jsrepl run` resolves imports beside its file, within `--root`."""


def test_imports_start_beside_the_file(run_command, tmp_path):
    (tmp_path / "app/src").mkdir(parents=True)
    (tmp_path / "app/src/main.ts").write_text('import { n } from "./lib"; n')
    (tmp_path / "app/src/lib.ts").write_text("export const n: number = 7")
    (tmp_path / "other").mkdir()

    def run(*options):
        return run_command("run", "app/src/main.ts", *options)

    assert run("--root", "app").stdout == "7\n"
    assert "outside the root" in run("--root", "other").stderr
    assert "--root" in run().stderr
