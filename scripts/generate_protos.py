"""Rebuild protos/*_pb2.py and their stubs, with a pinned compiler in a throwaway environment."""

import shutil
import subprocess
import tempfile
import venv
from pathlib import Path

# Generated code needs a protobuf at least as new as its compiler, and TensorFlow 2.16 needs
# one older than 5. This compiler is 4.25.1. It has wheels for Python 3.11 and 3.12.
COMPILER = "grpcio-tools==1.62.3"
PROTOS = Path(__file__).resolve().parents[1] / "protos"
IMPORT_PATH = "savedflow/protos"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        builder = venv.EnvBuilder(with_pip=True)
        builder.create(Path(scratch, "venv"))
        python = builder.ensure_directories(Path(scratch, "venv")).env_exe
        subprocess.run([python, "-m", "pip", "install", "--quiet", COMPILER], check=True)

        staged = Path(scratch, IMPORT_PATH)
        staged.mkdir(parents=True)
        names = [Path(shutil.copy(path, staged)).name for path in sorted(PROTOS.glob("*.proto"))]
        protoc = [python, "-m", "grpc_tools.protoc", "-I.", "--python_out=.", "--pyi_out=."]
        subprocess.run(
            protoc + [f"{IMPORT_PATH}/{name}" for name in names], cwd=scratch, check=True
        )
        for generated in staged.glob("*_pb2.py*"):
            shutil.copy(generated, PROTOS)


if __name__ == "__main__":
    main()
