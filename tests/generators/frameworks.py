"""Keep a worker running in each framework's interpreter, since starting one takes seconds."""

import json
import os
import select
import subprocess
import tempfile

from tests.generators.worker import CANNOT_IMPORT
from tests.support.frameworks import python_of
from tests.support.models import ROOT

MOST_SECONDS = 300
# TensorFlow and JAX keep all that they compile, and grow slow.
MODELS_PER_WORKER = 250
SETTINGS = {
    "PYTHONPATH": str(ROOT),
    "KERAS_BACKEND": "tensorflow",  # the launcher of Keras 3 names its own
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
}
# This halves the time that JAX compiles for. TensorFlow would stop at these flags.
JAX_SETTINGS = {
    "XLA_FLAGS": "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
    "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
    "JAX_TRACEBACK_FILTERING": "off",
}


class FrameworkError(Exception):
    """A framework cannot be started, or a recorder cannot be imported in it."""


class Worker:
    def __init__(self, python):
        if not python_of(python).exists():
            raise FrameworkError(f"no {python_of(python)}: see scripts/install_frameworks.sh")
        self.log, self.models = tempfile.TemporaryFile(), 0  # noqa: SIM115
        self.process = subprocess.Popen(
            [python_of(python), "-B", "-m", "tests.generators.worker"],
            cwd=ROOT,
            env=os.environ | SETTINGS | (JAX_SETTINGS if python == "keras3" else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def record(self, plan, folder):
        """Return None, or why the framework rejected the plan."""
        self.models += 1
        print(json.dumps([plan, str(folder)]), file=self.process.stdin, flush=True)
        answered = select.select([self.process.stdout], [], [], MOST_SECONDS)[0]
        if answered and (answer := self.process.stdout.readline()):
            return json.loads(answer)
        # Caffe and Dragon end the whole process when they reject a model.
        self.process.kill()
        self.process.wait()
        self.log.seek(0)
        said = self.log.read().decode(errors="replace")
        if CANNOT_IMPORT in said:
            raise FrameworkError(said[-3000:])
        return said.partition("*** Check failure")[0][-400:] if answered else "it hangs"

    @property
    def is_spent(self):
        return self.models >= MODELS_PER_WORKER or self.process.poll() is not None

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.log.close()


class Frameworks:
    def __init__(self):
        self.workers = {}

    def record(self, plan, folder):
        """Write the plan's case. Return None, or why the framework rejected it."""
        python = plan["python"]
        if python not in self.workers:
            self.workers[python] = Worker(python)
        rejection = self.workers[python].record(plan, folder)
        if self.workers[python].is_spent:
            self.workers.pop(python).close()
        return rejection

    def close(self):
        for worker in self.workers.values():
            worker.close()
