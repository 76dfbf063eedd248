import runpy
from pathlib import Path

from savedflow.engine.runtime.registry import kernels
from savedflow.serializer.graph.ops import stock_signature

HERE = Path(__file__).parent


def test_every_kernel_is_compared_with_tensorflow():
    compared = set()
    for path in (HERE / "kernels").glob("test_*_tf.py"):
        module = runpy.run_path(str(path))
        compared |= {row.op for row in module.get("ROWS", ())} | set(module.get("COMPARED", ()))
    built_in = {op for op, found in kernels().items() if found.built_in}
    assert sorted(built_in - compared) == []
    assert [op for op in built_in if stock_signature(op) is None] == []


def test_the_pages_of_ops_are_current():
    script = runpy.run_path(str(HERE.parents[2] / "scripts" / "generate_op_docs.py"))
    for path, text in script["pages"]().items():
        assert path.read_text() == text, "run scripts/generate_op_docs.py"
