"""Execute the gallery's notebooks, and fail on anything that a reader should not meet."""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from traitlets.config import Config

MAX_BYTES = 600_000
CELL_TIMEOUT_SECONDS = 600

# Two components at least, so that closing tags, web addresses and "ESS/s" are left alone.
ABSOLUTE_PATH = re.compile(
    r"(?<![\w/.<)\]])/[A-Za-z_][\w.-]*(?:/[\w.-]+)+|file:///\S+|\b[A-Z]:\\[\w.\\-]{2,}"
)
# Embedded images are full of slashes, and colour codes would hide the start of a path.
NOT_TEXT = re.compile(r"base64,[A-Za-z0-9+/=\s]+|\x1b\[[0-9;]*m")


def execute(notebook: NotebookNode) -> None:
    """Replace the outputs, running in an empty folder so that saved files are thrown away."""
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
    with tempfile.TemporaryDirectory() as folder:
        # Local sockets keep the kernel off the network. Windows has none.
        sockets = {} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{folder}/kernel"}
        NotebookClient(
            notebook,
            config=Config({"KernelManager": sockets}),
            kernel_name="python3",
            timeout=CELL_TIMEOUT_SECONDS,
            record_timing=False,
            store_widget_state=False,
            resources={"metadata": {"path": folder}},
        ).execute()


def text_of(output: NotebookNode) -> str:
    shown = [str(value) for kind, value in output.get("data", {}).items() if kind[:5] == "text/"]
    return NOT_TEXT.sub("", "\n".join([output.get("text", ""), *shown]))


def problems_in(notebook: NotebookNode) -> Iterator[str]:
    for number, cell in enumerate(notebook.cells, start=1):
        for output in cell.get("outputs", []):
            if output.output_type == "error":
                yield f"cell {number} raised {output.ename}: {output.evalue}"
            elif output.get("name") == "stderr":
                yield f"cell {number} wrote to stderr: {output.text.strip()}"
            elif path := ABSOLUTE_PATH.search(text_of(output)):
                yield f"cell {number} shows an absolute path: {path.group()}"
    size = len(nbformat.writes(notebook).encode())
    if size > MAX_BYTES:
        yield f"{size:,} bytes is over the limit of {MAX_BYTES:,}"


def run(path: Path, *, write: bool) -> list[str]:
    """Execute one notebook and list its problems. One that has any is never written."""
    notebook = nbformat.read(path, as_version=4)
    # Stored outputs are what readers see, so they meet the same rules unless they are replaced.
    problems = [] if write else [f"as stored, {problem}" for problem in problems_in(notebook)]
    try:
        execute(notebook)
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        return [*problems, str(error)]
    problems.extend(problems_in(notebook))
    if write and not problems:
        nbformat.write(notebook, path)
    return problems


def has_failed(path: Path, *, write: bool) -> bool:
    started = time.perf_counter()
    problems = run(path, write=write)
    outcome = "FAILED" if problems else "passed"
    heading = f"{path.name}: {outcome} in {time.perf_counter() - started:.0f} s"
    print(heading, *problems, sep="\n  ", flush=True)
    return bool(problems)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: the whole gallery")
    parser.add_argument("--write", action="store_true", help="store the new outputs in place")
    arguments = parser.parse_args()
    paths = arguments.notebooks or sorted(Path(__file__).parent.glob("*.ipynb"))
    if not paths:
        parser.error("the gallery holds no notebook")
    if missing := [str(path) for path in paths if not path.is_file()]:
        parser.error(f"no such notebook: {', '.join(missing)}")

    # Stored outputs show timings, so writing runs one at a time.
    with ProcessPoolExecutor(1 if arguments.write else 2) as pool:
        return int(any(list(pool.map(partial(has_failed, write=arguments.write), paths))))


if __name__ == "__main__":
    sys.exit(main())
