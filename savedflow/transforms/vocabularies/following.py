"""How a template follows the vocabularies that a checkpoint holds."""

from collections.abc import Iterator
from dataclasses import replace

from savedflow.serializer.errors import MismatchError, some, some_quoted
from savedflow.serializer.formats.checkpoints.vocabularies import Vocabulary
from savedflow.serializer.match_report import VocabularyChange
from savedflow.serializer.options import Matching
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.transforms import repairs
from savedflow.transforms.matching import baked, keras_lora, rules
from savedflow.transforms.matching.choices import Choices, patterns
from savedflow.transforms.matching.guessing import likeliest_of_any_size
from savedflow.transforms.matching.sides import Side
from savedflow.transforms.vocabularies.changes import SiteChange, checked_change
from savedflow.transforms.vocabularies.flow import Flow
from savedflow.transforms.vocabularies.pairing import named_alike, pair
from savedflow.transforms.vocabularies.reading import offered_by
from savedflow.transforms.vocabularies.refitting import refitted
from savedflow.transforms.vocabularies.sites import Site, find_sites

_STORE = (
    "Write checkpoints with savedflow's Keras callback, UploadCheckpoint, or as .keras files: "
    "save_weights(), tf.train.Checkpoint and an adapted model's .h5 leave vocabularies out."
)
_LEAVE_OUT = "Leave out --vocabularies."
_NAME = "Pair layers with --map LAYER=NAME, or keep the template's with --keep-variable LAYER."
_PAIR = (
    "Pair them with --map VARIABLE=NAME, or use a template from `savedflow export`. If they are "
    "paired rightly, save the vocabulary and the weights from one model."
)


class Following:
    """``source`` and ``matching`` lose what concerns vocabularies. The rest is for ``Match``."""

    def __init__(self, source: Side, template: Side, matching: Matching) -> None:
        self.source, self._template, self._asked = source, template, matching
        self.matching = replace(matching, mapping={})
        self._guessed: set[str] = set()

    def refit(self) -> tuple[tuple[VocabularyChange, ...], Snapshot]:
        template = self._template
        if "optimizer" in template.purposes.values():  # its state has the old sizes
            template = Side(repairs.without_optimizer(template.snapshot))
        flow = Flow(template)
        changes = self._changes(flow)
        idf = {flow.keys[x] for change in changes for x in change.site.idf if x in flow.keys}
        values = dict(self._values(template, idf))
        values |= keras_lora.factors_of_any_size(template, values)
        try:
            return tuple(change.report for change in changes), refitted(flow, changes, values)
        except MismatchError as error:
            guessed = [repr(template.names[key]) for key in values if key in self._guessed]
            if not guessed or len(values) < 2:
                raise
            raise MismatchError(
                f"Names do not show which of the checkpoint's values belong in {some(guessed)}, "
                f"and the likeliest do not fit. {str(error).splitlines()[0]}\n{_PAIR}"
            ) from error

    def compare(self) -> list[SiteChange]:
        return self._changes(Flow(self._template))

    def _changes(self, flow: Flow) -> list[SiteChange]:
        if len(flow.side.serving.meta_graphs) > 1 or flow.meta.object_graph is None:
            raise MismatchError(
                f"Only a TensorFlow 2 template can take vocabularies.\n{_LEAVE_OUT}"
            )
        return [checked_change(*item) for item in self._pairs(find_sites(flow)).items()]

    def _pairs(self, sites: list[Site]) -> dict[Site, Vocabulary]:
        asked, stored = self._asked, self.source.snapshot
        if not sites:
            raise MismatchError(f"The template has no vocabulary.\n{_LEAVE_OUT}")
        offered, keys = offered_by(self.source, sites)
        if keys:
            tensors = {key: tensor for key, tensor in stored.tensors.items() if key not in keys}
            self.source = Side(stored.changed(tensors=tensors))
        sites = named_alike(sites, offered)
        names = {site.vocabulary.name for site in sites}
        keep = {text: set(filter(x.fullmatch, names)) for text, x in patterns(asked.keep).items()}
        self.matching = replace(
            asked,
            mapping={ours: theirs for ours, theirs in asked.mapping.items() if ours not in names},
            keep=[text for text in asked.keep if "*" in text or not keep[text]],
        )
        kept = set[str]().union(*keep.values())
        pairs = pair(sites, offered, asked.mapping)
        pairs |= {site: site.vocabulary for site in sites if site.vocabulary.name in kept}
        if lacking := [site.vocabulary.name for site in sites if site not in pairs and site.uses]:
            spare = [repr(item.name) for item in offered if item not in pairs.values()]
            others = f" It has those of {some(spare)}." if spare else ""
            raise MismatchError(
                f"The checkpoint has no vocabulary for the layer {some_quoted(lacking)}."
                f"{others}\n{_NAME if spare else f'{_STORE} {_NAME}' if offered else _STORE}"
            )
        return pairs

    def _values(self, template: Side, idf: set[str]) -> Iterator[tuple[str, Tensor]]:
        """The checkpoint's that have other sizes, and those from which a layer's were computed."""
        source, choices = self.source, Choices(self.matching, self.source, template)
        computed = {key for key in baked.baked_keys(template) if baked.is_adapted(template, key)}
        computed |= idf
        factors = keras_lora.factor_keys(template)  # they follow their kernels
        wanted = (template.served | computed) - template.doubles.keys() - factors
        found = rules.pair(source, template, wanted, self.matching.root)
        weights = wanted - computed - choices.kept
        pairs = likeliest_of_any_size(source, template, found, weights, choices.mapped)
        self._guessed = pairs.keys() - (found.pairs.keys() - found.doubts.keys())
        self._guessed -= choices.mapped.keys()
        if lost := sorted(computed - pairs.keys()):  # Keras' own exports do not say whose they are
            spare = source.tensors.keys() - pairs.values()
            summaries = [key for key in spare if source.tensors[key].shape[:-1] == (2,)]
            keep, ignore = (*self.matching.keep, *lost), (*self.matching.ignore, *summaries)
            self.matching = replace(self.matching, keep=keep, ignore=ignore)
        for key, variable in template.variables.items():
            theirs = pairs.get(template.doubles.get(key, key))
            if theirs and key in template.tensors and not (key in choices.kept or key in factors):
                own, tensor = template.tensors[key], source.tensors[theirs]
                is_alike = own.dtype == tensor.dtype and len(own.shape) == len(tensor.shape)
                is_resized = own.shape == variable.shape != tensor.shape
                if is_alike and (key in computed or is_resized):
                    yield key, tensor
