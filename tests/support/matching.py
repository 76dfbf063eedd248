"""Steps that the tests of matching share."""

import itertools

import numpy as np
import pytest

import savedflow as sf
from savedflow.serializer.errors import MismatchError


class Desk:
    """Publishes checkpoints into templates, each under a base of its own."""

    def __init__(self, folder, serving):
        self.folder, self._serving, self._count = folder, serving, itertools.count()

    def path(self, name):
        return str(self.folder / name)

    def publish(self, source, template, **choices):
        """The folder of the new version, and the match."""
        base = self.folder / f"base-{next(self._count)}"
        matching = sf.Matching(**choices)
        report = sf.publish(source, base, template=template, matching=matching, durable=False)
        return base / str(report.version), report.match

    def answer(self, folder, inputs):
        """From the C++ loader. ``inputs`` is a dict, or the value of the only input."""
        if not isinstance(inputs, dict):
            [name] = sf.load(folder).signatures["serving_default"].inputs
            inputs = {name: inputs}
        [output] = self._serving.run(folder, "serving_default", inputs).values()
        return output

    def serves(self, source, template, inputs, expected, **choices):
        folder, match = self.publish(source, template, **choices)
        np.testing.assert_allclose(self.answer(folder, inputs), expected, rtol=1e-5, atol=1e-6)
        return match

    def refuses(self, source, template, reason, **choices):
        with pytest.raises(MismatchError, match=reason):
            sf.convert(
                source, self.folder / "no", template=template, matching=sf.Matching(**choices)
            )
        assert not (self.folder / "no").exists()


@pytest.fixture
def desk(tmp_path, serving):
    return Desk(tmp_path, serving)
