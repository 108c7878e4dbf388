"""Compare `strip_types` with tsc over the sources shipped in npm packages. Needs Node and npm.

No TypeScript file may come out different, few may be refused, and JavaScript files must come through unchanged.

    python benchmarks/tsc_differential.py [FOLDER]

The packages are installed in FOLDER, or in a temporary directory.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from jsrepl.transpile import TranspileError, strip_types

TYPESCRIPT = "typescript@5.9.3"
# Each package's version, and the share of its files that may be refused.
PACKAGES = {"rxjs": ("7.8.2", 0.005), "zod": ("4.6.7", 0.005), "effect": ("4.2.3", 0.05)}


def strip_all(paths: list[Path]) -> dict[Path, str]:
    """The output for each file that is not refused."""
    outputs = {}
    for path in paths:
        try:
            outputs[path] = strip_types(path.read_bytes().decode())
        except TranspileError as error:
            print(f"  refused {path}:{error}")
    return outputs


def compare_with_tsc(directory: Path, outputs: dict[Path, str]) -> list[str]:
    lines = "".join(json.dumps({"path": str(path), "output": output}) + "\n" for path, output in outputs.items())
    command = ["node", str(Path(__file__).resolve().with_suffix(".mjs"))]
    report = subprocess.run(command, cwd=directory, input=lines, stdout=subprocess.PIPE, encoding="utf-8", check=True)
    return report.stdout.splitlines()


def check_package(directory: Path, name: str, may_refuse: float) -> bool:
    root = directory / "node_modules" / name
    sources = sorted(path for path in root.glob("src/**/*.ts") if not path.name.endswith(".d.ts"))
    outputs = strip_all(sources)
    wrong = compare_with_tsc(directory, outputs)
    scripts = sorted(path for path in root.rglob("*.js") if path.is_file())
    stripped = strip_all(scripts)
    changed = [str(path) for path, output in stripped.items() if output != path.read_bytes().decode("utf-8-sig")]
    for difference in wrong + changed:
        print(f"  wrong {difference}")
    refused, refused_scripts = len(sources) - len(outputs), len(scripts) - len(stripped)
    print(
        f"{name}: {len(sources)} TypeScript files, {len(wrong)} wrong, {refused} refused; "
        f"{len(scripts)} JavaScript files, {len(changed)} changed, {refused_scripts} refused"
    )
    is_few = refused <= may_refuse * len(sources) and refused_scripts <= may_refuse * len(scripts)
    return bool(sources) and is_few and not wrong and not changed


def main() -> int:
    with tempfile.TemporaryDirectory() as temporary:
        directory = Path(sys.argv[1] if len(sys.argv) > 1 else temporary).resolve()
        packages = [f"{name}@{version}" for name, (version, _) in PACKAGES.items()]
        install = ["npm", "install", "--prefix", str(directory), "--ignore-scripts", "--silent", TYPESCRIPT, *packages]
        subprocess.run(install, check=True)
        results = [check_package(directory, name, may_refuse) for name, (_, may_refuse) in PACKAGES.items()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
