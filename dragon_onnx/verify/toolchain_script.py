"""The script that a toolchain's interpreter runs, with the target's own function appended."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

_NETWORK_EVENTS = ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")


def refuse_network(event: str, _: Any) -> None:
    """Some releases of these toolchains download samples, or report their use."""
    if event in _NETWORK_EVENTS:
        raise PermissionError("dragon-onnx lets no toolchain use the network")


def main(run: Callable[..., Any]) -> None:
    os.chdir(Path(__file__).parent)
    # A toolchain may start the other programs of its environment.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.addaudithook(refuse_network)
    try:
        answer = _answer(run)
    except ImportError as error:
        answer = {"missing": str(error)}
    Path("answer.json").write_text(json.dumps(answer, default=int), "ascii")


def _answer(run: Callable[..., Any]) -> dict[str, Any]:
    import numpy as np

    job, runs = json.loads(Path("job.json").read_bytes()), []
    for number in range(job["runs"]):
        with np.load(f"run{number}.npz") as arrays:
            values = iter(arrays.values())
            runs.append((dict(zip(job["inputs"], values)), dict(zip(job["outputs"], values))))
    title, inputs, outputs, results = run(runs)
    for number, result in enumerate(results):
        np.savez(f"results{number}.npz", *result)
    return {"title": title, "inputs": inputs, "outputs": outputs, "runs": len(results)}
