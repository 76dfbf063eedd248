"""Reading variables. Those that are read become the model's initializers."""

from savedflow.engine.runtime.cells import VariableCell
from savedflow.serializer.dtypes import DType
from savedflow.serializer.graph.ir import Node
from savedflow.transforms.translation.engine import Translator
from savedflow.transforms.translation.registry import rule
from savedflow.transforms.translation.values import UntranslatableError, Value


@rule("VarHandleOp")
def _handle(g: Translator, *, node: Node) -> Value:
    return Value(DType.resource, (), held=g.state.executor.variable(node))


@rule("Variable", "VariableV2")
def _reference(g: Translator, *, node: Node) -> Value:
    return g.state.read(g.state.executor.variable(node))


@rule("ReadVariableOp")
def _read(g: Translator, resource: Value) -> Value:
    if not isinstance(resource.held, VariableCell):
        raise UntranslatableError("its variable is not one of the model's")
    return g.state.read(resource.held)


@rule("VariableShape")
def _shape(g: Translator, resource: Value) -> Value:
    return g.shape(_read(g, resource))


@rule("IsVariableInitialized", "VarIsInitializedOp")
def _is_initialized(g: Translator, x: Value) -> Value:
    return g.constant(x.held.initialized if isinstance(x.held, VariableCell) else True)


@rule("DisableCopyOnRead")
def _nothing(g: Translator, resource: Value) -> None:
    pass


@rule("ResourceGather")
def _gather(g: Translator, resource: Value, indices: Value, *, batch_dims: int) -> Value:
    inputs = _read(g, resource), indices, g.constant(batch_dims, DType.int32)
    return g.like("GatherV2", *inputs, batch_dims=batch_dims)


@rule("ResourceGatherNd")
def _gather_nd(g: Translator, resource: Value, indices: Value) -> Value:
    return g.like("GatherNd", _read(g, resource), indices)
