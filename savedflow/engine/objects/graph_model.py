"""A loaded TF1 model: a graph, its signatures and its variables."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from savedflow.engine.objects.arguments import Fit
from savedflow.engine.objects.asset import Asset
from savedflow.engine.objects.copying import NotCopyable
from savedflow.engine.objects.graph_session import GraphSession
from savedflow.engine.objects.graph_state import GraphState
from savedflow.engine.objects.module import LoadedObject
from savedflow.engine.objects.signatures import Closure, LoadedSignature, Signatures
from savedflow.engine.objects.variable import Variable
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.savedmodel import meta_graphs
from savedflow.serializer.formats.savedmodel.stored_variables import stored_variables
from savedflow.serializer.graph import nesting
from savedflow.serializer.graph.ir import Function, Node, Output, Shape
from savedflow.serializer.graph.signatures import Signature
from savedflow.serializer.graph.specs import Dims, OpaqueSpec, Spec, TensorSpec
from savedflow.serializer.snapshot import FetchedModel
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import damaged
from savedflow.serializer.storage.location import Location, LocationLike, StorageOptions


class GraphSignature(LoadedSignature):
    """An output of a composite type that savedflow does not know is the list of its parts."""

    def __init__(self, name: str, stored: Signature, session: GraphSession) -> None:
        super().__init__(name, stored.defaults)
        self._stored, self._session = stored, session

    @functools.cached_property
    def inputs(self) -> Mapping[str, TensorSpec]:
        """As in TensorFlow, a placeholder's own shape counts, whatever the signature says."""
        nodes = self._session.meta.nodes
        return {
            keyword: TensorSpec(_fed_shape(nodes.get(tensor.node), spec.shape), spec.type)
            for keyword, (tensor, spec) in self._stored.feeds.items()
        }

    @property
    def outputs(self) -> dict[str, Spec]:
        return {name: value.spec for name, value in self._stored.outputs.items()}

    @functools.cached_property
    def _function(self) -> Function:
        feeds = [feed.tensor for feed in self._stored.feeds.values()]
        return self._session.prune(feeds, self._stored.fetches, (), f"signature {self.name!r}")

    def closure(self) -> Closure:
        function, session = self._function, self._session
        paths = session.ready(function, len(self.inputs))
        return Closure(session.executor, function, paths, list(self._stored.outputs))

    def _run(self, tensors: Sequence[Any]) -> dict[str, Any]:
        flat = iter(self._session.call(self._function, tensors))
        outputs = {}
        for name, value in self._stored.outputs.items():
            parts = [next(flat) for _ in value.parts]
            known = not isinstance(value.spec, OpaqueSpec)
            outputs[name] = nesting.pack(value.spec, parts) if known else parts
        return outputs


class GraphModel(LoadedObject):
    """What ``load`` gives for a model that has no object graph.

    Attributes:
        variables: Global and local ones; each partition of a partitioned variable is one.
        asset_paths: An ``Asset`` for each file that the graph is told the path of.
    """

    def __init__(
        self,
        model: FetchedModel,
        meta: meta_graphs.MetaGraph,
        files: Iterable[Path],
        *,
        restore_variables: bool,
    ) -> None:
        super().__init__()
        assets = {item.tensor: Asset.fetched(model, item.path) for item in meta.assets}
        described = stored_variables(meta, ())
        self._session = GraphSession(meta, assets, files)
        self._state = GraphState(self._session, described)
        self.tensorflow_version = meta.tensorflow_version
        self.tensorflow_git_version = meta.tensorflow_git_version
        self.asset_paths = list(assets.values())
        vars(self)["variables"] = [
            Variable.of(self._state.cells[item.name], trainable=item.role == "trainable")
            for item in described
        ]
        self.signatures = Signatures(
            {key: GraphSignature(key, item, self._session) for key, item in meta.signatures.items()}
        )
        if restore_variables:
            if problem := self._state.problem(model.tensors):
                raise damaged(f"The checkpoint of {model.origin}", problem)
            self._state.restore(model.tensors)
        else:
            self._state.mark_unrestored()
        self._session.initialize(may_postpone=not restore_variables)
        self.revived.stored = self._state.stored(model)
        self.revived.stored.remember(self)

    def __repr__(self) -> str:
        return f"<GraphModel with the signatures {list(self.signatures)}>"

    @property
    def graph(self) -> Mapping[str, Node]:
        """The nodes by name."""
        return self._session.meta.nodes

    def initializer(self) -> None:
        """Run the init op again. Loading has run it once."""
        self._session.initialize()

    def restore(self, prefix: LocationLike, storage_options: StorageOptions | None = None) -> None:
        """Restore the variables from a checkpoint, or from those of a SavedModel."""
        source = open_source(Location.of(prefix, storage_options))
        if problem := self._state.problem(source.tensors):
            raise InvalidArgumentError(
                f"{source.origin} does not fit this model: {problem}. "
                "Give a checkpoint that the model's own saver wrote."
            )
        self._state.restore(source.tensors)

    def prune(self, feeds: Any, fetches: Any) -> Callable[..., Any]:
        """A function from some tensors of the graph to others.

        Both are a name, or lists, tuples and dicts of names. As in TensorFlow, ``"y:0"`` is a
        tensor, and the fetch ``"y"`` runs that node and gives ``None``. A list or tuple of feeds
        is passed by position, and a dict by keyword or as one dict.
        """
        names = nesting.flatten(fetches)
        if odd := [name for name in nesting.flatten([feeds, fetches]) if not isinstance(name, str)]:
            raise InvalidArgumentError(f"prune takes names such as 'x:0', not {odd[0]!r}.")
        fed = [Output.parse(name) for name in nesting.flatten(feeds)]
        tensors = [Output.parse(name) for name in names if ":" in name]
        targets = [name for name in names if ":" not in name]
        function = self._session.prune(fed, tensors, targets, "the pruned function")
        specs = nesting.pack(
            feeds,
            (
                TensorSpec(_fed_shape(self.graph[feed.node], None), argument.dtype)
                for feed, argument in zip(fed, function.inputs, strict=False)
            ),
        )

        def pruned(*args: Any, **kwargs: Any) -> Any:
            given: Any = args
            if isinstance(specs, Mapping) and not args:
                given, kwargs = kwargs, {}
            elif len(args) == 1 and not isinstance(specs, list | tuple):
                given = args[0]
            fit = Fit({"feeds": specs}, {"feeds": given, **kwargs}, {})
            if fit.differences:
                raise InvalidArgumentError(f"This function feeds {feeds}. {fit.differences[0]}")
            values = iter(self._session.call(function, fit.tensors))
            return nesting.pack(fetches, [next(values) if ":" in name else None for name in names])

        return _Pruned(pruned)


class _Pruned(NotCopyable):
    """Like a plain function, it is its own deep copy."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __deepcopy__(self, _: object) -> "_Pruned":
        return self


def _fed_shape(node: Node | None, otherwise: Dims) -> Dims:
    """Graphs from before TensorFlow 1.2 write an unknown shape as that of a scalar."""
    shape = node.attrs.get("shape") if node and node.op.startswith("Placeholder") else None
    if not isinstance(shape, Shape) or shape.dims == ():
        return otherwise
    return shape.dims or otherwise or None
