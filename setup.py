"""Lists the packages. Each top directory is mapped into `jsrepl`, which setuptools cannot discover by itself."""

from setuptools import find_packages, setup

# A directory called `jsrepl` would shadow the installed package whenever Python ran in the checkout.
DIRECTORIES = {"jsrepl": "package"} | {
    f"jsrepl.{name}": name for name in ("transpile", "runtime", "middleware", "adapters", "cli")
}

setup(
    package_dir=DIRECTORIES,
    packages=[
        *DIRECTORIES,
        *(f"{name}.{inner}" for name, directory in DIRECTORIES.items() for inner in find_packages(directory)),
    ],
)
